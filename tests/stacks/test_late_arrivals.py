"""What arrives after `destroy` has looked, and before it deletes."""

import contextlib
import http.server
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError
from stacks_support import FREE_NAMES, Stack, queue, resource

from harness import ACCOUNT, REGION, admit_rule, create_queue, depth, queue_arn, wait_until


@contextlib.contextmanager
def interposed(server, operation, act):
    """Yields a URL that leads to the server, and calls `act` just before it passes on that operation."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            if self.headers.get("x-amz-target", "").endswith(operation):
                act()
            with contextlib.closing(server.connect()) as connection:
                body = self.rfile.read(int(self.headers["content-length"]))
                connection.request("POST", self.path, body, dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.read())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def add_condition(request, **_):
    request.headers["x-queuebridge-if-empty"] = "true"


@pytest.fixture
def server(start_durable_server):
    return start_durable_server(config="shards = 3\n" + FREE_NAMES)


def test_a_late_message_keeps_its_queue(server, tmp_path):
    Stack(server, tmp_path).apply({"Q": queue("q")})
    with interposed(server, "DeleteQueue", lambda: server.sqs.send_message(QueueUrl="q", MessageBody="late")) as url:
        stack = Stack(server, tmp_path, env={"AWS_ENDPOINT_URL": url})
        assert "holds messages" in stack.destroy(fails=True)["error"]
        assert depth(server.sqs, "q") == 1
        stack.destroy("--delete-messages")


def test_a_late_event_keeps_its_archive(server, tmp_path):
    bus = f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"
    Stack(server, tmp_path).apply({"A": resource("Events::Archive", ArchiveName="a", SourceArn=bus)})
    entry = {"Source": "s", "DetailType": "t", "Detail": "{}"}
    with interposed(server, "DeleteArchive", lambda: server.events.put_events(Entries=[entry])) as url:
        assert "holds events" in Stack(server, tmp_path, env={"AWS_ENDPOINT_URL": url}).destroy(fails=True)["error"]
    assert server.events.describe_archive(ArchiveName="a")["EventCount"] == 1


def test_an_event_that_takes_many_commits_to_reach_its_archive_keeps_it(server):
    events, bus = server.events, f"arn:aws:events:{REGION}:{ACCOUNT}:event-bus/default"
    url = create_queue(server.sqs, "q")
    admit_rule(server.sqs, url, f"arn:aws:events:{REGION}:{ACCOUNT}:rule/*")
    arn = queue_arn(server.sqs, url)
    for name in map(str, range(40)):
        events.put_rule(Name=name, EventPattern='{"source": ["s"]}')
        events.put_targets(Rule=name, Targets=[{"Id": id, "Arn": arn} for id in "abcde"])
    events.create_archive(ArchiveName="a", EventSourceArn=bus)
    events.meta.events.register("before-sign.*.DeleteArchive", add_condition)
    events.put_events(Entries=[{"Source": "s", "DetailType": "t", "Detail": json.dumps({"text": "x" * 250_000})}])
    with pytest.raises(events.exceptions.ClientError, match="holds events"):
        events.delete_archive(ArchiveName="a")
    wait_until(lambda: events.describe_archive(ArchiveName="a")["EventCount"] == 1)


def test_of_a_send_and_a_conditional_deletion_exactly_one_succeeds(server):
    def succeeds(call):
        try:
            return bool(call())
        except ClientError:
            return False

    sqs = server.sqs
    sqs.meta.events.register("before-sign.sqs.DeleteQueue", add_condition)
    with ThreadPoolExecutor(2) as pool:
        for number in range(40):
            url = create_queue(sqs, f"q{number}")

            def send(url=url, lag=number % 5):
                for _ in range(lag):
                    sqs.list_queues(QueueNamePrefix="none")
                return sqs.send_message(QueueUrl=url, MessageBody="late")

            is_deleted, is_sent = pool.map(succeeds, [lambda url=url: sqs.delete_queue(QueueUrl=url), send])
            assert is_deleted != is_sent
            assert is_deleted or depth(sqs, url) == 1
