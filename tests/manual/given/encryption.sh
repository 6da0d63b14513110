# Leaves an event in orders-dlq, and its body in body.json, by putting it while its bus's key is disabled.
openssl rand -base64 32 >orders-1.key
ORDERS_KEY=$(openssl rand -base64 32)
export ORDERS_KEY
echo 'encryption.keys.orders.versions.1 = { file = "orders-1.key" }' | tee enabled.toml >disabled.toml
echo 'encryption.keys.orders.disabled = true' >>disabled.toml
serve_shop --config enabled.toml
aws events update-event-bus --kms-key-identifier orders \
    --dead-letter-config Arn=arn:aws:sqs:us-east-1:000000000000:orders-dlq
queuebridge serve --config disabled.toml
put_order
serve_shop --config enabled.toml
aws sqs receive-message --queue-url orders-dlq --visibility-timeout 0 --query 'Messages[0].Body' --output text >body.json
