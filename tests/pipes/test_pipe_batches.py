"""Records, batches, windows and scaling."""

import base64
import json
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from pipes_support import ENRICHER, OTHER, TIMEOUT, batching, bodies, counts

from harness import REGION, Reply, wait_until


def test_a_batch_is_an_array_of_records_and_success_deletes_it(bench):
    sent = bench.sqs.send_message(QueueUrl=bench.source.url, MessageBody="Test message.")
    bench.create()
    [[record]] = bench.batches(1)
    attributes = record.pop("attributes")
    assert record.pop("receiptHandle") and uuid.UUID(record["messageId"])
    assert record == {
        "messageId": sent["MessageId"],
        "body": "Test message.",
        "messageAttributes": {},
        "md5OfMessageAttributes": None,
        "md5OfBody": "e4e68fb7bd0e697a0ae8f1bb342846b3",
        "eventSource": "aws:sqs",
        "eventSourceARN": bench.source.arn,
        "awsRegion": REGION,
    }
    assert attributes.pop("SenderId") and attributes.pop("ApproximateReceiveCount") == "1"
    assert set(attributes) == {"SentTimestamp", "ApproximateFirstReceiveTimestamp"}
    assert all(abs(int(text) / 1000 - time.time()) < 600 for text in attributes.values())
    bench.source.wait_empty()


def test_a_fifo_record_has_its_order_and_message_attributes(bench):
    source = bench.queue("source.fifo")
    attributes = {"n": {"DataType": "Number", "StringValue": "6"}, "b": {"DataType": "Binary", "BinaryValue": b"\xff"}}
    order = {"MessageGroupId": "g", "MessageDeduplicationId": "d"}
    sent = bench.sqs.send_message(QueueUrl=source.url, MessageBody='{"a": 1}', MessageAttributes=attributes, **order)
    bench.create(Source=source.arn)
    [[record]] = bench.batches(1)
    assert record["attributes"].items() >= (order | {"SequenceNumber": sent["SequenceNumber"]}).items()
    assert len(sent["SequenceNumber"]) == 20
    assert (record["body"], record["eventSourceARN"]) == ('{"a": 1}', source.arn)
    lists = {"stringListValues": [], "binaryListValues": []}
    assert record["messageAttributes"] == {
        "n": {"stringValue": "6", "dataType": "Number"} | lists,
        "b": {"binaryValue": base64.b64encode(b"\xff").decode(), "dataType": "Binary"} | lists,
    }
    assert record["md5OfMessageAttributes"] == sent["MD5OfMessageAttributes"]


def test_batches_of_ten_are_as_full_as_the_backlog_allows(bench):
    bench.source.send(*(f"{number} {'x' * 20_000}" for number in range(35)))
    bench.create()
    bench.source.wait_empty()
    assert sorted(map(len, bench.batches(4))) == [5, 10, 10, 10]


def test_a_window_gathers_messages_and_keeps_them_hidden_until_it_ends(bench):
    bench.create(SourceParameters=batching(100, 300))
    bench.source.send("a")
    bench.source.wait_for(0, 1)
    bench.server.advance(2 * TIMEOUT)
    bench.source.send("b")
    bench.source.wait_for(0, 2)
    assert not bench.endpoint.requests()
    bench.server.advance(300 - 2 * TIMEOUT)
    [batch] = bench.batches(1)
    assert (bodies(batch), counts(batch)) == (["a", "b"], [1, 1])


def test_a_window_ends_by_itself(bench):
    bench.create(SourceParameters=batching(10, 1))
    bench.source.send("a")
    assert bodies(bench.batches(1)[0]) == ["a"]


def test_a_full_batch_does_not_wait_for_its_window(bench):
    bench.create(SourceParameters=batching(25, 300))
    bench.source.send(*map(str, range(30)))
    assert bodies(bench.batches(1)[0]) == list(map(str, range(25)))
    bench.source.wait_for(0, 5)


def test_a_batch_can_have_ten_thousand_messages(bench):
    with ThreadPoolExecutor(10) as senders:
        list(senders.map(lambda first: bench.source.send(*map(str, range(first, 10_000, 10))), range(10)))
    bench.create(SourceParameters=batching(10_000, 300))
    assert len(set(bodies(bench.batches(1)[0]))) == 10_000
    bench.source.wait_empty()


def test_the_payload_quota_ends_a_batch_and_counts_escapes(bench):
    bench.create(SourceParameters=batching(100, 300))
    for _ in range(8):
        bench.source.send('"' * 500_000)
    [request] = bench.endpoint.wait_for(1)
    assert len(request.json) == 6 and len(request.body) <= 6 * 1024 * 1024
    bench.source.wait_for(0, 2)


