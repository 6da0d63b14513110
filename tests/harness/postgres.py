"""Databases on the throw-away PostgreSQL server, which vanish with it, and servers of a test's own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest

from harness.server import reserve_port
from harness.wait import wait_until

# PostgreSQL refuses to run as root.
OWNER = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
PASSWORD = "throw-away"


def query(url: str, statement: str) -> str:
    command = ["psql", "--no-psqlrc", "--quiet", "--tuples-only", "--command", statement, url]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def new_database(server_url: str) -> str:
    name = f"sdk_{uuid.uuid4().hex}"
    query(server_url, f"CREATE DATABASE {name}")
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


class Instance:
    """A server that a test may stop. `{folder}` in a setting stands for the folder that holds `files`. With a
    `primary` it starts as a standby of that."""

    def __init__(self, *settings: str, files: dict[str, str] | None = None, primary: "Instance | None" = None) -> None:
        if not shutil.which("initdb"):
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no PostgreSQL: initdb is not on PATH")
        self.folder, self._reservation = Path(tempfile.mkdtemp()), reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        self.url = f"postgres://postgres:{PASSWORD}@127.0.0.1:{self.port}/postgres"
        usual = (f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off")
        self._settings = [f"--{setting.format(folder=self.folder)}" for setting in usual + settings]
        self._process: subprocess.Popen[bytes] | None = None
        for file, text in ({"password": PASSWORD} | (files or {})).items():
            (self.folder / file).touch(0o600)
            (self.folder / file).write_text(text)
        for path in [self.folder, *self.folder.iterdir()] if OWNER else []:
            shutil.chown(path, **OWNER)
        if primary:
            copy = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            self._run("pg_basebackup", *copy, f"--dbname={primary.url}")
        else:
            self._run("initdb", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        self.start()

    @property
    def _options(self) -> dict[str, Any]:
        return {"cwd": self.folder, "env": os.environ | {"PGDATA": f"{self.folder}/data", "LC_ALL": "C"}, **OWNER}

    def _run(self, *command: str) -> None:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._options)

    def start(self) -> None:
        self._process = subprocess.Popen(["postgres", *self._settings], **self._options)
        probe = ["pg_isready", "--quiet", "--host=127.0.0.1", f"--port={self.port}"]
        wait_until(lambda: subprocess.run(probe).returncode == 0, "PostgreSQL to start")

    def stop(self, mode: str = "immediate") -> None:
        """`immediate` is a crash, and `fast` an orderly end."""
        if self._process is not None:
            self._run("pg_ctl", "stop", f"--mode={mode}")
            self._process.wait()
            self._process = None

    def promote(self) -> None:
        self._run("pg_ctl", "promote")

    def close(self) -> None:
        self.stop()
        self._reservation.close()
        shutil.rmtree(self.folder)
