// A dead-letter queue's messages by cause, with the redrive of one cause or all.

import { control } from "../api/services.js";
import { fill, h } from "../ui/dom.js";
import { count, plural } from "../ui/format.js";
import { button, emptyState, loading, notice, section } from "../ui/widgets.js";
import { causeCard, joinCauses } from "./cause.js";
import { messages } from "./messages.js";
import { redrives } from "./redrives.js";

/** @import { CauseGroup } from "./cause.js" */

/** Pages of up to 10,000 messages that are counted, so that the page opens soon on any backlog. */
const PAGES_MAX = 10;
const CAUSES_SHOWN = 20;

/** @param {string} queue */
async function countCauses(queue) {
  /** @type {CauseGroup[]} */
  const groups = [];
  let [cursor, scanned] = [undefined, 0];
  for (let pages = 0; pages < PAGES_MAX && cursor !== null; pages++) {
    const page = await control("/causes", { queue, cursor });
    groups.push(...page.found);
    scanned += page.scanned;
    cursor = page.next;
  }
  return { groups: joinCauses(groups), scanned, isPartial: cursor !== null };
}

/** @param {import("../model/arn.js").Ref} ref @param {AbortSignal} signal */
export function deadLetters(ref, signal) {
  const jobs = redrives(ref, signal, () => causes.reload());
  const causes = loading(async () => {
    const { groups, scanned, isPartial } = await countCauses(ref.arn);
    if (!scanned)
      return h(
        "div",
        { class: "card" },
        emptyState("check", "No dead letters", "What fails for good appears here, grouped by cause."),
      );
    const list = h("div");
    /** @param {CauseGroup} [group] */
    const show = (group) => {
      const browser = messages(ref, { cause: group?.cause, redrive: jobs.start, onDelete: causes.reload });
      fill(
        list,
        section(group ? "Messages of this cause" : "Messages", group && button("Show all", () => show()), browser),
      );
      if (group) list.querySelector("input")?.focus();
    };
    show();
    /** @param {CauseGroup} group */
    const card = (group) =>
      causeCard(
        group,
        groups.length > 1 && button("Show", () => show(group)),
        group.cause.source_arn &&
          button(
            isPartial ? "Redrive these" : `Redrive ${count(group.count)}`,
            () => jobs.start({ cause: group.cause }),
            { icon: "redrive", style: "primary" },
          ),
      );
    return [
      section(
        "Causes",
        [button("Refresh", causes.reload), button("Redrive all…", jobs.ask)],
        isPartial &&
          notice(
            "warn",
            `These are the causes of the oldest ${count(scanned)} messages. A redrive covers the whole queue.`,
          ),
        groups.slice(0, CAUSES_SHOWN).map(card),
        groups.length > CAUSES_SHOWN &&
          h("p", { class: "faint" }, `And ${plural(groups.length - CAUSES_SHOWN, "smaller cause")}.`),
      ),
      list,
    ];
  });
  return [jobs.element, causes];
}
