"""Stored work goes on where it was, once, when its shard moves to another node."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from cluster_support import await_balance

from harness import ACCOUNT, REGION, Reply, admit_rule, create_queue, depth, queue_arn, receive, wait_until

ROLE = f"arn:aws:iam::{ACCOUNT}:role/worker"
BUS = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"
NUMBERS = [str(number) for number in range(10)]


@pytest.fixture
def start_node(start_server, new_database, endpoint):
    url, config = new_database(), "[limits]\nreplay_start_seconds = 3600\n"
    return lambda: start_server("--test-clock", "--function", f"work={endpoint.url()}", store=url, config=config)


@pytest.fixture(params=["stop", "kill"])
def replace(request, start_node):
    """Starts a second node, which takes half of the shards, and then ends the first."""

    def replace(node):
        heir = start_node()
        await_balance(node, heir)
        node.stop() if request.param == "stop" else node.kill()
        await_balance(heir)
        return heir

    return replace


def put_numbers(node):
    entries = [{"Source": "shop", "DetailType": "t", "Detail": json.dumps({"n": int(n)})} for n in NUMBERS]
    assert node.events.put_events(Entries=entries)["FailedEntryCount"] == 0


def send_numbers(node, url):
    node.sqs.send_message_batch(QueueUrl=url, Entries=[{"Id": number, "MessageBody": number} for number in NUMBERS])


def assert_holds_numbers(node, url):
    assert sorted(message["Body"] for message in receive(node.sqs, url, len(NUMBERS))) == NUMBERS
    assert depth(node.sqs, url) == len(NUMBERS)


def test_retries_keep_their_due_times(start_node, replace, endpoint):
    node, secret = start_node(), {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "secret"}}
    connection = node.events.create_connection(Name="hook", AuthorizationType="API_KEY", AuthParameters=secret)
    destination = node.events.create_api_destination(
        Name="hook", ConnectionArn=connection["ConnectionArn"], InvocationEndpoint=endpoint.url(), HttpMethod="POST"
    )
    node.events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')
    node.events.put_targets(Rule="all", Targets=[{"Id": "1", "Arn": destination["ApiDestinationArn"], "RoleArn": ROLE}])
    endpoint.script("/", Reply(503, headers={"Retry-After": "3600"}))
    put_numbers(node)
    node.advance("1m")
    endpoint.script("/", 200)

    heir = replace(node)
    heir.advance("30m")
    assert len(endpoint.requests()) == len(NUMBERS)
    heir.advance("2h")
    assert sorted(str(call.json["detail"]["n"]) for call in endpoint.requests()) == sorted(NUMBERS * 2)


def test_a_replay_sends_each_event_once(start_node, replace):
    node, now = start_node(), datetime.now(UTC)
    archive = node.events.create_archive(ArchiveName="all", EventSourceArn=BUS)["ArchiveArn"]
    put_numbers(node)
    url = create_queue(node.sqs, "replayed")
    admit_rule(node.sqs, url, node.events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')["RuleArn"])
    node.events.put_targets(
        Rule="all", Targets=[{"Id": "1", "Arn": queue_arn(node.sqs, url), "InputPath": "$.detail.n"}]
    )
    window = {"EventStartTime": now - timedelta(days=1), "EventEndTime": now + timedelta(days=1)}
    node.events.start_replay(ReplayName="again", EventSourceArn=archive, Destination={"Arn": BUS}, **window)

    heir = replace(node)
    assert heir.events.describe_replay(ReplayName="again")["State"] == "STARTING"
    heir.advance("2h")
    assert heir.events.describe_replay(ReplayName="again")["State"] == "COMPLETED"
    assert_holds_numbers(heir, url)


def test_a_move_task_moves_each_message_once(start_node, replace):
    node, count = start_node(), 300
    dead = create_queue(node.sqs, "dead")
    source = queue_arn(node.sqs, dead)
    url = create_queue(node.sqs, "orders", RedrivePolicy={"deadLetterTargetArn": source, "maxReceiveCount": 100})
    for _ in range(count // len(NUMBERS)):
        send_numbers(node, dead)
    node.sqs.start_message_move_task(
        SourceArn=source, DestinationArn=queue_arn(node.sqs, url), MaxNumberOfMessagesPerSecond=1
    )
    wait_until(lambda: depth(node.sqs, url))

    heir = replace(node)
    assert depth(heir.sqs, dead) > 0
    heir.advance("10m")
    [task] = heir.sqs.list_message_move_tasks(SourceArn=source)["Results"]
    assert (task["Status"], task["ApproximateNumberOfMessagesMoved"]) == ("COMPLETED", count)
    assert (depth(heir.sqs, dead), depth(heir.sqs, url)) == (0, count)


def test_a_mapping_runs_on_the_next_node(start_node, replace, endpoint):
    node = start_node()
    url = create_queue(node.sqs, "orders")
    node.client("lambda").create_event_source_mapping(EventSourceArn=queue_arn(node.sqs, url), FunctionName="work")
    send_numbers(node, url)
    wait_until(lambda: depth(node.sqs, url) == 0)

    heir = replace(node)
    send_numbers(heir, url)
    wait_until(lambda: depth(heir.sqs, url) == 0)
    bodies = [record["body"] for call in endpoint.requests() for record in call.json["Records"]]
    assert sorted(bodies) == sorted(NUMBERS * 2)
