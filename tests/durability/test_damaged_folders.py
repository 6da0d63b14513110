"""Damage is survived whole or refused by name, and `queuebridge check` says what is gone."""

import contextlib
import re
import shutil
from pathlib import Path

import pytest
from botocore.exceptions import BotoCoreError, ClientError
from durability_support import body, check, drain, send

from harness import Server, create_queue, depth, wait_until
from harness.functions import emit
from harness.server import refusal
from harness.wait import TIMEOUT_SECONDS

MESSAGES = 30
SIZE = 2000
LOG = "0000000001.log"
INDEX = "0000000001.index"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The folder of a killed server. The queue `old` is in its index, and the last sends to `new` only in its log."""
    with contextlib.closing(Server(tmp_path_factory.mktemp("original") / "server")) as server:
        server.start()
        old, new = create_queue(server.sqs, "old.fifo", ContentBasedDeduplication=True), create_queue(server.sqs, "new")
        send(server.sqs, old, range(MESSAGES), SIZE, MessageGroupId="group")
        checkpoint = Path(server.store) / "checkpoint.b"
        for number in (100, 101):
            before = checkpoint.read_bytes()
            send(server.sqs, new, range(number, number + 1), SIZE)
            wait_until(lambda before=before: checkpoint.read_bytes() != before, "a checkpoint")
        # A checkpoint may come at any time, so keep those that precede the last sends.
        kept = {name: checkpoint.read_bytes() for name in ("checkpoint.a", "checkpoint.b")}
        send(server.sqs, new, range(102, 104), SIZE)
        mark = (Path(server.store) / "commit-mark").read_bytes()
        send(server.sqs, new, range(104, 105), SIZE)
        server.kill()
        for name, content in kept.items():
            (Path(server.store) / name).write_bytes(content)
        yield Path(server.store), mark


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "data", ignore=shutil.ignore_patterns("reserve"))


def flip(file, offset):
    content = bytearray(file.read_bytes())
    content[offset] ^= 1
    file.write_bytes(content)


def offset_of(folder, number):
    return (folder / LOG).read_bytes().index(body(number, SIZE).encode())


def contents(server):
    """Drains both queues, and shows that they still take messages."""
    old, new = (server.sqs.get_queue_url(QueueName=name)["QueueUrl"] for name in ("old.fifo", "new"))
    send(server.sqs, old, range(999, 1000), SIZE, MessageGroupId="group")
    send(server.sqs, new, range(999, 1000), SIZE)
    old, new = drain(server.sqs, old), sorted(drain(server.sqs, new))
    assert old.pop() == new.pop() == 999
    return old + new


ALL = [*range(MESSAGES), *range(100, 105)]


def salvage(folder, start_server):
    """Returns the report, and the messages that a server then has."""
    before = {file: file.read_bytes() for file in folder.iterdir()}
    for path in [*before, folder]:
        path.chmod(0o500)
    result = check(folder, "--salvage", folder.with_name("saved"))
    assert result.returncode == 0, result.stderr
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    assert check(folder.with_name("saved")).returncode == 0
    return result.stdout, contents(start_server(store=str(folder.with_name("saved"))))


def test_a_whole_store_passes_the_check_unless_it_is_in_use(folder, start_server):
    result = check(folder)
    assert result.returncode == 0
    assert re.fullmatch(r"\d+ records \(\d+ bytes\) can be read. The store is whole.\n", result.stdout)
    assert contents(start_server(store=str(folder))) == ALL
    assert "is in use by another server" in check(folder).stderr


def test_the_check_makes_no_store_and_overwrites_no_folder(folder, tmp_path):
    assert "it holds no store" in check(tmp_path / "typo").stderr
    assert "it holds no store" in check(tmp_path / "typo", "--salvage", tmp_path / "saved").stderr
    assert "it holds no store" in check(tmp_path).stderr
    assert "only a folder can be checked" in check("memory").stderr
    assert "exists. Name a new folder" in check(folder, "--salvage", folder).stderr
    assert list(tmp_path.iterdir()) == [folder]


def test_a_commit_that_was_torn_before_its_reply_vanishes_whole(original, folder, start_server):
    flip(folder / LOG, offset_of(folder, 104))
    (folder / "commit-mark").write_bytes(original[1])
    assert contents(start_server(store=str(folder))) == ALL[:-1]


@pytest.mark.parametrize("name", ["checkpoint.a", "checkpoint.b"])
def test_either_checkpoint_is_enough(folder, start_server, name):
    flip(folder / name, 20)
    assert contents(start_server(store=str(folder))) == ALL


@pytest.mark.parametrize("number", [102, 104])
def test_damage_to_a_recent_message_is_refused_and_costs_only_that_one(folder, start_server, number):
    flip(folder / LOG, offset_of(folder, number))
    assert re.search(f"is damaged: the file `{LOG}` fails its checksum .* `queuebridge check`", refusal(store=folder))
    result = check(folder)
    assert result.returncode == 1 and f"`{LOG}`" in result.stdout and "--salvage" in result.stderr
    report, left = salvage(folder, start_server)
    assert ":new: at least 1 message(s) are gone." in report
    assert left == [other for other in ALL if other != number]


def test_damage_to_an_old_message_stops_the_server_when_it_is_read(folder, start_server):
    flip(folder / LOG, offset_of(folder, 7))
    server = start_server(store=str(shutil.copytree(folder, folder.with_name("copy"))))
    with pytest.raises((ClientError, BotoCoreError)):
        contents(server)
    assert server.process.wait(TIMEOUT_SECONDS) == 1
    server.process = None
    assert f"the file `{LOG}` fails its checksum" in server.log
    report, left = salvage(folder, start_server)
    assert ":old.fifo: at least 1 message(s) are gone." in report
    assert left == [other for other in ALL if other != 7]


def test_a_salvage_keeps_the_other_delayed_messages_and_tasks_and_counts_them_anew(start_server, tmp_path):
    server = start_server("--test-clock")
    url, bus = create_queue(server.sqs, "later"), server.events.describe_event_bus()["Arn"]
    server.events.create_archive(ArchiveName="all", EventSourceArn=bus)
    send(server.sqs, url, range(3), SIZE, DelaySeconds=900)
    for number in range(10, 13):
        emit(server, "shop", {"order": body(number, SIZE)})
    server.kill()
    folder = Path(server.store)
    for number in (1, 11):
        flip(folder / LOG, offset_of(folder, number))
    report = check(folder, "--salvage", tmp_path / "saved").stdout
    assert ":later: at least 1 message(s) are gone." in report and re.search("1 entries of .* are gone", report), report

    server.store = str(tmp_path / "saved")
    server.restart()
    assert server.events.describe_archive(ArchiveName="all")["EventCount"] == 2
    assert depth(server.sqs, url) == 2 and "Messages" not in server.sqs.receive_message(QueueUrl=url)
    server.advance("15m")
    assert sorted(drain(server.sqs, url)) == [0, 2]


def test_a_log_that_was_cut_short_is_refused_and_its_lost_commits_are_counted(folder, start_server):
    (folder / LOG).write_bytes((folder / LOG).read_bytes()[: offset_of(folder, 103)])
    assert f"the file `{LOG}` lacks acknowledged commits" in refusal(store=folder)
    report, left = salvage(folder, start_server)
    assert "2 acknowledged commit(s) are gone." in report
    assert left == ALL[:-2]


@pytest.mark.parametrize("names", [[INDEX], ["commit-mark"], ["checkpoint.a", "checkpoint.b"]], ids=lambda it: it[0])
def test_a_missing_file_without_messages_is_refused_and_a_salvage_loses_none(folder, start_server, names):
    for name in names:
        (folder / name).unlink()
    assert f"the file `{names[0]}` is missing" in refusal(store=folder)
    assert salvage(folder, start_server)[1] == ALL


def test_a_missing_log_is_refused(folder):
    (folder / LOG).unlink()
    assert f"the file `{LOG}` is missing" in refusal(store=folder)


def test_a_server_runs_on_what_is_salvaged_wherever_the_log_is_damaged(folder, start_server):
    log, end = (folder / LOG).read_bytes(), offset_of(folder, 104) + SIZE
    for start in [0, offset_of(folder, 0) - 1500, offset_of(folder, 9) - 200, offset_of(folder, 101) - 500, end - 5000]:
        start = max(start, 0)
        (folder / LOG).write_bytes(log[:start] + bytes(200) + log[start + 200 :])
        saved = folder.with_name(f"saved-{start}")
        result = check(folder, "--salvage", saved)
        assert result.returncode == 0 and f"`{LOG}`" in result.stdout, result
        server = start_server(store=str(saved))
        assert depth(server.sqs, create_queue(server.sqs, "another")) == 0
        left = [number for url in server.sqs.list_queues()["QueueUrls"] for number in drain(server.sqs, url)]
        reported = sum(int(count) for count in re.findall(r"(?:at least|gone with) (\d+) message", result.stdout))
        reported += sum(int(count) for count in re.findall(r"(\d+) acknowledged commit", result.stdout))
        assert len(set(left)) == len(left) and len(ALL) - len(left) <= reported, result.stdout
