"""The three operations, in each protocol."""

import contextlib
from datetime import timedelta

import pytest
from metrics_support import PROTOCOLS, metric, queue, send, span, speaking

from harness import receive
from harness.raw import refused, request

SENT, DELETED = (metric("SQS", f"NumberOfMessages{what}", QueueName="orders") for what in ("Sent", "Deleted"))


@pytest.fixture(params=PROTOCOLS)
def cloudwatch(request, server):
    return speaking(server, request.param)


@pytest.fixture
def traffic(server):
    """Four minutes, with 1, 2, none and 4 messages sent. One is deleted in the second."""
    url, _ = queue(server, "orders")
    send(server, url, "a")
    server.advance("1m")
    send(server, url, *"bc")
    receive(server.sqs, url, delete=True)
    server.advance("2m")
    send(server, url, *"defg")


def query(name, of, period=60, stat="Sum", **options):
    return {"Id": name, "MetricStat": {"Metric": of, "Period": period, "Stat": stat}, **options}


def test_statistics_have_times_and_units(cloudwatch, traffic):
    def ask(**options):
        return cloudwatch.get_metric_statistics(**SENT | span() | {"Period": 60, "Statistics": ["Sum"]} | options)

    answer = ask()
    first = answer["Datapoints"][0]["Timestamp"]
    minutes = [first + timedelta(minutes=count) for count in range(4)]
    expected = [{"Timestamp": minutes[at], "Sum": count, "Unit": "Count"} for at, count in ((0, 1), (1, 2), (3, 4))]
    assert (answer["Label"], answer["Datapoints"], first.second) == ("NumberOfMessagesSent", expected, 0)
    assert ask(StartTime=minutes[1] + timedelta(seconds=59), EndTime=minutes[3])["Datapoints"] == expected[1:2]
    assert [point["Sum"] for point in ask(StartTime=first, Period=120)["Datapoints"]] == [3, 4]
    assert ask(Unit="Bytes")["Datapoints"] == ask(Dimensions=[])["Datapoints"] == []


def test_metric_data_is_ordered_and_paged(cloudwatch, traffic):
    queries = [query("sent", SENT, Label="<in>"), query("hidden", DELETED, ReturnData=False)]
    [result] = cloudwatch.get_metric_data(MetricDataQueries=queries, **span())["MetricDataResults"]
    assert (result["Id"], result["Label"], result["Values"], result["StatusCode"]) == (
        "sent",
        "<in>",
        [4, 2, 1],
        "Complete",
    )
    for order, expected in (("TimestampAscending", [1, 2, 4]), ("TimestampDescending", [4, 2, 1])):
        options = {"MetricDataQueries": queries[:1], "MaxDatapoints": 2, "ScanBy": order, **span()}
        pages = [
            page["MetricDataResults"][0] for page in cloudwatch.get_paginator("get_metric_data").paginate(**options)
        ]
        assert [value for page in pages for value in page["Values"]] == expected
        assert max(len(page["Values"]) for page in pages) <= 2
        assert [page["StatusCode"] for page in pages[-2:]] == ["PartialData", "Complete"]


def evaluate(server, expression, start=None):
    queries = [{"Id": "e", "Expression": expression}, query("sent", SENT), query("gone", DELETED)]
    times = span() | ({"StartTime": start} if start else {})
    answer = server.client("cloudwatch").get_metric_data(
        MetricDataQueries=queries, ScanBy="TimestampAscending", **times
    )
    return answer["MetricDataResults"][0]


def test_expressions_combine_series(server, traffic):
    start = evaluate(server, "sent")["Timestamps"][0]
    expected = {
        "sent - gone": [1, 1, 4],
        "-(sent + 1) * 2 - 0.5": [-4.5, -6.5, -10.5],
        "sent / gone": [2],
        "FILL(sent, 0) * 60 / PERIOD(sent)": [1, 2, 0, 4],
        "SUM(METRICS())": [1, 3, 4],
        "AVG([sent, gone])": [1, 1.5, 4],
        "MAX([sent, gone]) + MIN([sent, gone])": [2, 3, 8],
    }
    assert {text: evaluate(server, text, start)["Values"] for text in expected} == expected


def test_a_bad_expression_is_refused_with_its_reason(server):
    reasons = {
        "e + 1": "depends on itself",
        "sent +": "value is expected",
        "(sent": "missing",
        "sent gone": "Unexpected",
        "RATE(sent)": "not supported",
        "1 + 2": "one time series",
        "é": "value is expected",
        "(" * 1000 + "sent" + ")" * 1000: "nested",
    }
    for text, reason in reasons.items():
        with refused("InvalidParameterValue", reason):
            evaluate(server, text)


