"""Prices each order, and sends it on."""

import json
import os
from typing import Any

import boto3

sqs = boto3.client("sqs")


def handler(event: dict[str, Any], _context: object) -> None:
    for record in event["Records"]:
        order = json.loads(record["body"])
        order["total"] = order["quantity"] * float(os.environ["UNIT_PRICE"])
        sqs.send_message(QueueUrl=os.environ["PRICED_URL"], MessageBody=json.dumps(order))
