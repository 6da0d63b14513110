// Every dead-letter queue, with what feeds it.

import { deadLettersIn } from "../model/health.js";
import { watch, world } from "../model/world.js";
import { resourceHref } from "../router.js";
import { h } from "../ui/dom.js";
import { count, duration } from "../ui/format.js";
import { healthBadge, kindIcon, resourceLink } from "../ui/resources.js";
import { table } from "../ui/table.js";
import { badge, emptyState, pageHeader } from "../ui/widgets.js";

/** @import { Resource } from "../model/world.js" */

const SOURCES_SHOWN = 3;

const queues = () =>
  [...world.resources.values()].filter(({ kind, deadLetterSources }) => kind === "queue" && deadLetterSources);

/** @param {Resource} queue */
function sources({ arn }) {
  const all = world.edges.filter(({ to, role }) => to === arn && role === "dead_letter").map(({ from }) => from);
  return h(
    "div",
    { class: "inline" },
    all.slice(0, SOURCES_SHOWN).map(resourceLink),
    all.length > SOURCES_SHOWN && `and ${count(all.length - SOURCES_SHOWN)} more`,
  );
}

/** @type {import("../ui/table.js").Column<Resource>[]} */
const COLUMNS = [
  {
    title: "Queue",
    key: ({ name }) => name,
    cell: (queue) =>
      h("a", { class: "resource", href: resourceHref(queue.arn, "dead-letters") }, kindIcon(queue), queue.name),
  },
  {
    title: "Status",
    key: (queue) => Number.MAX_SAFE_INTEGER - deadLettersIn(queue),
    cell: (queue) => healthBadge(queue) ?? (queue.waiting === 0 && badge("Empty", "good")),
  },
  { title: "From", key: ({ name }) => name, cell: sources },
  {
    title: "Oldest",
    isNumber: true,
    key: ({ oldestSeconds }) => oldestSeconds ?? -1,
    cell: ({ oldestSeconds }) => (oldestSeconds === undefined ? "–" : duration(oldestSeconds)),
  },
];

/** @type {import("../router.js").Page} */
export const deadLettersPage = {
  path: "dead-letters",
  title: "Dead letters",
  icon: "alert",
  group: "Operate",
  tally: () => ({ count: queues().reduce((sum, queue) => sum + deadLettersIn(queue), 0), isBad: true }),
  render({ signal }) {
    const list = table(COLUMNS, COLUMNS[1]);
    const empty = h(
      "div",
      { class: "card" },
      emptyState(
        "inbox",
        "No dead-letter queues",
        "Choose one for a queue or for a rule's target, and it appears here.",
      ),
    );
    watch(() => {
      const rows = queues();
      list.show(rows);
      [list.element.hidden, empty.hidden] = [!rows.length, rows.length > 0];
    }, signal);
    return [
      pageHeader("Dead letters", "Open a queue to see why its messages failed, and to send them back."),
      list.element,
      empty,
    ];
  },
};
