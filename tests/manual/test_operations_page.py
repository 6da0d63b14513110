"""docs/operations.md is made from the server's own table of operations, beside botocore's models of the services."""

import json
import os

import botocore.session

from harness import raw
from harness.manual import ROOT

PAGE = ROOT / "docs/operations.md"
REWRITE = "QUEUEBRIDGE_TEST_REWRITE"
SERVICES = {
    "sqs": "[SQS](queues.md)",
    "events": "[EventBridge](rules.md)",
    "pipes": "[Pipes](pipes.md)",
    "scheduler": "[Scheduler](schedules.md)",
    "lambda": "[Lambda](functions.md)",
    "iam": "[IAM](roles.md#the-iam-api)",
    "sts": "[STS](roles.md#sessions)",
    "cloudwatch": "[CloudWatch](monitoring.md#cloudwatch)",
}
HEAD = f"""<!-- Generated: {REWRITE}=1 cargo xtask test --sdk-only -k operations_page -->
# Supported operations

Any other operation fails with a message that says so. Each service's page names the settings that are refused.

| Service | Served | Operations |
|---|---|---|
"""


def test_the_page_is_current(server):
    served = {}
    for operation in json.loads(raw.request(server, "POST", "/_queuebridge/operations")[1]):
        served.setdefault(operation["service"], []).append(operation["name"])
    assert served.keys() == {*SERVICES, "queuebridge"}

    page = HEAD
    for service, title in SERVICES.items():
        of_aws = botocore.session.get_session().get_service_model(service).operation_names
        names = ", ".join(f"`{name}`" for name in sorted(served[service]))
        page += f"| {title} | {len(served[service])} of {len(of_aws)} | {names} |\n"
    if os.environ.get(REWRITE):
        PAGE.write_text(page)
    assert PAGE.read_text() == page, f"set {REWRITE}=1 to write the page anew"
