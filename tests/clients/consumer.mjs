// Consumes `jobs.fifo` in batches, and prints each body with its receive count. The SDK checks every MD5 by itself.
import { setTimeout } from "node:timers/promises";
import { SQSClient } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const options = {
  sqs: new SQSClient({ endpoint: process.env.AWS_ENDPOINT_URL }),
  queueUrl: process.argv[2],
  suppressFifoWarning: true,
  batchSize: 10,
  messageSystemAttributeNames: ["ApproximateReceiveCount"],
  visibilityTimeout: 4,
  heartbeatInterval: 1,
  terminateVisibilityTimeout: true,
  async handleMessageBatch(messages) {
    for (const { Body, Attributes } of messages) {
      console.log("got", Body, Attributes.ApproximateReceiveCount);
      if (Body === "poison") throw new Error("cannot handle it");
      // Only the heartbeat keeps this one from the other consumer.
      if (Body === "slow") await setTimeout(6500);
    }
    return messages;
  },
};

for (const consumer of [Consumer.create(options), Consumer.create(options)]) {
  consumer.on("error", (error) => console.error(error.message));
  consumer.start();
}
