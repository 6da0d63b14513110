"""Remakes the fixtures of the current format. pytest collects this file only when it is named:

cargo xtask test --sdk-only tests/formats/make_fixtures.py
"""

import json
import lzma
import shutil
import subprocess
import tarfile
from pathlib import Path

from filling import Filling
from formats_support import ADMINISTRATOR, HERE, config, format_version

from harness import postgres

FOLDER = HERE / str(format_version())
# A shard removes its record of a range that is being deleted too soon for any kill to catch it.
KEEP_GARBAGE = """
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER keep BEFORE DELETE ON queuebridge_records
FOR EACH ROW WHEN (OLD.space > 0 AND get_byte(OLD.key, 0) = 5) EXECUTE FUNCTION keep()
"""


def fill(server, endpoint, name):
    FOLDER.mkdir(exist_ok=True)
    expectation = Filling(server, endpoint).fill()
    (FOLDER / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(expectation, indent=1).encode()))


def without_owner(entry):
    entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
    return entry


def test_make_the_folder(start_server, endpoint):
    server = start_server("--test-clock", config=config(endpoint), env=ADMINISTRATOR, store=None)
    fill(server, endpoint, "folder")
    server.kill()
    files = [
        file for file in sorted(Path(server.store).iterdir()) if file.suffix != ".spare" and file.name != "reserve"
    ]
    assert {".log", ".index"} <= {file.suffix for file in files}
    with tarfile.open(FOLDER / "folder.tar.xz", "w:xz") as archive:
        for file in files:
            archive.add(file, file.name, filter=without_owner)


def test_make_the_dump_and_the_backup(start_server, endpoint, new_database, tmp_path):
    server = start_server("--test-clock", config=config(endpoint), env=ADMINISTRATOR, store=new_database())
    postgres.query(server.store, KEEP_GARBAGE)
    fill(server, endpoint, "postgres")
    server.cli("backup", str(tmp_path / "backup"))
    server.kill()
    (FOLDER / "backup.xz").write_bytes(lzma.compress((tmp_path / "backup").read_bytes()))
    shutil.copyfile(server.folder / "queuebridge-secrets.key", FOLDER / "postgres.key")

    postgres.query(server.store, "DROP FUNCTION keep CASCADE")
    # A node's row names its machine, and would have expired by now.
    command = ["pg_dump", "--no-owner", "--no-privileges", "--exclude-table-data=queuebridge_nodes", server.store]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines(keepends=True)
    # These differ between versions of PostgreSQL.
    portable = [line for line in lines if not line.startswith((b"--", b"SET ", b"\\restrict", b"\\unrestrict"))]
    (FOLDER / "postgres.sql.xz").write_bytes(lzma.compress(b"".join(portable)))
