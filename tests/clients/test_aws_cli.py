"""Version 2 of the AWS CLI, which finds the server through `AWS_ENDPOINT_URL` alone."""

import json

from clients_support import blocks

from harness import ACCOUNT, create_queue

SERVICE_ERROR_STATUS = 254


def test_the_recipe(shell):
    assert shell.run("aws --version").startswith("aws-cli/2.")
    [script] = blocks("AWS CLI", "sh")
    assert shell.run(script) == "hello\n"


def test_every_service_answers(shell):
    answers = {
        "sts get-caller-identity --query Account": ACCOUNT,
        "events list-event-buses --query 'EventBuses[].Name'": ["default"],
        "scheduler list-schedule-groups --query 'ScheduleGroups[].Name'": ["default"],
        "pipes list-pipes --query Pipes": [],
        "lambda list-functions --query Functions": [],
        "iam list-roles --query Roles": [],
    }
    assert {command: json.loads(shell.run(f"aws {command}")) for command in answers} == answers


def test_pages_are_followed(shell):
    urls = [create_queue(shell.client("sqs"), name) for name in "abcde"]
    assert json.loads(shell.run("aws sqs list-queues --page-size 2")) == {"QueueUrls": urls}


def test_an_error_has_the_code_that_scripts_look_for(shell):
    output = shell.run("aws sqs get-queue-url --queue-name missing", SERVICE_ERROR_STATUS)
    assert "(AWS.SimpleQueueService.NonExistentQueue)" in output
