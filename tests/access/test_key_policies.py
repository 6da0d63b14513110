"""Which resources an operation is authorized on, and how their own policies join in."""

import json

import pytest
from access_support import ADMIN, OTHER, Key, allow, deny
from botocore.exceptions import ClientError

from harness import ACCOUNT, REGION, create_queue, depth, receive
from harness.functions import UPLOADS, function_arn, function_table, invoke, upload
from harness.raw import refused

SQS, EVENTS = (f"arn:aws:{service}:{REGION}:{ACCOUNT}:" for service in ("sqs", "events"))
STRANGER = Key("stranger", OTHER)


def entry(bus, source="shop"):
    return {"EventBusName": bus, "Source": source, "DetailType": "t", "Detail": "{}"}


def test_a_producer_can_send_to_its_queue_and_do_nothing_else(start_with_keys):
    producer = Key("producer", statements=[allow("sqs:SendMessage", SQS + "orders")])
    server = start_with_keys(producer)
    admin, sqs = ADMIN.client(server, "sqs"), producer.client(server, "sqs")
    orders, other = create_queue(admin, "orders"), create_queue(admin, "other")
    sqs.send_message(QueueUrl=orders, MessageBody="a")
    sqs.send_message_batch(QueueUrl=orders, Entries=[{"Id": "1", "MessageBody": "b"}])
    for call in [
        lambda: sqs.send_message(QueueUrl=other, MessageBody="a"),
        lambda: sqs.send_message(QueueUrl=f"{other}-missing", MessageBody="a"),
        lambda: sqs.receive_message(QueueUrl=orders),
        sqs.list_queues,
    ]:
        with refused("AccessDenied", "no identity-based policy allows"):
            call()
    assert (depth(admin, orders), depth(admin, other)) == (2, 0)


def test_a_queues_policy_is_enough_within_the_account_and_needs_the_keys_across_accounts(start_with_keys):
    named, unnamed = Key("named", statements=[]), Key("unnamed", statements=[])
    limited = Key("limited", OTHER, [allow("sqs:ReceiveMessage")])
    server = start_with_keys(named, unnamed, limited, STRANGER)
    principals = {"AWS": [f"arn:aws:iam::{ACCOUNT}:user/named", ACCOUNT, OTHER]}
    url = create_queue(
        ADMIN.client(server, "sqs"), "orders", Policy={"Statement": [allow("sqs:*", Principal=principals)]}
    )
    for key in (named, STRANGER):
        key.client(server, "sqs").send_message(QueueUrl=url, MessageBody="a")
    for key in (unnamed, limited):
        with refused("AccessDenied"):
            key.client(server, "sqs").send_message(QueueUrl=url, MessageBody="a")
    assert len(receive(limited.client(server, "sqs"), url, 2)) == 2
    with refused("AccessDenied"):
        STRANGER.client(server, "sqs").delete_queue(QueueUrl=url)


def test_only_an_unrestricted_key_can_mend_a_policy_that_denies_it(start_with_keys):
    operator = Key("operator", statements=[allow("sqs:*")])
    server = start_with_keys(operator)
    url = create_queue(ADMIN.client(server, "sqs"), "orders", Policy={"Statement": [deny("sqs:*", Principal="*")]})
    with refused("AccessDenied", "explicit deny"):
        operator.client(server, "sqs").set_queue_attributes(QueueUrl=url, Attributes={"Policy": ""})
    ADMIN.client(server, "sqs").set_queue_attributes(QueueUrl=url, Attributes={"Policy": ""})


def test_a_move_task_takes_the_rights_to_both_of_its_ends(start_with_keys):
    mover = Key("mover", statements=[allow("sqs:*", SQS + "dead*"), deny("sqs:ReceiveMessage", SQS + "dead-secret")])
    server = start_with_keys(mover)
    admin, sqs = ADMIN.client(server, "sqs"), mover.client(server, "sqs")
    for dead in ("dead", "dead-secret"):
        create_queue(admin, dead)
        create_queue(admin, f"from-{dead}", RedrivePolicy={"deadLetterTargetArn": SQS + dead, "maxReceiveCount": 1})
    for destination in ({}, {"DestinationArn": SQS + "from-dead"}):
        with refused("AccessDenied", f"sqs:SendMessage on resource: {SQS}from-dead"):
            sqs.start_message_move_task(SourceArn=SQS + "dead", **destination)
    with refused("AccessDenied", "sqs:ReceiveMessage"):
        sqs.start_message_move_task(SourceArn=SQS + "dead-secret", DestinationArn=SQS + "dead")
    sqs.start_message_move_task(SourceArn=SQS + "dead", DestinationArn=SQS + "dead-secret")


