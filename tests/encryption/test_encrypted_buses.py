"""Buses and archives with KmsKeyIdentifier, and the events that a key stops."""

import datetime
import json

import pytest
from botocore.exceptions import ClientError
from encryption_support import (
    BUS_ARN,
    PLAINTEXT,
    RULE_ARN,
    bus,
    destination,
    is_stored,
    key,
    put,
    queue,
    reload_with,
    restart_with,
    run,
    undelivered,
)

from harness import ACCOUNT, REGION, Reply, admit_rule, depth, receive


def secret(text):
    return json.loads(text)["detail"]["secret"]


def letter(server, url):
    """The body and the attributes of the next dead letter, which stays visible."""
    [message] = receive(server.sqs, url, VisibilityTimeout=0)
    assert PLAINTEXT not in str(message)
    return message["Body"], {name: value["StringValue"] for name, value in message["MessageAttributes"].items()}


def replay(server, archive_arn):
    now = datetime.datetime.now(datetime.UTC)
    day = datetime.timedelta(days=1)
    server.events.start_replay(
        ReplayName="r",
        EventSourceArn=archive_arn,
        EventStartTime=now - day,
        EventEndTime=now + day,
        Destination={"Arn": BUS_ARN},
    )
    server.advance(10)


@pytest.mark.parametrize("key_name", ["alias/main", ""])
def test_no_stored_byte_shows_an_event_unless_the_bus_has_no_key(start_durable_server, endpoint, key_name):
    server = start_durable_server("--test-clock", config="shards = 3\n" + key())
    endpoint.script("/", Reply(500, PLAINTEXT))
    (work, work_arn), (dead, dead_arn) = queue(server, "work"), queue(server, "dead")
    hook = destination(server, endpoint.url()) | {"RetryPolicy": {"MaximumRetryAttempts": 1}}
    targets = [{"Arn": work_arn}, hook, hook | {"DeadLetterConfig": {"Arn": dead_arn}}]
    bus(server, *targets, KmsKeyIdentifier=key_name)
    archive = server.events.create_archive(ArchiveName="a", EventSourceArn=BUS_ARN)
    put(server)
    endpoint.wait_for(2)
    assert is_stored(server) != bool(key_name)
    server.restart()
    server.advance("10m")
    assert secret(receive(server.sqs, dead)[0]["Body"]) == secret(undelivered(server)[0]["event"]) == PLAINTEXT
    replay(server, archive["ArchiveArn"])
    assert [secret(message["Body"]) for message in receive(server.sqs, work, 2)] == [PLAINTEXT] * 2
    server.cli("undelivered", "redrive")
    assert is_stored(server) != bool(key_name)
    assert {secret(request.body) for request in endpoint.requests()} == {PLAINTEXT}


def test_patterns_and_targets_are_sealed_and_outlast_a_missing_key(start_durable_server):
    server = start_durable_server(config=key())
    work, work_arn = queue(server, "work")
    pattern = {"source": ["shop", PLAINTEXT]}
    bus(server, {"Arn": work_arn, "Input": json.dumps(PLAINTEXT)}, pattern=pattern)
    server.events.create_archive(ArchiveName="a", EventSourceArn=BUS_ARN, EventPattern=json.dumps(pattern))
    restart_with(server, "")
    assert "alias/main is not configured" in server.log
    assert put(server, "refused-entry")["ErrorCode"] == "KmsNotFound" and not is_stored(server, "refused-entry")
    rule = {"Name": "all", "EventBusName": "vault"}
    for call in (
        lambda: server.events.describe_rule(**rule),
        lambda: server.events.put_rule(**rule, EventPattern='{"a":[1]}'),
        lambda: server.events.delete_rule(**rule),
        lambda: server.events.update_archive(ArchiveName="a", Description="d"),
        lambda: server.events.update_event_bus(Name="vault", KmsKeyIdentifier=""),
    ):
        with pytest.raises(ClientError, match="alias/main is not configured"):
            call()
    assert ["EventPattern" in one for one in server.events.list_rules(EventBusName="vault")["Rules"]] == [False] * 2
    restart_with(server, key(versions=(1, 2)))
    assert json.loads(server.events.describe_rule(**rule)["EventPattern"]) == pattern
    put(server)
    assert json.loads(receive(server.sqs, work)[0]["Body"]) == PLAINTEXT and not is_stored(server)


