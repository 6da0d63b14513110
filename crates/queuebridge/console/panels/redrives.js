// Starts a queue's redrives and follows them. They run on the server, so leaving the page stops none.

import { control } from "../api/services.js";
import { refresh, repeat } from "../model/world.js";
import { h, update } from "../ui/dom.js";
import { askForm, optionalNumber } from "../ui/form.js";
import { count, plural } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { messageOf } from "../ui/toast.js";
import { button, notice } from "../ui/widgets.js";

const POLL_MS = 400;

/** @typedef {{what: string, count: number}} Tally */
/**
 * @typedef {object} Job
 * @property {string} id
 * @property {"running" | "completed" | "cancelled" | "failed"} status
 * @property {string | null} failure
 * @property {boolean} dry_run
 * @property {number} total
 * @property {number} scanned
 * @property {number} redriven
 * @property {Tally[]} sent
 * @property {Tally[]} left
 */

/** @param {Job} job */
function outcome({ status, failure, dry_run, redriven, sent, left }) {
  const moved = plural(dry_run ? sent.reduce((sum, tally) => sum + tally.count, 0) : redriven, "message");
  const title = dry_run
    ? `A redrive would send ${moved} back.`
    : `${status === "cancelled" ? "Cancelled after" : "Redrove"} ${moved}.`;
  return notice(
    failure ? "bad" : left.length ? "warn" : "good",
    h("strong", {}, title),
    failure && h("p", {}, failure),
    sent.map(({ what, count: size }) =>
      h("p", { class: "inline" }, `${count(size)} to`, what.startsWith("arn:") ? resourceLink(what) : what),
    ),
    left.map(({ what, count: size }) => h("p", {}, `${count(size)} left in the queue: ${what}`)),
  );
}

/** @param {import("../model/arn.js").Ref} ref @param {AbortSignal} signal @param {() => unknown} onEnd */
export function redrives({ arn: queue }, signal, onEnd) {
  /** The running one. @type {string | undefined} */
  let id;
  const [progress, tally, result] = [
    h("progress", { "aria-label": "Redrive" }),
    h("span"),
    h("div", { role: "status", tabindex: -1 }),
  ];
  const cancel = button("Cancel", async () => show(await control("/redrive/cancel", { queue, id })));
  const running = h(
    "div",
    { class: "card progress", hidden: true },
    h("strong", {}, "Redriving"),
    progress,
    tally,
    cancel,
  );

  /** @param {Job} job */
  const show = async (job) => {
    id = job.status === "running" ? job.id : undefined;
    running.hidden = !id;
    Object.assign(progress, { max: Math.max(1, job.total), value: job.scanned });
    update(tally, `${count(job.scanned)} of ${count(job.total)}`);
    update(result, !id && outcome(job));
    if (id) return;
    await Promise.all([onEnd(), refresh()]);
    // The button that started it has gone with its messages.
    if (document.activeElement === document.body) result.focus();
  };
  /** @param {(job: Job) => boolean} isWanted */
  const follow = async (isWanted) => {
    try {
      const job = (await control("/redrive/list", { queue })).find(isWanted);
      if (job) await show(job);
    } catch (error) {
      // A key that may only read has no redrive to follow.
      if (id) update(result, notice("bad", messageOf(error)));
    }
  };
  follow(({ status }) => status === "running");
  repeat(async () => id && follow((job) => job.id === id), POLL_MS, signal);

  /** @param {object} selection @param {object} [options] */
  const start = async (selection, options) => {
    await show(await control("/redrive/start", { queue, selection, ...options }));
    element.scrollIntoView({ block: "nearest" });
  };
  const ask = () =>
    askForm(
      "Redrive all",
      "Redrive",
      [
        {
          name: "rate",
          label: "Rate limit, per second",
          type: "number",
          placeholder: "No limit",
          hint: "Each goes back to its source queue, or to the one target that failed.",
        },
        { name: "dry", label: "Only show what would happen", type: "checkbox" },
      ],
      ({ rate, dry }) => start({}, { rate: optionalNumber(rate), dry_run: !!dry }),
    );
  const element = h("div", { class: "redrives" }, running, result);
  return { element, start, ask };
}
