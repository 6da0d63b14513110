// The resources of the chosen account and region with their present figures, kept fresh while the tab is visible.

import { ApiError } from "../api/client.js";
import { control } from "../api/services.js";
import { isHere, parseArn } from "./arn.js";
import { preferences } from "./preferences.js";

const REFRESH_MS = 2000;

/** @typedef {{from: string, to: string, role: "flow" | "enrichment" | "dead_letter"}} Edge */
/**
 * @typedef {object} Figures Each is absent where it does not apply, or the key may not see it.
 * @property {number} [waiting] Visible messages.
 * @property {number} [inFlight]
 * @property {number} [delayed]
 * @property {number} [oldestSeconds]
 * @property {number} [perMinute] What comes in.
 * @property {number} [failedAttempts] In the last hour.
 * @property {number} [givenUp] In the last hour.
 * @property {number} [pending] Deliveries to it that are under way or wait for a retry.
 * @property {string} [problem]
 */
/**
 * @typedef {object} Standing
 * @property {"present" | "missing" | "unknown"} existence What is elsewhere or hidden from the key is unknown.
 * @property {boolean} [isOff]
 * @property {string} [note]
 * @property {number} [deadLetterSources] How many resources name it as their dead-letter queue.
 * @property {boolean} [isRetried] Deliveries wait for it, and their rule has had failures.
 */
/** @typedef {import("./arn.js").Ref & Figures & Standing} Resource */

export const world = {
  /** Those that exist here. @type {Map<string, Resource>} */
  resources: new Map(),
  /** Those, and whatever else an edge ends at. @type {Map<string, Resource>} */
  nodes: new Map(),
  /** @type {Edge[]} */
  edges: [],
  /** The kinds that the key may not list. @type {string[]} */
  unlisted: [],
  /** The kinds that have more resources than the server lists. @type {string[]} */
  truncated: [],
  /** @type {[account: string, region: string][]} */
  scopes: [],
  /** Whether the key may see depths and rates. */
  hasFigures: false,
  /** Only the administrator is told. @type {number | undefined} */
  undelivered: undefined,
  /** The server's time, which a test clock may have moved. */
  now: Date.now(),
  /** Why the figures are stale or absent. @type {unknown} */
  error: undefined,
};

const changes = new EventTarget();
let [asked, answered] = [0, 0];

/** Calls `draw` now and after each refresh. @param {() => void} draw @param {AbortSignal} [signal] */
export function watch(draw, signal) {
  changes.addEventListener("change", draw, { signal });
  draw();
}

/** @param {any} map */
function takeMap(map) {
  const { unlisted, truncated, scopes, now } = map;
  Object.assign(world, { unlisted, truncated, scopes, now, resources: new Map() });
  for (const { arn, is_off, note } of map.nodes) {
    world.resources.set(arn, { ...parseArn(arn), existence: "present", isOff: is_off, note: note ?? undefined });
  }
  world.nodes = new Map(world.resources);
  // A destination can be named without the id at the end of its ARN.
  const destinations = [...world.resources.values()].filter(({ kind }) => kind === "destination");
  const fullArns = new Map(destinations.map(({ arn }) => [arn.replace(/\/[^/]*$/, ""), arn]));
  const edges = /** @type {Edge[]} */ (map.edges).map((edge) => ({ ...edge, to: fullArns.get(edge.to) ?? edge.to }));
  world.edges = [...new Map(edges.map((edge) => [JSON.stringify(edge), edge])).values()];
  for (const { from, to, role } of world.edges) {
    for (const ref of [from, to].filter((arn) => !world.nodes.has(arn)).map(parseArn)) {
      const wouldBeListed =
        ref.kind && isHere(ref) && !map.remote.includes(ref.arn) && ![...unlisted, ...truncated].includes(ref.kind);
      world.nodes.set(ref.arn, { ...ref, existence: wouldBeListed ? "missing" : "unknown" });
    }
    if (role === "dead_letter") note(to, { deadLetterSources: (world.nodes.get(to)?.deadLetterSources ?? 0) + 1 });
  }
}

/** @param {string} arn @param {Partial<Resource>} figures */
const note = (arn, figures) => Object.assign(world.nodes.get(arn) ?? {}, figures);

/** @param {any} status */
function takeStatus(status) {
  world.undelivered = status.undelivered ?? undefined;
  for (const [arn, { incoming, failures }] of Object.entries(status.activity)) {
    note(arn, { perMinute: incoming.per_second * 60, failedAttempts: failures.attempts, givenUp: failures.given_up });
  }
  for (const { arn, visible, in_flight, delayed, oldest_age_seconds } of status.queues) {
    note(arn, { waiting: visible, inFlight: in_flight, delayed, oldestSeconds: oldest_age_seconds ?? undefined });
  }
  for (const { arn, problem } of [...status.pipes, ...status.mappings]) note(arn, { problem: problem ?? undefined });
  for (const rule of status.rules) {
    const hasFailed = world.nodes.get(rule.arn)?.failedAttempts;
    for (const { arn, waiting } of rule.targets)
      note(arn, { pending: waiting ?? undefined, ...(hasFailed && waiting && { isRetried: true }) });
  }
}

/** A key that may not see the figures still sees its resources. @param {unknown} error */
function unlessDenied(error) {
  if (!(error instanceof ApiError && error.isDenied)) throw error;
}

export async function refresh() {
  const [turn, request] = [++asked, { region: preferences.region }];
  try {
    const [map, status] = await Promise.all([
      control("/map", request),
      control("/status", request).catch(unlessDenied),
    ]);
    if (turn < answered) return;
    answered = turn;
    takeMap(map);
    world.hasFigures = !!status;
    if (status) takeStatus(status);
    world.error = undefined;
  } catch (error) {
    world.error = error;
  }
  changes.dispatchEvent(new Event("change"));
}

/** @param {() => Promise<unknown>} action @param {number} milliseconds @param {AbortSignal} [signal] */
export async function repeat(action, milliseconds, signal) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (signal?.aborted) return;
    if (!document.hidden) await action();
  }
}

export const keepFresh = () => repeat(refresh, REFRESH_MS);
