"""What each kind of resource counts."""

import json

import pytest
from metrics_support import HANDLER, PROTOCOLS, ROLE, Metrics, add_rule, put, queue, schedule, send, speaking

from harness import ACCOUNT, Reply, create_queue, depth, receive, wait_until

DEPTHS = [f"ApproximateNumberOfMessages{state}" for state in ("Visible", "NotVisible", "Delayed")]


def test_a_queue_counts_sends_receives_and_deletes(server):
    url, _ = queue(server, "orders")
    server.sqs.receive_message(QueueUrl=url)
    send(server, url, "a", "bbb", "cccccccc")
    server.sqs.send_message(QueueUrl=url, MessageBody="late", DelaySeconds=600)
    first, _ = receive(server.sqs, url, 2, VisibilityTimeout=600)
    for _ in range(2):
        server.sqs.delete_message(QueueUrl=url, ReceiptHandle=first["ReceiptHandle"])
    orders = Metrics(server, "SQS", QueueName="orders")
    counts = [f"NumberOf{what}" for what in ("MessagesSent", "MessagesReceived", "MessagesDeleted", "EmptyReceives")]
    assert orders.sums(*counts) == [4, 2, 2, 1]
    statistics = ("SampleCount", "Sum", "Minimum", "Maximum", "Average")
    assert [orders.points("SentMessageSize", one) for one in statistics] == [[4], [16], [1], [8], [4]]
    assert orders.now(*DEPTHS) == [1, 1, 1]


def test_a_fifo_queue_counts_duplicates_and_busy_groups(server):
    url = create_queue(server.sqs, "orders.fifo", ContentBasedDeduplication=True)
    for body in ("a1", "a1", "a2", "b1"):
        server.sqs.send_message(QueueUrl=url, MessageBody=body, MessageGroupId=body[0])
    receive(server.sqs, url, 3)
    orders = Metrics(server, "SQS", QueueName="orders.fifo")
    assert orders.sums("NumberOfMessagesSent", "NumberOfDeduplicatedSentMessages") == [3, 1]
    assert orders.now("ApproximateNumberOfGroupsWithInflightMessages") == [2]


def test_a_fair_queue_counts_its_noisy_and_its_quiet_groups(server):
    url, _ = queue(server, "fair")
    entries = [{"Id": str(number), "MessageBody": "x", "MessageGroupId": "loud"} for number in range(10)]
    server.sqs.send_message_batch(QueueUrl=url, Entries=entries)
    fair = Metrics(server, "SQS", QueueName="fair")
    assert fair.now("ApproximateNumberOfNoisyGroups") == [0]
    quiet = [f"{name}InQuietGroups" for name in DEPTHS]
    assert fair.now(*quiet) == [10, 0, 0]
    receive(server.sqs, url, 5, VisibilityTimeout=600)
    server.advance("5m")
    server.sqs.send_message(QueueUrl=url, MessageBody="x", MessageGroupId="calm")
    assert fair.now("ApproximateNumberOfNoisyGroups", *DEPTHS, *quiet) == [1, 6, 5, 0, 1, 0, 0]
    age, quiet_age = fair.now("ApproximateAgeOfOldestMessage", "ApproximateAgeOfOldestMessageInQuietGroups")
    assert quiet_age < 300 <= age


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_dead_letters_that_were_sent_and_refused_are_summed(server, protocol):
    _, closed = queue(server, "closed")
    add_rule(server, "kept", {"Arn": closed, "DeadLetterConfig": {"Arn": queue(server, "dead", "kept")[1]}})
    put(server, 3)
    server.advance("5m")
    add_rule(server, "refused", {"Arn": closed, "DeadLetterConfig": {"Arn": closed}})
    put(server, 2)
    client = speaking(server, protocol)
    assert client.list_metrics()["ResponseMetadata"]["HTTPHeaders"]["content-type"] == PROTOCOLS[protocol]
    kept, refused = (Metrics(client, "Events", RuleName=name) for name in ("kept", "refused"))
    for spelling in ("Dlq", "DLQ"):
        names = (f"InvocationsSentTo{spelling}", f"InvocationsFailedToBeSentTo{spelling}", "FailedInvocations")
        assert (kept.sums(*names), refused.sums(*names)) == ([5, None, 5], [None, 2, 2])
    assert kept.points("InvocationsSentToDlq") == [3, 2]


def test_retries_are_attempts_of_one_invocation(server, endpoint):
    endpoint.script("/handler", Reply(503), Reply(503), Reply())
    add_rule(server, "orders", {"Arn": HANDLER})
    put(server, 1)
    server.advance("1m")
    rule = Metrics(server, "Events", RuleName="orders")
    names = ("InvocationAttempts", "RetryInvocationAttempts", "SuccessfulInvocationAttempts", "Invocations")
    assert rule.sums(*names, "FailedInvocations") == [3, 2, 1, 1, None]
    assert rule.points("IngestiontoInvocationStartLatency", "SampleCount") == [1]
    first, success = rule.sums("IngestiontoInvocationCompleteLatency", "IngestionToInvocationSuccessLatency")
    assert success >= first + 1500


