// A mapping sends {Records}, and a pipe the bare array. A message whose body starts with `bad` fails.
export const handler = async (event) => {
  const records = event.Records ?? event;
  for (const { body, attributes } of records) {
    console.log(`saw ${body} on receive ${attributes.ApproximateReceiveCount}`);
  }
  const failed = records.filter(({ body }) => body.startsWith("bad"));
  return { batchItemFailures: failed.map(({ messageId }) => ({ itemIdentifier: messageId })) };
};
