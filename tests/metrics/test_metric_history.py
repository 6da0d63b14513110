"""Minutes across the test clock, restarts and deletions."""

import pytest
from metrics_support import DAY, Metrics, queue, scrape, send, start_of_minute

from harness import receive, wait_until

VISIBLE = "ApproximateNumberOfMessagesVisible"


def commits(server):
    """Of the shard that holds the history."""
    return scrape(server)['commit_duration_seconds_count{shard="0"}']


def test_depth_and_age_have_a_point_for_every_minute(server):
    url, _ = queue(server, "orders")
    server.advance("2m")
    send(server, url, "a", "b")
    server.advance("3m")
    receive(server.sqs, url, 2, delete=True)
    server.advance("1m")
    send(server, url, "c")
    orders = Metrics(server, "SQS", QueueName="orders")
    assert orders.points(VISIBLE) == [0, 0, 2, 2, 2, 0, 1]
    assert [round(age / 60) for age in orders.points("ApproximateAgeOfOldestMessage")] == [0, 0, 1, 2, 3, 0, 0]
    assert orders.points("NumberOfMessagesSent") == [2, 1]


@pytest.mark.one_process
def test_a_stop_loses_nothing_and_a_crash_no_closed_minute(start_durable_server):
    server = start_durable_server("--test-clock")
    start_of_minute(server)
    url, _ = queue(server, "orders")
    orders = Metrics(server, "SQS", QueueName="orders")
    send(server, url, "a", "b")
    server.stop()
    server.restart()
    send(server, url, "c")
    assert orders.points("NumberOfMessagesSent") == [3]
    before = commits(server)
    server.advance("2m")
    wait_until(lambda: commits(server) > before)
    server.restart()
    assert orders.points("NumberOfMessagesSent") == [3]
    assert orders.points(VISIBLE) == [3, 3, 3]


@pytest.mark.one_process
def test_idle_queues_write_nothing(server):
    for number in range(20):
        send(server, queue(server, f"idle-{number}")[0], "waiting")
    before = commits(server)
    server.advance("1m")
    wait_until(lambda: commits(server) > before)
    for _ in range(3):
        server.advance("1h")
    assert commits(server) == before + 1
    assert Metrics(server, "SQS", QueueName="idle-7").points(VISIBLE) == [1] * 182


def test_history_ends_after_15_days(server):
    send(server, queue(server, "orders")[0], "a")
    orders, cloudwatch = Metrics(server, "SQS", QueueName="orders"), server.client("cloudwatch")

    def is_listed(**options):
        return bool(cloudwatch.list_metrics(MetricName="NumberOfMessagesSent", **options)["Metrics"])

    assert is_listed(RecentlyActive="PT3H")
    server.advance("5h")
    assert is_listed() and not is_listed(RecentlyActive="PT3H")
    server.advance(14 * DAY)
    assert orders.sums("NumberOfMessagesSent") == [1] and not is_listed()
    server.advance(DAY)
    assert orders.sums("NumberOfMessagesSent") == [None]


def test_a_deleted_queue_is_no_longer_listed_or_scraped(server):
    url, _ = queue(server, "orders")
    send(server, url, "a")
    server.advance("1m")
    assert server.client("cloudwatch").list_metrics()["Metrics"]
    server.sqs.delete_queue(QueueUrl=url)
    assert server.client("cloudwatch").list_metrics()["Metrics"] == []
    assert [name for name in scrape(server) if "orders" in name] == []


def test_accounts_and_regions_see_only_their_own(server):
    send(server, queue(server, "orders")[0], "a")
    for scope in ({"account": "111111111111"}, {"region": "eu-west-1"}):
        client = server.client("cloudwatch", **scope)
        assert client.list_metrics()["Metrics"] == []
        assert Metrics(client, "SQS", QueueName="orders").sums("NumberOfMessagesSent", VISIBLE) == [None, None]


def test_any_node_gives_the_sum_of_all(start_server, new_database):
    store = new_database()
    nodes = [start_server("--test-clock", *flags, store=store) for flags in ([], ["--no-shards"])]
    url, _ = queue(nodes[0], "orders")
    send(nodes[0], url, "a")
    send(nodes[1], url, "b", "c")
    for _ in ("in memory", "stored"):
        assert [Metrics(node, "SQS", QueueName="orders").sums("NumberOfMessagesSent") for node in nodes] == [[3], [3]]
        nodes[1].advance("2m")
    assert [scrape(node).get('queue_visible_messages{queue="orders"}') for node in nodes] == [3, None]
    nodes[1].stop()
    assert Metrics(nodes[0], "SQS", QueueName="orders").sums("NumberOfMessagesSent") == [3]
