"""Short forms of common SQS calls. Each takes a boto3 SQS client and, where it needs one, a queue's URL."""

import json
from typing import Any

from harness.wait import TIMEOUT_SECONDS, wait_until

RECEIVE_BATCH_MAX = 10


def create_queue(sqs: Any, name: str, **attributes: Any) -> str:
    """Returns the URL. A name that ends in `.fifo` makes a FIFO queue. Values other than text go as JSON."""
    if name.endswith(".fifo"):
        attributes.setdefault("FifoQueue", True)
    texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in attributes.items()}
    return sqs.create_queue(QueueName=name, Attributes=texts)["QueueUrl"]


def queue_arn(sqs: Any, url: str) -> str:
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]


def depth(sqs: Any, url: str) -> int:
    """Messages that are visible, in flight or delayed."""
    names = [f"ApproximateNumberOfMessages{state}" for state in ("", "NotVisible", "Delayed")]
    attributes = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"]
    return sum(int(attributes[name]) for name in names)


def redrive_policy(sqs: Any, dead_letter_url: str, max_receive_count: int) -> str:
    return json.dumps({"deadLetterTargetArn": queue_arn(sqs, dead_letter_url), "maxReceiveCount": max_receive_count})


def rule_policy(arn: str, *rule_arns: str) -> str:
    """The policy that lets these rules, and no others, send to the queue `arn`."""
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
        "Condition": {"ArnEquals": {"aws:SourceArn": list(rule_arns)}},
    }
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def admit_rule(sqs: Any, url: str, *rule_arns: str) -> None:
    """Replaces the queue's policy with `rule_policy`."""
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": rule_policy(queue_arn(sqs, url), *rule_arns)})


def receive(
    sqs: Any, url: str, count: int = 1, *, delete: bool = False, timeout: float = TIMEOUT_SECONDS, **options: Any
) -> list[dict[str, Any]]:
    """Waits for exactly `count` messages, with all their attributes. `options` go to `receive_message`."""
    messages: list[dict[str, Any]] = []
    defaults = {"WaitTimeSeconds": 1, "MessageSystemAttributeNames": ["All"], "MessageAttributeNames": ["All"]}

    def poll() -> bool:
        wanted = min(RECEIVE_BATCH_MAX, count - len(messages))
        batch = sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=wanted, **defaults | options).get("Messages", [])
        messages.extend(batch)
        if delete:
            for message in batch:
                sqs.delete_message(QueueUrl=url, ReceiptHandle=message["ReceiptHandle"])
        return len(messages) >= count

    wait_until(poll, f"{count} messages in {url}", timeout)
    return messages
