"""What holds from one node to the next."""

import contextlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from cluster_support import SHARDS, await_balance, placement

from harness import ACCOUNT, REGION, Reply, create_queue, depth, postgres, queue_arn, raw, receive, wait_until
from harness.server import refusal
from harness.wait import TIMEOUT_SECONDS

ROLE = f"arn:aws:iam::{ACCOUNT}:role/worker"


def test_nodes_that_start_together_on_an_empty_database_form_one_cluster(tmp_path, start_node):
    with ThreadPoolExecutor(3) as pool:
        nodes = list(pool.map(lambda _: start_node(), range(3)))
    await_balance(*nodes)
    lines = nodes[0].cli("cluster").splitlines()
    assert lines[0].split() == ["NODE", "ADDRESS", "HOST", "STATE", "VERSION", "SHARDS"] and len(lines) == 4


def test_a_change_holds_on_every_node_as_soon_as_it_is_acknowledged(pair):
    for number in range(20):
        one, other = pair[number % 2], pair[1 - number % 2]
        url = create_queue(one.sqs, f"orders-{number}")
        other.sqs.send_message(QueueUrl=url, MessageBody="x" * 2000)
        other.sqs.set_queue_attributes(QueueUrl=url, Attributes={"MaximumMessageSize": "1024"})
        with raw.refused("InvalidParameterValue"):
            one.sqs.send_message(QueueUrl=url, MessageBody="x" * 2000)
        one.sqs.delete_queue(QueueUrl=url)
        with raw.refused("NonExistentQueue"):
            other.sqs.get_queue_url(QueueName=f"orders-{number}")


def test_changes_made_on_several_nodes_at_once_are_all_kept(pair):
    url = create_queue(pair[0].sqs, "orders")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: pair[number % 2].sqs.tag_queue(QueueUrl=url, Tags={f"t{number}": ""}), range(48)))
    assert [len(node.sqs.list_queue_tags(QueueUrl=url)["Tags"]) for node in pair] == [48, 48]


def test_a_node_that_has_missed_more_than_the_log_holds_reads_every_definition_again(start_node):
    first, second = start_node(), start_node()
    await_balance(first, second)
    first_queue, kept = create_queue(first.sqs, "replaced"), create_queue(first.sqs, "kept")
    second.send_signal(signal.SIGSTOP)
    await_balance(first)
    first.sqs.delete_queue(QueueUrl=first_queue)
    urls = [create_queue(first.sqs, f"new-{number}") for number in range(70)] + [kept]
    for url in urls:
        first.sqs.send_message(QueueUrl=url, MessageBody="kept")
    second.send_signal(signal.SIGCONT)
    await_balance(first, second)
    first.stop()
    assert len(second.sqs.list_queues()["QueueUrls"]) == 71
    assert [depth(second.sqs, url) for url in urls] == [1] * 71


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_receipts_group_locks_deduplication_and_polls_outlive_their_shards_owner(start_node, end):
    owner = start_node()
    front, url, empty = (
        start_node("--no-shards"),
        create_queue(owner.sqs, "orders.fifo"),
        create_queue(owner.sqs, "empty"),
    )

    def send(body):
        message = {"MessageBody": body, "MessageGroupId": "a", "MessageDeduplicationId": body}
        return front.sqs.send_message(QueueUrl=url, **message)["SequenceNumber"]

    first = send("first")
    [held] = receive(owner.sqs, url, VisibilityTimeout=600)
    send("second")
    poll = raw.LongPoll(front, empty)
    heir = start_node() if end == "stop" else owner
    owner.stop() if end == "stop" else owner.restart()
    wait_until(lambda: len(placement(front).get(heir.port, [])) == SHARDS)

    assert send("first") == first
    assert "Messages" not in heir.sqs.receive_message(QueueUrl=url)
    front.sqs.delete_message(QueueUrl=url, ReceiptHandle=held["ReceiptHandle"])
    assert [message["Body"] for message in receive(heir.sqs, url)] == ["second"]
    heir.sqs.send_message(QueueUrl=empty, MessageBody="awaited")
    assert poll.bodies() == ["awaited"]


def test_a_poll_whose_client_has_left_one_node_receives_nothing_on_another(start_node):
    owner, front = start_node(), start_node("--no-shards")
    url = create_queue(owner.sqs, "orders", VisibilityTimeout=600)
    raw.LongPoll(front, url).connection.close()
    # Requests cross between the nodes in order.
    for _ in range(3):
        depth(front.sqs, url)
    front.sqs.send_message(QueueUrl=url, MessageBody="kept")
    assert receive(owner.sqs, url)[0]["Attributes"]["ApproximateReceiveCount"] == "1"


