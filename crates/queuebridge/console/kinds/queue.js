// SQS queues.

import { sqs } from "../api/services.js";
import { arnHere, queueUrl } from "../model/arn.js";
import { world } from "../model/world.js";
import { deadLetters } from "../panels/dead-letters.js";
import { messages } from "../panels/messages.js";
import { code } from "../ui/code.js";
import { confirmDanger } from "../ui/dialog.js";
import { askForm, optional, optionalJson, optionalNumber } from "../ui/form.js";
import { count, dateAndTime, duration, minified, parseJson, plural, pretty } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { button, copyable, facts, section } from "../ui/widgets.js";
import { announce, deadLetterField, deleteButton, editButton, nameField, numberField } from "./shared.js";

/** @import { Ref } from "../model/arn.js" */
/** @import { Field, Values } from "../ui/form.js" */

/** Each with its label and AWS's default. */
const NUMBERS = [
  ["VisibilityTimeout", "Visibility timeout, in seconds", "30"],
  ["MessageRetentionPeriod", "Retention, in seconds", "345600"],
  ["DelaySeconds", "Delivery delay, in seconds", "0"],
  ["ReceiveMessageWaitTimeSeconds", "Receive wait, in seconds", "0"],
];

/** @param {Values} [old] @returns {(Field | false)[]} */
function fields(old) {
  const redrive = parseJson(old?.RedrivePolicy ?? "");
  const name = nameField(old);
  return [
    name && { ...name, hint: "A name that ends in .fifo makes a FIFO queue." },
    {
      name: "ContentBasedDeduplication",
      label: "Deduplicate by content",
      type: "checkbox",
      value: old?.ContentBasedDeduplication,
      when: (values) => (old ? "FifoQueue" in old : values.name.endsWith(".fifo")),
    },
    ...NUMBERS.map(([name, label, usual]) => numberField(name, label, old?.[name], usual)),
    deadLetterField(redrive?.deadLetterTargetArn, "Takes the messages that are received too often."),
    {
      ...numberField("receives", "Maximum receives", redrive?.maxReceiveCount ?? 5),
      when: (values) => !!values.deadLetters,
    },
    { name: "Policy", label: "Access policy", type: "code", value: pretty(old?.Policy) },
  ];
}

/** Only those that differ from `old`, so that what another changed meanwhile stays. @param {Values} values @param {boolean} isFifo @param {Values} old */
function attributes(values, isFifo, old) {
  const redrive = { deadLetterTargetArn: values.deadLetters, maxReceiveCount: Number(values.receives) };
  const all = {
    ...Object.fromEntries(NUMBERS.map(([name, , usual]) => [name, values[name] || usual])),
    ...(isFifo && { FifoQueue: "true", ContentBasedDeduplication: values.ContentBasedDeduplication || "false" }),
    RedrivePolicy: values.deadLetters && JSON.stringify(redrive),
    Policy: minified(values.Policy.trim()),
  };
  return Object.fromEntries(Object.entries(all).filter(([name, value]) => pretty(value) !== pretty(old[name])));
}

/** @param {Ref} ref @param {Values} old */
const edit = (ref, old) =>
  askForm(`Edit ${ref.name}`, "Save", fields(old), async (values) => {
    const Attributes = attributes(values, "FifoQueue" in old, old);
    if (Object.keys(Attributes).length) await sqs("SetQueueAttributes", { QueueUrl: queueUrl(ref), Attributes });
  });

/** @param {Ref} ref @param {Values} settings */
async function send(ref, settings) {
  const isFifo = "FifoQueue" in settings;
  const needsId = settings.ContentBasedDeduplication !== "true";
  /** @type {(Field | false)[]} */
  const fields = [
    { name: "body", label: "Body", type: "code", isRequired: true },
    { name: "group", label: "Message group", isRequired: isFifo, isHalf: true },
    isFifo
      ? { name: "id", label: "Deduplication id", isRequired: needsId, isHalf: true }
      : numberField("delay", "Delay, in seconds"),
    { name: "attributes", label: "Attributes", type: "code", placeholder: '{"tenant": "acme", "priority": 2}' },
  ];
  const sent = await askForm(`Send to ${ref.name}`, "Send", fields, (values) => {
    const given = Object.entries(optionalJson(values.attributes, "Attributes") ?? {}).map(([name, value]) => {
      const StringValue = typeof value === "string" ? value : JSON.stringify(value);
      return [name, { DataType: typeof value === "number" ? "Number" : "String", StringValue }];
    });
    return sqs("SendMessage", {
      QueueUrl: queueUrl(ref),
      MessageBody: values.body,
      MessageGroupId: optional(values.group),
      MessageDeduplicationId: optional(values.id),
      DelaySeconds: optionalNumber(values.delay),
      MessageAttributes: Object.fromEntries(given),
    });
  });
  if (sent) await announce(`Sent message ${sent.value.MessageId}`);
}

