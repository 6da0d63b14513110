// The timeline of one event or message, and where it is now.

import { control } from "../api/services.js";
import { parseArn } from "../model/arn.js";
import { world } from "../model/world.js";
import { go, href, resourceHref } from "../router.js";
import { code } from "../ui/code.js";
import { fill, h } from "../ui/dom.js";
import { dateAndTime, duration, plural } from "../ui/format.js";
import { messageOf } from "../ui/toast.js";
import { badge, button, emptyState, loading, notice, pageHeader, section } from "../ui/widgets.js";
import { mismatchTable } from "./sandbox.js";

/** @import { Tone } from "../ui/widgets.js" */

/** By a step's kind or a copy's state. @type {Record<string, Tone | undefined>} */
const TONES = {
  delivered: "good",
  deleted: "good",
  sent: "good",
  redriven: "good",
  attempt_failed: "warn",
  retrying: "warn",
  withheld: "warn",
  dead_lettered: "bad",
  undelivered: "bad",
  expired: "bad",
  reported: "bad",
};
/** Of attempts in a row that failed alike, so many are shown at each end. */
const ALIKE_SHOWN = 2;

/** @param {any} step */
const likeness = ({ kind, id, resource, target, error_code, status }) =>
  kind === "attempt_failed" && `${[id, resource, target, error_code, status]}`;

/** A name that two of the resources share goes by the word before it. @param {string} summary @param {(string | null)[]} arns */
function withLinks(summary, arns) {
  const refs = arns.flatMap((arn) => (arn ? [parseArn(arn)] : [])).filter(({ kind }) => kind);
  const pieces = summary.split(/([\s,]+)/);
  return pieces.map((piece, index) => {
    const named = refs.filter(({ name }) => name === piece && !pieces[index + 2]?.startsWith(name));
    const ref = named.find(({ kind }) => kind === pieces[index - 2]) ?? named[0];
    return ref ? h("a", { href: resourceHref(ref.arn) }, piece) : piece;
  });
}

/** @param {any} step @param {any} first */
function stepItem(step, first) {
  const since = Date.parse(step.at) - Date.parse(first.at);
  const time = step === first ? dateAndTime(step.at) : `+${since < 1000 ? `${since} ms` : duration(since / 1000)}`;
  const error = [step.error_code, step.status && `HTTP ${step.status}`, step.error_message].filter(Boolean).join(" · ");
  const summary = withLinks(step.summary, [step.resource, ...step.rules, step.target, step.dead_letter_queue]);
  return h(
    "li",
    { class: TONES[step.kind] },
    h("time", { title: step.at }, time),
    h("div", {}, h("p", {}, summary), step.error_code && h("p", { class: "error-text" }, error)),
  );
}

/** @param {any[]} steps */
function timeline(steps) {
  /** @type {any[][]} */
  const runs = [];
  for (const [index, step] of steps.entries()) {
    if (index && likeness(step) && likeness(step) === likeness(steps[index - 1])) runs[runs.length - 1].push(step);
    else runs.push([step]);
  }
  const items = runs.flatMap((run) => {
    const all = run.map((step) => stepItem(step, steps[0]));
    const hidden = all.slice(ALIKE_SHOWN, -ALIKE_SHOWN);
    if (hidden.length < 2) return all;
    const reveal = button(`Show ${plural(hidden.length, "more attempt")} like these`, () => gap.replaceWith(...hidden));
    const gap = h("li", {}, h("time"), h("div", {}, reveal));
    return [...all.slice(0, ALIKE_SHOWN), gap, ...all.slice(-ALIKE_SHOWN)];
  });
  return h("ol", { class: "card timeline" }, items);
}

/** @param {{state: string, summary: string, resource: string}} copy */
function whereabouts({ state, summary, resource }) {
  const mend =
    state === "undelivered" ? href("undelivered") : state === "dead_lettered" && resourceHref(resource, "dead-letters");
  return h(
    "li",
    {},
    badge(
      state.replaceAll("_", " ").replace(/^./, (first) => first.toUpperCase()),
      TONES[state] ?? "muted",
    ),
    h("span", {}, withLinks(summary, [resource])),
    mend && h("a", { class: "button", href: mend }, "Mend and redrive"),
  );
}

/** @param {string} id */
function ruleCheck(id) {
  const rules = [...world.resources.values()].filter(({ kind }) => kind === "rule");
  const answer = h("div", { class: "stack", role: "status" });
  const onchange = async () => {
    if (!choice.value) return fill(answer);
    try {
      const [check] = (await control("/trace", { id, rule: choice.value })).rule_checks;
      fill(
        answer,
        notice(check.reason === "matched" ? "good" : "warn", `${check.summary}.`),
        mismatchTable(check.mismatches),
      );
    } catch (error) {
      fill(answer, notice("bad", messageOf(error)));
    }
  };
  const choice = h(
    "select",
    { "aria-label": "Rule", onchange },
    h("option", { value: "" }, "Choose a rule"),
    rules.map(({ arn, name, parent }) => h("option", { value: arn }, `${name} (${parent})`)),
  );
  return section("Why did a rule not match?", choice, answer);
}

/** @param {string} id */
async function trace(id) {
  const { steps, now, event, successes_since, may_lack_successes, is_cut_short } = await control("/trace", { id });
  const since = dateAndTime(successes_since);
  if (!steps.length)
    return h(
      "div",
      { class: "card" },
      emptyState(
        "search",
        "Nothing is on record for this id",
        `It has no failure, and no success since ${since}. Earlier successes have been dropped.`,
      ),
    );
  return [
    now.length > 0 && section("Where it is now", null, h("ul", { class: "card whereabouts" }, now.map(whereabouts))),
    section(
      "Timeline",
      null,
      may_lack_successes && notice("muted", `Successes before ${since} have been dropped. Failures are kept.`),
      timeline(steps),
      is_cut_short && notice("warn", "There are more steps than one trace shows."),
    ),
    event && ruleCheck(id),
    event &&
      section("Event", h("a", { href: href("sandbox", undefined, { event }) }, "Try in the sandbox"), code(event)),
  ];
}

/** @type {import("../router.js").Page} */
export const tracePage = {
  path: "trace",
  title: "Trace",
  icon: "trace",
  group: "Operate",
  render({ subject: id }) {
    const label = "Event id or message id";
    const input = h("input", {
      value: id,
      placeholder: label,
      "aria-label": label,
      required: true,
      spellcheck: "false",
      autofocus: !id,
    });
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      go(href("trace", input.value.trim()));
    };
    return [
      pageHeader("Trace", "Follows one event or message across rules, queues and pipes."),
      h("form", { class: "lookup", onsubmit }, input, h("button", { class: "button primary" }, "Trace")),
      id
        ? loading(() => trace(id))
        : h(
            "div",
            { class: "card" },
            emptyState(
              "trace",
              "Where did my event go?",
              "Paste the id that PutEvents or SendMessage gave, or open an event in a bus's live tail.",
            ),
          ),
    ];
  },
};
