// Event buses.

import { events } from "../api/services.js";
import { arnHere } from "../model/arn.js";
import { tail } from "../panels/tail.js";
import { code } from "../ui/code.js";
import { askForm, optional } from "../ui/form.js";
import { dateAndTime } from "../ui/format.js";
import { resourceLink, traceLink } from "../ui/resources.js";
import { toast } from "../ui/toast.js";
import { button, facts, section } from "../ui/widgets.js";
import { createRule } from "./rule.js";
import {
  admit,
  deadLetterField,
  deleteButton,
  descriptionField,
  editButton,
  nameField,
  openCreated,
} from "./shared.js";

/** The last event that was sent, from which the next one starts. @type {import("../ui/form.js").Values} */
let draft = { detail: "{}" };

/** @param {any} [old] */
const edit = (old) =>
  askForm(
    old ? `Edit ${old.Name}` : "Create event bus",
    old ? "Save" : "Create",
    [
      nameField(old),
      descriptionField(old?.Description),
      deadLetterField(
        old?.DeadLetterConfig?.Arn,
        "Takes only the events that the bus's encryption key fails on. Its policy is set for you.",
      ),
    ],
    async ({ name = old.Name, description, deadLetters }) => {
      const arn = arnHere("events", `event-bus/${name}`);
      const DeadLetterConfig = old || deadLetters ? { Arn: optional(deadLetters) } : undefined;
      await events(old ? "UpdateEventBus" : "CreateEventBus", {
        Name: name,
        Description: description,
        DeadLetterConfig,
      });
      await admit(deadLetters, arn);
      return arn;
    },
  );

/** @param {string} name */
async function send(name) {
  const sent = await askForm(
    `Send an event to ${name}`,
    "Send",
    [
      {
        name: "source",
        label: "Source",
        value: draft.source,
        placeholder: "shop.orders",
        isRequired: true,
        isHalf: true,
      },
      {
        name: "type",
        label: "Detail type",
        value: draft.type,
        placeholder: "Order placed",
        isRequired: true,
        isHalf: true,
      },
      { name: "detail", label: "Detail", type: "code", value: draft.detail, isRequired: true },
    ],
    async (values) => {
      draft = values;
      const entry = { EventBusName: name, Source: values.source, DetailType: values.type, Detail: values.detail };
      const [result] = (await events("PutEvents", { Entries: [entry] })).Entries;
      if (result.ErrorCode) throw new Error(result.ErrorMessage);
      return result.EventId;
    },
  );
  if (sent) toast(["Sent. ", traceLink(sent.value, "Follow the event")]);
}

/** @type {import("./shared.js").Kind} */
export const bus = {
  name: "bus",
  about: "An event bus offers each event to its rules.",
  create: edit,

  async describe(ref) {
    const read = () => events("DescribeEventBus", { Name: ref.name });
    const now = await read();
    const remove = () => events("DeleteEventBus", { Name: ref.name });
    return {
      actions: [
        button("Send event", () => send(ref.name), { icon: "send" }),
        button("Create rule", () => openCreated(createRule(ref.name))),
        editButton(read, edit),
        ref.name !== "default" &&
          deleteButton(ref, "Events that are sent to it afterwards go to the undelivered list.", remove),
      ],
      settings: [
        section(
          "Settings",
          null,
          facts([
            ["Description", now.Description],
            ["Dead-letter queue", resourceLink(now.DeadLetterConfig?.Arn)],
            ["Encryption key", now.KmsKeyIdentifier ?? "None"],
            ["Created", now.CreationTime && dateAndTime(now.CreationTime * 1000)],
          ]),
        ),
        now.Policy && section("Access policy", null, code(now.Policy)),
      ],
    };
  },

  tabs: (ref) => [{ id: "tail", title: "Live tail", render: ({ signal }) => tail(ref, signal) }],

  charts({ name }) {
    const of = { namespace: "AWS/Events", dimensions: { EventBusName: name } };
    return [{ ...of, title: "Events", statistic: "Sum", series: { Matched: "MatchedEvents" } }];
  },
};
