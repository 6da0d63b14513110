"""boto3 from before and after SQS moved from the Query protocol to JSON."""

import shutil
import sys
from pathlib import Path

import pytest
from clients_support import blocks, installed

from harness import depth


@pytest.fixture(params=["json", "query"])
def protocol(request, shell):
    shell.prefer(Path(sys.executable).parent if request.param == "json" else installed("QUERY_BIN"))
    return request.param


def test_the_recipe(shell, protocol):
    shell.write("recipe.py", *blocks("boto3", "python"))
    assert shell.run("python recipe.py") == "hello\n"
    assert depth(shell.client("sqs"), "orders") == 0


def test_every_sqs_operation(shell, protocol):
    shutil.copy(Path(__file__).with_name("every_sqs_call.py"), shell.folder)
    assert shell.run("python every_sqs_call.py") == f"{protocol}\n"
