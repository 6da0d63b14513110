"""OpenTofu with the AWS provider. It pauses after each change of a queue, so the tests are few and long."""

import json
import re
import shutil
from pathlib import Path

import pytest
from clients_support import blocks, installed, serve_flags

from harness import create_queue, wait_until
from harness.manual import ROOT

EXAMPLE = ROOT / "examples/terraform"
SERVE, APPLY = blocks("Terraform", "sh", EXAMPLE / "README.md")

# The manual lists the settings for whose removal the provider sends no valid request. These patterns miss those.
REMOVED_BLOCKS = ["dead_letter_config", "retry_policy", "scaling_config", "filter_criteria", "vpc_config"]
REMOVED_BLOCKS += ["destination_config", "enrichment_parameters", "logging_config"]
REMOVED_LINES = ['description += "second"', "enrichment ", "reserved_concurrent", "maximum_batching"]
REMOVED_LINES += ["start_date", "end_date", "kms_", "delay_seconds"]


@pytest.fixture
def tofu(start_server, shell_for, endpoint):
    """`tofu(*files, keys={})` returns a shell in a folder with these files, where providers come from the disk."""

    def start(*files, keys=None):
        server = start_server(*serve_flags(SERVE), config=(EXAMPLE / "queuebridge.toml").read_text(), env=keys)
        shell = shell_for(server)
        for file in files:
            shutil.copy(file, shell.folder)
        mirror = json.dumps(str(installed("PROGRAMS") / "plugins"))
        shell.write(".tofurc", f"provider_installation {{\n  filesystem_mirror {{ path = {mirror} }}\n}}\n")
        variables = {"TF_VAR_endpoint": server.url, "TF_VAR_webhook_url": endpoint.url("/webhook")}
        shell.env |= variables | {"TF_CLI_ARGS": "-no-color", "TF_CLI_CONFIG_FILE": str(shell.folder / ".tofurc")}
        return shell

    return start


def apply(shell, *flags):
    """Returns how many resources were added, changed and destroyed."""
    output = shell.run(f"tofu apply -auto-approve -parallelism=50 {' '.join(flags)}")
    return tuple(map(int, re.search(r"(\d+) added, (\d+) changed, (\d+) destroyed", output).groups()))


def assert_plan_is_empty(shell):
    shell.run("tofu plan -detailed-exitcode")


def edit(shell, name, replacements):
    text = (shell.folder / name).read_text()
    for pattern, replacement in replacements.items():
        text, count = re.subn(pattern, replacement, text, flags=re.S)
        assert count, pattern
    shell.write(name, text)


def block(name):
    """The pattern of a block at any depth, as `tofu fmt` lays it out."""
    return rf"\n( +){name} {{\n.*?\n\1}}"


def order(shell, id, paid=True):
    detail = json.dumps({"id": id, "customer": "ada", "paid": paid})
    entry = {"EventBusName": "shop", "Source": "shop", "DetailType": "order", "Detail": detail}
    assert shell.client("events").put_events(Entries=[entry])["FailedEntryCount"] == 0


def wait_for_log(shell, text):
    wait_until(lambda: text in shell.server.log, f"{text!r} in the server's log")


def assert_destroy_leaves_nothing(shell):
    apply(shell, "-destroy")
    events, scheduler, functions, iam = map(shell.client, ["events", "scheduler", "lambda", "iam"])
    assert [bus["Name"] for bus in events.list_event_buses()["EventBuses"]] == ["default"]
    assert [group["Name"] for group in scheduler.list_schedule_groups()["ScheduleGroups"]] == ["default"]
    listings = [
        shell.client("sqs").list_queues(),
        shell.client("pipes").list_pipes(),
        events.list_rules(),
        events.list_archives(),
        events.list_connections(),
        events.list_api_destinations(),
        scheduler.list_schedules(),
        functions.list_functions(),
        functions.list_event_source_mappings(),
        iam.list_roles(),
        iam.list_policies(Scope="Local"),
    ]
    assert [items for listing in listings for items in listing.values() if isinstance(items, list) and items] == []


