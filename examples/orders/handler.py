"""Stands in for your own services: a pricing function, and a partner's webhook that is having a bad day."""

import json
import sys
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PRICES = {"tea": 4, "cake": 6}
attempts: Counter[str] = Counter()


def price(records: list[Any]) -> tuple[int, object]:
    """A pipe's enrichment gets a batch of records, and what it returns goes on to the target."""
    orders = [json.loads(record["body"]) for record in records]
    if any(order["item"] not in PRICES for order in orders):
        return 500, {"errorMessage": "no such item"}
    return 200, [order | {"total": PRICES[order["item"]] * order["count"]} for order in orders]


def webhook(event: Any) -> tuple[int, object]:
    """Takes order 1 at the third attempt, and never any other."""
    attempts[event["id"]] += 1
    if event["detail"]["id"] == 1 and attempts[event["id"]] >= 3:
        return 200, {}
    return 503, {"error": "try later"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, answer = price(request) if self.path == "/price" else webhook(request)
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9000), Handler).serve_forever()
