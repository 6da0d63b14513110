"""`queuebridge explain`, which needs no server."""

import json
import subprocess

import pytest

from harness import BINARY

PATTERN = '{\n  "source": ["shop"],\n  "detail": {"total": [{"numeric": [">", 100]}]}\n}\n'


@pytest.fixture
def explain(tmp_path):
    def run(event, *args, pattern=PATTERN, **saved_as):
        (tmp_path / "pattern.json").write_text(pattern, **saved_as)
        (tmp_path / "event.json").write_text(event, **saved_as)
        command = [BINARY, "explain", "--pattern", "pattern.json", "--event", "event.json", *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("saved_as", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_a_match_exits_with_zero(explain, saved_as):
    result = explain('{"source": "shop", "detail": {"total": 250}}\n', **saved_as)
    assert (result.returncode, result.stdout) == (0, "The event matches.\n")


def test_a_miss_names_each_field_with_what_was_expected_and_found(explain):
    result = explain('{"source": "til\u202el"}', encoding="utf-8")
    assert result.returncode == 1
    assert sorted(result.stdout.splitlines()) == [
        'detail.total: expected [{"numeric":[">",100]}], found nothing',
        'source: expected ["shop"], found "til\\u202el"',
    ]


def test_json_gives_the_same_as_data(explain):
    mismatch = {"field": "source", "expected": '["shop"]', "found": '"till"', "in_other_element": False}
    result = explain('{"source": "till", "detail": {"total": 250}}', "--json")
    assert json.loads(result.stdout) == {"matches": False, "mismatches": [mismatch]}


def test_a_mistake_names_its_file(explain):
    assert explain("{").stderr.startswith("queuebridge: event.json: ")
    assert explain("{}", pattern='{"a": 1}').stderr.startswith("queuebridge: pattern.json: Event pattern is not valid")