/** @param {Ref} ref */
async function purge(ref) {
  const submit = () => sqs("PurgeQueue", { QueueUrl: queueUrl(ref) });
  const warning = "Every message in it is deleted for good, also those in flight.";
  if (await confirmDanger(`Purge ${ref.name}?`, warning, "Purge", submit)) await announce(`Purged ${ref.name}`);
}

/** @param {Ref} ref @param {Values} now */
function settings(ref, now) {
  const redrive = parseJson(now.RedrivePolicy ?? "");
  return [
    section(
      "Settings",
      null,
      facts([
        ["Type", now.FifoQueue ? "FIFO" : "Standard"],
        ["Visibility timeout", duration(+now.VisibilityTimeout)],
        ["Retention", duration(+now.MessageRetentionPeriod)],
        ["Delivery delay", duration(+now.DelaySeconds)],
        ["Receive wait", duration(+now.ReceiveMessageWaitTimeSeconds)],
        ["Largest message", `${count(+now.MaximumMessageSize / 1024)} KiB`],
        ["Deduplication", now.FifoQueue && (now.ContentBasedDeduplication === "true" ? "By content" : "By id")],
        [
          "Dead-letter queue",
          redrive
            ? [resourceLink(redrive.deadLetterTargetArn), ` after ${plural(+redrive.maxReceiveCount, "receive")}`]
            : "None",
        ],
        ["Encryption key", now.KmsMasterKeyId],
        ["Created", dateAndTime(+now.CreatedTimestamp * 1000)],
        ["URL", copyable(queueUrl(ref), "URL")],
      ]),
    ),
    now.Policy && section("Access policy", null, code(now.Policy)),
  ];
}

/** @type {import("./shared.js").Kind} */
export const queue = {
  name: "queue",
  about: "A queue keeps messages until a consumer receives and deletes them.",

  create: () =>
    askForm("Create queue", "Create", fields(), async (values) => {
      await sqs("CreateQueue", {
        QueueName: values.name,
        Attributes: attributes(values, values.name.endsWith(".fifo"), {}),
      });
      return arnHere("sqs", values.name);
    }),

  async describe(ref) {
    const QueueUrl = queueUrl(ref);
    const read = async () => (await sqs("GetQueueAttributes", { QueueUrl, AttributeNames: ["All"] })).Attributes;
    const now = await read();
    const actions = [
      button("Send message", () => send(ref, now), { icon: "send" }),
      editButton(read, (old) => edit(ref, old)),
      button("Purge", () => purge(ref), { style: "danger" }),
      deleteButton(ref, "The queue and its messages are deleted for good.", () => sqs("DeleteQueue", { QueueUrl })),
    ];
    return { actions, settings: settings(ref, now) };
  },

  tabs: (ref) => [
    { id: "messages", title: "Messages", render: () => messages(ref) },
    ...(world.resources.get(ref.arn)?.deadLetterSources
      ? [
          {
            id: "dead-letters",
            title: "Dead letters",
            render: (/** @type {import("../router.js").View} */ { signal }) => deadLetters(ref, signal),
          },
        ]
      : []),
  ],

  charts({ name }) {
    const of = { namespace: "AWS/SQS", dimensions: { QueueName: name } };
    return [
      {
        ...of,
        title: "Messages",
        statistic: "Sum",
        series: { Sent: "NumberOfMessagesSent", Deleted: "NumberOfMessagesDeleted" },
      },
      {
        ...of,
        title: "Depth",
        statistic: "Maximum",
        series: { Waiting: "ApproximateNumberOfMessagesVisible", "In flight": "ApproximateNumberOfMessagesNotVisible" },
      },
      {
        ...of,
        title: "Oldest message, in seconds",
        statistic: "Maximum",
        series: { Age: "ApproximateAgeOfOldestMessage" },
      },
    ];
  },
};
