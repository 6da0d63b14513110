// Rules of an event bus.

import { events } from "../api/services.js";
import { arnHere } from "../model/arn.js";
import { world } from "../model/world.js";
import { code } from "../ui/code.js";
import { askForm, optional } from "../ui/form.js";
import { minified, pretty } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { facts, section } from "../ui/widgets.js";
import { deleteButton, descriptionField, editButton, nameField, sandboxLink, switchButton } from "./shared.js";
import { listTargets, targetsSection } from "./target.js";

/** @param {any} old The rule as it is, or only the bus of a new one. */
function edit(old) {
  const buses = [...world.resources.values()].filter(({ kind }) => kind === "bus");
  return askForm(
    old.Name ? `Edit ${old.Name}` : "Create rule",
    old.Name ? "Save" : "Create",
    [
      nameField(old.Name),
      !old.Name && {
        name: "bus",
        label: "Event bus",
        type: "select",
        value: old.EventBusName,
        options: buses.map(({ name }) => [name, name]),
      },
      descriptionField(old.Description),
      {
        name: "pattern",
        label: "Event pattern",
        type: "code",
        value: pretty(old.EventPattern),
        placeholder: '{"source": ["shop.orders"]}',
      },
      {
        name: "schedule",
        label: "Or a schedule",
        value: old.ScheduleExpression,
        placeholder: "rate(5 minutes)",
        when: ({ bus = old.EventBusName }) => bus === "default",
      },
    ],
    async ({ name = old.Name, bus = old.EventBusName, description, pattern, schedule }) => {
      // PutRule would replace it without a word.
      if (
        !old.Name &&
        [...world.resources.values()].some((one) => one.kind === "rule" && one.name === name && one.parent === bus)
      ) {
        throw new Error(`The bus ${bus} already has a rule named ${name}.`);
      }
      const { RuleArn } = await events("PutRule", {
        Name: name,
        EventBusName: optional(bus),
        Description: description,
        EventPattern: optional(minified(pattern.trim())),
        ScheduleExpression: optional(schedule),
        State: old.State,
        RoleArn: old.RoleArn,
      });
      return RuleArn;
    },
  );
}

export const createRule = (bus = "default") => edit({ EventBusName: bus });

/** @type {import("./shared.js").Kind} */
export const rule = {
  name: "rule",
  about: "A rule sends the events that match its pattern to its targets.",
  create: createRule,

  async describe(ref) {
    const named = { Name: ref.name, EventBusName: ref.parent };
    const read = () => events("DescribeRule", named);
    const [now, targets] = await Promise.all([read(), listTargets(ref)]);
    const remove = async () => {
      const Ids = targets.map((target) => target.Id);
      if (Ids.length) await events("RemoveTargets", { Rule: ref.name, EventBusName: ref.parent, Ids });
      await events("DeleteRule", named);
    };
    return {
      actions: [
        now.State === "DISABLED"
          ? switchButton("Enable", `Enabled ${ref.name}`, () => events("EnableRule", named))
          : switchButton("Disable", `Disabled ${ref.name}`, () => events("DisableRule", named)),
        editButton(read, (old) => edit({ ...old, ...named })),
        deleteButton(
          ref,
          "The rule is deleted with its list of targets. The queues and functions themselves stay.",
          remove,
        ),
      ],
      settings: [
        targetsSection(ref, targets),
        now.EventPattern &&
          section("Event pattern", sandboxLink({ pattern: now.EventPattern }), code(now.EventPattern)),
        section(
          "Settings",
          null,
          facts([
            ["Event bus", resourceLink(arnHere("events", `event-bus/${ref.parent}`))],
            ["Description", now.Description],
            ["Schedule", now.ScheduleExpression],
            ["Role", now.RoleArn],
            ["Managed by", now.ManagedBy],
          ]),
        ),
      ],
    };
  },

  charts({ name, parent }) {
    const dimensions = { RuleName: name, ...(parent !== "default" && { EventBusName: parent }) };
    const of = { namespace: "AWS/Events", dimensions, statistic: "Sum" };
    return [
      { ...of, title: "Events", series: { Matched: "MatchedEvents", Invocations: "Invocations" } },
      { ...of, title: "Retries", series: { Retries: "RetryInvocationAttempts" } },
      {
        ...of,
        title: "Failures",
        isBad: true,
        series: { Failed: "FailedInvocations", "Dead letters": "InvocationsSentToDlq" },
      },
    ];
  },
};