def test_metrics_are_listed_by_filter(cloudwatch, traffic):
    def names(**filters):
        return {found["MetricName"] for found in cloudwatch.list_metrics(**filters)["Metrics"]}

    assert cloudwatch.list_metrics(Namespace="AWS/SQS", MetricName="NumberOfMessagesSent")["Metrics"] == [SENT]
    assert names(Dimensions=[{"Name": "QueueName"}]) == names(Dimensions=SENT["Dimensions"]) == names()
    assert "ApproximateAgeOfOldestMessage" in names() and "NumberOfDeduplicatedSentMessages" not in names()
    assert names(Dimensions=[{"Name": "QueueName", "Value": "other"}]) == names(Namespace="AWS/Events") == set()


def test_a_list_has_500_metrics_a_page(server):
    for number in range(56):
        server.sqs.create_queue(QueueName=f"queue-{number}")
    pages = [page["Metrics"] for page in server.client("cloudwatch").get_paginator("list_metrics").paginate()]
    assert ([len(page) for page in pages], len({str(one) for page in pages for one in page})) == ([500, 4], 504)


@pytest.mark.parametrize("pause", ["1s", "2m"])
def test_a_later_page_leaves_out_what_was_deleted_and_repeats_nothing(server, pause):
    urls = [server.sqs.create_queue(QueueName=f"queue-{number:02}")["QueueUrl"] for number in range(58)]
    cloudwatch = server.client("cloudwatch")
    first = cloudwatch.list_metrics()
    for url in urls[0], urls[-1]:
        server.sqs.delete_queue(QueueUrl=url)
    server.advance(pause)
    second = cloudwatch.list_metrics(NextToken=first["NextToken"])
    assert [one["Dimensions"][0]["Value"] for one in second["Metrics"]] == ["queue-55"] * 4 + ["queue-56"] * 9
    assert not [one for one in second["Metrics"] if one in first["Metrics"]]


def test_bad_requests_get_cloudwatchs_codes(cloudwatch):
    good = SENT | span() | {"Period": 60, "Statistics": ["Sum"]}
    cases = [
        ("MissingParameter", {"Period": None}),
        ("InvalidParameterValue", {"Period": 90}),
        ("InvalidParameterValue", {"Statistics": ["Median"]}),
        ("InvalidParameterValue", {"EndTime": good["StartTime"]}),
        ("InvalidParameterValue", {"Statistics": None, "ExtendedStatistics": ["p99"]}),
        ("InvalidParameterValue", {"Statistics": None, "ExtendedStatistics": ["Sum"]}),
        ("InvalidParameterCombination", {"Statistics": None}),
        ("InvalidParameterCombination", {"EndTime": good["StartTime"] + timedelta(days=2)}),
    ]
    for code, change in cases:
        with refused(code):
            cloudwatch.get_metric_statistics(**{name: value for name, value in (good | change).items() if value})
    with pytest.raises(cloudwatch.exceptions.InvalidNextToken):
        cloudwatch.list_metrics(NextToken="x")
    for queries in ([query("a", SENT)] * 2, [query("A", SENT)], [query(f"q{number}", SENT) for number in range(501)]):
        with refused("InvalidParameterValue"):
            cloudwatch.get_metric_data(MetricDataQueries=queries, **span())
    with refused("UnsupportedOperation", "cloudwatch:DescribeAlarms"):
        cloudwatch.describe_alarms()


def test_a_query_written_by_hand_is_answered_in_xml(server):
    status, text = request(server, "GET", "/?Action=ListMetrics&Version=2010-08-01")
    assert status == 200 and '<ListMetricsResponse xmlns="http://monitoring.amazonaws.com/doc/2010-08-01/">' in text


def test_cbor_of_indefinite_length_is_read_and_malformed_cbor_is_refused(server):
    def call(body, operation="ListMetrics"):
        with contextlib.closing(server.connect()) as connection:
            path = f"/service/GraniteServiceVersion20100801/operation/{operation}"
            connection.request("POST", path, body, {"smithy-protocol": "rpc-v2-cbor"})
            response = connection.getresponse()
            assert response.headers["smithy-protocol"] == "rpc-v2-cbor"
            return response.status, response.read()

    indefinite = b"\xbf\x69Namespace\x7f\x61a\x61b\xff\x6aDimensions\x9f\xff\xff"
    assert call(b"") == call(indefinite) == (200, b"\xa1\x67Metrics\x80")
    endless, deep, huge = b"\xa1\x61a\x9b" + b"\xff" * 8, b"\xa1\x61a" * 100_000, b"\xa1\x61a\x9f" + bytes(1 << 20)
    for body in (indefinite[:-1], b"\x80", b"\xa0\xa0", b"\xa1\x01\x01", b"\xa1\x69Namespace\x01", endless, deep, huge):
        status, answer = call(body)
        assert status == 400 and b"com.amazonaws.cloudwatch#SerializationException" in answer
    assert b"UnknownOperationException" in call(b"", "Nothing")[1]
