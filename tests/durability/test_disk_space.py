"""A disk that fills up, and room that comes back."""

import contextlib
import itertools
import shutil
import subprocess
from pathlib import Path

import pytest
from botocore.exceptions import ClientError
from durability_support import disk_bytes, drain, send

from harness import admit_rule, create_queue, depth, queue_arn, receive, wait_until
from harness.functions import ROLE, UPLOADS, emit, route, upload
from harness.remotes import REMOTE_ACCOUNT, remote_arn, remote_table

# A segment is a 64th of the volume.
VOLUME_BYTES = 16 << 20
SEGMENT_BYTES = VOLUME_BYTES // 64
SIZE = 100_000


@pytest.fixture
def volume(tmp_path):
    """A small file system, mounted in a namespace of its own and reached through the process that holds it."""
    script = f'mount -t tmpfs -o size={VOLUME_BYTES} tmpfs "$0" && echo mounted && exec cat'
    (tmp_path / "volume").mkdir()
    if not shutil.which("unshare"):
        pytest.skip("mounting a small file system needs Linux's unshare")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tmp_path / "volume"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"mounted\n":
            pytest.skip("this machine does not allow a mount in a namespace")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}/volume")


@pytest.fixture
def server(volume, start_server):
    return start_server("--test-clock", store=str(volume / "data"))


def is_accepted(server, url, number=0):
    try:
        send(server.sqs, url, range(number, number + 1), SIZE)
    except ClientError as error:
        assert error.response["ResponseMetadata"]["HTTPStatusCode"] == 503
        assert error.response["Error"]["Code"] == "ServiceUnavailable"
        return False
    return True


def fill(server, url):
    return next(number for number in itertools.count() if not is_accepted(server, url, number))


def take_all_room(volume):
    with contextlib.suppress(OSError), (volume / "other").open("ab", buffering=0) as other:
        while True:
            other.write(bytes(4096))


def make_nearly_full(server, volume):
    take_all_room(volume)
    wait_until(lambda: "the disk is nearly full" in server.log, "the warning")


def test_a_nearly_full_disk_refuses_new_work_while_the_backlog_is_worked_off(server):
    url = create_queue(server.sqs, "orders")
    sent = fill(server, url)
    assert sent * SIZE > VOLUME_BYTES * 0.7
    with pytest.raises(ClientError, match="ServiceUnavailable.*disk is nearly full"):
        server.events.put_events(Entries=[{"Source": "shop", "DetailType": "order", "Detail": "{}"}])
    server.restart()
    assert not is_accepted(server, url)
    assert sorted(drain(server.sqs, url)) == list(range(sent))
    wait_until(lambda: is_accepted(server, url), "room")
    assert "the disk is nearly full" in server.log and "the disk has room again" in server.log


def test_receives_and_deletes_go_on_when_something_else_takes_the_last_byte(server, volume):
    url = create_queue(server.sqs, "orders")
    send(server.sqs, url, range(60), SIZE)
    make_nearly_full(server, volume)
    assert not is_accepted(server, url)
    server.restart()
    assert sorted(drain(server.sqs, url)) == list(range(60))
    wait_until(lambda: is_accepted(server, url), "room")


def test_uploads_and_asynchronous_calls_are_refused_until_there_is_room(start_server, volume):
    server = start_server(store=str(volume / "data"), config=UPLOADS)
    functions, source = server.client("lambda"), "def handler(event, context): pass"
    upload(functions, "first", source)
    calls = [
        lambda: upload(functions, "second", source),
        lambda: functions.invoke(FunctionName="first", InvocationType="Event"),
    ]
    make_nearly_full(server, volume)
    for call in calls:
        with pytest.raises(ClientError, match="ServiceException.*disk is nearly full"):
            call()
    (volume / "other").unlink()
    wait_until(lambda: "the disk has room again" in server.log, "room")
    assert [call()["ResponseMetadata"]["HTTPStatusCode"] for call in calls] == [201, 202]


