// One cause of failed deliveries: what failed, why, and what to do about it.

import { admit, isOwnQueue } from "../kinds/shared.js";
import { parseArn } from "../model/arn.js";
import { world } from "../model/world.js";
import { resourceHref } from "../router.js";
import { h } from "../ui/dom.js";
import { count, dateAndTime } from "../ui/format.js";
import { resourceLink } from "../ui/resources.js";
import { toast } from "../ui/toast.js";
import { button } from "../ui/widgets.js";

/**
 * @typedef {object} CauseGroup
 * @property {{source_arn: string | null, target_arn: string | null, error_code: string | null}} cause
 * @property {number} count
 * @property {string} first_at
 * @property {string} last_at
 * @property {string | null} error_message That of the last.
 */

const ADVICE = new Map(
  Object.entries({
    NO_PERMISSIONS: "A policy or the endpoint refused the call. Allow it, or correct the credentials.",
    FAILED_TO_ASSUME_ROLE: "The role or the key behind it is gone. Save the target again with a role that works.",
    NO_RESOURCE: "The target was not found. Create it, or correct its address.",
    INVALID_PARAMETER: "The target rejected the request. Correct its input or its parameters.",
    INVALID_JSON: "The template made no valid JSON of the event. Try it in the sandbox.",
    THROTTLING: "The target took calls too slowly. Raise its rate, or allow a longer age.",
  }),
);

/** Adds later groups to those of the same cause. @param {CauseGroup[]} groups @returns {CauseGroup[]} The largest first. */
export function joinCauses(groups) {
  const alike = Map.groupBy(groups, ({ cause }) => JSON.stringify(cause)).values();
  const joined = [...alike].map((same) =>
    same.reduce((sum, next) => ({ ...next, first_at: sum.first_at, count: sum.count + next.count })),
  );
  return joined.sort((a, b) => b.count - a.count);
}

/** @param {CauseGroup["cause"]} cause */
function explain({ source_arn, error_code }) {
  if (error_code)
    return [error_code, ADVICE.get(error_code) ?? "The target kept failing. Mend it, or allow more retries."];
  if (source_arn)
    return ["Received too often", "No consumer deleted them in time. A message's trace shows each attempt."];
  return ["Not dead letters", "They were sent straight to this queue, so they have nowhere to go back to."];
}

/** @param {CauseGroup["cause"]} cause */
function remedy({ source_arn: source, target_arn: target, error_code }) {
  const { kind } = parseArn(source ?? "");
  if (!source || !target || !kind) return undefined;
  // Any sender can write a cause into a message's attributes, so that alone must not open a queue to a rule.
  const isTarget = world.edges.some(({ from, to, role }) => from === source && to === target && role === "flow");
  if (error_code === "NO_PERMISSIONS" && kind === "rule" && isTarget && isOwnQueue(target, source)) {
    return button(
      "Allow the rule to send",
      async () => (await admit(target, source)) && toast("The queue's policy already allows it"),
    );
  }
  const missing = world.nodes.get(target);
  if (missing?.existence === "missing") {
    return h("a", { class: "button", href: resourceHref(target) }, `Create the ${missing.kind}`);
  }
  const isAtTarget = world.resources.get(target)?.kind === "destination" && error_code !== "INVALID_JSON";
  return h(
    "a",
    { class: "button", href: resourceHref(isAtTarget ? target : source) },
    isAtTarget ? "Open the destination" : `Open the ${kind}`,
  );
}

/** @param {CauseGroup} group @param {...import("../ui/dom.js").Child} actions */
export function causeCard({ cause, count: size, first_at, last_at, error_message }, ...actions) {
  const [title, advice] = explain(cause);
  const [first, last] = [first_at, last_at].map(dateAndTime);
  return h(
    "article",
    { class: "card cause", "aria-label": title },
    h("strong", { class: "cause-count" }, count(size)),
    h(
      "div",
      { class: "cause-text" },
      h(
        "div",
        { class: "inline" },
        h("h3", {}, title),
        resourceLink(cause.source_arn),
        cause.source_arn && cause.target_arn && "→",
        resourceLink(cause.target_arn),
      ),
      error_message && h("p", { class: "error-text" }, error_message),
      h("p", {}, advice),
      h("small", {}, first === last ? first : `${first} to ${last}`),
    ),
    h("div", { class: "actions" }, remedy(cause), ...actions),
  );
}
