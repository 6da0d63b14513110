"""The code blocks of the manual, and a shell that runs them against one server and can reach no other."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
MANUAL = ROOT / "docs/clients.md"
DOCUMENTED_ADDRESS = "127.0.0.1:4566"
# The Terraform provider pauses for minutes by itself.
COMMAND_TIMEOUT_SECONDS = 600


def installed(name):
    """A folder that `cargo xtask clients` has filled."""
    folder = os.environ.get(f"QUEUEBRIDGE_TEST_{name}")
    assert folder, "run this suite with `cargo xtask clients`"
    return Path(folder)


def blocks(heading, language, page=MANUAL):
    [section] = [part for part in re.split(r"^#+ ", page.read_text(), flags=re.M) if part.startswith(f"{heading}\n")]
    return re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)


def serve_flags(command):
    """The flags of a documented `queuebridge serve`, without those that the harness gives."""
    program, verb, *words = shlex.split(command)
    assert (program, verb) == ("queuebridge", "serve")
    pairs = zip(words[::2], words[1::2], strict=True)
    return [word for pair in pairs if pair[0] not in ("--config", "--listen", "--store") for word in pair]


class Shell:
    """Has the manual's environment and none of the developer's. `proxy` gets every call to another host."""

    def __init__(self, folder, server, proxy):
        folder.mkdir()
        self.folder, self.server = folder, server
        [exports] = blocks("The environment", "sh")
        self.env = dict(re.findall(r"(AWS_\w+)=(\S+)", self.localized(exports))) | {
            "PATH": f"{installed('PROGRAMS') / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], proxy),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1"),
        }
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            self.env[f"AWS_{name}"] = server.env.get(f"QUEUEBRIDGE_{name}", self.env[f"AWS_{name}"])

    def client(self, service):
        key, secret = self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]
        return self.server.client(service, account=key, secret=secret)

    def localized(self, text):
        return text.replace(DOCUMENTED_ADDRESS, f"127.0.0.1:{self.server.port}")

    def prefer(self, bin):
        self.env["PATH"] = f"{bin}{os.pathsep}{self.env['PATH']}"

    def write(self, name, text):
        (self.folder / name).write_text(self.localized(text))

    @contextlib.contextmanager
    def started(self, script):
        """Yields the process, and a function that reads its output so far. Ends it with all that it started."""
        log = self.folder / "output"
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            process = subprocess.Popen(
                ["sh", "-ec", self.localized(script)], cwd=self.folder, env=self.env, start_new_session=True, **streams
            )
        try:
            yield process, log.read_text
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(f"$ {script}\n{log.read_text()}")

    def run(self, script, status=0):
        """Returns standard output and error together."""
        with self.started(script) as (process, output):
            assert process.wait(COMMAND_TIMEOUT_SECONDS) == status
            return output()
