"""The JavaScript SDK v3 under sqs-consumer."""

import re
import shutil
from pathlib import Path

import pytest
from clients_support import blocks, installed

from harness import create_queue, depth, receive, redrive_policy, wait_until


@pytest.fixture(autouse=True)
def packages(shell):
    (shell.folder / "node_modules").symlink_to(installed("NODE_MODULES"))


def test_the_recipe(shell):
    shell.write("recipe.mjs", *blocks("JavaScript", "js"))
    assert shell.run("node recipe.mjs") == "hello\n"
    assert depth(shell.client("sqs"), "orders") == 0


def test_a_heartbeat_holds_a_group_and_a_failing_message_is_dead_lettered(shell):
    sqs = shell.client("sqs")
    dead = create_queue(sqs, "dead.fifo")
    url = create_queue(sqs, "jobs.fifo", ContentBasedDeduplication=True, RedrivePolicy=redrive_policy(sqs, dead, 2))
    for body in ("first", "slow", "é😀"):
        sqs.send_message(QueueUrl=url, MessageBody=body, MessageGroupId="a")
    shutil.copy(Path(__file__).with_name("consumer.mjs"), shell.folder)
    with shell.started(f"node consumer.mjs {url}") as (_, output):
        wait_until(lambda: "slow" in output(), "the slow message to be handled")
        sqs.send_message(QueueUrl=url, MessageBody="poison", MessageGroupId="a")
        assert [message["Body"] for message in receive(sqs, dead)] == ["poison"]
        handled = re.findall(r"^got (.*)", output(), re.M)
    assert handled == ["first 1", "slow 1", "é😀 1", "poison 1", "poison 2"]
    assert depth(sqs, url) == 0
