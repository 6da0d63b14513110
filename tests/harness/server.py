"""One `queuebridge serve` process with its folder, port and log."""

import contextlib
import functools
import http.client
import os
import random
import shutil
import signal
import socket
import ssl
import subprocess
import threading
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from harness.wait import TIMEOUT_SECONDS, wait_until

BINARY = Path(os.environ.get("QUEUEBRIDGE_BINARY", Path(__file__).parents[2] / "target/debug/queuebridge")).absolute()
ACCOUNT = "000000000000"
REGION = "us-east-1"

# Below the ports that systems give to outgoing connections, one of which could take a stopped server's.
PORTS = range(20000, 32000)

# One session, because each loads the service models anew. Making clients from it is not thread-safe.
_session = functools.cache(boto3.Session)
_session_lock = threading.Lock()


def reserve_port() -> socket.socket:
    """Finds a free TCP port, and holds the UDP port of that number so that parallel tests pass it over."""
    for port in random.SystemRandom().sample(PORTS, 100):
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        with contextlib.suppress(OSError), socket.socket() as probe:
            reservation.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            return reservation
        reservation.close()
    raise AssertionError("found no free port")


def refusal(*args: str | Path, listen: str = "127.0.0.1:0", store: str | Path = "memory") -> str:
    """The one line with which the server refuses to start."""
    command = [BINARY, "serve", "--listen", listen, "--store", store, *args]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert (result.returncode, result.stdout) == (1, ""), result
    # The throw-away database does run that way, so the server is right to warn of it first.
    [line] = [line for line in result.stderr.splitlines() if "runs with fsync off" not in line]
    return line


class Server:
    """`config` is the text of a config file. `args` and `env` may be changed before a restart. `authority` is the
    certificate that clients trust, for a server whose config turns TLS on. `launcher` is a command that becomes the
    server, such as a tracer."""

    processes = 1

    def __init__(
        self,
        folder: Path,
        *args: str,
        store: str | None = None,
        config: str | None = None,
        env: dict[str, str] | None = None,
        authority: Path | None = None,
        launcher: list[str] | None = None,
    ) -> None:
        folder.mkdir()
        self.folder = folder
        self.store = store or str(folder / "data")
        self.args = list(args)
        self.env = dict(env or {})
        self.launcher = launcher or []
        if config is not None:
            (folder / "config.toml").write_text(config)
            self.args += ["--config", str(folder / "config.toml")]
        self._reservation = reserve_port()
        self.port: int = self._reservation.getsockname()[1]
        self.authority = authority
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        self.process: subprocess.Popen[bytes] | None = None
        self._clients: dict[tuple[Any, ...], Any] = {}

    @property
    def log(self) -> str:
        """Standard output and error of every run so far."""
        return (self.folder / "log").read_text(errors="replace")

    def spawn(self, port: int, *args: str) -> subprocess.Popen[bytes]:
        command = [BINARY, "serve", "--listen", f"127.0.0.1:{port}", "--store", self.store, *self.args, *args]
        command[:0] = self.launcher
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                command, cwd=self.folder, env=os.environ | self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def launch(self) -> subprocess.Popen[bytes]:
        return self.spawn(self.port)

    def start(self) -> None:
        assert self.process is None, "the server is already running"
        process = self.process = self.launch()
        wait_until(lambda: process.poll() is not None or self.is_healthy(), "the server to be healthy")
        if process.returncode is not None:
            self.process = None
            raise AssertionError(f"the server exited with {process.returncode}:\n{self.log}")

    def connect(self) -> http.client.HTTPConnection:
        if self.authority is None:
            return http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT_SECONDS)
        context = ssl.create_default_context(cafile=self.authority)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS, context=context)

    def is_healthy(self) -> bool:
        with contextlib.closing(self.connect()) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse().status == 200
            except OSError:
                return False

    def send_signal(self, number: int) -> None:
        assert self.process is not None, "the server is not running"
        self.process.send_signal(number)

    def reload(self, logged: str = "read the keys") -> None:
        """Sends SIGHUP, and waits until each process has logged this once more."""
        before = self.log.count(logged)
        self.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.count(logged) >= before + self.processes, f"the log to say {logged}")

    def kill(self) -> None:
        """Sends SIGKILL, and fails if the server had already ended by itself."""
        assert self.process is not None, "the server is not running"
        process, self.process = self.process, None
        assert process.poll() is None, f"the server had exited with {process.returncode}:\n{self.log}"
        process.kill()
        process.wait()

    def stop(self) -> None:
        """Sends SIGTERM, and expects a clean exit."""
        assert self.process is not None, "the server is not running"
        self.process.terminate()
        status = self.process.wait(TIMEOUT_SECONDS)
        self.process = None
        assert status == 0, f"the server exited with {status}:\n{self.log}"

    def restart(self) -> None:
        """Starts again on the same port and store, after killing a server that still runs. Clients stay usable."""
        if self.process is not None:
            self.kill()
        self._close_connections()
        self.start()

    def close(self) -> None:
        """Ends the server for good. pytest shows the printed log if the test failed."""
        print(f"--- log of {self.url} ---\n{self.log}")
        if self.process is not None:
            self.kill()
        self._close_connections()
        self._reservation.close()
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        assert "panicked at" not in self.log, "the server panicked"

    def _close_connections(self) -> None:
        for client in self._clients.values():
            client.close()

    def client(
        self, service: str, *, account: str = ACCOUNT, region: str = REGION, secret: str = "test", validate: bool = True
    ) -> Any:
        """A boto3 client that never retries. `account` is its access key id; `validate=False` sends bad input."""
        key = (service, account, region, secret, validate)
        with _session_lock:
            if key not in self._clients:
                self._clients[key] = _session().client(
                    service,
                    endpoint_url=self.url,
                    verify=self.authority and str(self.authority),
                    region_name=region,
                    aws_access_key_id=account,
                    aws_secret_access_key=secret,
                    config=Config(retries={"total_max_attempts": 1}, proxies={}, parameter_validation=validate),
                )
            return self._clients[key]

    @property
    def sqs(self) -> Any:
        return self.client("sqs")

    @property
    def events(self) -> Any:
        return self.client("events")

    @property
    def pipes(self) -> Any:
        return self.client("pipes")

    @property
    def cli_env(self) -> dict[str, str]:
        """Points a command at this server. Version 1 of the AWS CLI also needs `--endpoint-url`."""
        return os.environ | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": ACCOUNT,
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": REGION,
            "AWS_MAX_ATTEMPTS": "1",
            **({"AWS_CA_BUNDLE": str(self.authority)} if self.authority else {}),
        }

    def advance(self, duration: str | int) -> None:
        """Moves the clock of a server with `--test-clock` forward by "90s", "24h" or a number of seconds."""
        span = duration if isinstance(duration, str) else f"{duration}s"
        self.cli("clock", "advance", span)

    def cli(self, *args: str) -> str:
        """Runs a `queuebridge` command against this server, expects success, and returns its output."""
        command = [BINARY, *args, "--endpoint", self.url]
        result = subprocess.run(command, env=self.cli_env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        assert result.returncode == 0, result.stderr
        return result.stdout
