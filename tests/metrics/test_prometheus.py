"""/metrics, the dashboard and alert rules that read it, and JSON logs."""

import json
import re
from pathlib import Path

import pytest
from metrics_support import HANDLER, ROLE, add_rule, put, queue, schedule, scrape, send

from harness import depth, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy/monitoring"


@pytest.mark.one_process
def test_series_are_labelled_by_resource(server):
    (url, source), (_, target) = queue(server, "source"), queue(server, "target")
    send(server, url, "a", "bb")
    server.pipes.create_pipe(Name="mover", Source=source, Target=target, RoleArn=ROLE)
    wait_until(lambda: depth(server.sqs, url) == 0)
    add_rule(server, "denied", {"Arn": target})
    put(server, 3)
    server.advance("10m")
    series = scrape(server)
    expected = {
        'queue_sent_total{queue="source"}': 2,
        'queue_sent_bytes_total{queue="source"}': 3,
        'queue_visible_messages{queue="source"}': 0,
        'queue_visible_messages{queue="target"}': 2,
        'pipe_delivered_total{pipe="mover"}': 2,
        'bus_events_total{bus="default"}': 3,
        'rule_undelivered_total{bus="default",rule="denied"}': 3,
        'rule_dead_letters_total{bus="default",rule="denied"}': 0,
        "undelivered_events": 3,
        "healthy": 1,
    }
    assert {name: series.get(name) for name in expected} == expected
    assert 600 <= series['queue_oldest_message_age_seconds{queue="target"}'] < 660
    assert series["store_disk_bytes"] > 0 and series['commit_duration_seconds_sum{shard="0"}'] > 0


@pytest.mark.one_process
def test_every_metric_of_the_dashboard_and_the_alerts_is_served(server):
    _, source = queue(server, "source")
    add_rule(server, "rule", {"Arn": HANDLER})
    schedule(server, "schedule", Arn=source)
    server.pipes.create_pipe(Name="pipe", Source=source, Target=HANDLER, RoleArn=ROLE)
    server.client("lambda").create_event_source_mapping(EventSourceArn=source, FunctionName="handler")
    put(server, 1)
    server.advance("2h")
    assert json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    for file in ("dashboard.json", "alerts.yml"):
        named = set(re.findall(r"queuebridge_(\w+)", (DEPLOY / file).read_text()))
        assert len(named) > 10
        assert named - {series.split("{")[0] for series in scrape(server)} == set()


@pytest.mark.one_process
def test_json_logs_have_one_object_a_line(start_server):
    server = start_server("--log-format", "json")
    put(server, 1, bus="missing")
    server.stop()
    entries = [json.loads(line) for line in server.log.splitlines()]
    assert all({"timestamp", "level", "message"} <= entry.keys() for entry in entries)
    assert any(entry["level"] == "WARN" and "does not exist" in entry["message"] for entry in entries)
