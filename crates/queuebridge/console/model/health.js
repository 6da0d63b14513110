// How a resource is doing, in a few words.

import { compact, plural } from "../ui/format.js";

/** @import { Resource } from "./world.js" */
/** @typedef {{label: string, tone: import("../ui/widgets.js").Tone}} Health */

/** @type {Record<string, string>} */
const OFF = { pipe: "Stopped", destination: "Inactive", connection: "Deauthorized", function: "Throttled" };

/** @param {Resource} resource */
export const deadLettersIn = (resource) => (resource.deadLetterSources && resource.waiting) || 0;

/** What needs someone now is bad, and what has failed lately is a warning. @param {Resource} resource @returns {Health | undefined} */
export function health(resource) {
  if (resource.existence === "missing") return { label: "Does not exist", tone: "bad" };
  if (resource.problem) return { label: "Failing", tone: "bad" };
  if (deadLettersIn(resource)) return { label: plural(deadLettersIn(resource), "dead letter"), tone: "bad" };
  if (resource.isOff) return { label: OFF[`${resource.kind}`] ?? "Disabled", tone: "muted" };
  if (resource.isRetried) return { label: `${compact(resource.pending ?? 0)} to retry`, tone: "warn" };
  const failures = resource.givenUp || resource.failedAttempts;
  if (failures) return { label: `${compact(failures)} failed in 1 h`, tone: "warn" };
}

/** Higher is worse, and zero is well. @param {Resource} resource */
export const severity = (resource) => ({ bad: 2, warn: 1, muted: 0, good: 0 })[health(resource)?.tone ?? "good"];
