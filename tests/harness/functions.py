"""Short forms for functions: their zips, their place in a config file, and calls to them."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any

from harness.server import ACCOUNT, REGION

UPLOADS = "allow_function_uploads = true\n"
ROLE = f"arn:aws:iam::{ACCOUNT}:role/tests"


def function_arn(name: str, account: str = ACCOUNT) -> str:
    return f"arn:aws:lambda:{REGION}:{account}:function:{name}"


def zip_of(files: dict[str, str | bytes]) -> bytes:
    """A file named `bootstrap` is executable."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if name == "bootstrap" else 0o100644) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def upload(functions: Any, name: str, source: str, **settings: Any) -> dict[str, Any]:
    """Creates a function whose `app.py` is `source`, with a time-out that suits a busy machine."""
    code = {"ZipFile": zip_of({"app.py": source})}
    defaults = {"Runtime": "python3.13", "Handler": "app.handler", "Role": ROLE, "Timeout": 20, "Code": code}
    created: dict[str, Any] = functions.create_function(FunctionName=name, **defaults | settings)
    return created


def function_table(name: str, **settings: Any) -> str:
    """A `[functions.NAME]` table. Values are text, numbers, paths or lists."""
    lines = [f"{key} = {json.dumps(value, default=str)}\n" for key, value in settings.items()]
    return f"[functions.{name}]\n{''.join(lines)}"


def handler_table(name: str, file: Path, **settings: Any) -> str:
    """The table for the function `handler` in a Python or JavaScript file."""
    runtime = "python3.13" if file.suffix == ".py" else "nodejs22.x"
    defaults = {"runtime": runtime, "handler": f"{file.stem}.handler", "folder": file.parent, "timeout_seconds": 20}
    return function_table(name, **defaults | settings)


def invoke(functions: Any, name: str, event: Any = None, **options: Any) -> Any:
    """The result of a call that must succeed."""
    response = functions.invoke(FunctionName=name, Payload=json.dumps(event), **options)
    result = json.load(response["Payload"])
    assert "FunctionError" not in response, result
    return result


def invoke_failing(functions: Any, name: str, event: Any = None) -> dict[str, Any]:
    """The error object of a call that must end in a function error."""
    response = functions.invoke(FunctionName=name, Payload=json.dumps(event))
    error: dict[str, Any] = json.load(response["Payload"])
    assert (response["StatusCode"], response.get("FunctionError")) == (200, "Unhandled"), error
    return error


def route(server: Any, name: str, target_arn: str, **target: Any) -> str:
    """Makes a rule that sends events from the source `name` to the target, and returns its ARN."""
    arn: str = server.events.put_rule(Name=name, EventPattern=json.dumps({"source": [name]}))["RuleArn"]
    response = server.events.put_targets(Rule=name, Targets=[{"Id": "t", "Arn": target_arn, **target}])
    assert response["FailedEntryCount"] == 0, response
    return arn


def emit(server: Any, source: str, detail: Any) -> None:
    response = server.events.put_events(Entries=[{"Source": source, "DetailType": "t", "Detail": json.dumps(detail)}])
    assert response["FailedEntryCount"] == 0, response
