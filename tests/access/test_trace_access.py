"""Who may see a trace, and the events in it."""

import json

from access_support import ADMIN, OTHER, Key, allow, control

OWNER = Key("owner")
STRANGER = Key("stranger", OTHER)
WATCHER = Key("watcher", statements=[allow(["queuebridge:Trace", "queuebridge:TailBus", "events:DescribeRule"])])
BUS_ARN = f"arn:aws:events:us-east-1:{OWNER.account}:event-bus/default"


def test_a_trace_keeps_to_the_account_and_shows_the_event_only_to_who_could_read_it(start_with_keys):
    server = start_with_keys(OWNER, STRANGER, WATCHER)
    events = OWNER.client(server, "events")
    events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')
    events.put_rule(Name="none", EventPattern='{"detail": {"card": ["0"]}}')
    events.put_targets(Rule="all", Targets=[{"Id": "t", "Arn": f"arn:aws:sqs:us-east-1:{OWNER.account}:missing"}])
    entry = {"Source": "shop", "DetailType": "t", "Detail": '{"card": "4111-1111"}'}
    event = events.put_events(Entries=[entry])["Entries"][0]["EventId"]
    sqs = OWNER.client(server, "sqs")
    message = sqs.send_message(QueueUrl=sqs.create_queue(QueueName="q")["QueueUrl"], MessageBody="x")["MessageId"]

    def sees(key):
        answers = [json.loads(control(server, key, "/trace", {"id": one})[1]) for one in (event, message)]
        requests = [("/trace", {"id": event}), ("/trace", {"id": event, "rule": "none"}), ("/tail", {"bus": BUS_ARN})]
        shown = ["4111-1111" in control(server, key, *request)[1] for request in requests]
        return [len(answer["steps"]) + len(answer["now"]) for answer in answers], shown

    assert sees(OWNER) == sees(ADMIN) == ([4, 2], [True] * 3)
    assert sees(WATCHER) == ([4, 2], [False] * 3)
    assert sees(STRANGER) == ([0, 0], [False] * 3)
    status, text = control(server, WATCHER, "/tail", {"bus": "default"})
    assert status == 403 and "events:PutRule" in text