def test_the_example_is_applied_updated_and_destroyed(tofu, keys, endpoint):
    shell = tofu(*EXAMPLE.glob("*.tf"), EXAMPLE / "ship.py", keys=keys)
    assert "24 added" in shell.run(f"tofu fmt -check -diff\n{APPLY}")
    wait_for_log(shell, "order 1 goes by post")
    [call] = endpoint.wait_for(1)
    assert (call.json, call.headers["x-api-key"]) == ({"order": 1}, "example")
    assert shell.client("sqs").list_queue_tags(QueueUrl="orders")["Tags"] == {"project": "shop", "team": "checkout"}
    assert_plan_is_empty(shell)

    # The pipe's own blocks do not change, so the provider leaves them out of UpdatePipe.
    edit(shell, "shipping.tf", {'(name += "paid")': r'\1\ndescription = "Paid orders"', '"post"': '"bicycle"'})
    edit(shell, "provider.tf", {'project = "shop"': 'owner = "shop"'})
    edit(shell, "queues.tf", {"maxReceiveCount = 5": "maxReceiveCount = 6", "= 120\n": "= 150\n"})
    edit(shell, "events.tf", {'"example"': '"rotated"', "cron[(]0 8": "cron(0 9", "= 7\n": "= 14\n"})
    edit(shell, "role.tf", {'"sqs:SendMessage"': '"sqs:SendMessage", "sqs:GetQueueUrl"'})
    edit(shell, "ship.py", {"goes by": "travels by"})
    shell.run("python3 -m zipfile -c ship.zip ship.py")
    assert apply(shell) == (0, 15, 0)
    assert_plan_is_empty(shell)
    assert shell.client("sqs").list_queue_tags(QueueUrl="orders")["Tags"] == {"owner": "shop", "team": "checkout"}
    order(shell, 2, paid=False)
    order(shell, 3)
    wait_for_log(shell, "order 3 travels by bicycle")
    assert "order 2" not in shell.server.log
    assert endpoint.wait_for(3)[-1].headers["x-api-key"] == "rotated"

    assert_destroy_leaves_nothing(shell)


def test_other_settings_read_back_and_can_be_changed_and_removed(tofu, endpoint):
    # The OAuth connection's token endpoint is away, as it often is on a developer's machine.
    endpoint.script("/webhook", 503)
    shell = tofu(EXAMPLE / "provider.tf", EXAMPLE / "ship.py", Path(__file__).with_name("settings.tf"))
    shell.run("python3 -m zipfile -c ship.zip ship.py; tofu init")
    apply(shell)
    assert_plan_is_empty(shell)

    edit(shell, "settings.tf", {"first": "second"})
    added, changed, destroyed = apply(shell)
    assert (added, destroyed) == (0, 0) and changed
    assert_plan_is_empty(shell)

    removals = [*map(block, REMOVED_BLOCKS), *(rf"\n  {line}[^\n]*" for line in REMOVED_LINES)]
    edit(shell, "settings.tf", dict.fromkeys(removals, "") | {"= 100\n": "= 10\n"})
    apply(shell)
    assert_plan_is_empty(shell)

    assert_destroy_leaves_nothing(shell)


def test_a_queue_is_imported_and_read_as_data(tofu, keys):
    shell = tofu(keys=keys)
    sqs = shell.client("sqs")
    url = create_queue(sqs, "legacy", VisibilityTimeout=45, MaximumMessageSize=262144)
    sqs.tag_queue(QueueUrl=url, Tags={"team": "shop"})
    shell.write("provider.tf", *blocks("OpenTofu and Terraform", "hcl"))
    shell.write("main.tf", LEGACY)
    shell.run("tofu init")
    shell.run(*blocks("OpenTofu and Terraform", "sh"))
    assert apply(shell) == (0, 0, 0)
    found = json.loads(shell.run("tofu output -json found"))
    assert (found["url"], found["tags"]) == (url, {"team": "shop"})


def test_a_resource_of_another_service_fails_here(tofu):
    shell = tofu(EXAMPLE / "provider.tf")
    shell.write("main.tf", 'resource "aws_cloudwatch_log_group" "shop" {}')
    assert "CreateLogGroup is not known" in shell.run("tofu init; tofu apply -auto-approve", status=1)


LEGACY = """
terraform {
  required_providers {
    aws = { source = "registry.terraform.io/hashicorp/aws" }
  }
}

resource "aws_sqs_queue" "legacy" {
  name                       = "legacy"
  visibility_timeout_seconds = 45
  tags                       = { team = "shop" }
}

data "aws_sqs_queue" "legacy" {
  name = "legacy"
}

output "found" {
  value = data.aws_sqs_queue.legacy
}
"""
