// Schedules of EventBridge Scheduler.

import { scheduler } from "../api/services.js";
import { parseArn } from "../model/arn.js";
import { code } from "../ui/code.js";
import { askForm, optional } from "../ui/form.js";
import { dateAndTime } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { facts, section } from "../ui/widgets.js";
import {
  arnField,
  deadLetterField,
  deleteButton,
  descriptionField,
  editButton,
  groupField,
  nameField,
  numberField,
  retryFields,
  retryPolicy,
  roleField,
  switchButton,
} from "./shared.js";
import { retriesInWords } from "./target.js";

/** @import { Field, Values } from "../ui/form.js" */

/** @param {any} [old] @returns {(Field | false)[]} */
function fields(old) {
  const target = old?.Target ?? {};
  /** @param {Values} values */
  const when = (values) => parseArn(values.target).kind === "bus";
  return [
    nameField(old),
    !old && { name: "scheduleGroup", label: "Schedule group", placeholder: "default" },
    descriptionField(old?.Description),
    {
      name: "expression",
      label: "When",
      value: old?.ScheduleExpression,
      isRequired: true,
      hint: "Such as rate(5 minutes), cron(0 9 ? * MON-FRI *) or at(2030-01-01T09:00:00).",
    },
    { name: "zone", label: "Time zone", value: old?.ScheduleExpressionTimezone, placeholder: "UTC", isHalf: true },
    numberField("window", "Flexible window, in minutes", old?.FlexibleTimeWindow?.MaximumWindowInMinutes),
    arnField({ name: "target", label: "Target", value: target.Arn, isRequired: true }, ["queue", "function", "bus"]),
    groupField(target.SqsParameters?.MessageGroupId),
    {
      name: "source",
      label: "Source",
      value: target.EventBridgeParameters?.Source,
      isRequired: true,
      isHalf: true,
      when,
    },
    {
      name: "type",
      label: "Detail type",
      value: target.EventBridgeParameters?.DetailType,
      isRequired: true,
      isHalf: true,
      when,
    },
    { name: "input", label: "Input", type: "code", value: target.Input },
    ...retryFields(target.RetryPolicy),
    deadLetterField(
      target.DeadLetterConfig?.Arn,
      "Takes the firings that fail for good. The role must be allowed to send to it.",
    ),
    roleField(target.RoleArn),
  ];
}

/** An update replaces the whole schedule, so it starts from the old one. @param {any} [old] */
const edit = (old) =>
  askForm(old ? `Edit ${old.Name}` : "Create schedule", old ? "Save" : "Create", fields(old), async (values) => {
    const { ScheduleArn } = await scheduler(old ? "PUT" : "POST", [old?.Name ?? values.name], {
      ...old,
      GroupName: old?.GroupName ?? optional(values.scheduleGroup),
      Description: optional(values.description),
      ScheduleExpression: values.expression,
      ScheduleExpressionTimezone: optional(values.zone),
      FlexibleTimeWindow: values.window
        ? { Mode: "FLEXIBLE", MaximumWindowInMinutes: +values.window }
        : { Mode: "OFF" },
      Target: {
        ...(old?.Target.Arn === values.target && old.Target),
        ...(values.group && { SqsParameters: { MessageGroupId: values.group } }),
        Arn: values.target,
        RoleArn: values.role,
        Input: optional(values.input),
        EventBridgeParameters: values.source ? { Source: values.source, DetailType: values.type } : undefined,
        RetryPolicy: retryPolicy(values),
        DeadLetterConfig: values.deadLetters ? { Arn: values.deadLetters } : undefined,
      },
    });
    return ScheduleArn;
  });

/** @type {import("./shared.js").Kind} */
export const schedule = {
  name: "schedule",
  about: "A schedule calls a target once, at a rate, or by a cron expression.",
  create: edit,

  async describe(ref) {
    const query = { groupName: ref.parent };
    const read = () => scheduler("GET", [ref.name], undefined, query);
    const now = await read();
    /** @param {string} State */
    const set = (State) => async () => scheduler("PUT", [ref.name], { ...(await read()), State });
    return {
      actions: [
        now.State === "DISABLED"
          ? switchButton("Enable", `Enabled ${ref.name}`, set("ENABLED"))
          : switchButton("Disable", `Disabled ${ref.name}`, set("DISABLED")),
        editButton(read, edit),
        deleteButton(ref, "It will not fire again.", () => scheduler("DELETE", [ref.name], undefined, query)),
      ],
      settings: [
        section(
          "Settings",
          null,
          facts([
            ["When", now.ScheduleExpression],
            ["Time zone", now.ScheduleExpressionTimezone],
            ["From", now.StartDate && dateAndTime(now.StartDate * 1000)],
            ["Until", now.EndDate && dateAndTime(now.EndDate * 1000)],
            ["Group", now.GroupName],
            ["Target", resourceLink(now.Target.Arn)],
            ["Retries", retriesInWords(now.Target.RetryPolicy)],
            ["Dead-letter queue", resourceLink(now.Target.DeadLetterConfig?.Arn)],
            ["Description", now.Description],
            ["Role", now.Target.RoleArn],
          ]),
        ),
        now.Target.Input && section("Input", null, code(now.Target.Input)),
      ],
    };
  },

  charts({ parent }) {
    const of = { namespace: "AWS/Scheduler", dimensions: { ScheduleGroup: parent }, statistic: "Sum" };
    return [
      { ...of, title: "Attempts in its group", series: { Attempts: "InvocationAttemptCount" } },
      {
        ...of,
        title: "Failures in its group",
        isBad: true,
        series: { Errors: "TargetErrorCount", "Given up": "InvocationDroppedCount" },
      },
    ];
  },
};