def test_put_events_is_authorized_for_each_bus_and_source(start_with_keys):
    from_shop = {"StringEquals": {"events:source": "shop"}}
    producer = Key("producer", statements=[allow("events:PutEvents", EVENTS + "event-bus/orders", Condition=from_shop)])
    server = start_with_keys(producer)
    ADMIN.client(server, "events").create_event_bus(Name="orders")
    events = producer.client(server, "events")
    assert events.put_events(Entries=[entry("orders"), entry(EVENTS + "event-bus/orders")])["FailedEntryCount"] == 0
    for forbidden in (entry("default"), entry("missing"), entry("orders", "bank")):
        with refused("AccessDeniedException"):
            events.put_events(Entries=[entry("orders"), forbidden])


def test_a_bus_admits_another_account_by_its_policy(start_with_keys):
    server, bus = start_with_keys(STRANGER), EVENTS + "event-bus/default"
    statements = [
        allow("events:PutEvents", Principal={"AWS": OTHER}),
        deny("events:PutEvents", Principal="*", Condition={"StringEquals": {"events:source": "bank"}}),
    ]
    ADMIN.client(server, "events").put_permission(Policy=json.dumps({"Statement": statements}))
    results = STRANGER.client(server, "events").put_events(Entries=[entry(bus), entry(bus, "bank")])["Entries"]
    assert [result.get("ErrorCode") for result in results] == [None, "AccessDeniedException"]


def test_a_deny_holds_however_the_resource_is_spelled(start_with_keys, endpoint):
    key = Key("k", statements=[allow("*"), deny("*", [EVENTS + "rule/r", function_arn("f"), EVENTS + "connection/c"])])
    server = start_with_keys(key, config=function_table("f", url=endpoint.url()))
    events, functions = key.client(server, "events"), key.client(server, "lambda")
    destination = {"Name": "d", "InvocationEndpoint": endpoint.url(), "HttpMethod": "GET"}
    for call in [
        lambda: events.describe_rule(Name="r", EventBusName=EVENTS + "event-bus/default"),
        lambda: events.list_tags_for_resource(ResourceARN=EVENTS + "rule/default/r"),
        lambda: events.create_api_destination(**destination, ConnectionArn=EVENTS + "connection/c/1"),
        lambda: functions.invoke(FunctionName=f"{ACCOUNT}:function:f", Qualifier="$LATEST"),
        lambda: functions.get_function(FunctionName="f:$LATEST"),
    ]:
        with refused("AccessDeniedException", "explicit deny"):
            call()


def test_a_function_admits_another_account_only_to_invoke_it(start_with_keys):
    server = start_with_keys(STRANGER, config=UPLOADS)
    admin, functions = ADMIN.client(server, "lambda"), STRANGER.client(server, "lambda")
    upload(admin, "f", "def handler(event, context): return event")
    admin.add_permission(FunctionName="f", StatementId="all", Action="lambda:*", Principal=OTHER)
    assert invoke(functions, function_arn("f"), 1) == 1
    with refused("AccessDeniedException"):
        functions.delete_function(FunctionName=function_arn("f"))


def test_a_remotes_function_is_not_lent_to_another_account(start_with_keys, endpoint):
    keys = 'access_key_id = "id"\nsecret_access_key = "secret"\n'
    remote = f'[[remotes]]\naccount = "333333333333"\nendpoint = "{endpoint.url()}"\n{keys}'
    server, arn = start_with_keys(STRANGER, config=remote), function_arn("f", "333333333333")
    with refused("AccessDeniedException"):
        STRANGER.client(server, "lambda").invoke(FunctionName=arn)
    ADMIN.client(server, "lambda").invoke(FunctionName=arn)
    assert len(endpoint.requests()) == 1


def test_a_refusal_does_not_tell_whether_another_accounts_resource_exists(start_with_keys):
    server = start_with_keys(STRANGER, config=UPLOADS)
    create_queue(ADMIN.client(server, "sqs"), "present")
    ADMIN.client(server, "events").create_event_bus(Name="present")
    upload(ADMIN.client(server, "lambda"), "present", "")
    sqs, events, functions = (STRANGER.client(server, service) for service in ("sqs", "events", "lambda"))

    def refusals(name):
        texts = [events.put_events(Entries=[entry(f"{EVENTS}event-bus/{name}")])["Entries"][0]["ErrorMessage"]]
        for call in [
            lambda: sqs.get_queue_url(QueueName=name, QueueOwnerAWSAccountId=ACCOUNT),
            lambda: events.describe_event_bus(Name=f"{EVENTS}event-bus/{name}"),
            lambda: functions.invoke(FunctionName=function_arn(name), Qualifier="$LATEST"),
            lambda: functions.get_function(FunctionName=function_arn(name)),
        ]:
            with pytest.raises(ClientError) as caught:
                call()
            texts.append(str(caught.value))
        return [text.replace(name, "NAME") for text in texts]

    assert refusals("present") == refusals("absent")
