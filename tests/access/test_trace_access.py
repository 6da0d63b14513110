"""Who may see a trace, and the events in it."""

import json

from access_support import ADMIN, OTHER, Key, allow, control

from harness import Reply, create_queue, queue_arn, wait_until
from harness.functions import ROLE, function_arn, function_table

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


def test_an_error_that_may_quote_a_payload_is_shown_only_to_who_could_read_that(start_with_keys, endpoint):
    rights = {
        "event": allow(["events:PutRule", "events:PutTargets"]),
        "message": allow("sqs:ReceiveMessage", f"arn:aws:sqs:us-east-1:{OWNER.account}:source"),
        "invocation": allow("lambda:UpdateFunctionConfiguration"),
    }
    readers = [Key(name, statements=[allow("queuebridge:Trace"), right]) for name, right in rights.items()]
    server = start_with_keys(OWNER, WATCHER, *readers, config=function_table("f", url=endpoint.url()))
    endpoint.script("/", Reply(500, {"errorMessage": "no such card: 4111-1111"}))
    events, sqs = OWNER.client(server, "events"), OWNER.client(server, "sqs")
    auth = {"ApiKeyAuthParameters": {"ApiKeyName": "X-Key", "ApiKeyValue": "value"}}
    connection = events.create_connection(Name="c", AuthorizationType="API_KEY", AuthParameters=auth)["ConnectionArn"]
    hook = events.create_api_destination(
        Name="d", ConnectionArn=connection, InvocationEndpoint=endpoint.url(), HttpMethod="POST"
    )["ApiDestinationArn"]
    events.put_rule(Name="all", EventPattern='{"source": ["shop"]}')
    events.put_targets(Rule="all", Targets=[{"Id": "t", "Arn": hook, "RoleArn": ROLE}])
    source = create_queue(sqs, "source")
    pipes, functions = OWNER.client(server, "pipes"), OWNER.client(server, "lambda")
    pipes.create_pipe(Name="p", RoleArn=ROLE, Source=queue_arn(sqs, source), Target=function_arn("f"))
    ids = [
        events.put_events(Entries=[{"Source": "shop", "DetailType": "t", "Detail": "{}"}])["Entries"][0]["EventId"],
        sqs.send_message(QueueUrl=source, MessageBody="x")["MessageId"],
        functions.invoke(FunctionName="f", InvocationType="Event", Payload="{}")["ResponseMetadata"]["RequestId"],
    ]

    def finds(key, text):
        return [text in control(server, key, "/trace", {"id": one})[1] for one in ids]

    wait_until(lambda: all(finds(OWNER, "4111-1111")), "each to fail")
    assert finds(WATCHER, "4111-1111") == [False] * 3 and finds(WATCHER, "may quote the payload") == [True] * 3
    assert [finds(key, "4111-1111") for key in readers] == [[own == one for one in ids] for own in ids]
