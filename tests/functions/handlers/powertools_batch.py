"""A batch handler as Powertools for AWS Lambda has it. A message whose body starts with `bad` fails."""

from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord

processor = BatchProcessor(event_type=EventType.SQS)


def process(record: SQSRecord) -> None:
    print(f"saw {record.body} on receive {record.attributes.approximate_receive_count}")
    if record.body.startswith("bad"):
        raise ValueError(record.body)


def handler(event: dict[str, Any], context: Any) -> Any:
    return process_partial_response(event=event, record_handler=process, processor=processor, context=context)
