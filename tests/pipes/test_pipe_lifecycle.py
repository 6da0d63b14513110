"""Stopping, updating, deleting, crashing, and sources that come and go."""

import json

import pytest
from botocore.exceptions import ClientError
from pipes_support import ENRICHER, OTHER, ROLE, TIMEOUT, batching, bodies, counts, filtering

from harness import ACCOUNT, Reply, create_queue, queue_arn, receive, redrive_policy, wait_until


def running_and_buffered(bench):
    bench.hold()
    bench.create(SourceParameters=batching(2, 300))
    bench.source.send("a", "b", "buffered")
    bench.batches(1)
    bench.source.wait_for(0, 3)


def first_receive(bench):
    [message] = receive(bench.sqs, bench.source.url)
    assert message["Attributes"]["ApproximateReceiveCount"] == "1"
    return message["Body"]


def is_gone(bench):
    try:
        return not bench.describe()
    except ClientError as error:
        return error.response["Error"]["Code"] == "NotFoundException"


def test_stopping_finishes_running_batches_and_releases_the_rest(bench):
    running_and_buffered(bench)
    bench.pipes.stop_pipe(Name="pipe")
    bench.source.wait_for(1, 2)
    assert bench.describe()["CurrentState"] == "STOPPING"
    bench.gate.set()
    bench.wait_state("STOPPED")
    assert (bench.source.counts(), first_receive(bench)) == ((1, 0), "buffered")


def test_a_deleted_pipe_is_shown_until_its_last_batch_ends(bench):
    running_and_buffered(bench)
    bench.pipes.delete_pipe(Name="pipe")
    assert bench.describe()["CurrentState"] == "DELETING"
    bench.gate.set()
    wait_until(lambda: is_gone(bench))
    assert (bench.source.counts(), first_receive(bench)) == ((1, 0), "buffered")


@pytest.mark.parametrize("state", ["UPDATING", "CREATING"])
def test_new_settings_wait_for_the_old_driver(bench, state):
    running_and_buffered(bench)
    if state == "UPDATING":
        bench.update(Target=OTHER, SourceParameters=batching(1))
    else:
        bench.pipes.delete_pipe(Name="pipe")
        bench.create(OTHER)
    bench.source.wait_for(1, 2)
    assert (bench.describe()["CurrentState"], bench.endpoint.requests("/other")) == (state, [])
    bench.gate.set()
    [batch] = bench.batches(1, "/other")
    assert (bodies(batch), counts(batch)) == (["buffered"], [1])


def test_an_update_holds_for_every_later_message(bench):
    out = bench.queue("out")
    bench.create(out.arn)
    for number in range(20):
        bench.update(
            SourceParameters=filtering({"body": [f"m{number}"]}), TargetParameters={"InputTemplate": str(number)}
        )
        bench.source.send(f"m{number}")
        assert receive(bench.sqs, out.url, delete=True)[0]["Body"] == str(number)


@pytest.mark.one_process
def test_shutdown_finishes_running_batches_and_releases_the_rest(start_bench):
    bench = start_bench()
    running_and_buffered(bench)
    bench.server.process.terminate()
    wait_until(lambda: not bench.server.is_healthy())
    bench.gate.set()
    assert bench.server.process.wait(TIMEOUT) == 0
    bench.server.process = None
    bench.server.restart()
    bench.source.send("later")
    batch = bench.batches(2)[1]
    assert (bodies(batch), counts(batch)) == (["buffered", "later"], [1, 1])


def test_a_source_may_be_missing_and_come_back(bench):
    bench.create()
    bench.wait_state("RUNNING")
    bench.sqs.delete_queue(QueueUrl=bench.source.url)
    bench.wait_reason("does not exist")
    bench.server.advance(61)
    source = bench.queue("source")
    wait_until(lambda: "StateReason" not in bench.describe())
    source.send("back")
    assert bodies(bench.batches(1)[0]) == ["back"]


def test_a_missing_target_keeps_the_messages(bench):
    bench.source.send("a")
    bench.create(bench.source.arn + "-out")
    bench.wait_reason("NO_RESOURCE")
    out = bench.queue("source-out")
    bench.server.advance(TIMEOUT)
    out.wait_for(1, 0)


def test_another_accounts_queue_must_admit_the_role(bench):
    theirs = bench.server.client("sqs", account="1" * 12)
    url = create_queue(theirs, "theirs")
    theirs.send_message(QueueUrl=url, MessageBody="private")
    bench.create(Source=queue_arn(theirs, url))
    bench.wait_reason("not authorized to perform: sqs:ReceiveMessage")
    assert bench.describe()["CurrentState"] == "CREATE_FAILED"
    bench.update(Description="again")
    bench.wait_state("UPDATE_FAILED")
    assert not bench.endpoint.requests()
    statement = {"Effect": "Allow", "Principal": {"AWS": ROLE}, "Action": "sqs:*", "Resource": queue_arn(theirs, url)}
    theirs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [statement]})})
    assert bodies(bench.batches(1)[0]) == ["private"]
    assert bench.describe()["CurrentState"] == "RUNNING"