def test_a_bus_can_change_its_key_and_give_it_up(start_server):
    server = start_server(config=key() + key("other"))
    work, work_arn = queue(server, "work")
    bus(server, {"Arn": work_arn})
    server.events.create_archive(ArchiveName="a", EventSourceArn=BUS_ARN)
    for name, config in [("other", key("other")), ("", "")]:
        server.events.update_event_bus(Name="vault", KmsKeyIdentifier=name)
        restart_with(server, config)
        assert server.events.describe_event_bus(Name="vault").get("KmsKeyIdentifier", "") == name
        assert "KmsKeyIdentifier" not in server.events.describe_archive(ArchiveName="a")
        put(server)
        assert secret(receive(server.sqs, work, delete=True)[0]["Body"]) == PLAINTEXT


@pytest.mark.parametrize(
    ("change_keys", "config", "code"),
    [(restart_with, key(disabled=True), "NO_PERMISSIONS"), (reload_with, "", "NO_RESOURCE")],
    ids=["disabled", "removed"],
)
def test_the_bus_dead_letters_an_event_still_encrypted(start_durable_server, change_keys, config, code):
    server = start_durable_server(config=key())
    (work, work_arn), (dead, dead_arn) = queue(server, "work"), queue(server, "dead")
    bus(server, {"Arn": work_arn}, DeadLetterConfig={"Arn": dead_arn})
    change_keys(server, config)
    event_id = put(server)["EventId"]
    body, attributes = letter(server, dead)
    envelope = json.loads(body)
    assert (envelope["source"], envelope["detail-type"], envelope["resources"]) == (
        "aws.events",
        "Encrypted Events",
        [],
    )
    assert envelope["id"] != event_id and envelope["detail"].pop("encrypted-payload")
    assert envelope["detail"] == {"event-bus-arn": BUS_ARN, "kms-key-arn": f"arn:aws:kms:{REGION}:{ACCOUNT}:key/main"}
    assert attributes["ERROR_CODE"] == code and not {"RULE_ARN", "TARGET_ARN"} & attributes.keys()
    for refused in (run(server, "encrypted", "decrypt", stdin=body), run(server, "redrive", "dead")):
        assert refused.returncode == 1 and "The key main is" in refused.stdout + refused.stderr
    assert depth(server.sqs, work) == 0

    change_keys(server, key())
    assert secret(run(server, "encrypted", "decrypt", stdin=body).stdout) == PLAINTEXT
    assert "not an Encrypted Events letter" in run(server, "encrypted", "decrypt", stdin="{}").stderr
    server.sqs.send_message(QueueUrl=dead, MessageBody="no letter")
    done = json.loads(run(server, "redrive", "dead", "--json").stdout)
    assert (done["redriven"], done["left"][0]["count"], depth(server.sqs, dead)) == (1, 1, 1)
    assert json.loads(receive(server.sqs, work)[0]["Body"])["id"] == event_id
    assert not is_stored(server)


def test_a_buss_dead_letter_queue_must_admit_the_bus_itself(start_server):
    server = start_server(config=key())
    (_, work_arn), (dead, dead_arn) = queue(server, "work"), queue(server, "dead")
    bus(server, {"Arn": work_arn}, DeadLetterConfig={"Arn": dead_arn})
    reload_with(server, key(disabled=True))
    admit_rule(server.sqs, dead, RULE_ARN, BUS_ARN.replace("vault", "other"))
    put(server)
    assert "NO_PERMISSIONS" in undelivered(server)[0]["dead_letter_error"] and depth(server.sqs, dead) == 0
    admit_rule(server.sqs, dead, BUS_ARN)
    put(server)
    assert json.loads(letter(server, dead)[0])["detail-type"] == "Encrypted Events"
    assert len(undelivered(server)) == 1 and not is_stored(server)


