#!/bin/sh
# Both main flows with the AWS CLI. README.md says what to start first.
set -eu
export AWS_DEFAULT_REGION=us-east-1 AWS_REGION=us-east-1
export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_DEFAULT_OUTPUT=text AWS_PAGER=
handler="${HANDLER_URL:-http://127.0.0.1:9000}"
queue=arn:aws:sqs:us-east-1:000000000000
role=arn:aws:iam::000000000000:role/orders

# Version 1 of the CLI ignores AWS_ENDPOINT_URL for SQS, and would call AWS.
aws() {
    command aws --endpoint-url "${AWS_ENDPOINT_URL:-http://127.0.0.1:4566}" "$@"
}

receive() {
    aws sqs receive-message --queue-url "$1" --wait-time-seconds 20 --message-attribute-names All --query "Messages[0].$2"
}

echo "1. A pipe: orders -> filter -> price -> template -> priced"
aws sqs create-queue --queue-name priced >/dev/null
aws sqs create-queue --queue-name orders-dlq >/dev/null
aws sqs create-queue --queue-name orders --attributes '{
    "VisibilityTimeout": "1",
    "RedrivePolicy": "{\"deadLetterTargetArn\": \"'$queue':orders-dlq\", \"maxReceiveCount\": 2}"
}' >/dev/null
aws pipes create-pipe --name pricing --role-arn $role --source $queue:orders --target $queue:priced \
    --source-parameters '{
        "SqsQueueParameters": {"BatchSize": 1},
        "FilterCriteria": {"Filters": [{"Pattern": "{\"body\": {\"count\": [{\"numeric\": [\">\", 0]}]}}"}]}
    }' \
    --enrichment arn:aws:lambda:us-east-1:000000000000:function:price \
    --target-parameters '{"InputTemplate": "{\"order\": <$.id>, \"due\": <$.total>}"}' >/dev/null

aws sqs send-message --queue-url orders --message-body '{"id": 0, "item": "tea", "count": 0}' >/dev/null
aws sqs send-message --queue-url orders --message-body '{"id": 1, "item": "tea", "count": 3}' >/dev/null
aws sqs send-message --queue-url orders --message-body '{"id": 2, "item": "soup", "count": 1}' >/dev/null
echo "priced:      $(receive priced Body)"
echo "dead letter: $(receive orders-dlq Body)"

echo "2. A rule: shop -> webhook, with two retries and a dead-letter queue"
aws events create-event-bus --name shop >/dev/null
rule=$(aws events put-rule --event-bus-name shop --name notify --event-pattern '{"detail-type": ["order"]}')
connection=$(aws events create-connection --name partner --authorization-type API_KEY --query ConnectionArn \
    --auth-parameters 'ApiKeyAuthParameters={ApiKeyName=x-api-key,ApiKeyValue=example}')
webhook=$(aws events create-api-destination --name webhook --connection-arn "$connection" --http-method POST \
    --query ApiDestinationArn --cli-input-json '{"InvocationEndpoint": "'"$handler"'/webhook"}')

# As on AWS, a rule can write only to a queue whose policy admits it.
policy='{"Version": "2012-10-17", "Statement": [{
    "Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage",
    "Resource": "'$queue':notify-dlq", "Condition": {"ArnEquals": {"aws:SourceArn": "'$rule'"}}}]}'
aws sqs create-queue --queue-name notify-dlq --attributes "Policy='$policy'" >/dev/null
aws events put-targets --event-bus-name shop --rule notify --targets '[{
    "Id": "webhook", "Arn": "'"$webhook"'", "RoleArn": "'$role'",
    "RetryPolicy": {"MaximumRetryAttempts": 2}, "DeadLetterConfig": {"Arn": "'$queue':notify-dlq"}
}]' >/dev/null

aws events put-events --entries '[
    {"EventBusName": "shop", "Source": "shop", "DetailType": "order", "Detail": "{\"id\": 1}"},
    {"EventBusName": "shop", "Source": "shop", "DetailType": "order", "Detail": "{\"id\": 2}"}
]' >/dev/null
echo "dead letter: $(receive notify-dlq 'MessageAttributes.[RETRY_ATTEMPTS, EXHAUSTED_RETRY_CONDITION, ERROR_MESSAGE][].StringValue')"