def test_a_day_of_retries_is_spread_over_its_minutes(server, endpoint):
    endpoint.script("/handler", Reply(503))
    add_rule(server, "orders", {"Arn": HANDLER, "DeadLetterConfig": {"Arn": queue(server, "dead", "orders")[1]}})
    put(server, 1)
    server.advance("25h")
    rule = Metrics(server, "Events", RuleName="orders")
    assert rule.sums("InvocationAttempts", "FailedInvocations", "InvocationsSentToDlq") == [186, 1, 1]
    assert set(rule.points("InvocationAttempts")[10:]) == {1}


def test_rules_add_up_by_bus_and_by_account(server):
    server.events.create_event_bus(Name="shop")
    target = {"Arn": queue(server, "orders", "shop/a", "shop/b", "a")[1]}
    for name, bus in (("a", "shop"), ("b", "shop"), ("a", "default")):
        add_rule(server, name, target, bus)
    put(server, 3, "shop")
    put(server, 1, "shop", source="other")
    put(server, 1)

    def sums(**dimensions):
        return Metrics(server, "Events", **dimensions).sums("MatchedEvents", "TriggeredRules")

    for _ in ("in memory", "stored"):
        assert sums(EventBusName="shop", RuleName="a") == [3, 3]
        assert (sums(RuleName="a"), sums(EventBusName="shop"), sums()) == ([1, 1], [3, 6], [4, 7])
        assert sums(RuleName="b") == sums(RuleName="shop/a") == sums(EventBusName="default", RuleName="a") == [None] * 2
        assert Metrics(server, "SQS", QueueName="orders").sums("NumberOfMessagesSent") == [7]
        server.advance("2m")


def test_put_events_counts_calls_and_entries(server):
    good = {"Source": "s", "DetailType": "t", "Detail": "{}"}
    server.events.put_events(Entries=[good, good, good | {"Detail": "not JSON"}])
    with pytest.raises(server.events.exceptions.ClientError):
        server.events.put_events(Entries=[good | {"Detail": json.dumps({"a": "x" * (1 << 20)})}])
    names = ["ApproximateCallCount", "ApproximateSuccessCount", "ApproximateFailedCount", "EntriesCount"]
    account = Metrics(server, "Events")
    assert account.sums(*(f"PutEvents{name}" for name in [*names, "FailedEntriesCount"])) == [2, 1, 1, 4, 2]
    assert account.points("PutEventsRequestSize", "Minimum") == [18]


def test_a_pipe_counts_its_executions_and_their_failures(server, endpoint):
    def fail_bad(request):
        return Reply(
            body={
                "batchItemFailures": [{"itemIdentifier": it["messageId"]} for it in request.json if it["body"] == "bad"]
            }
        )

    endpoint.script("/handler", fail_bad)
    url, source = queue(server, "source")
    send(server, url, "good", "bad", "good")
    server.pipes.create_pipe(Name="pipe", Source=source, Target=HANDLER, RoleArn=ROLE)
    wait_until(lambda: depth(server.sqs, url) == 1)
    pipe = Metrics(server, "EventBridge/Pipes", PipeName="pipe")
    assert pipe.sums("Invocations", "EventCount", "ExecutionPartiallyFailed", "TargetStagePartiallyFailed") == [
        1,
        3,
        1,
        1,
    ]
    assert pipe.sums("ExecutionFailed", "ExecutionTimeout", "ExecutionThrottled") == [0, 0, 0]
    assert pipe.points("TargetStageDuration", "SampleCount") == [1]
    assert Metrics(server, "EventBridge/Pipes", AwsAccountId=ACCOUNT).sums("Invocations", "Concurrency") == [1, 1]
    assert Metrics(server, "SQS", QueueName="source").sums("NumberOfMessagesReceived", "NumberOfMessagesDeleted") == [
        3,
        2,
    ]


def test_a_mapping_and_its_function_count(server, endpoint):
    functions, (url, source) = server.client("lambda"), queue(server, "source")
    send(server, url, '{"keep": true}', '{"keep": false}', '{"keep": true}')
    filters = {"Filters": [{"Pattern": '{"body": {"keep": [true]}}'}]}
    uuid = functions.create_event_source_mapping(EventSourceArn=source, FunctionName="handler", FilterCriteria=filters)[
        "UUID"
    ]
    wait_until(lambda: depth(server.sqs, url) == 0)
    names = [f"{what}EventCount" for what in ("Polled", "FilteredOut", "Invoked", "FailedInvoke")]
    assert Metrics(server, "Lambda", EventSourceMappingUUID=uuid).sums(*names) == [3, 1, 2, 0]
    endpoint.script("/handler", Reply(500), Reply(429))
    assert functions.invoke(FunctionName="handler")["FunctionError"]
    with pytest.raises(functions.exceptions.TooManyRequestsException):
        functions.invoke(FunctionName="handler")
    function = Metrics(server, "Lambda", FunctionName="handler")
    assert function.sums("Invocations", "Errors", "Throttles") == [2, 1, 1]
    assert function.now("ConcurrentExecutions") == [1]


def test_schedules_count_by_group(server):
    _, target = queue(server, "target")
    schedule(server, "works", Arn=target)
    schedule(server, "fails", Arn=f"{target}-missing", DeadLetterConfig={"Arn": target})
    server.advance("150m")
    fired = depth(server.sqs, queue(server, "target")[0]) / 2
    names = ("InvocationAttemptCount", "TargetErrorCount", "InvocationDroppedCount", "InvocationsSentToDeadLetterCount")
    assert fired >= 2
    assert Metrics(server, "Scheduler", ScheduleGroup="default").sums(*names) == [2 * fired, fired, fired, fired]
