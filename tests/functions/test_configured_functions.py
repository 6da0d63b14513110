"""Functions that the operator defines."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from harness import ACCOUNT, BINARY, Reply, create_queue, receive
from harness.functions import UPLOADS, function_arn, function_table, handler_table, invoke, upload, zip_of


def test_every_kind_of_function_answers(start_server, handlers, endpoint):
    endpoint.script("/flag", Reply(body='"by flag"'))
    endpoint.script("/table", lambda request: Reply(body=[request.json]))
    config = (
        function_table("table", url=endpoint.url("/table"))
        + handler_table("python", handlers / "evaluate.py")
        + handler_table("node", handlers / "greet.mjs")
        + function_table("custom", runtime="provided.al2023", folder=handlers, handler="got")
        + function_table("command", command=["bash", "bootstrap"], folder=handlers, handler="ran")
    )
    functions = start_server("--function", f"flag={endpoint.url('/flag')}", config=config).client("lambda")
    assert invoke(functions, "flag") == "by flag"
    assert invoke(functions, "table", 1) == [1]
    assert invoke(functions, "python", "result = context.function_name") == "python"
    assert invoke(functions, "node", {"name": "Zoë"}) == {"greeting": "hello Zoë", "from": "node"}
    assert invoke(functions, "custom", [1, "é"]) == {"got": [1, "é"]}
    assert invoke(functions, "command", 2) == {"ran": 2}


def test_paths_are_relative_to_the_config_file(start_server, handlers, tmp_path):
    shutil.copytree(handlers, tmp_path / "project/code")
    config = handler_table("f", Path("code/evaluate.py")) + function_table("g", command=["code/bootstrap"], handler="g")
    (tmp_path / "project/queuebridge.toml").write_text(config)
    functions = start_server("--config", "../project/queuebridge.toml").client("lambda")
    assert Path(invoke(functions, "f", "result = os.getcwd()")) == (tmp_path / "project/code").resolve()
    assert invoke(functions, "g", 1) == {"g": 1}


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ("", "function f: give exactly one of url, runtime and command"),
        ('url = "http://127.0.0.1:1"\nruntime = "python3.13"', "exactly one"),
        ('url = "ftp://127.0.0.1"', "function f: "),
        ('url = "http://127.0.0.1:1"\nconcurrency = 1', "concurrency is for a runtime or a command"),
        ('runtime = "java21"', "the runtime java21 is not"),
        ('runtime = "python3.13"', "give a handler"),
        ('runtime = "python3.13"\nhandler = "a.b"\nfolder = "gone"', "gone is not a folder"),
        ('runtime = "provided"', "bootstrap is not an executable file"),
        ("command = []", "the command is empty"),
        ('command = ["no-such-program"]', "no-such-program was not found on PATH"),
        ('command = ["sh"]\ntimeout_seconds = 0', "timeout_seconds must be from 1"),
        ('command = ["sh"]\nmaximum_retry_attempts = 3', "maximum_retry_attempts must be from 0 to 2"),
        ('command = ["sh"]\ndead_letter_arn = "dead"', "dead_letter_arn must be the ARN"),
        ('command = ["sh"]\nenvironment = { "A=B" = "c" }', '"A=B" cannot be set'),
        ('command = ["sh"]\ntimeout = 3', "line 3: unknown field `timeout`"),
        ('command = ["sh"]\n[functions."a b"]\ncommand = ["sh"]', "function a b: a name is"),
    ],
)
def test_a_mistake_is_refused_at_start_in_one_line(tmp_path, table, complaint):
    (tmp_path / "config.toml").write_text(f"[functions.f]\n{table}\n")
    command = [BINARY, "serve", "--listen", "127.0.0.1:0", "--store", "memory", "--config", tmp_path / "config.toml"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    assert complaint in line


def test_a_handler_inherits_no_secrets_and_gets_its_own_account(start_server, handlers):
    secrets = {"AWS_ACCESS_KEY_ID": "hush", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_SESSION_TOKEN": "hush", "KEY": "hush"}
    config = handler_table("f", handlers / "evaluate.py") + 'environment = { OWN = "own" }'
    server = start_server(config=config, env=secrets)
    for account, region in [(ACCOUNT, "us-east-1"), ("111111111111", "eu-west-1")]:
        seen = invoke(server.client("lambda", account=account, region=region), "f", "result = dict(os.environ)")
        assert "hush" not in seen.values()
        names = ["AWS_ACCESS_KEY_ID", "AWS_REGION", "AWS_ENDPOINT_URL", "OWN"]
        assert [seen[name] for name in names] == [account, region, server.url, "own"]


def test_a_handlers_sdk_calls_come_back_to_its_account(start_server, handlers):
    config = handler_table("f", handlers / "evaluate.py") + f'environment.PATH = "{Path(sys.executable).parent}"'
    server = start_server(config=config)
    sqs = server.client("sqs", account="111111111111")
    url = create_queue(sqs, "out")
    send = "import boto3; sqs = boto3.client('sqs'); url = sqs.get_queue_url(QueueName='out')['QueueUrl']\n"
    send += "sqs.send_message(QueueUrl=url, MessageBody='from inside')"
    invoke(server.client("lambda", account="111111111111"), "f", send)
    assert receive(sqs, url)[0]["Body"] == "from inside"


def test_they_are_listed_among_uploads_and_cannot_be_changed(start_server, handlers):
    config = UPLOADS + handler_table("b", handlers / "evaluate.py", concurrency=4) + 'environment.KEY = "hush"'
    functions = start_server(config=config).client("lambda")
    for name in "ca":
        upload(functions, name, "")
    pages = functions.get_paginator("list_functions").paginate(PaginationConfig={"PageSize": 2})
    assert [[each["FunctionName"] for each in page["Functions"]] for page in pages] == [["a", "b"], ["c"]]
    shown = functions.get_function(FunctionName="b")
    assert shown["Concurrency"] == {"ReservedConcurrentExecutions": 4}
    wanted = {"FunctionArn": function_arn("b"), "Handler": "evaluate.handler", "Timeout": 20, "State": "Active"}
    assert wanted.items() <= shown["Configuration"].items()
    assert "hush" not in str(shown)

    for change, members in [
        (functions.delete_function, {}),
        (functions.update_function_code, {"ZipFile": zip_of({"app.py": ""})}),
        (functions.update_function_configuration, {"Timeout": 1}),
        (functions.put_function_concurrency, {"ReservedConcurrentExecutions": 1}),
        (functions.put_function_event_invoke_config, {"MaximumRetryAttempts": 0}),
        (functions.add_permission, {"StatementId": "s", "Action": "lambda:*", "Principal": "*"}),
    ]:
        with pytest.raises(ClientError, match="cannot be changed through the API"):
            change(FunctionName="b", **members)
    with pytest.raises(functions.exceptions.ResourceConflictException):
        upload(functions, "b", "")


def test_the_limit_on_open_files_is_raised(start_server, handlers):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        server = start_server(config=handler_table("f", handlers / "evaluate.py"))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    inherited = "import resource; result = resource.getrlimit(resource.RLIMIT_NOFILE)[0]"
    assert invoke(server.client("lambda"), "f", inherited) > 256
