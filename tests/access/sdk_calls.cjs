// Calls the server through each of the JavaScript SDK's protocols, and prints what came back.
const { EventBridge } = require("@aws-sdk/client-eventbridge");
const { Lambda } = require("@aws-sdk/client-lambda");
const { SQS } = require("@aws-sdk/client-sqs");

async function main() {
  const sqs = new SQS();
  const { QueueUrl } = await sqs.createQueue({ QueueName: "orders" });
  await sqs.sendMessage({ QueueUrl, MessageBody: "é +&%" });
  const { Messages } = await sqs.receiveMessage({ QueueUrl, WaitTimeSeconds: 10 });
  const put = await new EventBridge().putEvents({ Entries: [{ Source: "s", DetailType: "t", Detail: "{}" }] });
  const invoked = await new Lambda().invoke({
    FunctionName: "arn:aws:lambda:eu-west-1:000000000000:function:f",
    Qualifier: "$LATEST",
    InvocationType: "RequestResponse",
    Payload: "{}",
  });
  const credentials = { accessKeyId: process.env.AWS_ACCESS_KEY_ID, secretAccessKey: "wrong" };
  const wrong = await new Lambda({ credentials, maxAttempts: 1 }).listFunctions({}).catch((error) => error.name);
  return { body: Messages[0].Body, failedEvents: put.FailedEntryCount, invoked: invoked.StatusCode, wrong };
}

main().then((result) => console.log(JSON.stringify(result)));
