"""What the maker of the fixtures and their tests share: the server's settings, and the steps of an expectation.

A step is a call or a command, with what it gave when the fixture was made. Steps are data, so an old fixture's
expectation stays as it was written while the maker moves on.
"""

import base64
import hashlib
import json
import re
from pathlib import Path
from typing import Any

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness import ACCOUNT, REGION, Endpoint, Server, raw
from harness.functions import UPLOADS, function_table

HERE = Path(__file__).parent
CRATES = HERE.parents[1] / "crates"
SECRET = "test"
ADMINISTRATOR = {"QUEUEBRIDGE_ACCESS_KEY_ID": ACCOUNT, "QUEUEBRIDGE_SECRET_ACCESS_KEY": SECRET}

Step = dict[str, Any]


def format_version() -> int:
    [version] = re.findall(r"const FORMAT_VERSION: u32 = (\d+);", (CRATES / "shard/src/record.rs").read_text())
    return int(version)


def config(endpoint: Endpoint, disabled_key: str | None = None) -> str:
    """The old fixtures need these keys and functions too."""
    text = UPLOADS + "shards = 4\n"
    for name in ("main", "spare"):
        material = base64.b64encode(hashlib.sha256(name.encode()).digest()).decode()
        text += f'[encryption.keys.{name}]\ndisabled = {json.dumps(name == disabled_key)}\nversions.1 = "{material}"\n'
    functions = ("hook", "slow")
    return text + "".join(function_table(name, url=endpoint.url(f"/{name}"), timeout_seconds=60) for name in functions)


def control(server: Server, path: str, *credentials: str) -> Any:
    """Calls one of the server's own routes, signed with a key's id, its secret and any session token."""
    request = AWSRequest("POST", f"{server.url}/_queuebridge{path}", {"Content-Type": "application/json"}, b"{}")
    SigV4Auth(Credentials(*credentials), "queuebridge", REGION).add_auth(request)
    status, text = raw.request(server, "POST", f"/_queuebridge{path}", b"{}", dict(request.headers))
    assert status == 200, text
    return json.loads(text)


def run(server: Server, step: Step) -> Any:
    """The answer as plain JSON, without the server's address."""
    if "command" in step:
        answer = json.loads(server.cli(*step["command"], "--json"))
    elif "credentials" in step:
        answer = control(server, "/session/describe", *step["credentials"])
    else:
        service, operation = step["call"].split(".")
        answer = getattr(server.client(service), operation)(**step["with"])
        del answer["ResponseMetadata"]
    return json.loads(json.dumps(answer, default=plain).replace(server.url, ""))


def plain(value: Any) -> Any:
    """Bytes, a stream, or a time in any zone."""
    if isinstance(value, bytes):
        return value.hex()
    return value.read().decode() if hasattr(value, "read") else value.timestamp()


def as_far_as(recorded: Any, answer: Any) -> Any:
    """`answer` without the members that `recorded` lacks, since a later version may tell more."""
    if isinstance(recorded, dict) and isinstance(answer, dict):
        return {name: as_far_as(recorded[name], value) for name, value in answer.items() if name in recorded}
    if isinstance(recorded, list) and isinstance(answer, list) and len(recorded) == len(answer):
        return [as_far_as(*pair) for pair in zip(recorded, answer, strict=True)]
    return answer