def test_a_pipe_moves_only_once_its_running_batch_has_ended(start_node, endpoint):
    gate = threading.Event()
    endpoint.script("/", Reply(hold=gate), Reply())
    function = ("--function", f"work={endpoint.url()}")
    owner = start_node(*function)
    url = create_queue(owner.sqs, "orders.fifo", ContentBasedDeduplication=True)
    target = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:work"
    owner.pipes.create_pipe(Name="work", RoleArn=ROLE, Source=queue_arn(owner.sqs, url), Target=target)
    owner.sqs.send_message(QueueUrl=url, MessageBody="first", MessageGroupId="a")
    endpoint.wait_for(1)
    heir = start_node(*function)
    owner.send_signal(signal.SIGTERM)
    wait_until(lambda: len(placement(heir).get(heir.port, [])) == SHARDS - 1, "the other shards to move")
    heir.sqs.send_message(QueueUrl=url, MessageBody="second", MessageGroupId="b")
    assert len(endpoint.requests()) == 1

    gate.set()
    assert owner.process.wait(TIMEOUT_SECONDS) == 0
    owner.process = None
    wait_until(lambda: depth(heir.sqs, url) == 0)
    assert [[record["body"] for record in call.json] for call in endpoint.requests()] == [["first"], ["second"]]


def test_a_schedule_fires_once_while_its_shard_moves(start_node):
    first = start_node("--test-clock")
    url = create_queue(first.sqs, "ticks")
    target = {"Arn": queue_arn(first.sqs, url), "RoleArn": ROLE, "Input": "tick"}
    second = start_node("--test-clock")
    second.client("scheduler").create_schedule(
        Name="tick", ScheduleExpression="rate(1 hour)", FlexibleTimeWindow={"Mode": "OFF"}, Target=target
    )
    second.advance("150m")
    before = depth(second.sqs, url)
    first.stop()
    await_balance(second)
    second.advance("3h")
    assert before >= 2 and depth(second.sqs, url) == before + 3


def test_secrets_and_sessions_made_on_one_node_work_on_the_others(start_node):
    first, second = start_node(), start_node()
    issued = first.client("sts").assume_role(RoleArn=ROLE, RoleSessionName="job")["Credentials"]
    secret = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "secret"}}
    second.events.create_connection(Name="hook", AuthorizationType="API_KEY", AuthParameters=secret)
    session = boto3.Session(issued["AccessKeyId"], issued["SecretAccessKey"], issued["SessionToken"], REGION)
    for node in (first, second, start_node()):
        assert session.client("sts", endpoint_url=node.url).get_caller_identity()["Arn"].endswith("worker/job")
        assert node.events.describe_connection(Name="hook")["ConnectionState"] == "AUTHORIZED"
        assert (node.folder / "queuebridge-secrets.key").exists()
    with pytest.raises(AssertionError, match="not the one that the cluster's other nodes have"):
        start_node(env={"QUEUEBRIDGE_SECRETS_KEY": "A" * 43 + "="})


def test_a_node_gets_the_key_for_secrets_from_one_that_starts_after_it(start_node):
    keeper, secret = start_node(), {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "secret"}}
    keeper.events.create_connection(Name="hook", AuthorizationType="API_KEY", AuthParameters=secret)
    keeper.stop()
    newcomer = start_node()
    assert newcomer.events.describe_connection(Name="hook")["ConnectionState"] != "AUTHORIZED"
    keeper.start()
    wait_until(lambda: newcomer.events.describe_connection(Name="hook")["ConnectionState"] == "AUTHORIZED")


def test_a_shard_is_loaded_again_after_a_read_has_failed(start_node):
    node = start_node()
    url = create_queue(node.sqs, "orders")
    node.sqs.send_message(QueueUrl=url, MessageBody="kept")
    node.stop()
    node.start()
    # Only a scan names this function, so commits and heartbeats go on, and no lost lease clears the fault.
    # Touching the table has prepared statements look the name up again.
    postgres.query(node.store, "ALTER FUNCTION octet_length(bytea) RENAME TO away")
    postgres.query(node.store, "ALTER TABLE queuebridge_records ALTER value SET STORAGE EXTERNAL")
    with raw.refused("ServiceUnavailable"):
        node.sqs.receive_message(QueueUrl=url)
    postgres.query(node.store, "ALTER FUNCTION away RENAME TO octet_length")
    assert [message["Body"] for message in receive(node.sqs, url)] == ["kept"]


