"""Servers that share a database."""

import subprocess
from typing import Any

from harness.server import Server, reserve_port
from harness.wait import TIMEOUT_SECONDS, wait_until


class Forwarder(Server):
    """A node that owns no shard, with a second node behind it that owns them all. They share a folder and settings, and
    start and stop as one, so a test can take them for one server."""

    processes = 2

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._owner_reservation = reserve_port()
        self._owner: subprocess.Popen[bytes] | None = None

    def launch(self) -> subprocess.Popen[bytes]:
        port = self._owner_reservation.getsockname()[1]
        greeting = f"listening on {self.url.rpartition(':')[0]}:{port}"
        (self.folder / "log").touch()
        before = self.log.count(greeting)
        owner = self._owner = self.spawn(port)
        wait_until(lambda: owner.poll() is not None or self.log.count(greeting) > before, "the owner to start")
        return self.spawn(self.port, "--no-shards")

    def send_signal(self, number: int) -> None:
        assert self._owner is not None
        self._owner.send_signal(number)
        super().send_signal(number)

    def kill(self) -> None:
        assert self._owner is not None and self._owner.poll() is None, f"the owner had exited:\n{self.log}"
        self._owner.kill()
        self._owner.wait()
        super().kill()

    def stop(self) -> None:
        assert self._owner is not None
        super().stop()
        self._owner.terminate()
        assert self._owner.wait(TIMEOUT_SECONDS) == 0, self.log

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._owner_reservation.close()
            if self._owner is not None:
                self._owner.kill()
                self._owner.wait()
