// Chooses what to draw of a graph that may be too large to take in.

import { world } from "../model/world.js";

/** @import { Resource } from "../model/world.js" */

/**
 * Each seed in turn with what lies upstream and downstream of it, nearest first, until there are `limit`.
 * @param {Resource[]} seeds @param {number} limit @param {number} [steps] How far to go from a seed.
 */
export function withLineage(seeds, limit, steps = Number.POSITIVE_INFINITY) {
  const directions = /** @type {const} */ ([
    ["to", "from"],
    ["from", "to"],
  ]).map(([near, far]) => {
    const edges = Map.groupBy(world.edges, (edge) => edge[near]);
    return { seen: new Set(), next: (/** @type {string} */ arn) => (edges.get(arn) ?? []).map((edge) => edge[far]) };
  });
  /** @type {Set<string>} */
  const all = new Set();
  for (const seed of seeds) {
    for (const { seen, next } of directions) {
      let frontier = [seed.arn];
      for (let step = 0; step <= steps && frontier.length; step++) {
        frontier = [...new Set(frontier)].filter((arn) => !seen.has(arn));
        for (const arn of frontier) {
          seen.add(arn);
          all.add(arn);
        }
        frontier = frontier.flatMap(next);
      }
    }
  }
  return { arns: [...all].slice(0, limit), total: all.size };
}
