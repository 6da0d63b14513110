"""Fills a server with every kind of record through its APIs, and notes what a later version must make of them."""

import hmac
import json
import signal
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from formats_support import SECRET, Step, config, control, run

from harness import ACCOUNT, REGION, Endpoint, Reply, Server, create_queue, depth, receive, rule_policy, wait_until
from harness.functions import function_arn, upload

# A server's time never runs backwards, so until this day it resumes from here, and nothing in a fixture has expired.
START = int(datetime(2120, 1, 1, tzinfo=UTC).timestamp())
ROLE = f"arn:aws:iam::{ACCOUNT}:role/worker"
# 35 copies are more than one commit takes.
BULK_BYTES = 250_000
HASHED = {
    "Binary": {"DataType": "Binary", "BinaryValue": b"\0\xff"},
    "N": {"DataType": "Number.int", "StringValue": "7"},
}


def sqs_arn(name: str) -> str:
    return f"arn:aws:sqs:{REGION}:{ACCOUNT}:{name}"


def events_arn(resource: str) -> str:
    return f"arn:aws:events:{REGION}:{ACCOUNT}:{resource}"


def policy(**statement: Any) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


class Filling:
    def __init__(self, server: Server, endpoint: Endpoint) -> None:
        self.server, self.endpoint, self.sqs, self.events = server, endpoint, server.sqs, server.events
        self.readings: list[Step] = []
        self.actions: list[Step] = []
        self.queues: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.calls: dict[str, list[str]] = defaultdict(list)

    def fill(self) -> dict[str, Any]:
        """Leaves the server frozen, for a backup or a kill. Returns the expectation."""
        self.server.advance(START - int(time.time()))
        for part in (self.access, self.messages, self.rules, self.archives, self.functions, self.pipes, self.schedules):
            part()
        self.stack()
        self.metrics()
        self.bounce()
        for step in self.readings:
            step["gives"] = run(self.server, step) if "only" not in step else self.only(step)
        self.work_under_way()
        return {"steps": self.readings + self.actions, "advance": "90m", "queues": self.queues, "calls": self.calls}

    def only(self, step: Step) -> dict[str, Any]:
        """The rest of its answer changes with time."""
        member = step.pop("only")
        return {member: run(self.server, step)[member]}

    def read(self, call: str, **arguments: Any) -> None:
        self.readings.append({"call": call, "with": arguments})

    def later(self, call: str, gives: dict[str, Any], **arguments: Any) -> None:
        """A call that changes something, and so is made only on the opened fixture."""
        self.actions.append({"call": call, "with": arguments, "gives": gives})

    def queue(self, name: str, **attributes: Any) -> str:
        create_queue(self.sqs, name, **attributes)
        self.queues[name] = []
        return sqs_arn(name)

    def inbox(self, name: str, **attributes: Any) -> str:
        """A queue that every rule may send to."""
        admits = policy(Principal={"Service": "events.amazonaws.com"}, Action="sqs:SendMessage", Resource="*")
        return self.queue(name, Policy=admits, **attributes)

    def send(self, name: str, body: str, ends_in: str | None, **options: Any) -> dict[str, Any]:
        sent = self.sqs.send_message(QueueUrl=name, MessageBody=body, **options)
        message = {"Body": body} | {key: sent[key] for key in ("MessageId", "MD5OfMessageAttributes") if key in sent}
        if ends_in:
            self.queues[ends_in].append(message)
        return message

    def rule(self, name: str, *targets: dict[str, Any], bus: str = "default", source: str | None = None) -> None:
        """Each target gets an event's mark, unless it says otherwise."""
        self.events.put_rule(Name=name, EventBusName=bus, EventPattern=json.dumps({"source": [source or name]}))
        numbered = [{"Id": f"t{at}", "InputPath": "$.detail.mark", **target} for at, target in enumerate(targets)]
        assert self.events.put_targets(Rule=name, EventBusName=bus, Targets=numbered)["FailedEntryCount"] == 0

    def put(self, source: str, *ends_in: str, bus: str = "default", **detail: Any) -> str:
        entry = {"Source": source, "DetailType": "t", "Detail": json.dumps({"mark": source, **detail})}
        [result] = self.events.put_events(Entries=[{**entry, "EventBusName": bus}])["Entries"]
        for name in ends_in:
            self.queues[name].append({"Body": json.dumps(source)})
        return str(result["EventId"])

    def access(self) -> None:
        iam, services = self.server.client("iam"), [f"{name}.amazonaws.com" for name in ("events", "lambda", "pipes")]
        trust = policy(Principal={"Service": [*services, "scheduler.amazonaws.com"], "AWS": ACCOUNT}, Action="sts:*")
        for name in ("worker", "former"):
            iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust, Tags=[{"Key": "team", "Value": "shop"}])
        iam.delete_role(RoleName="former")
        managed = iam.create_policy(PolicyName="queues", PolicyDocument=policy(Action="sqs:*", Resource="*"))["Policy"]
        iam.attach_role_policy(RoleName="worker", PolicyArn=managed["Arn"])
        iam.put_role_policy(RoleName="worker", PolicyName="own", PolicyDocument=policy(Action="events:*", Resource="*"))
        self.read("iam.list_roles")
        self.read("iam.get_role_policy", RoleName="worker", PolicyName="own")
        self.read("iam.get_policy_version", PolicyArn=managed["Arn"], VersionId="v1")

        role = self.server.client("sts").assume_role(RoleArn=ROLE, RoleSessionName="kept")["Credentials"]
        sign_in = control(self.server, "/session/start", ACCOUNT, SECRET)["id"]
        self.readings.append({"credentials": [role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"]]})
        self.readings.append(
            {"credentials": [sign_in, hmac.new(SECRET.encode(), sign_in.encode(), "sha256").hexdigest()]}
        )

    def messages(self) -> None:
        self.queue("standard", VisibilityTimeout=3600)
        self.sqs.tag_queue(QueueUrl="standard", Tags={"team": "shop"})
        self.send("standard", "being handled", None)
        handle = receive(self.sqs, "standard")[0]["ReceiptHandle"]
        self.later("sqs.delete_message", {}, QueueUrl="standard", ReceiptHandle=handle)
        self.send("standard", "in flight", "standard")["Attributes"] = {"ApproximateReceiveCount": "2"}
        receive(self.sqs, "standard")
        self.send("standard", "waiting ✓", "standard", MessageAttributes=HASHED, MessageGroupId="tenant")
        self.send("standard", "delayed", "standard", DelaySeconds=900)

        self.queue("ordered.fifo", VisibilityTimeout=3600)
        for body in ("one", "two", "three"):
            self.send("ordered.fifo", body, "ordered.fifo", MessageGroupId="g", MessageDeduplicationId=body)
        receive(self.sqs, "ordered.fifo")
        self.later("sqs.receive_message", {"Messages": None}, QueueUrl="ordered.fifo")
        again = {"MessageBody": "a duplicate", "MessageGroupId": "g", "MessageDeduplicationId": "two"}
        self.later("sqs.send_message", {}, QueueUrl="ordered.fifo", **again)

        self.queue("encrypted", KmsMasterKeyId="main")
        self.send("encrypted", "sealed", "encrypted", MessageAttributes=HASHED)
        self.failing_queue("failing", self.queue("dead"))
        self.send("failing", "a dead letter", "dead")["Attributes"] = {"DeadLetterQueueSourceArn": sqs_arn("failing")}
        self.give_up("failing", "dead", 1)
        for name in ("standard", "ordered.fifo", "encrypted", "failing", "dead"):
            self.read("sqs.get_queue_attributes", QueueUrl=name, AttributeNames=["All"])
        self.read("sqs.list_queue_tags", QueueUrl="standard")

    def failing_queue(self, name: str, dead_letter_arn: str) -> None:
        self.queue(
            name, VisibilityTimeout=0, RedrivePolicy={"deadLetterTargetArn": dead_letter_arn, "maxReceiveCount": 1}
        )

    def give_up(self, name: str, dead_letters: str, count: int) -> None:
        def has_given_up() -> bool:
            self.sqs.receive_message(QueueUrl=name, MaxNumberOfMessages=10)
            return depth(self.sqs, dead_letters) == count

        wait_until(has_given_up, f"the dead letters of {name}")

    def rules(self) -> None:
        self.events.create_event_bus(Name="vault", KmsKeyIdentifier="main", Description="encrypted")
        self.events.put_permission(EventBusName="vault", Action="events:PutEvents", Principal="1" * 12, StatementId="s")
        self.rule("secret", {"Arn": self.inbox("from-vault")}, bus="vault")
        self.put("secret", "from-vault", bus="vault")

        closed, letters = self.queue("closed"), self.inbox("dead-events")
        self.rule("refused", {"Arn": closed}, {"Arn": closed, "DeadLetterConfig": {"Arn": letters}})
        event = self.put("refused", "closed")
        self.queues["dead-events"].append({"MessageAttributes": {"ERROR_CODE": {"StringValue": "NO_PERMISSIONS"}}})
        self.readings += [{"command": ["undelivered", "list"]}, {"command": ["trace", event], "only": "steps"}]
        admits = {"Policy": rule_policy(closed, events_arn("rule/refused"))}
        self.later("sqs.set_queue_attributes", {}, QueueUrl="closed", Attributes=admits)
        self.actions.append({"command": ["undelivered", "redrive"], "gives": {}})

        key = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "the connection's secret"}}
        connection = self.events.create_connection(Name="api", AuthorizationType="API_KEY", AuthParameters=key)
        place = {"InvocationEndpoint": "https://api.invalid/", "HttpMethod": "POST"}
        destination = self.events.create_api_destination(Name="api", ConnectionArn=connection["ConnectionArn"], **place)
        self.rule("outward", {"Arn": destination["ApiDestinationArn"], "RoleArn": ROLE})
        self.later("events.update_api_destination", {}, Name="api", InvocationEndpoint="ENDPOINT/api")
        entry = {"Source": "outward", "DetailType": "t", "Detail": '{"mark": "outward"}'}
        self.later("events.put_events", {"FailedEntryCount": 0}, Entries=[entry])
        self.calls["/api"] += ["outward", "the connection's secret"]

        self.read("events.describe_event_bus", Name="vault")
        self.read("events.describe_rule", Name="secret", EventBusName="vault")
        self.read("events.list_targets_by_rule", Rule="refused")
        self.read("events.describe_connection", Name="api")
        self.read("events.describe_api_destination", Name="api")

    def archives(self) -> None:
        bus = self.events.create_event_bus(Name="shop")["EventBusArn"]
        self.rule("archived", {"Arn": self.inbox("replayed")}, bus="shop")
        for name in ("kept", "discarded"):
            self.events.create_archive(ArchiveName=name, EventSourceArn=bus, RetentionDays=1)
        # Each event comes by itself, with the replay that has ended, and with the one that is under way.
        for _ in range(2):
            self.put("archived", *["replayed"] * 3, bus="shop")
        self.events.delete_archive(ArchiveName="discarded")
        self.replay("ended")
        self.read("events.describe_archive", ArchiveName="kept")
        self.read("events.describe_replay", ReplayName="ended")

    def replay(self, name: str) -> None:
        window = {"EventStartTime": START - 60, "EventEndTime": START + 3600}
        destination = {"Arn": events_arn("event-bus/shop")}
        self.events.start_replay(
            ReplayName=name, EventSourceArn=events_arn("archive/kept"), Destination=destination, **window
        )

    def functions(self) -> None:
        functions = self.server.client("lambda")
        upload(functions, "uploaded", "def handler(event, context):\n    return event + 1\n", Role=ROLE)
        self.read("lambda.get_function_configuration", FunctionName="uploaded")
        self.later("lambda.invoke", {"Payload": "42"}, FunctionName="uploaded", Payload="41")
        for name in ("hook", "slow"):
            self.rule(name, {"Arn": function_arn(name)})
        mapping = functions.create_event_source_mapping(FunctionName="hook", EventSourceArn=self.queue("mapped"))
        self.readings.append(
            {"call": "lambda.get_event_source_mapping", "with": {"UUID": mapping["UUID"]}, "only": "UUID"}
        )

    def pipes(self) -> None:
        filters = {"FilterCriteria": {"Filters": [{"Pattern": '{"body": {"mark": [{"exists": true}]}}'}]}}
        self.server.pipes.create_pipe(
            Name="pipe",
            RoleArn=ROLE,
            KmsKeyIdentifier="main",
            Source=self.queue("pipe-source"),
            SourceParameters=filters,
            Target=self.queue("pipe-target"),
            TargetParameters={"InputTemplate": "<$.body.mark>"},
        )
        self.readings.append({"call": "pipes.describe_pipe", "with": {"Name": "pipe"}, "only": "TargetParameters"})

    def schedules(self) -> None:
        scheduler, inbox = self.server.client("scheduler"), self.inbox("fired")
        scheduler.create_schedule_group(Name="group")
        self.schedule("once", "at(2120-01-01T00:45:00)")
        self.schedule("daily", "cron(0 2 * * ? *)", ScheduleExpressionTimezone="Etc/GMT-1")
        for name in ("once", "daily"):
            self.read("scheduler.get_schedule", Name=name, GroupName="group")
        # It fires, and deletes itself, while the clock is moved on for the metrics.
        self.schedule("ended", "at(2120-01-01T00:01:30)", ActionAfterCompletion="DELETE")
        self.events.put_rule(Name="timed", ScheduleExpression="cron(0 1 * * ? *)")
        self.events.put_targets(Rule="timed", Targets=[{"Id": "t", "Arn": inbox, "Input": '"timed"'}])
        self.queues["fired"] += [{"Body": body} for body in ("ended", "once", "daily", '"timed"')]

    def schedule(self, name: str, expression: str, **options: Any) -> None:
        self.server.client("scheduler").create_schedule(
            Name=name,
            GroupName="group",
            ScheduleExpression=expression,
            FlexibleTimeWindow={"Mode": "OFF"},
            Target={"Arn": sqs_arn("fired"), "RoleArn": ROLE, "Input": name},
            **options,
        )

    def stack(self) -> None:
        file = self.server.folder / "stack.json"
        file.write_text(json.dumps({"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}}))
        self.server.cli("apply", str(file), "--stack", "app")
        self.read("sqs.list_queues", QueueNamePrefix="app")
        self.actions.append({"command": ["destroy", "app"], "gives": {}})
        self.later("sqs.list_queues", {"QueueUrls": None}, QueueNamePrefix="app")

    def metrics(self) -> None:
        self.server.advance("2m")
        queue = [{"Name": "QueueName", "Value": "standard"}]
        series = {"Namespace": "AWS/SQS", "MetricName": "NumberOfMessagesSent", "Dimensions": queue}
        window = {"StartTime": START - 60, "EndTime": START + 120, "Period": 180, "Statistics": ["Sum"]}
        self.read("cloudwatch.get_metric_statistics", **series, **window)

    def freeze(self) -> None:
        """A server that is stopping starts no stored work, but answers requests for as long as a call hangs."""
        before, stops = len(self.endpoint.requests("/slow")), self.server.log.count("stopping")
        self.endpoint.script("/slow", Reply(hold=threading.Event()))
        self.put("slow")
        self.endpoint.wait_for(before + 1, "/slow")
        self.server.send_signal(signal.SIGTERM)
        wait_until(lambda: self.server.log.count("stopping") > stops and not self.server.is_healthy(), "the stop")

    def bounce(self) -> None:
        """An event meets a deleted queue on another shard, and then waits for its bus's key."""
        self.events.create_event_bus(Name="locked", KmsKeyIdentifier="spare")
        # These names, and `distant`, fall on different shards.
        dead_letters = {"DeadLetterConfig": {"Arn": self.inbox("bounced")}}
        self.rule("bouncing", {"Arn": self.inbox("near")}, {"Arn": self.inbox("deleted"), **dead_letters}, bus="locked")
        self.freeze()
        self.put("bouncing", "near", bus="locked")
        self.sqs.delete_queue(QueueUrl="deleted")
        del self.queues["deleted"]
        self.queues["bounced"].append({"MessageAttributes": {"ERROR_CODE": {"StringValue": "NO_RESOURCE"}}})
        self.server.kill()
        self.endpoint.script("/slow", 200)
        (self.server.folder / "config.toml").write_text(config(self.endpoint, disabled_key="spare"))
        self.server.restart()
        self.server.advance(1)

    def work_under_way(self) -> None:
        self.failing_queue("moved", self.queue("moving"))
        self.failing_queue("sealing", self.queue("sealed-letters", KmsMasterKeyId="main"))
        self.rule("crossing", {"Arn": sqs_arn("near")}, {"Arn": self.inbox("distant")})
        bulk = self.inbox("bulk")
        for number in range(7):
            self.rule(f"bulk{number}", *[{"Arn": bulk, "InputPath": "$.detail"}] * 5, source="wide")
        self.rule("wide", {"Arn": self.inbox("fanned-out")})

        self.endpoint.script("/hook", 429)
        self.put("hook")
        self.server.client("lambda").invoke(FunctionName="hook", InvocationType="Event", Payload='"asynchronous"')
        self.endpoint.wait_for(2, "/hook")
        for number in range(20):
            self.queues["moved"].append({"Body": self.send("moved", f"moved {number}", None)["Body"]})
        self.give_up("moved", "moving", 20)
        self.sqs.start_message_move_task(SourceArn=sqs_arn("moving"), MaxNumberOfMessagesPerSecond=1)
        wait_until(lambda: depth(self.sqs, "moved") > 0, "the move to begin")

        self.freeze()
        self.replay("under-way")
        self.put("crossing", "near", "distant")
        self.put("wide", "fanned-out", padding="x" * BULK_BYTES)
        self.queues["bulk"] += [{}] * 35
        self.send("sealing", "to be sealed", "sealed-letters")
        wait_until(lambda: not self.sqs.receive_message(QueueUrl="sealing").get("Messages"), "a dead letter")
        self.send("pipe-source", '{"mark": "piped"}', None)
        self.queues["pipe-target"].append({"Body": "piped"})
        self.send("mapped", "mapped", None)
        self.calls["/hook"] += ['"hook"', '"asynchronous"', '"mapped"']
        self.calls["/slow"].append('"slow"')
