// The targets of a rule, which are shown and changed on the rule's page.

import { events } from "../api/services.js";
import { parseArn } from "../model/arn.js";
import { code } from "../ui/code.js";
import { confirmDanger } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { askForm, jsonText, optional, optionalJson } from "../ui/form.js";
import { duration, plural } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { button, facts, notice, section } from "../ui/widgets.js";
import {
  admit,
  announce,
  arnField,
  deadLetterField,
  editButton,
  groupField,
  retryFields,
  retryPolicy,
  roleField,
  sandboxLink,
  TARGET_KINDS,
} from "./shared.js";

/** @import { Ref } from "../model/arn.js" */
/** @import { Field, Values } from "../ui/form.js" */

/** Each way of shaping the input, by its member of a target. @type {[string, string][]} */
const INPUTS = [
  ["", "The whole event"],
  ["InputPath", "Part of the event"],
  ["Input", "Constant JSON"],
  ["InputTransformer", "A template"],
];
/** AWS's limit. */
const ID_CHARS_MAX = 64;

/** @param {Ref} rule */
export async function listTargets(rule) {
  /** @type {any[]} */
  const targets = [];
  let page;
  do {
    page = await events("ListTargetsByRule", {
      Rule: rule.name,
      EventBusName: rule.parent,
      NextToken: page?.NextToken,
    });
    targets.push(...page.Targets);
  } while (page.NextToken);
  return targets;
}

/** Lets a rule send to a queue that its targets name. @param {Ref} rule @param {string} arn */
export async function admitIfNamed(rule, arn) {
  /** @param {any} target */
  const needsIt = ({ Arn, RoleArn, DeadLetterConfig }) => (Arn === arn && !RoleArn) || DeadLetterConfig?.Arn === arn;
  if ((await listTargets(rule)).some(needsIt)) await admit(arn, rule.arn);
}

/** @param {any} old @returns {Field[]} */
function fields(old) {
  /** @param {string} member */
  const shapedBy = (member) => (/** @type {Values} */ values) => values.input === member;
  /** @param {Values} values */
  const isHttp = ({ target }) => parseArn(target).kind === "destination";
  const { InputPathsMap, InputTemplate } = old.InputTransformer ?? {};
  const attaches = "A queue of this account gets the policy statement that lets the rule send to it.";
  return [
    arnField({ name: "target", label: "Target", value: old.Arn, hint: attaches, isRequired: true }, TARGET_KINDS),
    groupField(old.SqsParameters?.MessageGroupId),
    {
      name: "http",
      label: "HTTP parameters",
      type: "code",
      value: jsonText(old.HttpParameters),
      placeholder: '{"PathParameterValues": ["$.detail.id"]}',
      when: isHttp,
    },
    {
      name: "input",
      label: "Input",
      type: "select",
      options: INPUTS,
      value: INPUTS.find(([member]) => old[member])?.[0],
    },
    {
      name: "path",
      label: "Path",
      value: old.InputPath,
      placeholder: "$.detail",
      isRequired: true,
      when: shapedBy("InputPath"),
    },
    { name: "constant", label: "JSON", type: "code", value: old.Input, isRequired: true, when: shapedBy("Input") },
    {
      name: "paths",
      label: "Paths",
      type: "code",
      value: jsonText(InputPathsMap),
      placeholder: '{"id": "$.detail.id"}',
      when: shapedBy("InputTransformer"),
    },
    {
      name: "template",
      label: "Template",
      type: "code",
      value: InputTemplate,
      placeholder: '{"order": <id>}',
      isRequired: true,
      when: shapedBy("InputTransformer"),
    },
    ...retryFields(old.RetryPolicy),
    deadLetterField(
      old.DeadLetterConfig?.Arn,
      "Takes the events that fail for good. Without one, they go to the undelivered list.",
    ),
    { ...roleField(old.RoleArn), when: isHttp },
    {
      name: "optionalRole",
      label: "Role",
      value: old.RoleArn,
      hint: "Without one, the target's own policy must allow the rule.",
      when: (values) => !isHttp(values),
    },
  ];
}

