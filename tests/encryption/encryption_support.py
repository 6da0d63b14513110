"""Keys for a server, encrypted buses, and a look at all that a server has stored."""

import base64
import hashlib
import json
import re
import subprocess
from pathlib import Path
from typing import Any

from harness import ACCOUNT, BINARY, REGION, Server, admit_rule, create_queue, postgres, queue_arn, wait_until

PLAINTEXT = "attack-at-dawn-4111111111111111"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/worker"
BUS_ARN = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/vault"
RULE_ARN = f"arn:aws:events:{REGION}:{ACCOUNT}:rule/vault/all"
API_KEY = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "connection-secret-value"}}


def material(seed: str) -> str:
    return base64.b64encode(hashlib.sha256(seed.encode()).digest()).decode()


def key(name: str = "main", versions: tuple[int, ...] = (1,), disabled: bool = False) -> str:
    """The config of a key with the id `name` and the alias `alias/NAME`."""
    lines = [f"[encryption.keys.{name}]", f'aliases = ["alias/{name}"]', f"disabled = {str(disabled).lower()}"]
    return "\n".join(lines + [f'versions.{number} = "{material(f"{name}{number}")}"' for number in versions]) + "\n"


def restart_with(server: Server, config: str) -> None:
    server.kill()
    (server.folder / "config.toml").write_text(config)
    server.restart()


def reload_with(server: Server, config: str) -> None:
    """Changes the keys of a running server."""
    (server.folder / "next.toml").write_text(config)
    (server.folder / "next.toml").replace(server.folder / "config.toml")
    server.reload()


def stored(server: Server) -> bytes:
    """Every file of the data folder, or every row of the database."""
    if not server.store.startswith("postgres"):
        files = [path for path in Path(server.store).rglob("*") if path.is_file()]
        return b"".join(path.read_bytes().rstrip(b"\0") for path in files)
    rows = postgres.query(server.store, "SELECT encode(key || value, 'hex') FROM queuebridge_records")
    return bytes.fromhex(re.sub(r"\s", "", rows))


def is_stored(server: Server, text: str = PLAINTEXT) -> bool:
    """Whether the text or one of its digests can be found."""
    digests = [hashlib.new(name, text.encode()) for name in ("md5", "sha256")]
    forms = [text.encode(), *(one.digest() for one in digests), *(one.hexdigest().encode() for one in digests)]
    everything = stored(server)
    return any(form in everything for form in forms)


def queue(server: Server, name: str, **attributes: Any) -> tuple[str, str]:
    """The URL and the ARN of a new queue that admits the bus `vault` and its rule."""
    url = create_queue(server.sqs, name, **attributes)
    admit_rule(server.sqs, url, RULE_ARN, BUS_ARN)
    return url, queue_arn(server.sqs, url)


def bus(server: Server, *targets: dict[str, Any], pattern: Any = None, **options: Any) -> None:
    """Makes the bus `vault`, with a rule for these targets."""
    server.events.create_event_bus(Name="vault", **{"KmsKeyIdentifier": "alias/main"} | options)
    server.events.put_rule(Name="all", EventBusName="vault", EventPattern=json.dumps(pattern or {"source": ["shop"]}))
    numbered = [{"Id": f"t{number}", **target} for number, target in enumerate(targets)]
    server.events.put_targets(Rule="all", EventBusName="vault", Targets=numbered)


def put(server: Server, secret: str = PLAINTEXT) -> dict[str, str]:
    entry = {"Source": "shop", "DetailType": "t", "Detail": json.dumps({"secret": secret}), "EventBusName": "vault"}
    result: dict[str, str] = server.events.put_events(Entries=[entry])["Entries"][0]
    return result


def connect(server: Server, name: str = "hook", **options: Any) -> str:
    created = server.events.create_connection(Name=name, AuthorizationType="API_KEY", AuthParameters=API_KEY, **options)
    return str(created["ConnectionArn"])


def destination(server: Server, url: str, **options: Any) -> dict[str, str]:
    """A target that calls `url` through the new connection `hook`."""
    created = server.events.create_api_destination(
        Name="hook", ConnectionArn=connect(server, **options), InvocationEndpoint=url, HttpMethod="POST"
    )
    return {"Arn": created["ApiDestinationArn"], "RoleArn": ROLE}


def run(server: Server, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([BINARY, *args], env=server.cli_env, input=stdin, capture_output=True, text=True, timeout=60)


def undelivered(server: Server, count: int = 1) -> list[dict[str, Any]]:
    """Waits until the list has that many events."""

    def read() -> list[dict[str, Any]]:
        events: list[dict[str, Any]] = json.loads(server.cli("undelivered", "list", "--json"))
        return events if len(events) >= count else []

    return wait_until(read, f"{count} undelivered events")
