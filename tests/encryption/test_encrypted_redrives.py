import json

from encryption_support import PLAINTEXT, RULE_ARN, bus, is_stored, key, put, queue, reload_with, run

from harness import admit_rule, create_queue, depth, queue_arn, receive, wait_until


def test_a_sealed_letter_is_shown_and_redriven_only_with_its_key_and_stays_sealed(start_server):
    server = start_server(config=key())
    (dead, dead_arn), target = queue(server, "dead"), create_queue(server.sqs, "target")
    bus(server, {"Arn": queue_arn(server.sqs, target), "DeadLetterConfig": {"Arn": dead_arn}})
    put(server)
    wait_until(lambda: depth(server.sqs, dead) == 1)
    admit_rule(server.sqs, target, RULE_ARN)

    reload_with(server, key(disabled=True))
    [locked] = json.loads(server.cli("peek", "dead", "--json"))
    assert locked["body"] is None and "disabled" in locked["problem"]
    assert "Unreadable: 1" in run(server, "peek", "dead", "--search", PLAINTEXT).stderr
    assert "disabled" in run(server, "redrive", "dead").stdout

    reload_with(server, key())
    assert PLAINTEXT in server.cli("peek", "dead", "--full")
    server.cli("redrive", "dead")
    assert PLAINTEXT in receive(server.sqs, target)[0]["Body"] and not is_stored(server)


def test_an_encrypted_events_letter_goes_on_from_where_it_stopped(start_server):
    server = start_server(config=key())
    (dead, dead_arn), (target, target_arn) = queue(server, "dead"), queue(server, "target")
    bus(server, {"Arn": target_arn}, DeadLetterConfig={"Arn": dead_arn})
    reload_with(server, key(disabled=True))
    put(server)
    wait_until(lambda: depth(server.sqs, dead) == 1)
    assert run(server, "redrive", "dead").returncode == 1
    reload_with(server, key())
    server.cli("redrive", "dead")
    assert PLAINTEXT in receive(server.sqs, target)[0]["Body"]
    assert (depth(server.sqs, dead), is_stored(server)) == (0, False)
