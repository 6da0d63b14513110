"""Real Celery workers, with queuebridge as the broker."""

import re

import pytest
from clients_support import blocks, installed

from harness import depth, wait_until

WORKER = "celery --app tasks worker --concurrency 2"
# A worker imports a great deal before it starts.
TIMEOUT_SECONDS = 90

MORE_TASKS = """
import os
import threading
import time

app.conf.broker_transport_options |= {"visibility_timeout": 10, "polling_interval": 0.1}


@app.task(bind=True)
def flaky(self):
    print(f"attempt {self.request.retries} at {time.time()}.")
    if self.request.retries < 2:
        raise self.retry(countdown=1)


@app.task(acks_late=True)
def survivor():
    print("started")
    if "HANG" in os.environ:
        threading.Event().wait()
"""


@pytest.fixture(autouse=True)
def celery(shell):
    shell.prefer(installed("CELERY_BIN"))
    shell.write("tasks.py", *blocks("Celery", "python"))


def add_tasks(shell):
    shell.write("tasks.py", (shell.folder / "tasks.py").read_text() + MORE_TASKS)


def wait_for(output, text, count=1):
    wait_until(lambda: output().count(text) >= count, f"the worker to print {text!r}", TIMEOUT_SECONDS)


def wait_until_acknowledged(shell):
    wait_until(lambda: depth(shell.client("sqs"), "celery") == 0, "every task to be acknowledged")


def test_the_recipe(shell):
    with shell.started(*blocks("Celery", "sh")) as (_, output):
        wait_for(output, "hello, world")
        wait_until_acknowledged(shell)


def test_each_task_runs_once_and_retries_wait_for_their_time(shell):
    add_tasks(shell)
    shell.run("""python -c 'import tasks; [tasks.greet.delay(f"<{n}>") for n in range(50)]; tasks.flaky.delay()'""")
    with shell.started(WORKER) as (_, output):
        wait_for(output, "attempt 2")
        wait_for(output, "hello, ", 50)
        wait_until_acknowledged(shell)
        assert sorted(map(int, re.findall(r"hello, <(\d+)>", output()))) == list(range(50))
        first, second, third = map(float, re.findall(r"attempt \d at (\d+\.\d+)", output()))
    assert first + 1 <= second <= third - 1


def test_a_killed_workers_task_goes_to_the_next_worker(shell):
    add_tasks(shell)
    shell.run("celery --app tasks call tasks.survivor")
    with shell.started(f"HANG=1 {WORKER}") as (_, output):
        wait_for(output, "] started")
    with shell.started(WORKER) as (_, output):
        wait_for(output, "] started")
        wait_until_acknowledged(shell)
