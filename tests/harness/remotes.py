"""Other servers as remotes: their place in a config file, and moto as one of them."""

import functools
import socket
import subprocess
import sys
from pathlib import Path
from typing import Any

import boto3

from harness.server import REGION, reserve_port
from harness.wait import wait_until

# The only account that moto serves by default.
REMOTE_ACCOUNT = "123456789012"


def remote_table(url: str, account: str = REMOTE_ACCOUNT) -> str:
    """The keys are always given, so that the server looks for none elsewhere."""
    keys = f'access_key_id = "{account}"\nsecret_access_key = "s"\n'
    return f'[[remotes]]\naccount = "{account}"\nendpoint = "{url}"\n{keys}'


def remote_arn(service: str, resource: str) -> str:
    return f"arn:aws:{service}:{REGION}:{REMOTE_ACCOUNT}:{resource}"


class Moto:
    """A moto server on loopback. It forgets everything when it stops."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self._reservation = reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
        session = boto3.Session(region_name=REGION, **keys)
        self.client: Any = functools.cache(functools.partial(session.client, endpoint_url=self.url))

    def start(self) -> None:
        command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(self.port)]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        wait_until(lambda: self._process.poll() is not None or self._is_listening(), "moto to listen")
        assert self._process.returncode is None, self.log.read_text()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        self._reservation.close()
