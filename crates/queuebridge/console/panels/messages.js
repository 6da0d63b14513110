// Browses and searches a queue's messages without receiving them.

import { control } from "../api/services.js";
import { code } from "../ui/code.js";
import { confirmDanger } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { count, dateAndTime, parseJson, plural } from "../ui/format.js";
import { traceLink } from "../ui/resources.js";
import { openingRow, preview } from "../ui/rows.js";
import { toast } from "../ui/toast.js";
import { badge, button, copyable, debounced, emptyState, errorState, facts, notice, searchBox } from "../ui/widgets.js";

const PAGE_MESSAGES = 50;
/** Calls for one page of a search. Each looks at up to 10,000 messages. */
const CALLS_MAX = 10;

/** @typedef {{cause?: object, redrive?: (selection: object) => Promise<unknown>, onDelete?: () => unknown}} Options */

/** @param {any} message @param {import("../ui/dom.js").Child} actions */
const details = (message, actions) => [
  message.problem ? notice("warn", message.problem) : code(message.body),
  facts([
    ["Message id", copyable(message.id, "id")],
    ["Sent", dateAndTime(message.sent_at)],
    ["Receives", message.receive_count],
    ["Visible at", message.visible_at && dateAndTime(message.visible_at)],
    ["Group", message.attributes.MessageGroupId],
    ...Object.entries(message.message_attributes).map(
      ([name, { value }]) => /** @type {[string, string]} */ ([name, value]),
    ),
  ]),
  h("div", { class: "actions" }, actions, traceLink(message.id, "Trace this message")),
];

/** @param {any} message */
const summary = ({ arrived_at, body, problem, state, cause }) => [
  h("time", {}, dateAndTime(arrived_at)),
  preview(body ?? problem),
  cause.error_code && badge(cause.error_code, "bad"),
  state !== "visible" && badge(state === "delayed" ? "Delayed" : "In flight", "muted"),
];

/** @param {import("../model/arn.js").Ref} ref @param {Options} [options] */
export function messages({ arn: queue }, { cause, redrive, onDelete } = {}) {
  /** @type {Map<HTMLInputElement, any>} */
  const shown = new Map();
  let search = { text: "", cursor: undefined, scanned: 0 };
  const chosen = () => [...shown].filter(([box]) => box.checked).map(([, message]) => message);

  /** @param {any[]} some */
  const remove = async (some) => {
    const submit = () => control("/messages/delete", { queue, handles: some.flatMap(({ handle }) => handle ?? []) });
    const done = await confirmDanger(
      `Delete ${plural(some.length, "message")}?`,
      "This cannot be undone.",
      "Delete",
      submit,
    );
    if (!done) return;
    const kept = some.length - done.value.deleted;
    toast(
      `Deleted ${plural(done.value.deleted, "message")}${kept ? `. The other ${count(kept)} are in flight, delayed or gone.` : ""}`,
      kept ? "bad" : "good",
    );
    await (onDelete ?? restart)();
  };
  /** @param {() => any[]} some @param {string} what */
  const actions = (some, what) => [
    redrive && button(`Redrive ${what}`, () => redrive({ ids: some().map(({ id }) => id) }), { icon: "redrive" }),
    button(`Delete ${what}`, () => remove(some()), { style: "danger" }),
  ];
  const noteChoice = () => {
    bulk.hidden = !chosen().length;
    all.checked = shown.size > 0 && chosen().length === shown.size;
  };
  /** @param {any} message */
  const row = (message) => {
    const box = h("input", { type: "checkbox", "aria-label": `Select message ${message.id}`, onchange: noteChoice });
    shown.set(box, message);
    return openingRow(
      summary(message),
      () =>
        details(
          message,
          actions(() => [message], "this message"),
        ),
      box,
    );
  };

  const load = async (mine = search) => {
    const { text } = mine;
    const selection = { cause, ...(text.startsWith("{") && parseJson(text) ? { pattern: text } : text && { text }) };
    const found = [];
    for (
      let calls = 0;
      calls < CALLS_MAX && found.length < PAGE_MESSAGES && mine.cursor !== null && mine === search;
      calls++
    ) {
      const page = await control("/peek", {
        queue,
        selection,
        cursor: mine.cursor,
        limit: PAGE_MESSAGES - found.length,
      });
      found.push(...page.found);
      Object.assign(mine, { cursor: page.next, scanned: mine.scanned + page.scanned });
    }
    return found;
  };
  /** @param {boolean} isFirst */
  const draw = async (isFirst) => {
    const mine = search;
    const found = await load().catch((error) => error);
    if (mine !== search) return;
    if (isFirst) shown.clear();
    if (isFirst) fill(list);
    if (Array.isArray(found)) list.append(...found.map(row));
    const nothing = mine.text ? emptyState("search", "No message matches") : emptyState("inbox", "The queue is empty");
    fill(state, Array.isArray(found) ? !shown.size && nothing : errorState(found, restart));
    fill(
      tally,
      shown.size < mine.scanned
        ? `${count(shown.size)} of ${count(mine.scanned)} searched`
        : plural(shown.size, "message"),
    );
    more.hidden = !mine.cursor;
    noteChoice();
  };
  const restart = () => {
    search = { text: search.text, cursor: undefined, scanned: 0 };
    return draw(true);
  };
  const restartSoon = debounced(restart);
  const chooseAll = () => {
    for (const box of shown.keys()) box.checked = all.checked;
    noteChoice();
  };

  const [list, state, tally] = [h("ul", { class: "rows" }), h("div"), h("span", { role: "status" })];
  const all = h("input", { type: "checkbox", "aria-label": "Select all that are shown", onchange: chooseAll });
  const bulk = h("div", { class: "actions", hidden: true }, actions(chosen, "selected"));
  const more = button("Show more", () => draw(false));
  const box = searchBox('Search by text, or by a pattern such as {"body": {"id": [7]}}', (text) => {
    search.text = text;
    restartSoon();
  });
  restart();
  return h(
    "div",
    { class: "card" },
    h("div", { class: "toolbar" }, all, box, bulk, button("Refresh", restart)),
    list,
    state,
    h("footer", { class: "more" }, h("span", {}, tally, ". Looking changes nothing."), more),
  );
}
