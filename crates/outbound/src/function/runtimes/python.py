"""Serves a `module.function` handler through the Lambda Runtime API, with the standard library alone."""

# ruff: noqa: E402
from __future__ import annotations

import sys

# The working directory holds the function's files, which must not shadow the modules imported here.
sys.path[:] = [entry for entry in sys.path if entry]

import decimal
import http.client
import importlib
import io
import json
import logging
import os
import time
import traceback
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

Handler = Callable[[Any, "LambdaContext"], Any]


class RuntimeFault(Exception):
    """An error that Lambda reports under a `Runtime.*` type."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = f"Runtime.{kind}"


class LambdaContext:
    """The handler's second argument."""

    def __init__(self, headers: http.client.HTTPMessage) -> None:
        self.aws_request_id = headers["Lambda-Runtime-Aws-Request-Id"]
        self.invoked_function_arn = headers["Lambda-Runtime-Invoked-Function-Arn"]
        self.function_name = os.environ.get("AWS_LAMBDA_FUNCTION_NAME")
        self.function_version = os.environ.get("AWS_LAMBDA_FUNCTION_VERSION")
        self.memory_limit_in_mb = os.environ.get("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")
        self.log_group_name = os.environ.get("AWS_LAMBDA_LOG_GROUP_NAME")
        self.log_stream_name = os.environ.get("AWS_LAMBDA_LOG_STREAM_NAME")
        self.identity = SimpleNamespace(cognito_identity_id=None, cognito_identity_pool_id=None)
        self.client_context = parse_client_context(headers["Lambda-Runtime-Client-Context"])
        self.tenant_id = None
        self._deadline_ms = int(headers["Lambda-Runtime-Deadline-Ms"])

    def get_remaining_time_in_millis(self) -> int:
        return max(0, self._deadline_ms - int(time.time() * 1000))

    def log(self, message: object) -> None:
        sys.stdout.write(str(message))


def parse_client_context(header: str | None) -> SimpleNamespace | None:
    # http.client read the header's UTF-8 as Latin-1.
    fields = json.loads(header.encode("latin-1")) if header else None
    if not isinstance(fields, dict):
        return None
    client = fields.get("client")
    if isinstance(client, dict):
        names = ("installation_id", "app_title", "app_version_name", "app_version_code", "app_package_name")
        client = SimpleNamespace(**{name: client.get(name) for name in names})
    return SimpleNamespace(custom=fields.get("custom"), env=fields.get("env"), client=client)


class Runtime:
    """The connection to the server, and the event in hand."""

    def __init__(self) -> None:
        # Explicitly no time limit, whatever default the handler gives its own sockets.
        self.connection = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"], timeout=None)
        self.request_id = ""

    def call(self, method: str, path: str, body: bytes | None = None) -> tuple[http.client.HTTPMessage, bytes]:
        self.connection.request(method, f"/2018-06-01/runtime/{path}", body)
        response = self.connection.getresponse()
        return response.headers, response.read()

    def tag(self, record: logging.LogRecord) -> bool:
        record.aws_request_id = self.request_id
        return True

    def report(self, path: str, error: Exception) -> None:
        kind = error.kind if isinstance(error, RuntimeFault) else type(error).__name__
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != "<string>"]
        stack = traceback.format_list(frames)
        print(f"[ERROR] {kind}: {error}\n{''.join(stack)}", end="")
        fields = {"errorMessage": str(error), "errorType": kind, "requestId": self.request_id, "stackTrace": stack}
        self.call("POST", path, json.dumps(fields).encode())

    def serve_one(self, handler: Handler) -> None:
        headers, event = self.call("GET", "invocation/next")
        self.request_id = headers["Lambda-Runtime-Aws-Request-Id"]
        os.environ["_X_AMZN_TRACE_ID"] = headers["Lambda-Runtime-Trace-Id"]
        try:
            result = marshal(handler(unmarshal(event), LambdaContext(headers)))
        except Exception as error:  # noqa: BLE001 - whatever the handler raises is its outcome
            self.report(f"invocation/{self.request_id}/error", error)
        else:
            self.call("POST", f"invocation/{self.request_id}/response", result)


def unmarshal(event: bytes) -> Any:
    try:
        return json.loads(event or b"{}")
    except ValueError as error:
        raise RuntimeFault("UnmarshalError", f"Unable to unmarshal input: {error}") from None


def marshal(result: Any) -> bytes:
    def convert(value: object) -> float:
        # boto3 gives DynamoDB's numbers as decimals.
        if isinstance(value, decimal.Decimal):
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")

    try:
        return result if isinstance(result, bytes) else json.dumps(result, default=convert).encode()
    except (TypeError, ValueError) as error:
        raise RuntimeFault("MarshalError", f"Unable to marshal response: {error}") from None


def load(name: str) -> Handler:
    module_name, _, function_name = name.replace("/", ".").rpartition(".")
    if not module_name:
        raise RuntimeFault("MalformedHandlerName", f"Bad handler '{name}': it must be module.function")
    sys.path.insert(0, os.environ["LAMBDA_TASK_ROOT"])
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise RuntimeFault("ImportModuleError", f"Unable to import module '{module_name}': {error}") from None
    except SyntaxError as error:
        raise RuntimeFault("UserCodeSyntaxError", f"Syntax error in module '{module_name}': {error}") from None
    if not hasattr(module, function_name):
        raise RuntimeFault("HandlerNotFound", f"Handler '{function_name}' missing on module '{module_name}'")
    handler: Handler = getattr(module, function_name)
    return handler


def main() -> None:
    runtime = Runtime()
    cast("io.TextIOWrapper", sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    # Handlers count on the root logger having an output, and only set its level.
    output = logging.StreamHandler(sys.stdout)
    layout = "[%(levelname)s]\t%(asctime)s.%(msecs)03dZ\t%(aws_request_id)s\t%(message)s"
    output.setFormatter(logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S"))
    output.addFilter(runtime.tag)
    logging.getLogger().addHandler(output)
    try:
        handler = load(os.environ["_HANDLER"])
    except Exception as error:  # noqa: BLE001 - whatever loading raises is reported
        runtime.report("init/error", error)
        sys.exit(1)
    while True:
        runtime.serve_one(handler)


main()
