"""Each page of the manual is run as one shell script, in an empty folder, against a server of its own.

| A block | Is |
|---|---|
| `sh` | run, and must succeed |
| `console` | run where a line starts with `$`; its other lines must be printed |
| `toml` | the config file of a server that must start |
| `text` | prose, or after `<!-- printed -->` lines that must be printed |
| after `<!-- not run: REASON -->` | left out. Every other kind of block needs that line |

`given/PAGE.sh` first makes what a page takes for granted. Ids and times may differ, and `...` skips lines.
"""

import contextlib
import re
import shlex
import socket
import sys
from pathlib import Path

import pytest

from harness import BINARY, Endpoint
from harness.manual import DOCUMENTED_ADDRESS, ROOT, Shell, read_blocks
from harness.server import reserve_port

HERE = Path(__file__).parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
POSTGRES_URL = r"postgres://[^\s']+"


def translate(block):
    """A block's commands, and the lines that they print."""
    lines = block.text.splitlines()
    match block.language:
        case _ if block.note.startswith("not run: "):
            return "", []
        case "sh":
            return block.text, []
        case "console":
            # It may show a failure, so only its output is judged.
            commands = [re.sub(UUID, '"$EVENT_ID"', line[2:]) + " || true\n" for line in lines if line.startswith("$ ")]
            return "".join(commands), [line for line in lines if not line.startswith("$ ")]
        case "toml":
            return f"try_config {shlex.quote(block.text)}\n", []
        case "text":
            return "", lines if block.note == "printed" else []
    pytest.fail(f"a {block.language!r} block under {block.heading!r} needs the line <!-- not run: REASON -->")


def masked(lines):
    varying = rf"{UUID}|\d{{4}}-\d\d-\d\dT[\d:.]+Z|os error \d+"
    return [" ".join(re.sub(varying, "*", line).split()) for line in lines if line.strip() not in ("", "...")]


def whole_script(page, commands):
    given = HERE / "given" / f"{page.stem}.sh"
    [connect] = [block.text for block in read_blocks(ROOT / "docs/getting-started.md") if block.heading == "Connect"]
    parts = [
        (HERE / "prelude.sh").read_text(),
        "" if "export AWS_ENDPOINT_URL" in commands else connect,
        given.read_text() if given.exists() else "",
        # A test listens on its own loopback port, whatever the page says.
        re.sub(r" --listen \S+", "", commands),
    ]
    return "\n".join(parts)


@pytest.fixture
def closed_address():
    """Refuses connections. It stands for the user's own services."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture
def shell(tmp_path):
    with contextlib.closing(Endpoint()) as proxy, reserve_port() as reservation:
        shell = Shell(tmp_path / "shell", reservation.getsockname()[1], proxy.url(""))
        shell.prefer(Path(sys.executable).parent)
        shell.env |= {"BINARY": str(BINARY), "ROOT": str(ROOT), "QUEUEBRIDGE_LISTEN": f"127.0.0.1:{shell.port}"}
        yield shell
        assert [request.headers["Host"] for request in proxy.requests()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_does_what_it_says(page, shell, closed_address, request):
    translated = [translate(block) for block in read_blocks(page)]
    script = whole_script(page, "".join(commands for commands, _ in translated))
    script = re.sub(r"127\.0\.0\.1:\d+", lambda it: it[0] if it[0] == DOCUMENTED_ADDRESS else closed_address, script)
    script = re.sub(POSTGRES_URL, lambda _: request.getfixturevalue("new_database")(), script)
    printed = iter(masked(shell.run(script).splitlines()))
    for line in masked(line for _, lines in translated for line in lines):
        assert line in printed, f"not printed, or not in this order: {line}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_has_every_page():
    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/README.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page}: {path}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
