"""Synchronous calls, and the processes that serve them."""

import base64
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from harness import ACCOUNT, Reply, wait_until
from harness.functions import UPLOADS, function_arn, handler_table, invoke, invoke_failing, upload, zip_of

PID = "result = os.getpid()"


@pytest.fixture
def server(start_server, handlers):
    return start_server(config=UPLOADS + handler_table("f", handlers / "evaluate.py"))


@pytest.fixture
def functions(server):
    return server.client("lambda")


@pytest.fixture
def evaluate(handlers):
    return (handlers / "evaluate.py").read_text()


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


def test_a_function_goes_by_every_form_of_its_name(functions, evaluate):
    upload(functions, "up", evaluate)
    arn, called_as = function_arn("up"), "result = context.invoked_function_arn"
    for name in ["up", f"{ACCOUNT}:function:up", arn]:
        assert invoke(functions, name, called_as) == arn
        assert invoke(functions, f"{name}:$LATEST", called_as) == f"{arn}:$LATEST"
    assert invoke(functions, "up", called_as, Qualifier="$LATEST") == f"{arn}:$LATEST"
    for name in ["missing", "up:1"]:
        with pytest.raises(functions.exceptions.ResourceNotFoundException, match=f"not found: {function_arn(name)}"):
            invoke(functions, name)
    with pytest.raises(ClientError, match="not reachable in this region"):
        invoke(functions, arn.replace("us-east-1", "eu-west-1"))
    with pytest.raises(ClientError, match="derived qualifier"):
        invoke(functions, "up:live", Qualifier="$LATEST")


def test_the_handler_sees_the_request_id_and_the_client_context(functions):
    event = json.dumps("result = [context.aws_request_id, context.client_context.custom]")
    context = base64.b64encode(b'{"custom": {"a": "b"}}').decode()
    response = functions.invoke(FunctionName="f", Payload=event, ClientContext=context)
    assert json.load(response["Payload"]) == [response["ResponseMetadata"]["RequestId"], {"a": "b"}]
    assert response["ExecutedVersion"] == "$LATEST"
    assert "LogResult" not in response


def test_a_dry_run_calls_nothing_and_no_payload_is_an_empty_object(start_server, endpoint):
    functions = start_server("--function", f"f={endpoint.url()}").client("lambda")
    assert functions.invoke(FunctionName="f", InvocationType="DryRun", Payload="1")["StatusCode"] == 204
    assert functions.invoke(FunctionName="f")["Payload"].read() == b"null"
    assert [request.json for request in endpoint.requests()] == [{}]


def test_an_endpoint_that_is_not_reached_is_an_api_error(start_server, endpoint):
    endpoint.script("/", 429, 503, Reply(500, "broken"))
    functions = start_server("--function", f"f={endpoint.url()}").client("lambda")
    for error in [functions.exceptions.TooManyRequestsException, functions.exceptions.ServiceException]:
        with pytest.raises(error):
            invoke(functions, "f")
    assert "broken" in invoke_failing(functions, "f")["errorMessage"]


def test_bad_requests_are_refused(functions):
    for code, members in [
        ("InvalidRequestContentException", {"Payload": "{"}),
        ("InvalidRequestContentException", {"Payload": b'"\x87"'}),
        ("InvalidRequestContentException", {"ClientContext": "bm90IGpzb24="}),
        ("RequestTooLargeException", {"Payload": json.dumps("#" * (6 << 20))}),
        ("RequestTooLargeException", {"Payload": json.dumps("#" * (1 << 20)), "InvocationType": "Event"}),
    ]:
        with pytest.raises(ClientError, match=code):
            functions.invoke(FunctionName="f", **members)


def test_six_megabytes_go_in_and_out(functions):
    size = (6 << 20) - 100
    assert invoke(functions, "f", f"result = '{'x' * size}'") == "x" * size
    assert invoke_failing(functions, "f", "result = 'x' * (7 << 20)")["errorType"] == "Function.ResponseSizeTooLarge"


def test_output_goes_to_the_log_and_the_tail(server, functions):
    event = json.dumps("print('x' * 5000); print('to out'); print('to err', file=sys.stderr)")
    tail = base64.b64decode(functions.invoke(FunctionName="f", Payload=event, LogType="Tail")["LogResult"]).decode()
    assert len(tail) == 4096
    assert "to out\nto err\nEND RequestId" in tail
    assert 'to out function="f"' in server.log
    assert 'to err function="f"' in server.log


