// The events that AWS would have dropped, by cause.

import { control } from "../api/services.js";
import { parseArn } from "../model/arn.js";
import { refresh, world } from "../model/world.js";
import { causeCard, joinCauses } from "../panels/cause.js";
import { code } from "../ui/code.js";
import { ask } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { count, dateAndTime, plural } from "../ui/format.js";
import { resourceLink, traceLink } from "../ui/resources.js";
import { openingRow, preview } from "../ui/rows.js";
import { badge, button, emptyState, facts, loading, notice, pageHeader, section } from "../ui/widgets.js";

/** Pages of up to 500 events that are read. */
const PAGES_MAX = 10;
const EVENTS_SHOWN = 100;
const CAUSES_SHOWN = 20;

/** @typedef {{rule?: string, target?: string, code?: string, id?: string}} Filter */

async function readEvents() {
  /** @type {any[]} */
  const events = [];
  let cursor;
  for (let pages = 0; pages < PAGES_MAX && cursor !== null; pages++) {
    const page = await control("/undelivered/list", { cursor });
    events.push(...page.events);
    cursor = page.next;
  }
  return { events, isPartial: cursor !== null };
}

/** @param {any} cause @returns {Filter} */
const filterFor = ({ source_arn, target_arn, error_code }) => ({
  rule: source_arn,
  target: target_arn,
  code: error_code,
});

/** @param {any} event @returns {import("../panels/cause.js").CauseGroup} */
const groupOf = ({ source_arn, target_arn, error_code, error_message, failed_at }) => ({
  cause: { source_arn, target_arn, error_code },
  count: 1,
  first_at: failed_at,
  last_at: failed_at,
  error_message,
});

/** @param {any} event @param {(filter: Filter) => unknown} redrive */
const row = (event, redrive) =>
  openingRow(
    [
      h("time", {}, dateAndTime(event.failed_at)),
      preview(event.event),
      h("span", { class: "faint" }, `to ${parseArn(event.target_arn).name}`),
      badge(event.error_code, "bad"),
    ],
    () => [
      code(event.event),
      facts([
        ["From", resourceLink(event.source_arn)],
        ["To", resourceLink(event.target_arn)],
        ["Error", event.error_message],
        ["Retries", event.retry_attempts],
        ["Its dead-letter queue refused it", event.dead_letter_error],
      ]),
      h(
        "div",
        { class: "actions" },
        button("Redrive this event", () => redrive({ ...filterFor(event), id: event.id }), { icon: "redrive" }),
        traceLink(event.id, "Trace this event"),
      ),
    ],
  );

/** @type {import("../router.js").Page} */
export const undeliveredPage = {
  path: "undelivered",
  title: "Undelivered",
  icon: "inbox",
  group: "Operate",
  tally: () => ({ count: world.undelivered ?? 0, isBad: true }),
  render() {
    const result = h("div", { role: "status" });
    /** @param {Filter} filter */
    const redrive = async (filter) => {
      let [sent, returned, cursor] = [0, 0, undefined];
      do {
        const page = await control("/undelivered/redrive", { filter, cursor });
        [sent, returned, cursor] = [sent + page.redriven, returned + page.returned, page.next];
        const title = h("strong", {}, `Redrove ${plural(sent - returned, "event")}${cursor ? " so far…" : "."}`);
        fill(
          result,
          notice(
            returned ? "warn" : "good",
            title,
            returned > 0 && h("p", {}, `${count(returned)} failed again at once, and went back to the list.`),
          ),
        );
      } while (cursor);
      await Promise.all([list.reload(), refresh()]);
    };
    const redriveAll = () =>
      ask(
        { title: "Redrive all?", label: "Redrive", submit: () => redrive({}) },
        h("p", {}, "Each event goes to the one target that failed, in whichever region that is."),
      );

    const list = loading(async () => {
      const { events, isPartial } = await readEvents();
      if (!events.length)
        return h(
          "div",
          { class: "card" },
          emptyState(
            "check",
            "Nothing is undelivered",
            "An event that fails with no dead-letter queue to take it is kept here for 14 days.",
          ),
        );
      const cards = joinCauses(events.map(groupOf))
        .slice(0, CAUSES_SHOWN)
        .map((group) =>
          causeCard(
            group,
            button(
              isPartial ? "Redrive these" : `Redrive ${count(group.count)}`,
              () => redrive(filterFor(group.cause)),
              { icon: "redrive", style: "primary" },
            ),
          ),
        );
      return [
        section(
          "Causes",
          button("Redrive all…", redriveAll),
          isPartial &&
            notice(
              "warn",
              `These are the causes of the oldest ${count(events.length)} events. A redrive covers the whole list.`,
            ),
          cards,
        ),
        section(
          events.length > EVENTS_SHOWN ? `The oldest ${EVENTS_SHOWN} events` : "Events",
          null,
          h(
            "ul",
            { class: "card rows" },
            events.slice(0, EVENTS_SHOWN).map((event) => row(event, redrive)),
          ),
        ),
      ];
    });
    return [
      pageHeader(
        "Undelivered",
        "Events that AWS would have dropped, from every region.",
        button("Refresh", list.reload),
      ),
      result,
      list,
    ];
  },
};
