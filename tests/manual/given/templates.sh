cp -r "$ROOT/examples/template/price" .
sed 's/^Parameters:/&\n  Stage: {Type: String, Default: dev}/' "$ROOT/examples/template/template.yaml" >template.yaml
mkdir cdk.out
echo '{"Resources": {"Orders": {"Type": "AWS::SQS::Queue"}}}' >cdk.out/Shop.template.json
cp "$ROOT/examples/template/config.toml" .
export QUEUEBRIDGE_CONFIG=config.toml QUEUEBRIDGE_STORE=memory
queuebridge serve
