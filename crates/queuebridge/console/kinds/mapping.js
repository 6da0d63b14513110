// Lambda's event source mappings.

import { lambda } from "../api/services.js";
import { arnHere } from "../model/arn.js";
import { askForm, optionalNumber } from "../ui/form.js";
import { duration } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { facts, section } from "../ui/widgets.js";
import { filterSections } from "./pipe.js";
import {
  arnField,
  deleteButton,
  editButton,
  filterCriteria,
  filterFields,
  numberField,
  switchButton,
} from "./shared.js";

const PATH = "event-source-mappings";

/** @param {any} [old] */
const edit = (old) =>
  askForm(
    old ? "Edit mapping" : "Create mapping",
    old ? "Save" : "Create",
    [
      !old && arnField({ name: "source", label: "Source queue", isRequired: true }, ["queue"]),
      arnField({ name: "function", label: "Function", value: old?.FunctionArn, isRequired: true }, ["function"]),
      numberField("size", "Batch size", old?.BatchSize, "10"),
      numberField("window", "Batch window, in seconds", old?.MaximumBatchingWindowInSeconds, "0"),
      numberField("concurrency", "Maximum concurrency", old?.ScalingConfig?.MaximumConcurrency),
      {
        name: "reports",
        label: "The function reports which messages of a batch failed",
        type: "checkbox",
        value: old?.FunctionResponseTypes?.length > 0,
      },
      ...filterFields(old?.FilterCriteria),
    ],
    async (values) => {
      const { UUID } = await lambda(old ? "PUT" : "POST", old ? [PATH, old.UUID] : [PATH], {
        EventSourceArn: values.source,
        FunctionName: values.function,
        BatchSize: optionalNumber(values.size),
        MaximumBatchingWindowInSeconds: Number(values.window),
        ScalingConfig: { MaximumConcurrency: optionalNumber(values.concurrency) },
        FunctionResponseTypes: values.reports ? ["ReportBatchItemFailures"] : [],
        FilterCriteria: filterCriteria(values),
      });
      return arnHere("lambda", `event-source-mapping:${UUID}`);
    },
  );

/** @type {import("./shared.js").Kind} */
export const mapping = {
  name: "mapping",
  about: "An event source mapping calls a function with batches of a queue's messages.",
  create: edit,

  async describe(ref) {
    const path = [PATH, ref.name];
    const read = () => lambda("GET", path);
    const now = await read();
    return {
      actions: [
        now.State.startsWith("Disabl")
          ? switchButton("Enable", "Enabled the mapping", () => lambda("PUT", path, { Enabled: true }))
          : switchButton("Disable", "Disabled the mapping", () => lambda("PUT", path, { Enabled: false })),
        editButton(read, edit),
        deleteButton(ref, "Messages stay in the source queue.", () => lambda("DELETE", path)),
      ],
      settings: [
        section(
          "Settings",
          null,
          facts([
            ["Source", resourceLink(now.EventSourceArn)],
            ["Function", resourceLink(now.FunctionArn)],
            ["Batch size", now.BatchSize],
            ["Batch window", duration(now.MaximumBatchingWindowInSeconds ?? 0)],
            ["Maximum concurrency", now.ScalingConfig?.MaximumConcurrency],
            [
              "When a call fails",
              now.FunctionResponseTypes?.length ? "The reported messages return" : "The whole batch returns",
            ],
          ]),
        ),
        ...filterSections(now.FilterCriteria),
      ],
    };
  },

  charts({ name }) {
    const of = { namespace: "AWS/Lambda", dimensions: { EventSourceMappingUUID: name }, statistic: "Sum" };
    return [
      { ...of, title: "Messages", series: { Read: "PolledEventCount", "Filtered out": "FilteredOutEventCount" } },
      { ...of, title: "Failures", isBad: true, series: { Failed: "FailedInvokeEventCount" } },
    ];
  },
};
