"""Stores that earlier versions wrote: each numbered folder here holds those of one format."""

import json
import lzma
import re
import shutil
import subprocess
import tarfile

import pytest
from formats_support import ADMINISTRATOR, CRATES, HERE, as_far_as, config, format_version, run

from harness import BINARY, depth, receive, wait_until

FORMATS = sorted((folder for folder in HERE.iterdir() if folder.name.isdigit()), key=lambda folder: int(folder.name))
each_format = pytest.mark.parametrize("fixtures", FORMATS, ids=lambda folder: folder.name)
REMAKE = "see 'The stored format' in docs/architecture.md"


def unpacked(file):
    return lzma.decompress(file.read_bytes())


@pytest.fixture
def check_whole(start_server, endpoint):
    """Opens a store, reads it back, lets its pending work finish, and reads out every queue."""

    def check(store, expectation_file, **env):
        expected = json.loads(unpacked(expectation_file).decode().replace("ENDPOINT", endpoint.url("")))
        server = start_server("--test-clock", store=str(store), config=config(endpoint), env=ADMINISTRATOR | env)
        for step in expected["steps"]:
            # A member that is recorded as null must be absent.
            absent = dict.fromkeys(step["gives"]) if isinstance(step["gives"], dict) else None
            answer = run(server, step)
            assert as_far_as(step["gives"], absent | answer if absent else answer) == step["gives"], step
        server.advance(expected["advance"])
        for path, texts in expected["calls"].items():
            await_calls(endpoint, path, texts)
        for name, messages in expected["queues"].items():
            check_queue(server.sqs, name, messages)
        assert json.loads(server.cli("undelivered", "list", "--json")) == []
        assert "ERROR" not in server.log
        server.stop()

    return check


def await_calls(endpoint, path, texts):
    def has_seen_all():
        seen = "".join(f"{request.headers}{request.body.decode()}" for request in endpoint.requests(path))
        return all(text in seen for text in texts)

    wait_until(has_seen_all, f"{texts} at {path}")


def check_queue(sqs, name, expected):
    wait_until(lambda: depth(sqs, name) == len(expected), f"{len(expected)} messages in {name}")
    found = receive(sqs, name, len(expected), delete=True, VisibilityTimeout=600) if expected else []
    if not name.endswith(".fifo"):
        found, expected = (sorted(side, key=lambda message: message.get("Body", "")) for side in (found, expected))
    assert as_far_as(expected, found) == expected, name


@each_format
def test_a_folder_opens_whole(fixtures, check_whole, tmp_path):
    with tarfile.open(fixtures / "folder.tar.xz") as archive:
        (tmp_path / "data").mkdir(0o700)
        for entry in archive:
            (tmp_path / "data" / entry.name).write_bytes(archive.extractfile(entry).read())
    subprocess.run([BINARY, "check", "--store", tmp_path / "data"], check=True)
    check_whole(tmp_path / "data", fixtures / "folder.json.xz")


@each_format
def test_a_database_opens_whole(fixtures, check_whole, new_database):
    url = new_database()
    command = ["psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", url]
    subprocess.run(command, input=unpacked(fixtures / "postgres.sql.xz"), check=True)
    key = (fixtures / "postgres.key").read_text().strip()
    check_whole(url, fixtures / "postgres.json.xz", QUEUEBRIDGE_SECRETS_KEY=key)


@each_format
def test_a_backup_of_the_database_opens_whole_as_a_folder(fixtures, check_whole, tmp_path):
    (tmp_path / "backup").write_bytes(unpacked(fixtures / "backup.xz"))
    shutil.copyfile(fixtures / "postgres.key", tmp_path / "backup.key")
    subprocess.run([BINARY, "restore", tmp_path / "backup", "--store", tmp_path / "data"], check=True)
    check_whole(tmp_path / "data", fixtures / "postgres.json.xz")


def variants(file, enum):
    body = re.search(rf"enum {enum} {{\n(.*?)\n}}", (CRATES / file).read_text(), re.DOTALL)[1]
    return re.findall(r"^    ([A-Z]\w*)(?: = (\d+))?", body, re.MULTILINE)


def test_the_newest_fixtures_hold_every_kind_of_record():
    assert FORMATS[-1].name == str(format_version()), REMAKE
    dump = unpacked(FORMATS[-1] / "postgres.sql.xz").decode()
    rows = re.findall(r"^(\d+)\t\\\\x(\w+)\t\\\\x(\w{0,200})", dump, re.MULTILINE)
    records = [(int(space), bytes.fromhex(key), bytes.fromhex(value)) for space, key, value in rows]
    engine = "".join(file.read_text() for file in (CRATES / "engine/src").rglob("*.rs"))

    definitions = set(re.findall(r'const KIND: &\'static str = "(.+)";', engine))
    assert len(definitions) == len(re.findall(r"Kind::of::<", (CRATES / "engine/src/engine.rs").read_text()))
    assert {key.partition(b"/")[0].decode() for space, key, _ in records if space == 0} - {""} == definitions, REMAKE

    kinds = {int(number): name for name, number in variants("shard/src/record.rs", "Kind")}
    assert {kinds[key[0]] for space, key, _ in records if space > 0} == set(kinds.values()), REMAKE

    # After its version, a lane's record has the position of its variant, and for work the length of its kind.
    lanes = [value[1:] for space, key, value in records if space > 0 and kinds[key[0]] == "Lane"]
    names = [name for name, _ in variants("shard/src/task.rs", "Lane")]
    assert {names[lane[0]] for lane in lanes} == set(names), REMAKE
    work = {lane[2 : 2 + lane[1]].decode() for lane in lanes if names[lane[0]] == "Work"}
    assert work == set(re.findall(r'const LANE_KIND: &str = "(.+)";', engine)), REMAKE