def test_a_waiting_delivery_goes_to_its_targets_dead_letter_queue_or_the_list(start_durable_server, endpoint):
    server = start_durable_server("--test-clock", config=key())
    endpoint.script("/", Reply(500))
    dead, dead_arn = queue(server, "dead")
    hook = destination(server, endpoint.url())
    bus(server, hook, hook | {"DeadLetterConfig": {"Arn": dead_arn}})
    put(server)
    endpoint.wait_for(2)
    restart_with(server, "")
    server.advance("1h")
    body, attributes = letter(server, dead)
    assert json.loads(body)["detail"]["rule-arn"] == attributes["RULE_ARN"] == RULE_ARN
    assert (attributes["ERROR_CODE"], attributes["TARGET_ARN"]) == ("NO_RESOURCE", hook["Arn"])
    assert undelivered(server)[0]["error_code"] == "NO_RESOURCE"
    assert run(server, "undelivered", "redrive").returncode == 1 and not is_stored(server)

    endpoint.script("/", Reply(200))
    before = len(endpoint.requests())
    restart_with(server, key())
    server.cli("redrive", dead_arn)
    server.cli("undelivered", "redrive")
    assert [secret(request.body) for request in endpoint.wait_for(before + 2)[before:]] == [PLAINTEXT] * 2


def test_the_undelivered_list_names_the_key_that_an_event_needs(start_server):
    server = start_server(config=key())
    work_arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:work"
    bus(server, {"Arn": work_arn})
    event_id = put(server)["EventId"]
    restart_with(server, "")
    [kept] = undelivered(server)
    assert (kept["id"], kept["target_arn"], kept["event"]) == (event_id, work_arn, "")
    assert "main is not configured" in kept["error_message"]
    assert run(server, "undelivered", "redrive").returncode == 1
    restart_with(server, key())
    work, _ = queue(server, "work")
    server.cli("undelivered", "redrive")
    assert secret(receive(server.sqs, work)[0]["Body"]) == PLAINTEXT and not is_stored(server)


def test_an_archives_disabled_key_stops_only_the_archive(start_server):
    server = start_server("--test-clock", config=key() + key("other"))
    work, work_arn = queue(server, "work")
    bus(server, {"Arn": work_arn})
    server.events.create_archive(ArchiveName="a", EventSourceArn=BUS_ARN, KmsKeyIdentifier="other")
    restart_with(server, key() + key("other", disabled=True))
    put(server)
    assert "other is disabled" in undelivered(server)[0]["error_message"]
    restart_with(server, key() + key("other"))
    server.cli("undelivered", "redrive")
    described = server.events.describe_archive(ArchiveName="a")
    assert (described["EventCount"], described["KmsKeyIdentifier"], depth(server.sqs, work)) == (1, "other", 1)


def test_the_rest_of_a_large_fan_out_is_sealed(start_server):
    server = start_server(config=key())
    work, work_arn = queue(server, "work")
    bus(server, {"Arn": work_arn})
    names = [f"r{number}" for number in range(6)]
    admit_rule(server.sqs, work, RULE_ARN, *(RULE_ARN.replace("/all", f"/{name}") for name in names))
    for name in names:
        server.events.put_rule(Name=name, EventBusName="vault", EventPattern='{"source":["shop"]}')
        targets = [{"Id": str(number), "Arn": work_arn} for number in range(2)]
        server.events.put_targets(Rule=name, EventBusName="vault", Targets=targets)
    put(server, PLAINTEXT + "x" * 900_000)
    assert len(receive(server.sqs, work, 13)) == 13 and not is_stored(server)


def test_a_scheduled_rule_of_the_default_bus_keeps_its_firings_for_the_key(start_server):
    server = start_server("--test-clock", config=key())
    work, work_arn = queue(server, "work")
    server.events.update_event_bus(KmsKeyIdentifier="main")
    admit_rule(server.sqs, work, server.events.put_rule(Name="tick", ScheduleExpression="rate(1 day)")["RuleArn"])
    server.events.put_targets(Rule="tick", Targets=[{"Id": "t", "Arn": work_arn, "Input": json.dumps(PLAINTEXT)}])
    restart_with(server, "")
    server.advance("25h")
    assert "main is not configured" in undelivered(server)[0]["error_message"]
    restart_with(server, key())
    server.cli("undelivered", "redrive")
    assert json.loads(receive(server.sqs, work)[0]["Body"]) == PLAINTEXT and not is_stored(server)