/** The target's name, with a number if another target has it. @param {string} arn @param {any[]} others */
function freeId(arn, others) {
  const name = parseArn(arn)
    .name.replace(/[^\w.-]/g, "-")
    .slice(0, ID_CHARS_MAX - 4);
  let id = name;
  for (let number = 2; others.some((other) => other.Id === id); number++) id = `${name}-${number}`;
  return id;
}

/** @param {Ref} rule @param {any} old Empty for a new one. */
const edit = (rule, old) =>
  askForm(old.Id ? `Edit target ${old.Id}` : "Add target", old.Id ? "Save" : "Add", fields(old), async (values) => {
    const target = {
      // The parameters that the form lacks belong to one kind of target.
      ...(parseArn(values.target).service === parseArn(old.Arn ?? "").service && old),
      ...(values.group && { SqsParameters: { MessageGroupId: values.group } }),
      Id: old.Id ?? freeId(values.target, await listTargets(rule)),
      Arn: values.target,
      RoleArn: optional(values.role || values.optionalRole),
      HttpParameters: optionalJson(values.http, "HTTP parameters"),
      InputPath: optional(values.path),
      Input: optional(values.constant),
      InputTransformer: values.template
        ? { InputPathsMap: optionalJson(values.paths, "Paths"), InputTemplate: values.template }
        : undefined,
      RetryPolicy: retryPolicy(values),
      DeadLetterConfig: values.deadLetters ? { Arn: values.deadLetters } : undefined,
    };
    // First, or the events that match in between would be refused.
    if (!target.RoleArn) await admit(target.Arn, rule.arn);
    await admit(values.deadLetters, rule.arn);
    await events("PutTargets", { Rule: rule.name, EventBusName: rule.parent, Targets: [target] });
  });

/** @param {Ref} rule @param {string} id */
async function remove(rule, id) {
  const submit = () => events("RemoveTargets", { Rule: rule.name, EventBusName: rule.parent, Ids: [id] });
  if (await confirmDanger(`Remove target ${id}?`, "The rule stops sending to it.", "Remove", submit))
    await announce(`Removed ${id}`);
}

/** @param {any} [policy] */
export const retriesInWords = (policy) =>
  `${plural(policy?.MaximumRetryAttempts ?? 185, "retry", "retries")} within ${duration(policy?.MaximumEventAgeInSeconds ?? 86400)}`;

/** @param {Ref} rule @param {string} id */
async function readTarget(rule, id) {
  const target = (await listTargets(rule)).find(({ Id }) => Id === id);
  if (!target) throw new Error(`The target ${id} has been removed.`);
  return target;
}

/** @param {Ref} rule @param {any} target */
function card(rule, target) {
  const { InputPathsMap, InputTemplate } = target.InputTransformer ?? {};
  const actions = [
    editButton(
      () => readTarget(rule, target.Id),
      (old) => edit(rule, old),
      "Edit target",
    ),
    button("Remove", () => remove(rule, target.Id), { style: "danger" }),
  ];
  return h(
    "article",
    { class: "card panel", "aria-label": `Target ${target.Id}` },
    h("header", {}, h("h3", {}, resourceLink(target.Arn)), h("div", { class: "actions" }, actions)),
    facts([
      ["Id", target.Id],
      [
        "Input",
        InputTemplate
          ? sandboxLink({ template: InputTemplate, paths: jsonText(InputPathsMap) })
          : (target.InputPath ?? INPUTS[target.Input ? 2 : 0][1]),
      ],
      ["Retries", retriesInWords(target.RetryPolicy)],
      ["Dead-letter queue", resourceLink(target.DeadLetterConfig?.Arn)],
      ["Role", target.RoleArn],
    ]),
    (InputTemplate ?? target.Input) && code(InputTemplate ?? target.Input),
  );
}

/** @param {Ref} rule @param {any[]} targets */
export const targetsSection = (rule, targets) =>
  section(
    "Targets",
    editButton(
      async () => ({}),
      (blank) => edit(rule, blank),
      "Add target",
    ),
    targets.length
      ? targets.map((target) => card(rule, target))
      : notice("warn", "The rule has no targets, so what it matches goes nowhere."),
  );
