// Lambda functions. Those of the server's config file can be called here, but not changed.

import { invoke, lambda } from "../api/services.js";
import { code } from "../ui/code.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { askForm, fieldSet, jsonText, optionalJson, optionalNumber } from "../ui/form.js";
import { count, duration } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { button, facts, notice, section } from "../ui/widgets.js";
import {
  deadLetterField,
  deleteButton,
  descriptionField,
  editButton,
  nameField,
  numberField,
  roleField,
} from "./shared.js";

/** @param {any} [old] */
const edit = (old) =>
  askForm(
    old ? `Edit ${old.FunctionName}` : "Create function",
    old ? "Save" : "Create",
    [
      nameField(old),
      descriptionField(old?.Description),
      {
        name: "zip",
        label: "Code, as a zip",
        type: "file",
        isRequired: !old,
        hint: "The server's config file must allow uploads.",
      },
      { name: "runtime", label: "Runtime", value: old?.Runtime ?? "python3.13", isRequired: true, isHalf: true },
      {
        name: "handler",
        label: "Handler",
        value: old?.Handler,
        placeholder: "app.handler",
        isRequired: true,
        isHalf: true,
      },
      numberField("timeout", "Timeout, in seconds", old?.Timeout, "3"),
      {
        name: "environment",
        label: "Environment",
        type: "code",
        value: jsonText(old?.Environment?.Variables),
        placeholder: '{"TABLE": "orders"}',
      },
      deadLetterField(old?.DeadLetterConfig?.TargetArn, "Takes the asynchronous events that fail for good."),
      roleField(old?.Role),
    ],
    async (values) => {
      const configuration = {
        Description: values.description,
        Runtime: values.runtime,
        Handler: values.handler,
        Role: values.role,
        Timeout: optionalNumber(values.timeout),
        Environment: { Variables: optionalJson(values.environment, "Environment") ?? {} },
        DeadLetterConfig: { TargetArn: values.deadLetters },
      };
      const Code = { ZipFile: values.zip };
      if (!old)
        return (await lambda("POST", ["functions"], { ...configuration, FunctionName: values.name, Code })).FunctionArn;
      await lambda("PUT", ["functions", old.FunctionName, "configuration"], configuration);
      if (values.zip) await lambda("PUT", ["functions", old.FunctionName, "code"], Code);
      return old.FunctionArn;
    },
  );

/** @param {string} name */
function call(name) {
  const { element, values } = fieldSet([{ name: "event", label: "Event", type: "code", value: "{}" }]);
  const outcome = h("div", { class: "stack", role: "status" });
  const submit = async () => {
    const { hasFailed, result } = await invoke(name, values().event);
    fill(
      outcome,
      hasFailed ? notice("bad", "The function failed.") : notice("good", "The function succeeded."),
      result && code(result),
    );
  };
  return ask({ title: `Invoke ${name}`, label: "Invoke", staysOpen: true, submit }, element, outcome);
}

/** @type {import("./shared.js").Kind} */
export const lambdaFunction = {
  name: "function",
  about: "A function is an uploaded zip, or a handler or HTTP endpoint that the server's config file names.",
  create: edit,

  async describe(ref) {
    const read = () => lambda("GET", ["functions", ref.name, "configuration"]);
    const now = await read();
    const isUploaded = now.CodeSize > 0;
    return {
      actions: [
        button("Invoke", () => call(ref.name), { icon: "send" }),
        isUploaded && editButton(read, edit),
        isUploaded &&
          deleteButton(ref, "The function and its code are deleted for good.", () =>
            lambda("DELETE", ["functions", ref.name]),
          ),
      ],
      settings: section(
        "Settings",
        null,
        facts([
          ["Code", isUploaded ? `A zip of ${count(now.CodeSize)} bytes` : "Set by the server's flags or config file"],
          ["Runtime", now.Runtime],
          ["Handler", now.Handler],
          ["Timeout", duration(now.Timeout)],
          ["Dead-letter queue", resourceLink(now.DeadLetterConfig?.TargetArn)],
          ["Description", now.Description],
          ["Role", now.Role],
        ]),
      ),
    };
  },

  charts({ name }) {
    const of = { namespace: "AWS/Lambda", dimensions: { FunctionName: name } };
    return [
      { ...of, title: "Invocations", statistic: "Sum", series: { Invocations: "Invocations" } },
      { ...of, title: "Duration, in milliseconds", statistic: "Average", series: { Average: "Duration" } },
      { ...of, title: "Failures", statistic: "Sum", isBad: true, series: { Errors: "Errors", Throttles: "Throttles" } },
    ];
  },
};