def test_a_commit_that_did_not_wait_for_its_standby_is_not_acknowledged(start_server):
    with contextlib.closing(postgres.Instance()) as database, ThreadPoolExecutor(1) as pool:
        server = start_server(store=database.url)
        url = create_queue(server.sqs, "orders")
        postgres.query(database.url, "ALTER SYSTEM SET synchronous_standby_names = absent")
        postgres.query(database.url, "SELECT pg_reload_conf()")
        waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        wait_until(lambda: postgres.query(database.url, f"SELECT pid {waiting}").strip())
        sending = pool.submit(server.sqs.send_message, QueueUrl=url, MessageBody="on one machine only")
        wait_until(lambda: postgres.query(database.url, f"SELECT pg_cancel_backend(pid) {waiting}") and sending.done())
        with raw.refused("ServiceUnavailable"):
            sending.result()


def test_settings_of_the_database_that_lose_commits_are_overridden_or_reported(start_server):
    with contextlib.closing(postgres.Instance("fsync=off")) as database:
        server = start_server(store=database.url)
        url = create_queue(server.sqs, "orders")
        assert "runs with fsync off" in server.log
        postgres.query(database.url, "ALTER SYSTEM SET synchronous_commit = off")
        postgres.query(database.url, "SELECT pg_reload_conf()")
        wait_until(lambda: postgres.query(database.url, "SHOW synchronous_commit").strip() == "off")
        level = "level text DEFAULT current_setting('synchronous_commit')"
        postgres.query(database.url, f"ALTER TABLE queuebridge_records ADD {level}")
        server.sqs.send_message(QueueUrl=url, MessageBody="flushed")
        assert int(postgres.query(database.url, "SELECT count(*) FROM queuebridge_records WHERE level = 'on'"))


def test_requests_get_a_retriable_error_while_the_database_is_away(start_server):
    with contextlib.closing(postgres.Instance()) as database:
        server = start_server(store=database.url)
        url = create_queue(server.sqs, "orders")
        database.stop()
        with raw.refused("ServiceUnavailable"):
            server.sqs.send_message(QueueUrl=url, MessageBody="refused")
        with raw.refused("ServiceUnavailable"):
            create_queue(server.sqs, "other")
        assert not server.is_healthy()
        database.start()
        wait_until(server.is_healthy)
        server.sqs.send_message(QueueUrl=url, MessageBody="taken")
        assert depth(server.sqs, create_queue(server.sqs, "orders")) == 1


def test_a_database_that_went_backwards_stops_every_node(pair):
    postgres.query(pair[0].store, "UPDATE queuebridge_spaces SET commits = 0")
    for node in pair:
        assert node.process.wait(TIMEOUT_SECONDS) == 1 and "went backwards" in node.log
        node.process = None


def test_a_node_stops_if_definitions_that_it_has_shown_are_gone(start_node):
    node = start_node()
    create_queue(node.sqs, "orders")
    postgres.query(node.store, "DELETE FROM queuebridge_records WHERE space = 0")
    assert node.process.wait(TIMEOUT_SECONDS) == 1 and "went backwards" in node.log
    node.process = None


def test_a_node_that_could_not_work_with_the_others_is_refused(start_node):
    node = start_node()
    assert "both give the same address" in refusal("--advertise", f"127.0.0.1:{node.port}", store=node.store)
    with pytest.raises(AssertionError, match="To add more, stop every node"):
        start_node(config="shards = 8")
    assert "needs --store postgres://" in refusal("--no-shards")
    assert list(placement(node)) == [node.port]
    node.stop()
    grown = start_node(config="shards = 8")
    assert len(json.loads(grown.cli("cluster", "--json"))["nodes"][0]["shards"]) == 8


def test_a_node_takes_commands_only_from_a_key_that_its_own_database_lists(start_server, new_database):
    def copy_listing(node, store):
        row = postgres.query(node.store, "SELECT to_json(queuebridge_nodes) FROM queuebridge_nodes WHERE number = 1")
        listing = f"json_populate_record(NULL::queuebridge_nodes, $${row}$$)"
        postgres.query(
            store, f"INSERT INTO queuebridge_nodes SELECT 2, id, seat, card, format, 'infinity' FROM {listing}"
        )

    # The stranger has a database of its own, with the same queue, which says that the node has every shard.
    node, stranger = start_server(store=new_database()), start_server(store=new_database())
    url, _ = create_queue(node.sqs, "orders"), create_queue(stranger.sqs, "orders")
    stranger.stop()
    copy_listing(node, stranger.store)
    postgres.query(stranger.store, "UPDATE queuebridge_spaces SET owner = (SELECT id FROM queuebridge_nodes)")
    stranger.args.append("--no-shards")
    stranger.start()
    with raw.refused("ServiceUnavailable"):
        stranger.sqs.send_message(QueueUrl=url, MessageBody="refused")
    assert depth(node.sqs, url) == 0

    # Nothing but the listing of its key was missing.
    copy_listing(stranger, node.store)
    stranger.sqs.send_message(QueueUrl=url, MessageBody="admitted")
    assert [message["Body"] for message in receive(node.sqs, url)] == ["admitted"]
