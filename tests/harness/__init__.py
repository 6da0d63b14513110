"""What the SDK tests share: the server under test, an HTTP endpoint for it to call, and helpers for queues."""

from harness.endpoint import Endpoint, Reply, Request
from harness.queues import admit_rule, create_queue, depth, queue_arn, receive, redrive_policy, rule_policy
from harness.server import ACCOUNT, BINARY, REGION, Server
from harness.wait import wait_until

__all__ = [
    "ACCOUNT",
    "BINARY",
    "REGION",
    "Endpoint",
    "Reply",
    "Request",
    "Server",
    "admit_rule",
    "create_queue",
    "depth",
    "queue_arn",
    "receive",
    "redrive_policy",
    "rule_policy",
    "wait_until",
]