def test_a_process_outlives_an_error_but_not_a_crash(functions):
    first = invoke(functions, "f", PID)
    error = invoke_failing(functions, "f", "raise KeyError(7)")
    assert (error["errorType"], error["errorMessage"]) == ("KeyError", "7")
    assert invoke(functions, "f", PID) == first
    crash = invoke_failing(functions, "f", "os._exit(3)")
    assert crash["errorType"] == "Runtime.ExitError"
    assert crash["errorMessage"].endswith("exit status 3")
    assert invoke(functions, "f", PID) != first


def test_a_time_out_ends_the_process(functions, evaluate):
    upload(functions, "slow", evaluate, Timeout=1)
    first = invoke(functions, "slow", PID)
    error = invoke_failing(functions, "slow", "time.sleep(60)")
    assert error["errorType"] == "Sandbox.Timedout"
    assert error["errorMessage"].endswith("Task timed out after 1.00 seconds")
    wait_until(lambda: not is_running(first), "the process to end")
    assert invoke(functions, "slow", PID) != first


def test_code_that_cannot_load_is_a_function_error(functions):
    upload(functions, "broken", "import no_such_module")
    assert invoke_failing(functions, "broken")["errorType"] == "Runtime.ImportModuleError"
    upload(functions, "empty", "", Runtime="provided.al2023")
    assert invoke_failing(functions, "empty")["errorType"] == "Runtime.InvalidEntrypoint"


def test_uploaded_node_and_bootstrap_code_runs(functions, handlers):
    code = {"ZipFile": zip_of({name: (handlers / name).read_text() for name in ["greet.mjs", "bootstrap"]})}
    upload(functions, "node", "", Runtime="nodejs22.x", Handler="greet.handler", Code=code)
    upload(functions, "custom", "", Runtime="provided.al2023", Handler="got", Code=code)
    assert invoke(functions, "node", {"name": "you"}) == {"greeting": "hello you", "from": "node"}
    assert invoke_failing(functions, "node", {})["errorType"] == "RangeError"
    assert invoke(functions, "custom", 5) == {"got": 5}


def test_reserved_concurrency_throttles_even_across_new_code(functions, evaluate, tmp_path):
    upload(functions, "one", evaluate)
    functions.put_function_concurrency(FunctionName="one", ReservedConcurrentExecutions=1)
    started, go = tmp_path / "started", tmp_path / "go"
    hold = f"open('{started}', 'w')\nwhile not os.path.exists('{go}'): time.sleep(0.01)\nresult = os.listdir()"
    with ThreadPoolExecutor() as threads:
        held = threads.submit(invoke, functions, "one", hold)
        wait_until(started.exists, "the call to start")
        functions.update_function_code(FunctionName="one", ZipFile=zip_of({"app.py": evaluate + "\n"}))
        with pytest.raises(functions.exceptions.TooManyRequestsException) as throttled:
            invoke(functions, "one", PID)
        assert throttled.value.response["Reason"] == "ReservedFunctionConcurrentInvocationLimitExceeded"
        go.touch()
        assert "app.py" in held.result(), "replaced code stays until its last call is over"
    assert invoke(functions, "one", "result = 1") == 1

    functions.put_function_concurrency(FunctionName="one", ReservedConcurrentExecutions=0)
    with pytest.raises(functions.exceptions.TooManyRequestsException):
        invoke(functions, "one", PID)
    functions.delete_function_concurrency(FunctionName="one")
    assert invoke(functions, "one", "result = 2") == 2


def test_calls_run_side_by_side(functions, tmp_path):
    (place := tmp_path / "meeting").mkdir()
    meet = f"open(f'{place}/{{os.getpid()}}', 'w')\nwhile len(os.listdir('{place}')) < 4: time.sleep(0.01)\n{PID}"
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: invoke(functions, "f", meet), range(4)))) == 4


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_children_do_not_outlive_the_server(server, functions, end):
    pids = invoke(functions, "f", "import subprocess; result = [os.getpid(), subprocess.Popen(['sleep', '120']).pid]")
    assert all(map(is_running, pids))
    getattr(server, end)()
    wait_until(lambda: not any(map(is_running, pids)), "the children to end")


def test_another_account_needs_a_permission_and_can_only_invoke(server, functions, evaluate):
    upload(functions, "up", evaluate)
    other = server.client("lambda", account="111111111111")
    for name in ["up", "f"]:
        with pytest.raises(ClientError, match="AccessDeniedException"):
            invoke(other, function_arn(name), PID)
    functions.add_permission(FunctionName="up", StatementId="s", Action="lambda:*", Principal="111111111111")
    assert invoke(other, function_arn("up"), "result = os.environ['AWS_ACCESS_KEY_ID']") == ACCOUNT
    with pytest.raises(ClientError, match="AccessDeniedException"):
        other.delete_function(FunctionName=function_arn("up"))
