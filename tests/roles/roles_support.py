"""A server with or without keys, and roles, queues and rules on it in few words."""

import functools
import json
from collections.abc import Callable
from typing import Any

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError

from harness import ACCOUNT, REGION, Server, create_queue, depth, receive, wait_until

OTHER = "222222222222"
ADMIN = "admin"
SECRET = "secret"
FOREIGN_ROLE = f"arn:aws:iam::{OTHER}:role/theirs"
CONSUME = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"]

Statement = dict[str, Any]

_session = functools.cache(boto3.Session)


def role_arn(name: str) -> str:
    return f"arn:aws:iam::{ACCOUNT}:role/{name}"


def arn_of(queue: str, account: str = ACCOUNT) -> str:
    return f"arn:aws:sqs:{REGION}:{account}:{queue}"


def allow(action: str | list[str], resource: str | list[str] = "*", **more: Any) -> Statement:
    return {"Effect": "Allow", "Action": action, "Resource": resource, **more}


def document(*statements: Statement) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def trusting(principal: str, **more: Any) -> str:
    """`principal` is an ARN, an account, or a service such as `pipes`."""
    named = {"Service": f"{principal}.amazonaws.com"} if principal.isalpha() else {"AWS": principal}
    return document({"Effect": "Allow", "Principal": named, "Action": "sts:AssumeRole", **more})


def refusal(call: Callable[..., Any], *args: Any, **members: Any) -> str:
    """The error's code and message."""
    with pytest.raises(ClientError) as raised:
        call(*args, **members)
    error = raised.value.response["Error"]
    return f"{error['Code']}: {error['Message']}"


def key_tables(keys: dict[str, list[Statement] | str]) -> str:
    """A key has statements, or an account in which it may do anything."""
    tables = []
    for name, given in keys.items():
        setting = f'account = "{given}"' if isinstance(given, str) else f"policy = '{document(*given)}'"
        tables.append(f'[[keys]]\nid = "{name}"\nsecret = "{SECRET}"\n{setting}\n')
    return "".join(tables) or "keys = []\n"


class Site:
    """With `keys`, the server has those and the administrator's. Calls are the administrator's unless they say."""

    def __init__(
        self, start_server: Callable[..., Server], *args: str, keys: dict[str, Any] | None = None, config: str = ""
    ) -> None:
        self.config = config
        if keys is None:
            self.server = start_server(*args, config=config)
        else:
            env = {"QUEUEBRIDGE_ACCESS_KEY_ID": ADMIN, "QUEUEBRIDGE_SECRET_ACCESS_KEY": SECRET}
            self.server = start_server(*args, config=self._config_with(keys), env=env)
        self.iam, self.sqs = self.client("iam"), self.client("sqs")

    def _config_with(self, keys: dict[str, Any]) -> str:
        return self.config + key_tables(keys) if keys else key_tables(keys) + self.config

    def set_keys(self, **keys: Any) -> None:
        (self.server.folder / "config.toml").write_text(self._config_with(keys))
        self.server.reload()

    def client(self, service: str, key: str = ADMIN) -> Any:
        return self.server.client(service, account=key, secret=SECRET)

    def assume(self, arn: str, key: str = ADMIN, **options: Any) -> dict[str, Any]:
        credentials: dict[str, Any]
        credentials = self.client("sts", key).assume_role(RoleArn=arn, RoleSessionName="job", **options)["Credentials"]
        return credentials

    def session_client(self, service: str, credentials: dict[str, Any]) -> Any:
        return _session().client(
            service,
            endpoint_url=self.server.url,
            region_name=REGION,
            aws_access_key_id=credentials["AccessKeyId"],
            aws_secret_access_key=credentials["SecretAccessKey"],
            aws_session_token=credentials["SessionToken"],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def role(self, name: str, principal: str, *statements: Statement) -> str:
        self.iam.create_role(RoleName=name, AssumeRolePolicyDocument=trusting(principal))
        self.permit(name, *statements)
        return role_arn(name)

    def permit(self, role: str, *statements: Statement) -> None:
        self.iam.put_role_policy(RoleName=role, PolicyName="rights", PolicyDocument=document(*statements))

    def delete_role(self, name: str) -> None:
        self.iam.delete_role_policy(RoleName=name, PolicyName="rights")
        self.iam.delete_role(RoleName=name)

    def url(self, queue: str) -> str:
        return f"{self.server.url}/{ACCOUNT}/{queue}"

    def queue(self, name: str, **attributes: Any) -> str:
        """Returns its ARN."""
        create_queue(self.sqs, name, **attributes)
        return arn_of(name)

    def open_queue(self, name: str) -> str:
        """A queue that admits every rule."""
        statement = allow("sqs:SendMessage", Principal={"Service": "events.amazonaws.com"})
        return self.queue(name, Policy=document(statement))

    def send(self, queue: str, body: str = "text") -> None:
        self.sqs.send_message(QueueUrl=self.url(queue), MessageBody=body)

    def take(self, queue: str) -> dict[str, Any]:
        return receive(self.sqs, self.url(queue), delete=True)[0]

    def depth(self, queue: str) -> int:
        return depth(self.sqs, self.url(queue))

    def rule(self, target_arn: str, key: str = ADMIN, **target: Any) -> None:
        """Makes the rule `r`, whose dead letters go to the queue `dead`."""
        events = self.client("events", key)
        events.put_rule(Name="r", EventPattern='{"source": ["app"]}')
        dead_letters = {"DeadLetterConfig": {"Arn": self.open_queue("dead")}}
        events.put_targets(Rule="r", Targets=[{"Id": "t", "Arn": target_arn, **dead_letters, **target}])

    def emit(self) -> None:
        entry = {"Source": "app", "DetailType": "test", "Detail": "{}"}
        assert self.client("events").put_events(Entries=[entry])["FailedEntryCount"] == 0

    def outcome(self, queue: str = "out") -> str:
        """Puts an event, and returns `delivered` or the error code of its dead letter."""
        self.emit()
        wait_until(lambda: self.depth("dead") or self.depth(queue), "the event to arrive somewhere")
        if self.depth(queue):
            self.take(queue)
            return "delivered"
        code: str = self.take("dead")["MessageAttributes"]["ERROR_CODE"]["StringValue"]
        return code

    def pipe_state(self, wanted: str) -> str:
        """Waits for the pipe `p` to be in that state, and returns the reason."""
        describe = functools.partial(self.client("pipes").describe_pipe, Name="p")
        wait_until(lambda: describe()["CurrentState"] == wanted, f"the pipe to be {wanted}")
        reason: str = describe().get("StateReason", "")
        return reason
