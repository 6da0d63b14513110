"""Tracing and redriving when the shards are on several nodes."""

import json

from cluster_support import SHARDS, await_balance

from harness import admit_rule, create_queue, depth, queue_arn, receive, wait_until
from harness.traces import await_states, kinds, tail, trace

TARGETS, EVENTS = SHARDS + 1, 10


def put(server, source, count=1):
    entries = [{"Source": source, "DetailType": "t", "Detail": "{}"}] * count
    return [entry["EventId"] for entry in server.events.put_events(Entries=entries)["Entries"]]


def test_any_node_traces_what_another_took_or_failed(pair):
    one, other = pair
    rule = one.events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')["RuleArn"]
    urls = [create_queue(one.sqs, f"target-{number}") for number in range(TARGETS)]
    for url in urls[1:]:
        admit_rule(one.sqs, url, rule)
    targets = [{"Id": str(number), "Arn": queue_arn(one.sqs, url)} for number, url in enumerate(urls)]
    one.events.put_targets(Rule="all", Targets=targets)
    for taker, asked in (pair, pair[::-1]):
        await_states(asked, put(taker, "shop")[0], "undelivered", *["waiting"] * (TARGETS - 1))
        [unmatched] = put(taker, "other")
        assert trace(asked, unmatched, "--rule", "all")["rule_checks"][0]["reason"] == "pattern"
    assert len(tail(other, "default")) == 4


def test_a_redrive_sends_each_letter_once_although_the_nodes_are_killed_in_turn(pair):
    one, other = pair
    rule = one.events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')["RuleArn"]
    dead, urls = create_queue(one.sqs, "dead"), [create_queue(one.sqs, f"target-{n}") for n in range(TARGETS)]
    admit_rule(one.sqs, dead, rule)
    to_dead = {"DeadLetterConfig": {"Arn": queue_arn(one.sqs, dead)}}
    targets = [{"Id": str(number), "Arn": queue_arn(one.sqs, url)} | to_dead for number, url in enumerate(urls)]
    one.events.put_targets(Rule="all", Targets=targets)
    ids = put(other, "shop", EVENTS)
    wait_until(lambda: depth(one.sqs, dead) == TARGETS * EVENTS)
    for url in urls:
        admit_rule(one.sqs, url, rule)

    one.cli("redrive", "dead", "--rate", "2", "--detach")
    for node in pair:
        before = depth(node.sqs, dead)
        wait_until(lambda node=node, before=before: depth(node.sqs, dead) < max(before, 1))
        node.restart()
        await_balance(*pair)
    assert json.loads(one.cli("redrive", "dead", "--follow", "--json"))["redriven"] == TARGETS * EVENTS
    for url in urls:
        assert sorted(json.loads(message["Body"])["id"] for message in receive(other.sqs, url, EVENTS)) == sorted(ids)
    assert [depth(one.sqs, url) for url in [dead, *urls]] == [0] + [EVENTS] * TARGETS
    answer = trace(one, ids[0])
    assert kinds(answer).count("redriven") == TARGETS
    assert "dead_lettered" not in {copy["state"] for copy in answer["now"]}
