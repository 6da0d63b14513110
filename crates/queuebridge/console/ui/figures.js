// The figures that each kind of resource has, for its list, its page and its box on the map.

import { world } from "../model/world.js";
import { count, duration, rate } from "./format.js";

/** @import { Resource } from "../model/world.js" */
/** @typedef {{title: string, of: (resource: Resource) => number | undefined, format: (value: number) => string}} Figure */

/** @param {string} title @returns {Figure} */
const traffic = (title) => ({ title, of: ({ perMinute }) => perMinute ?? 0, format: rate });
/** @type {Figure} */
const FAILED = { title: "Failed attempts in 1 h", of: ({ failedAttempts }) => failedAttempts ?? 0, format: count };
/** @type {Figure} */
const PENDING = { title: "Deliveries waiting", of: ({ pending }) => pending, format: count };

/** @type {Record<string, Figure[] | undefined>} */
const FIGURES = {
  queue: [
    { title: "Waiting", of: ({ waiting }) => waiting, format: count },
    { title: "In flight", of: ({ inFlight }) => inFlight, format: count },
    { title: "Delayed", of: ({ delayed }) => delayed, format: count },
    { title: "Oldest", of: ({ oldestSeconds }) => oldestSeconds, format: duration },
    traffic("Sent"),
  ],
  bus: [traffic("Events")],
  rule: [traffic("Matched"), FAILED, { title: "Given up in 1 h", of: ({ givenUp }) => givenUp ?? 0, format: count }],
  pipe: [traffic("Messages"), FAILED],
  mapping: [traffic("Messages"), FAILED],
  function: [traffic("Calls"), FAILED, PENDING],
  destination: [PENDING],
};

/** @param {string | undefined} kind */
export const figuresOf = (kind) => FIGURES[`${kind}`] ?? [];

/** @param {Figure} figure @param {Resource} resource */
export function shown({ of, format }, resource) {
  const value = world.hasFigures ? of(resource) : undefined;
  return value === undefined ? "–" : format(value);
}
