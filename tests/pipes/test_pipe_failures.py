"""Errors, partial batch responses and dead letters."""

import pytest
from pipes_support import ENRICHER, TIMEOUT, batching, bodies, counts, failing

from harness import Reply, receive, redrive_policy


def retried(bench, count=2):
    """The batch that comes once the failed messages' timeout has passed."""
    bench.wait_reason("error")
    bench.server.advance(TIMEOUT)
    return bench.batches(count)[count - 1]


@pytest.mark.parametrize("error", [500, 429, Reply(hang_up=True), Reply(headers={"X-Amz-Function-Error": "Unhandled"})])
def test_an_error_returns_the_whole_batch_after_the_visibility_timeout(bench, error):
    bench.endpoint.script("/handler", error, 200)
    bench.source.send("a", "b")
    bench.create()
    bench.wait_reason("error")
    bench.server.advance(TIMEOUT // 2)
    assert (bench.source.counts(), len(bench.endpoint.requests())) == ((0, 2), 1)
    bench.server.advance(TIMEOUT // 2)
    batch = bench.batches(2)[1]
    assert (bodies(batch), counts(batch)) == (["a", "b"], [2, 2])
    bench.source.wait_empty()
    assert "StateReason" not in bench.describe()


def test_the_timeout_of_a_failed_batch_counts_from_its_flush(bench):
    bench.endpoint.script("/handler", 500, 200)
    bench.create(SourceParameters=batching(2, 300))
    bench.source.send("a")
    bench.source.wait_for(0, 1)
    bench.server.advance(2 * TIMEOUT)
    bench.source.send("b")
    bench.wait_reason("error")
    bench.server.advance(TIMEOUT // 2)
    assert (bench.source.counts(), len(bench.endpoint.requests())) == ((0, 2), 1)
    assert counts(retried(bench)) == [2, 2]


def test_a_poison_message_reaches_the_sources_dead_letter_queue(bench):
    bench.endpoint.script("/handler", failing("poison"))
    source, dead = bench.queue("eager", VisibilityTimeout=0), bench.queue("dead")
    bench.create(Source=source.arn)
    bench.wait_state("RUNNING")
    # Set while the pipe is already waiting for a message.
    bench.sqs.set_queue_attributes(
        QueueUrl=source.url, Attributes={"RedrivePolicy": redrive_policy(bench.sqs, dead.url, 3)}
    )
    source.send("good", "poison")
    assert receive(bench.sqs, dead.url)[0]["Body"] == "poison"
    assert list(map(bodies, bench.batches(3))) == [["good", "poison"], ["poison"], ["poison"]]
    source.wait_empty()


def test_a_waiting_pipe_notices_that_its_dead_letter_queue_is_back(bench):
    bench.endpoint.script("/handler", failing("poison"))
    dead = bench.queue("dead")
    source = bench.queue("eager", VisibilityTimeout=0, RedrivePolicy=redrive_policy(bench.sqs, dead.url, 1))
    bench.sqs.delete_queue(QueueUrl=dead.url)
    bench.server.advance(61)
    bench.create(Source=source.arn)
    bench.wait_state("RUNNING")
    bench.queue("dead")
    source.send("poison")
    assert receive(bench.sqs, dead.url)[0]["Body"] == "poison"
    assert list(map(bodies, bench.batches(1))) == [["poison"]]


def test_these_responses_mean_that_the_whole_batch_succeeded(bench):
    bench.create()
    for body in ['{"batchItemFailures":[]}', '{"batchItemFailures":null}', "{}", "", "null", "done", '{"ok":false}']:
        bench.endpoint.script("/handler", Reply(body=body))
        bench.source.send("a", "b")
        bench.source.wait_empty()


@pytest.mark.parametrize(
    "listed",
    [[{"itemIdentifier": ""}], [{"itemIdentifier": None}], [{"itemId": "x"}], [{"itemIdentifier": "unknown"}], "text"],
)
def test_a_list_that_cannot_be_trusted_fails_the_whole_batch(bench, listed):
    bench.endpoint.script("/handler", Reply(body={"batchItemFailures": listed}), 200)
    bench.source.send("a", "b")
    bench.create()
    assert bodies(retried(bench)) == ["a", "b"]


@pytest.mark.parametrize("key", ["batchItemFailures", "batchItemFailure"])
def test_only_listed_messages_return(bench, key):
    bench.endpoint.script(
        "/handler", lambda call: Reply(body={key: [{"itemIdentifier": call.json[1]["messageId"]}]}), 200
    )
    bench.source.send("a", "b", "c")
    bench.create()
    assert bodies(retried(bench)) == ["b"]
    bench.source.wait_empty()


def test_a_fifo_group_is_retried_before_its_later_messages(bench):
    source = bench.queue("source.fifo")
    bench.endpoint.script("/handler", failing("a1"), 200)
    source.send("a0", "a1", "a2", "b0")
    bench.create(Source=source.arn)
    bench.wait_reason("error")
    source.send("a3", "b1")
    assert bodies(bench.batches(2)[1]) == ["b1"]
    source.wait_for(1, 2)
    bench.server.advance(TIMEOUT)
    source.wait_empty()
    assert [body for batch in bench.batches(3)[2:] for body in bodies(batch)] == ["a1", "a2", "a3"]


def test_an_enrichments_list_keeps_its_messages_and_passes_the_rest_unchanged(bench):
    bench.endpoint.script("/enricher", lambda call: Reply(body=failing("b")(call).body | {"other": "ignored"}))
    bench.source.send("a", "b", "c")
    bench.create(Enrichment=ENRICHER)
    [[a, _, c]] = bench.batches(1, "/enricher")
    assert bench.batches(1) == [[a, c]]
    bench.source.wait_for(0, 1)


def test_an_enrichments_list_holds_back_the_rest_of_a_fifo_group(bench):
    source = bench.queue("source.fifo")
    bench.endpoint.script("/enricher", failing("a1"))
    source.send("a0", "a1", "a2", "b0")
    bench.create(Source=source.arn, Enrichment=ENRICHER)
    assert sorted(bodies(bench.batches(1)[0])) == ["a0", "b0"]


@pytest.mark.parametrize(
    "body", ['{"batchItemFailures": [{"itemIdentifier": ""}]}', '{"mean": NaN, "batchItemFailures": []}']
)
def test_an_enrichments_list_that_cannot_be_trusted_fails_the_whole_batch(bench, body):
    bench.endpoint.script("/enricher", Reply(body=body))
    bench.source.send("a", "b")
    bench.create(Enrichment=ENRICHER)
    bench.wait_reason("The response is invalid")
    assert (bench.source.counts(), bench.endpoint.requests("/handler")) == ((0, 2), [])


def test_an_enrichment_error_fails_the_batch_before_the_target(bench):
    bench.endpoint.script("/enricher", 500)
    bench.source.send("a", "b")
    bench.create(Enrichment=ENRICHER)
    bench.wait_reason("error")
    assert (bench.source.counts(), bench.endpoint.requests("/handler")) == ((0, 2), [])


def test_a_message_that_the_target_lists_is_enriched_again(bench):
    bench.endpoint.script("/enricher", lambda call: Reply(body=call.json))
    bench.endpoint.script("/handler", failing("b"), 200)
    bench.source.send("a", "b")
    bench.create(Enrichment=ENRICHER)
    assert bodies(retried(bench)) == ["b"]
    assert bodies(bench.batches(2, "/enricher")[1]) == ["b"]


@pytest.mark.parametrize(("keeps_ids", "kept", "delivered"), [(True, 1, 1), (False, 2, 0)])
def test_an_entry_that_a_queue_refuses_fails_its_message_or_else_the_batch(bench, keeps_ids, kept, delivered):
    def enrich(call):
        name = "messageId" if keeps_ids else "id"
        return Reply(body=[{name: one["messageId"], "pad": "x" * int(one["body"])} for one in call.json])

    bench.endpoint.script("/enricher", enrich)
    out = bench.queue("out", MaximumMessageSize=1024)
    bench.source.send("1", "2000")
    bench.create(out.arn, Enrichment=ENRICHER)
    bench.wait_reason("shorter than 1024")
    bench.source.wait_for(0, kept)
    assert out.counts() == (delivered, 0)


def test_more_enriched_records_than_the_target_takes_fail_the_batch(bench):
    bench.endpoint.script("/enricher", Reply(body=[{}] * 11))
    out = bench.queue("out")
    bench.source.send("a")
    bench.create(out.arn, Enrichment=ENRICHER)
    bench.wait_reason("more records")
    assert (bench.source.counts(), out.counts()) == ((0, 1), (0, 0))


def test_a_handler_may_choose_when_its_failed_message_returns(bench):
    def postpone(call):
        handle = call.json[0]["receiptHandle"]
        bench.sqs.change_message_visibility(QueueUrl=bench.source.url, ReceiptHandle=handle, VisibilityTimeout=0)
        return 500

    bench.endpoint.script("/handler", postpone, 200)
    bench.source.send("a")
    bench.create()
    assert counts(bench.batches(2)[1]) == [2]
