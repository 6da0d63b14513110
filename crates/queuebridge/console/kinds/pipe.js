// EventBridge Pipes.

import { pipes } from "../api/services.js";
import { code } from "../ui/code.js";
import { askForm, optional, optionalNumber } from "../ui/form.js";
import { duration } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { facts, section } from "../ui/widgets.js";
import {
  arnField,
  deleteButton,
  descriptionField,
  editButton,
  filterCriteria,
  filterFields,
  groupField,
  nameField,
  numberField,
  roleField,
  sandboxLink,
  switchButton,
  TARGET_KINDS,
} from "./shared.js";

/** @import { Field, Values } from "../ui/form.js" */

/** @param {any} [old] @returns {(Field | false)[]} */
function fields(old) {
  const { SqsQueueParameters: batch, FilterCriteria } = old?.SourceParameters ?? {};
  const placeholder = '{"order": <$.body.id>}';
  return [
    nameField(old),
    descriptionField(old?.Description),
    !old && arnField({ name: "source", label: "Source queue", isRequired: true }, ["queue"]),
    numberField("size", "Batch size", batch?.BatchSize),
    numberField("window", "Batch window, in seconds", batch?.MaximumBatchingWindowInSeconds, "0"),
    ...filterFields(FilterCriteria),
    arnField({ name: "enrichment", label: "Enrichment", value: old?.Enrichment }, ["function", "destination"]),
    {
      name: "enrichmentTemplate",
      label: "Enrichment's template",
      type: "code",
      value: old?.EnrichmentParameters?.InputTemplate,
      placeholder,
      when: (values) => !!values.enrichment,
    },
    arnField({ name: "target", label: "Target", value: old?.Target, isRequired: true }, TARGET_KINDS),
    groupField(old?.TargetParameters?.SqsQueueParameters?.MessageGroupId),
    {
      name: "template",
      label: "Target's template",
      type: "code",
      value: old?.TargetParameters?.InputTemplate,
      placeholder,
    },
    roleField(old?.RoleArn),
  ];
}

/** An update keeps what it does not mention, and takes empty text as a removal. @param {Values} values @param {any} [old] */
function request(values, old) {
  /** @param {string} value @param {unknown} before */
  const text = (value, before) => (before ? value : optional(value));
  const SqsQueueParameters = {
    BatchSize: optionalNumber(values.size),
    MaximumBatchingWindowInSeconds: optionalNumber(values.window),
  };
  return {
    Description: values.description,
    RoleArn: values.role,
    Source: values.source,
    SourceParameters: { SqsQueueParameters, FilterCriteria: filterCriteria(values) },
    Enrichment: text(values.enrichment, old?.Enrichment),
    EnrichmentParameters: values.enrichment
      ? { InputTemplate: text(values.enrichmentTemplate, old?.EnrichmentParameters?.InputTemplate) }
      : undefined,
    Target: values.target,
    TargetParameters: {
      InputTemplate: text(values.template, old?.TargetParameters?.InputTemplate),
      SqsQueueParameters: values.group
        ? { ...old?.TargetParameters?.SqsQueueParameters, MessageGroupId: values.group }
        : undefined,
    },
  };
}

/** @param {any} [old] */
const edit = (old) =>
  askForm(
    old ? `Edit ${old.Name}` : "Create pipe",
    old ? "Save" : "Create",
    fields(old),
    async (values) => (await pipes(old ? "PUT" : "POST", [old?.Name ?? values.name], request(values, old))).Arn,
  );

/** @param {{Filters?: {Pattern: string}[]}} [criteria] */
export const filterSections = (criteria) =>
  (criteria?.Filters ?? []).map(({ Pattern }) =>
    section("Filter", sandboxLink({ dialect: "pipe", pattern: Pattern }), code(Pattern)),
  );

/** @param {string} title @param {string} [template] */
const templateSection = (title, template) =>
  template && section(title, sandboxLink({ dialect: "pipe", template }), code(template));

/** @type {import("./shared.js").Kind} */
export const pipe = {
  name: "pipe",
  about: "A pipe reads a queue, filters and enriches its messages, and hands them to a target.",
  create: edit,

  async describe(ref) {
    const read = () => pipes("GET", [ref.name]);
    const now = await read();
    const batch = now.SourceParameters?.SqsQueueParameters;
    return {
      actions: [
        now.DesiredState === "STOPPED"
          ? switchButton("Start", `Started ${ref.name}`, () => pipes("POST", [ref.name, "start"]))
          : switchButton("Stop", `Stopped ${ref.name}`, () => pipes("POST", [ref.name, "stop"])),
        editButton(read, edit),
        deleteButton(ref, "Messages stay in the source queue.", () => pipes("DELETE", [ref.name])),
      ],
      settings: [
        section(
          "Settings",
          null,
          facts([
            ["Source", resourceLink(now.Source)],
            ["Enrichment", resourceLink(now.Enrichment)],
            ["Target", resourceLink(now.Target)],
            ["Batch size", batch?.BatchSize],
            ["Batch window", duration(batch?.MaximumBatchingWindowInSeconds ?? 0)],
            ["Description", now.Description],
            ["Role", now.RoleArn],
          ]),
        ),
        ...filterSections(now.SourceParameters?.FilterCriteria),
        templateSection("Enrichment's template", now.EnrichmentParameters?.InputTemplate),
        templateSection("Target's template", now.TargetParameters?.InputTemplate),
      ],
    };
  },

  charts({ name }) {
    const of = { namespace: "AWS/EventBridge/Pipes", dimensions: { PipeName: name } };
    return [
      { ...of, title: "Events", statistic: "Sum", series: { Events: "EventCount" } },
      { ...of, title: "Duration, in milliseconds", statistic: "Average", series: { Average: "Duration" } },
      {
        ...of,
        title: "Failures",
        statistic: "Sum",
        isBad: true,
        series: { Failed: "ExecutionFailed", "Partly failed": "ExecutionPartiallyFailed" },
      },
    ];
  },
};