def test_replays_and_remote_pipes_wait_until_there_is_room(start_server, volume):
    remote = start_server(store="memory")
    remote_sqs = remote.client("sqs", account=REMOTE_ACCOUNT)
    source = create_queue(remote_sqs, "source")
    send(remote_sqs, source, range(1), 50)
    config = "[limits]\nreplay_start_seconds = 0\n" + remote_table(remote.url)
    server = start_server(store=str(volume / "data"), config=config)
    url, bus = create_queue(server.sqs, "orders"), server.events.describe_event_bus()["Arn"]
    archive = server.events.create_archive(ArchiveName="all", EventSourceArn=bus)["ArchiveArn"]
    emit(server, "shop", {})
    admit_rule(server.sqs, url, route(server, "shop", queue_arn(server.sqs, url)))

    make_nearly_full(server, volume)
    window = {"EventStartTime": "2020-01-01", "EventEndTime": "2099-01-01"}
    server.events.start_replay(ReplayName="again", EventSourceArn=archive, Destination={"Arn": bus}, **window)
    ends = {"Source": remote_arn("sqs", "source"), "Target": queue_arn(server.sqs, url)}
    server.pipes.create_pipe(Name="pull", RoleArn=ROLE, **ends)
    assert "Messages" not in server.sqs.receive_message(QueueUrl=url, WaitTimeSeconds=2)
    wait_until(lambda: "nearly full" in server.pipes.describe_pipe(Name="pull").get("StateReason", ""), "the reason")
    (volume / "other").unlink()
    bodies = [message["Body"] for message in receive(server.sqs, url, 2)]
    assert sorted("replay-name" in body for body in bodies) == [False, True]


def test_without_even_the_reserve_the_server_waits_for_room_and_loses_nothing(server, volume):
    url = create_queue(server.sqs, "orders")
    # The last of these ends its segment, so that the next commit needs a new one.
    send(server.sqs, url, range(3), SIZE)

    wait_until(lambda: (volume / "data/reserve").exists(), "the reserve")
    # Now removing it frees nothing.
    (volume / "pin").hardlink_to(volume / "data/reserve")
    take_all_room(volume)
    with pytest.raises(ClientError, match="ServiceUnavailable"):
        receive(server.sqs, url, VisibilityTimeout=0)
    (volume / "other").unlink()
    wait_until(lambda: is_accepted(server, url, 3), "room")
    server.restart()
    assert sorted(drain(server.sqs, url)) == list(range(4))


@pytest.mark.parametrize("way", ["drain", "purge", "expiry", "deletion"])
def test_space_comes_back(server, way):
    url = create_queue(server.sqs, "orders", MessageRetentionPeriod=3600)
    fill(server, url)
    match way:
        case "drain":
            drain(server.sqs, url)
        case "purge":
            server.sqs.purge_queue(QueueUrl=url)
        case "expiry":
            server.advance("2h")
        case "deletion":
            server.sqs.delete_queue(QueueUrl=url)
    wait_until(lambda: disk_bytes(server) <= 6 * SEGMENT_BYTES, "the space to come back")


def test_messages_that_are_never_deleted_do_not_pin_the_disk(server):
    """Twice the volume passes through, and each 100th message stays."""
    url, size = create_queue(server.sqs, "orders", VisibilityTimeout=3600), 50_000
    for number in range(0, 700, 10):
        entries = [{"Id": str(n), "MessageBody": str(n).ljust(size)} for n in range(number, number + 10)]
        server.sqs.send_message_batch(QueueUrl=url, Entries=entries)
        done = [message for message in receive(server.sqs, url, 10) if int(message["Body"]) % 100]
        entries = [{"Id": str(n), "ReceiptHandle": message["ReceiptHandle"]} for n, message in enumerate(done)]
        server.sqs.delete_message_batch(QueueUrl=url, Entries=entries)
        # A message shares a record with up to two others until that is rewritten.
        assert disk_bytes(server) <= 2 * (number // 100 + 2) * 3 * size + 24 * SEGMENT_BYTES
    server.advance("1m")
    wait_until(lambda: disk_bytes(server) <= 2 * 7 * size + 6 * SEGMENT_BYTES, "the space to come back")
    assert depth(server.sqs, url) == 7