def test_an_enriched_batch_fits_its_target_too(bench):
    bench.endpoint.script("/enricher", lambda call: Reply(body=call.json))
    for number in range(3):
        bench.source.send(str(number) * 400_000)
    invocation = {"LambdaFunctionParameters": {"InvocationType": "FIRE_AND_FORGET"}}
    bench.create(Enrichment=ENRICHER, TargetParameters=invocation)
    assert sorted(map(len, bench.batches(2))) == [1, 2]


def test_a_running_batch_stays_hidden_past_the_visibility_timeout(bench):
    bench.hold()
    bench.create()
    bench.source.send("slow")
    bench.batches(1)
    bench.server.advance(2 * TIMEOUT)
    assert bench.source.counts() == (0, 1)
    bench.gate.set()
    bench.source.wait_empty()
    assert len(bench.endpoint.requests()) == 1


def test_an_execution_ends_after_five_minutes(bench):
    bench.endpoint.script("/handler", Reply(hold=bench.gate), 200)
    bench.create()
    bench.source.send("stuck")
    bench.batches(1)
    bench.server.advance(301)
    assert counts(bench.batches(2)[1]) == [2]


def test_five_batches_run_before_the_ramp(start_bench):
    bench = start_bench(config="[limits]\npipe_batches_per_minute = 0")
    bench.hold()
    bench.source.send(*map(str, range(80)))
    bench.create()
    assert list(map(len, bench.batches(5))) == [10] * 5
    bench.server.advance(60)
    assert bench.source.counts() == (30, 50)


def test_a_backlog_ramps_by_300_a_minute_to_1000_batches(bench):
    bench.hold()
    bench.source.send(*map(str, range(1100)))
    started = time.monotonic()
    bench.create(SourceParameters=batching(1))
    bench.batches(5)
    bench.server.advance(60)
    running = len(bench.endpoint.wait_for(305))
    assert running <= 305 + 5 * (time.monotonic() - started)
    bench.server.advance(140)
    bench.endpoint.wait_for(1000)
    bench.server.advance(10)
    assert bench.source.counts() == (100, 1000)
    bench.gate.set()
    bench.source.wait_empty()
    assert len(bench.endpoint.requests()) == 1100


def test_a_slow_pipe_stays_within_the_memory_budget_and_starves_no_other(start_bench):
    bench = start_bench(config="[limits]\npipe_batches_at_start = 100\npipe_memory_bytes = 2_000_000")
    bench.hold()
    bench.source.send(*(f"{number} {'x' * 100_000}" for number in range(40)))
    bench.create(SourceParameters=batching(1))
    bench.batches(3)
    quick = bench.queue("quick")
    quick.send(*(f"{number} {'x' * 100_000}" for number in range(20)))
    bench.create(OTHER, name="quick", Source=quick.arn)
    quick.wait_empty()
    assert bench.source.counts()[1] <= 6
    bench.gate.set()
    bench.source.wait_empty()


def test_what_an_enrichment_gives_counts_against_the_memory_budget(start_bench):
    bench = start_bench(config="[limits]\npipe_memory_bytes = 2_000_000")
    bench.endpoint.script("/enricher", Reply(body=["x" * 1_500_000]))
    bench.hold()
    bench.create(Enrichment=ENRICHER, SourceParameters=batching(1))
    bench.source.send("first")
    bench.batches(1)
    # The receive that was already waiting still takes one.
    bench.source.send(*(letter * 50_000 for letter in "abc"))
    bench.batches(2)
    assert bench.source.counts() == (2, 2)
    bench.gate.set()
    bench.source.wait_empty()


def test_fifo_groups_run_side_by_side_with_one_batch_each(bench):
    source = bench.queue("source.fifo")
    bench.hold()
    source.send(*(f"{group}{number}" for group in "abc" for number in range(6)))
    bench.create(Source=source.arn, SourceParameters=batching(2))
    assert sorted(map(bodies, bench.batches(3))) == [["a0", "a1"], ["b0", "b1"], ["c0", "c1"]]
    assert source.counts() == (12, 6)
    bench.gate.set()
    source.wait_empty()
    seen = [body for batch in bench.batches(9) for body in bodies(batch)]
    assert sorted(seen, key=lambda body: body[0]) == [f"{group}{number}" for group in "abc" for number in range(6)]


def test_a_fifo_batch_over_the_quota_keeps_its_order(bench):
    source = bench.queue("source.fifo")
    for number in range(10):
        source.send(f"a{number}" + '"' * 500_000)
    bench.create(Source=source.arn)
    wait_until(lambda: source.counts() == (0, 0))
    records = [record for request in bench.endpoint.requests() for record in json.loads(request.body)]
    assert [body[:2] for body in bodies(records)] == [f"a{number}" for number in range(10)]
    assert set(counts(records)) == {1}
