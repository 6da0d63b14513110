serve_shop
aws sqs create-queue --queue-name returns \
    --attributes '{"RedrivePolicy": "{\"deadLetterTargetArn\": \"arn:aws:sqs:us-east-1:000000000000:orders-dlq\", \"maxReceiveCount\": 1}"}'
