// Tries a pattern and a template on an event as they are typed. The server answers, with the code that runs them.

import { control } from "../api/services.js";
import { code } from "../ui/code.js";
import { fill, h } from "../ui/dom.js";
import { optionalJson } from "../ui/form.js";
import { minified, plural, pretty } from "../ui/format.js";
import { messageOf } from "../ui/toast.js";
import { debounced, notice, pageHeader, segmented } from "../ui/widgets.js";

/** @typedef {Record<"event" | "pattern" | "paths" | "template", string>} Draft */
/** @typedef {{field: string, expected: string, found: string | null, in_other_element?: boolean}} Mismatch */

const ORDER = { id: "A-1042", total: 129.5, customer: { country: "DE" } };

/** They start as examples, and keep what was typed while other pages are visited. @type {Record<string, Draft>} */
const drafts = {
  rule: {
    event: pretty(
      JSON.stringify({
        version: "0",
        id: "6a7e8feb-b491-4cf7-a9f1-bf3703467718",
        "detail-type": "Order placed",
        source: "shop.orders",
        account: "000000000000",
        time: "2030-01-01T09:00:00Z",
        region: "us-east-1",
        resources: [],
        detail: ORDER,
      }),
    ),
    pattern: '{\n  "source": ["shop.orders"],\n  "detail": {\n    "total": [{"numeric": [">", 100]}]\n  }\n}',
    paths: '{"id": "$.detail.id", "total": "$.detail.total"}',
    template: '{"order": <id>, "text": "Worth <total>"}',
  },
  pipe: {
    event: pretty(
      JSON.stringify({
        messageId: "059f36b4-87a3-44ab-83d2-661975830a7d",
        body: ORDER,
        attributes: { ApproximateReceiveCount: "1" },
      }),
    ),
    pattern: '{\n  "body": {\n    "customer": {"country": ["DE", "FR"]}\n  }\n}',
    paths: "",
    template: '{"order": <$.body.id>, "message": <$.messageId>}',
  },
};
let dialect = "rule";

/** @param {Mismatch[]} mismatches */
export function mismatchTable(mismatches) {
  /** @param {Mismatch} mismatch */
  const line = ({ field, expected, found, in_other_element }) =>
    h(
      "tr",
      {},
      h("td", {}, h("code", { class: "error-text" }, field)),
      h("td", {}, h("code", {}, expected)),
      h(
        "td",
        {},
        found === null ? h("em", {}, "nothing") : h("code", {}, found),
        in_other_element && ", but no one array element matches every field",
      ),
    );
  const headings = ["Field", "The pattern wants", "The event has"].map((title) => h("th", { scope: "col" }, title));
  return (
    mismatches.length > 0 &&
    h(
      "div",
      { class: "card table" },
      h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, mismatches.map(line))),
    )
  );
}

/** @param {Mismatch[]} mismatches */
const verdict = (mismatches) =>
  mismatches.length
    ? [notice("warn", `No match, because of ${plural(mismatches.length, "field")}.`), mismatchTable(mismatches)]
    : notice("good", "The event matches.");

/** @param {Draft} draft */
async function attempt({ event, pattern, paths, template }) {
  const trial = { dialect, event, pattern: minified(pattern.trim()) || undefined, template: template || undefined };
  try {
    return await control("/sandbox", { ...trial, paths: optionalJson(paths, "The map of paths") });
  } catch (error) {
    return { ...(await control("/sandbox", { ...trial, template: undefined })), template_error: messageOf(error) };
  }
}

function bench() {
  const draft = drafts[dialect];
  const [ofEvent, ofPattern, ofTemplate] = [0, 1, 2].map(() => h("div", { class: "stack", role: "status" }));
  let latest = 0;
  const run = async () => {
    const turn = ++latest;
    const outcome = await attempt(draft).catch((error) => ({ event_error: messageOf(error) }));
    if (turn !== latest) return;
    const { event_error, pattern_error, template_error, mismatches, output } = outcome;
    fill(ofEvent, event_error && notice("bad", event_error));
    fill(ofPattern, pattern_error ? notice("bad", pattern_error) : mismatches && verdict(mismatches));
    fill(
      ofTemplate,
      template_error
        ? notice("bad", template_error)
        : typeof output === "string" && [h("h2", {}, "Output"), code(output)],
    );
  };
  const runSoon = debounced(run);
  /** @param {keyof Draft} name @param {string} label @param {number} rows */
  const editor = (name, label, rows) => {
    const oninput = () => {
      draft[name] = area.value;
      runSoon();
    };
    const area = h("textarea", { id: `sandbox-${name}`, rows, spellcheck: "false", oninput }, draft[name]);
    return h("div", { class: "field" }, h("label", { for: area.id }, label), area);
  };
  run();
  return [
    h("div", { class: "stack" }, editor("event", dialect === "rule" ? "Event" : "Record of a message", 26), ofEvent),
    h(
      "div",
      { class: "stack" },
      editor("pattern", "Pattern", 7),
      ofPattern,
      dialect === "rule" && editor("paths", "Paths", 2),
      editor("template", "Template", 3),
      ofTemplate,
    ),
  ];
}

/** @type {import("../router.js").Page} */
export const sandboxPage = {
  path: "sandbox",
  title: "Sandbox",
  icon: "sandbox",
  group: "Operate",
  render({ query }) {
    if (query.size) dialect = query.get("dialect") === "pipe" ? "pipe" : "rule";
    for (const name of /** @type {const} */ (["event", "pattern", "paths", "template"])) {
      const given = query.get(name);
      if (given !== null) drafts[dialect][name] = name === "template" ? given : pretty(given);
    }
    const columns = h("div", { class: "columns" }, bench());
    const choice = segmented(
      "Dialect",
      [
        ["rule", "Rule"],
        ["pipe", "Pipe"],
      ],
      dialect,
      (chosen) => {
        dialect = chosen;
        fill(columns, bench());
      },
    );
    return [
      pageHeader("Sandbox", "Try a pattern and a template as you type. Nothing is sent or saved.", choice),
      columns,
    ];
  },
};
