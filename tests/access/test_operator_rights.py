import json

from access_support import ADMIN, Key, allow, deny, replace_config, tables

from harness import ACCOUNT, REGION, admit_rule, create_queue, depth, receive, redrive_policy, wait_until

EVENT = {"Source": "s", "DetailType": "t", "Detail": "{}"}


def arn(name, service="sqs"):
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{name}"


def test_status_and_peek_show_only_what_the_key_could_ask_sqs_for(start_with_keys):
    key = Key("watcher", statements=[allow("queuebridge:*"), allow("sqs:GetQueueAttributes", arn("seen"))])
    server = start_with_keys(key)
    for name in ("seen", "unseen"):
        sqs = ADMIN.client(server, "sqs")
        sqs.send_message(QueueUrl=create_queue(sqs, name), MessageBody="a")
    ADMIN.client(server, "events").put_rule(Name="unseen", EventPattern='{"source": ["s"]}')
    status = json.loads(key.cli(server, "status", "--json").stdout)
    assert ([queue["name"] for queue in status["queues"]], status["rules"], status["undelivered"]) == (
        ["seen"],
        [],
        None,
    )
    assert list(status["activity"]) == [arn("seen")]
    for command in ("peek", "redrive"):
        assert "not authorized to perform: sqs:ReceiveMessage" in key.cli(server, command, "seen").stderr


def test_a_redrive_sends_nowhere_that_its_key_could_not(start_with_keys):
    key = Key("limited", statements=[allow("queuebridge:*"), allow("sqs:*", arn("dead"))])
    server = start_with_keys(key)
    sqs, events = ADMIN.client(server, "sqs"), ADMIN.client(server, "events")
    dead = create_queue(sqs, "dead")
    work = create_queue(sqs, "work", RedrivePolicy=redrive_policy(sqs, dead, 1))
    rule = events.put_rule(Name="r", EventPattern='{"source": ["s"]}')["RuleArn"]
    admit_rule(sqs, dead, rule)
    events.put_targets(Rule="r", Targets=[{"Id": "t", "Arn": arn("work"), "DeadLetterConfig": {"Arn": arn("dead")}}])
    events.put_events(Entries=[EVENT])
    sqs.send_message(QueueUrl=work, MessageBody="failed")
    receive(sqs, work, VisibilityTimeout=0)
    wait_until(lambda: sqs.receive_message(QueueUrl=work) and depth(sqs, dead) == 2)
    admit_rule(sqs, work, rule)

    job = json.loads(key.cli(server, "redrive", "dead", "--json").stdout)
    assert ["sqs:SendMessage" in left["what"] for left in job["left"]] == [True, True]
    assert (depth(sqs, work), depth(sqs, dead)) == (0, 2)
    assert json.loads(ADMIN.cli(server, "redrive", "dead", "--json").stdout)["redriven"] == 2


def test_an_event_for_a_missing_bus_is_redriven_with_its_senders_present_rights(start_with_keys):
    sender = Key("sender", statements=[allow("events:PutEvents")])
    server = start_with_keys(sender)
    sender.client(server, "events").put_events(Entries=[EVENT | {"EventBusName": "late"}])
    ADMIN.client(server, "events").create_event_bus(Name="late")
    for statements, returned in [([allow("*"), deny("events:PutEvents")], 1), (sender.statements, 0)]:
        replace_config(server, tables(Key("sender", statements=statements)))
        server.restart()
        done = json.loads(ADMIN.cli(server, "undelivered", "redrive", "--json").stdout)
        assert done == {"redriven": 1, "returned": returned}
