"""The manual's page of guarantees names only tests that exist."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/guarantees.md"


def is_test(name, file):
    source = file.read_text()
    if file.suffix == ".py":
        return name.startswith("test_") and f"\ndef {name}(" in source
    # The stores' contract lists its tests in a macro.
    listed = rf"\nsuite! \{{[^}}]*\b{name}\b"
    return f"fn {name}(" in source and re.search(rf"#\[test\]\s+fn {name}\(|{listed}", source)


def test_each_guarantee_names_tests_that_exist():
    rows = re.findall(r"^\| (?!Promise)(.+) \| (.+) \|$", PAGE.read_text(), re.MULTILINE)
    assert rows
    for promise, cell in rows:
        for link in cell.split(", "):
            named = re.fullmatch(r"\[`(\w+)`\]\((.+)\)", link)
            assert named and is_test(named[1], PAGE.parent / named[2]), f"{promise}: {link}"