def test_a_crash_loses_no_batch_and_uses_no_receive(start_bench, start_durable_server):
    bench = start_bench(start=start_durable_server)
    dead = bench.queue("dead")
    source = bench.queue("strict", RedrivePolicy=redrive_policy(bench.sqs, dead.url, 1))
    bench.hold()
    source.send(*map(str, range(30)))
    bench.create(Source=source.arn)
    bench.batches(3)
    bench.endpoint.script("/handler", 200)
    bench.server.restart()
    source.wait_empty()
    again = [record for batch in bench.batches(6)[3:] for record in batch]
    assert (sorted(map(int, bodies(again))), set(counts(again))) == (list(range(30)), {1})
    assert dead.counts() == (0, 0)


def test_a_crash_keeps_a_failed_messages_count_and_timeout(start_bench, start_durable_server):
    bench = start_bench(start=start_durable_server)
    bench.endpoint.script("/handler", 500, 200)
    bench.source.send("a")
    bench.create()
    bench.wait_reason("error")
    bench.pipes.stop_pipe(Name="pipe")
    bench.wait_state("STOPPED")
    bench.server.restart()
    assert bench.source.counts() == (0, 1)
    bench.pipes.start_pipe(Name="pipe")
    bench.server.advance(TIMEOUT)
    assert counts(bench.batches(2)[1]) == [2]


def test_every_stage_resumes_after_a_crash_with_a_batch_running_and_a_retry_pending(start_bench, start_durable_server):
    bench = start_bench(start=start_durable_server)
    dead, out = bench.queue("dead"), bench.queue("out")
    source = bench.queue("orders", RedrivePolicy=redrive_policy(bench.sqs, dead.url, 2))

    def enrich(call):
        name = json.loads(call.json[0]["body"])["name"]
        return 500 if name == "poison" else Reply(body=[{"label": name}], hold=bench.gate)

    def calls():
        records = [request.json[0] for request in bench.endpoint.requests("/enricher")]
        return sorted(zip((json.loads(body)["name"] for body in bodies(records)), counts(records), strict=True))

    bench.endpoint.script("/enricher", enrich)
    bench.create(
        out.arn,
        Source=source.arn,
        SourceParameters=batching(1) | filtering({"body": {"paid": [True]}}),
        Enrichment=ENRICHER,
        TargetParameters={"InputTemplate": "ship <$.label>"},
    )
    source.send({"name": "poison", "paid": True})
    bench.wait_reason("error")
    source.send({"name": "unpaid", "paid": False}, {"name": "slow", "paid": True})
    bench.batches(2, "/enricher")
    source.wait_for(0, 2)
    bench.server.restart()
    bench.gate.set()
    assert receive(bench.sqs, out.url, delete=True)[0]["Body"] == "ship slow"
    source.wait_for(0, 1)
    assert calls() == [("poison", 1), ("slow", 1), ("slow", 1)]
    bench.server.advance(TIMEOUT)
    bench.wait_reason("error")
    bench.server.advance(TIMEOUT)
    assert json.loads(receive(bench.sqs, dead.url)[0]["Body"])["name"] == "poison"
    assert calls() == [("poison", 1), ("poison", 2), ("slow", 1), ("slow", 1)]
    assert (source.counts(), out.counts()) == ((0, 0), (0, 0))


def test_crashes_neither_lose_nor_repeat_a_local_move(start_bench, start_durable_server):
    bench = start_bench(start=start_durable_server, config="shards = 4")
    # Around a ring the messages never rest, so each crash finds some on their way.
    ring = [bench.source, *(bench.queue(f"ring-{number}") for number in range(3))]
    bench.source.send(*map(str, range(300)))
    for number, (source, target) in enumerate(zip(ring, ring[1:] + ring[:1], strict=True)):
        bench.create(target.arn, name=f"p{number}", Source=source.arn, TargetParameters={"InputTemplate": "<$.body>"})
    for _ in range(3):
        wait_until(lambda: any(ring[2].counts()))
        bench.server.restart()
    bench.pipes.stop_pipe(Name="p0")
    wait_until(lambda: bench.describe("p0")["CurrentState"] == "STOPPED")
    seen = receive(bench.sqs, bench.source.url, 300)
    assert sorted(int(message["Body"]) for message in seen) == list(range(300))
    assert [queue.counts() for queue in ring] == [(0, 300), (0, 0), (0, 0), (0, 0)]


def test_a_remote_source_stays_hidden_while_it_runs_and_survives_an_outage(start_bench, start_server):
    far = start_server()
    sqs = far.client("sqs", region="eu-west-1")
    url = create_queue(sqs, "far", VisibilityTimeout=1)
    remote = f'region = "eu-west-1"\nendpoint = "{far.url}"\naccess_key_id = "{ACCOUNT}"\nsecret_access_key = "test"'
    bench = start_bench(config=f"[[remotes]]\n{remote}")
    bench.endpoint.script("/handler", Reply(500, hold=bench.gate), 200)
    bench.create(Source=queue_arn(sqs, url))
    sqs.send_message(QueueUrl=url, MessageBody="slow")
    bench.batches(1)
    # Longer than the first lease.
    assert "Messages" not in sqs.receive_message(QueueUrl=url, WaitTimeSeconds=12)
    assert len(bench.endpoint.requests()) == 1
    bench.gate.set()
    assert counts(bench.batches(2)[1]) == [2]
    far.kill()
    bench.wait_reason("cannot be read")
    far.restart()
    sqs.send_message(QueueUrl=url, MessageBody="back")
    wait_until(lambda: any("back" in bodies(batch) for batch in bench.batches(3)))
