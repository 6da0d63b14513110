// The events of a bus as they arrive, newest first.

import { control } from "../api/services.js";
import { repeat } from "../model/world.js";
import { href } from "../router.js";
import { code } from "../ui/code.js";
import { fill, h } from "../ui/dom.js";
import { parseJson, plural, timeOfDay } from "../ui/format.js";
import { resourceLink, traceLink } from "../ui/resources.js";
import { openingRow, preview } from "../ui/rows.js";
import { messageOf } from "../ui/toast.js";
import { badge, debounced, emptyState, notice, searchBox } from "../ui/widgets.js";

const POLL_MS = 700;
const EVENTS_SHOWN = 100;

/** @param {{at: string, id: string, rules: string[], event: string | null}} entry */
function row({ at, id, rules, event }) {
  const envelope = parseJson(event ?? "") ?? {};
  const summary = [
    h("time", {}, timeOfDay(at)),
    h("strong", {}, envelope["detail-type"] ?? "Encrypted"),
    h("span", { class: "faint" }, envelope.source),
    preview(event ?? ""),
    rules.length ? badge(plural(rules.length, "rule"), "good") : badge("No match", "muted"),
  ];
  return openingRow(summary, () => [
    event && code(event),
    h(
      "div",
      { class: "inline" },
      rules.map(resourceLink),
      traceLink(id, "Trace this event"),
      event && h("a", { href: href("sandbox", undefined, { event }) }, "Try in the sandbox"),
    ),
  ]);
}

/** @param {import("../model/arn.js").Ref} ref @param {AbortSignal} signal */
export function tail({ arn: bus }, signal) {
  /** @type {{pattern?: string, cursor?: object}} */
  let reading = {};
  const [list, state] = [h("ul", { class: "rows" }), h("div", { role: "status" })];
  const pause = h("input", { type: "checkbox" });

  const poll = async () => {
    const mine = reading;
    try {
      const { events, cursor, has_more, has_gap } = await control("/tail", { bus, limit: EVENTS_SHOWN, ...mine });
      if (mine !== reading) return;
      if (!mine.cursor) fill(list);
      // On a bus that is faster than the page, it skips to the latest events.
      reading = { ...mine, cursor: has_more ? undefined : cursor };
      list.prepend(...events.toReversed().map(row));
      while (list.children.length > EVENTS_SHOWN) list.lastElementChild?.remove();
      const waiting =
        !list.children.length &&
        emptyState("bus", "Waiting for events", "They appear here as they are put on the bus.");
      fill(
        state,
        (has_more || has_gap) && notice("warn", "Events come faster than they are shown. A pattern narrows them down."),
        waiting,
      );
    } catch (error) {
      if (mine === reading) fill(state, notice("bad", messageOf(error)));
    }
  };
  poll();
  // An open event holds the list still, so that it can be read.
  repeat(async () => pause.checked || list.querySelector("details[open]") || poll(), POLL_MS, signal);
  const pollSoon = debounced(poll, 300);
  const filter = searchBox('Filter by a pattern, such as {"source": ["shop.orders"]}', (text) => {
    reading = { pattern: text || undefined };
    pollSoon();
  });
  return h(
    "div",
    { class: "card" },
    h("div", { class: "toolbar" }, filter, h("label", { class: "inline" }, pause, "Pause")),
    state,
    list,
    h("footer", { class: "more" }, "Newest first. The list holds still while an event is open."),
  );
}
