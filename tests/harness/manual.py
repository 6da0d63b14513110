"""The code blocks of the manual, and a shell that runs them against one server and can reach no other."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCUMENTED_ADDRESS = "127.0.0.1:4566"
# The Terraform provider pauses for minutes by itself.
COMMAND_TIMEOUT_SECONDS = 600

_PART = re.compile(
    r"^#+ (?P<heading>[^\n]*)|^(?:<!-- (?P<note>[^\n]*) -->\n)? *```(?P<language>\w*)\n(?P<text>.*?)^ *```", re.M | re.S
)


@dataclass(frozen=True)
class Block:
    """`note` is the comment on the line before it."""

    heading: str
    note: str
    language: str
    text: str


def read_blocks(page: Path) -> Iterator[Block]:
    heading = ""
    for part in _PART.finditer(page.read_text()):
        if part["heading"]:
            heading = part["heading"]
        else:
            yield Block(heading, part["note"] or "", part["language"], part["text"])


class Shell:
    """Has none of the developer's environment. `proxy` gets every call to another host."""

    def __init__(self, folder: Path, port: int, proxy: str) -> None:
        folder.mkdir()
        self.folder, self.port = folder, port
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "AWS_EC2_METADATA_DISABLED": "true",
            "PYTHONUNBUFFERED": "1",
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], proxy),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1"),
        }

    def localized(self, text: str) -> str:
        return text.replace(DOCUMENTED_ADDRESS, f"127.0.0.1:{self.port}")

    def prefer(self, bin: Path) -> None:
        self.env["PATH"] = f"{bin}{os.pathsep}{self.env['PATH']}"

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_text(self.localized(text))

    @contextlib.contextmanager
    def started(self, script: str) -> Iterator[tuple[subprocess.Popen[bytes], Callable[[], str]]]:
        """Yields the process, and a function that reads its output so far. Ends it with all that it started."""
        log = self.folder / "output"
        with log.open("w") as output:
            process = subprocess.Popen(
                ["bash", "-ec", self.localized(script)],
                cwd=self.folder,
                env=self.env,
                start_new_session=True,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        try:
            yield process, log.read_text
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(f"$ {script}\n{log.read_text()}")

    def run(self, script: str, status: int = 0) -> str:
        """Returns standard output and error together."""
        with self.started(script) as (process, output):
            assert process.wait(COMMAND_TIMEOUT_SECONDS) == status
            return output()
