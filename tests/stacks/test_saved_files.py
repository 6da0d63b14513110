"""Templates and config files as editors, shells and people save them."""

import pytest
from stacks_support import queue, resource, steps

from harness import ACCOUNT, REGION
from harness.functions import invoke
from harness.server import refusal

CLEAN = """# Café
Resources:
  Rule:
    Type: AWS::Events::Rule
    Properties:
      Description: |
        2024-01-31
        1.10
      EventPattern: {detail: {size: [1.5]}}
      Tags: [{Key: "2024", Value: "007"}]
"""
SAVED = {
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "unquoted numbers": CLEAN.replace('"', "").replace("[1.5]", "[1.50]"),
    "a pattern as text": CLEAN.replace("{detail: {size: [1.5]}}", """' { "detail": {"size": [1.5]} }'"""),
    "document markers": f"---\n{CLEAN}...\n",
}


def test_a_template_means_the_same_however_it_is_saved(stack):
    stack.apply(CLEAN)
    assert {how: steps(stack.apply(saved)) for how, saved in SAVED.items()} == {how: [] for how in SAVED}


def test_a_count_means_the_same_in_quotes_or_with_a_point(stack):
    def template(count):
        redrive = {"deadLetterTargetArn": {"Fn::GetAtt": "Dead.Arn"}, "maxReceiveCount": count}
        bus = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"
        return {
            "Dead": queue("dead"),
            "Q": queue("q", VisibilityTimeout=count, RedrivePolicy=redrive),
            "A": resource("Events::Archive", SourceArn=bus, RetentionDays=count),
        }

    stack.apply(template(5.0))
    assert [steps(stack.apply(template(count))) for count in (5, "5", "5.00")] == [[], [], []]
    assert "A.RetentionDays: must be a whole number" in stack.apply(template(5.5), fails=True)["error"]


def test_text_in_an_unknown_encoding_is_refused_with_its_line(stack):
    stack.write(f"\n{CLEAN}".encode("cp1252"))
    assert "line 2 is not valid UTF-8" in stack.run(stack.command()).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_file_may_have_a_mark_crlf_and_unquoted_text(start_server, tmp_path, encoding):
    (tmp_path / "app.py").write_text("import os\ndef handler(event, context): return [os.environ[k] for k in 'ABCD']")
    config = """
        [[keys]]
        id = 42
        secret = "test"
        account = 111111111111
        [functions.f]
        runtime = "python3.13"
        handler = "app.handler"
        timeout_seconds = 20
        environment = { A = 8080, B = 1.10, C = 2024-01-31, D = true }
    """
    (tmp_path / "config.toml").write_bytes(config.replace("\n", "\r\n").encode(encoding))
    server = start_server("--config", str(tmp_path / "config.toml"))
    assert server.client("sts", account="42").get_caller_identity()["Account"] == "111111111111"
    assert invoke(server.client("lambda", account="42"), "f") == ["8080", "1.10", "2024-01-31", "true"]


def test_a_mistake_after_unquoted_text_keeps_its_line(tmp_path):
    (tmp_path / "config.toml").write_text("[functions.f]\nhandler = 5\nzone = 1\n")
    assert "line 3: unknown field `zone`" in refusal("--config", tmp_path / "config.toml")
