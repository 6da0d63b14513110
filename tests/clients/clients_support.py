"""The recipes of the manual's page on clients, and a shell that has those clients."""

import os
import re
import shlex
from pathlib import Path

from harness import manual
from harness.manual import ROOT

MANUAL = ROOT / "docs/clients.md"


def installed(name):
    """A folder that `cargo xtask clients` has filled."""
    folder = os.environ.get(f"QUEUEBRIDGE_TEST_{name}")
    assert folder, "run this suite with `cargo xtask clients`"
    return Path(folder)


def blocks(heading, language, page=MANUAL):
    return [block.text for block in manual.read_blocks(page) if (block.heading, block.language) == (heading, language)]


def serve_flags(command):
    """The flags of a documented `queuebridge serve`, without those that the harness gives."""
    program, verb, *words = shlex.split(command)
    assert (program, verb) == ("queuebridge", "serve")
    pairs = zip(words[::2], words[1::2], strict=True)
    return [word for pair in pairs if pair[0] not in ("--config", "--listen", "--store") for word in pair]


class Shell(manual.Shell):
    """Has the manual's environment, with the server's key."""

    def __init__(self, folder, server, proxy):
        super().__init__(folder, server.port, proxy)
        self.server = server
        self.prefer(installed("PROGRAMS") / "bin")
        [exports] = blocks("The environment", "sh")
        self.env |= re.findall(r"(AWS_\w+)=(\S+)", self.localized(exports))
        for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY"):
            self.env[f"AWS_{name}"] = server.env.get(f"QUEUEBRIDGE_{name}", self.env[f"AWS_{name}"])

    def client(self, service):
        key, secret = self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]
        return self.server.client(service, account=key, secret=secret)
