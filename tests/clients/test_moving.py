"""The manual's recipes for moving from LocalStack, ElasticMQ and AWS."""

import json

from clients_support import blocks, serve_flags

from harness import ACCOUNT, create_queue, depth, queue_arn, raw, receive, wait_until
from harness.remotes import REMOTE_ACCOUNT

LOCALSTACK = "localhost.localstack.cloud:4566"


def bodies(sqs, url, count=1):
    return [message["Body"] for message in receive(sqs, url, count, delete=True)]


def test_localstacks_urls_and_leniency_are_kept(start_server):
    [config], [command] = blocks("From LocalStack", "toml"), blocks("From LocalStack", "sh")
    server = start_server(*serve_flags(command), config=config)
    sqs = server.sqs
    sqs.delete_queue(QueueUrl=create_queue(sqs, "orders"))
    url = create_queue(sqs, "orders")
    assert url == f"http://sqs.us-east-1.{LOCALSTACK}/{ACCOUNT}/orders"
    for _ in range(2):
        sqs.purge_queue(QueueUrl=url)

    # boto3 sends these to its endpoint, and never to the URL's host.
    for form in (f"queue.{LOCALSTACK}", f"{LOCALSTACK}/queue/us-east-1", LOCALSTACK):
        sqs.send_message(QueueUrl=f"http://{form}/{ACCOUNT}/orders", MessageBody=form)
        assert bodies(sqs, url) == [form]
    for host in (f"sqs.us-east-1.{LOCALSTACK}", LOCALSTACK):
        assert raw.request(server, "GET", "/?Action=ListQueues", headers={"Host": host})[0] == 200

    server.events.put_rule(Name="all", EventPattern=json.dumps({"source": ["shop"]}))
    server.events.put_targets(Rule="all", Targets=[{"Id": "q", "Arn": queue_arn(sqs, url), "InputPath": "$.detail"}])
    server.events.put_events(Entries=[{"Source": "shop", "DetailType": "order", "Detail": "{}"}])
    assert bodies(sqs, url) == ["{}"]


def test_elasticmqs_urls_and_region_work(start_server):
    server = start_server(*serve_flags(*blocks("From ElasticMQ", "sh")))
    sqs = server.client("sqs", account="x", region="elasticmq")
    url = create_queue(sqs, "orders")
    for path in (f"/{ACCOUNT}/orders", "/queue/orders"):
        sqs.send_message(QueueUrl=f"http://localhost:9324{path}", MessageBody=path)
        assert bodies(sqs, url) == [path]


def test_pipes_drain_a_remotes_queues_and_keep_each_body(start_server, shell_for, keys, tmp_path):
    aws = start_server()
    old = aws.client("sqs", account=REMOTE_ACCOUNT)
    texts = ["plain", 'a "quoted"\nline', '{"b":1.50,"a":[12345678901234567890123]}', "12", '"text"', "<é>", "[1]"]
    orders, jobs = create_queue(old, "orders"), create_queue(old, "jobs.fifo", ContentBasedDeduplication=True)
    for text in texts:
        old.send_message(QueueUrl=orders, MessageBody=text)
        old.send_message(QueueUrl=jobs, MessageBody=text, MessageGroupId="group")

    profiles = tmp_path / "credentials"
    profiles.write_text(f"[production]\naws_access_key_id = {REMOTE_ACCOUNT}\naws_secret_access_key = test\n")
    [config] = blocks("From AWS", "toml")
    environment = keys | {"AWS_SHARED_CREDENTIALS_FILE": str(profiles)}
    shell = shell_for(start_server(config=f'{config}endpoint = "{aws.url}"\n', env=environment))
    for script in blocks("From AWS", "sh"):
        shell.run(script)

    sqs = shell.client("sqs")
    assert sorted(bodies(sqs, "orders", len(texts))) == sorted(texts)
    moved = receive(sqs, "jobs.fifo", len(texts), delete=True)
    assert [(job["Attributes"]["MessageGroupId"], job["Body"]) for job in moved] == [("group", text) for text in texts]
    wait_until(lambda: depth(old, orders) + depth(old, jobs) == 0, "the old queues to be empty")
