"""The examples print what their READMEs say."""

import importlib.util
import re
import subprocess
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import depth, wait_until

ORDERS = Path(__file__).parents[1] / "examples/orders"


@pytest.fixture
def handler():
    spec = importlib.util.spec_from_file_location("orders_handler", ORDERS / "handler.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    with ThreadingHTTPServer(("127.0.0.1", 0), module.Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        module.url = f"http://127.0.0.1:{server.server_port}"
        yield module
        server.shutdown()


def test_orders(start_server, handler):
    server = start_server("--function", f"price={handler.url}/price")
    environment = server.cli_env | {"HANDLER_URL": handler.url}
    run = subprocess.run([ORDERS / "run.sh"], env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert run.stdout == re.search(r"```text\n(.*?)```", (ORDERS / "README.md").read_text(), re.DOTALL)[1]
    wait_until(lambda: list(handler.attempts.values()) == [3, 3], "three attempts at each event")
    assert [depth(server.sqs, queue) for queue in ("orders", "priced", "notify-dlq")] == [0, 1, 1]
