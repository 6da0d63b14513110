"""The function at the end of the flow. What it prints goes to the server's log."""

import json
import os
from typing import Any


def handler(event: dict[str, Any], context: object) -> None:
    for record in event["Records"]:
        print(f"order {json.loads(record['body'])['order']} goes by {os.environ['CARRIER']}")
