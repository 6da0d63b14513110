// Places the boxes of a graph in columns, so that its lines run from left to right and seldom cross.

export const BOX_HEIGHT = 70;
const GAP = { column: 42, row: 18, flow: 40 };
/** How often each box is moved towards its neighbours. */
const SWEEPS = 6;

/** @typedef {{from: string, to: string}} Link */
/** @typedef {{x: number, y: number}} Point */
/**
 * @typedef {object} Slot A box, or the room that a line takes on its way through a column.
 * @property {number} column
 * @property {number} height
 * @property {number} y Of its middle.
 * @property {Slot[]} before
 * @property {Slot[]} after
 */

/** The sets of ids that links join, in the order of their first ids. @template {Link} L @param {string[]} ids @param {L[]} links */
function flows(ids, links) {
  const leaders = new Map(ids.map((id) => [id, id]));
  /** @param {string} id @returns {string} */
  const leader = (id) => {
    const above = leaders.get(id) ?? id;
    if (above !== id) leaders.set(id, leader(above));
    return leaders.get(id) ?? id;
  };
  for (const { from, to } of links) leaders.set(leader(to), leader(from));
  const linksOf = Map.groupBy(links, (link) => leader(link.from));
  return [...Map.groupBy(ids, leader)].map(([first, ids]) => ({ ids, links: linksOf.get(first) ?? [] }));
}

/** Each id's column. A link that closes a loop is the only kind that does not lead to the right. @param {string[]} ids @param {Link[]} links */
function assignColumns(ids, links) {
  const [outgoing, fed] = [Map.groupBy(links, (link) => link.from), new Set(links.map((link) => link.to))];
  /** @param {string} id */
  const targets = (id) => (outgoing.get(id) ?? []).map((link) => link.to);
  /** @type {string[]} */
  const order = [];
  const seen = new Set();
  /** @param {string} id */
  const visit = (id) => {
    if (seen.has(id)) return;
    seen.add(id);
    targets(id).forEach(visit);
    order.unshift(id);
  };
  [...ids.filter((id) => !fed.has(id)), ...ids].forEach(visit);

  const columns = new Map(ids.map((id) => [id, 0]));
  /** @param {string} id */
  const column = (id) => columns.get(id) ?? 0;
  const placed = new Set();
  for (const id of order) {
    placed.add(id);
    for (const to of targets(id).filter((to) => !placed.has(to))) columns.set(to, Math.max(column(to), column(id) + 1));
  }
  for (const id of ids.filter((id) => !fed.has(id))) columns.set(id, Math.min(...targets(id).map(column)) - 1);
  return column;
}

/** Puts a column's slots as near to their `y` as they can be without overlapping. @param {Slot[]} slots */
function spread(slots) {
  slots.sort((a, b) => a.y - b.y);
  /** @type {{slots: Slot[], height: number, top: number}[]} */
  const stacks = [];
  for (const slot of slots) {
    let stack = { slots: [slot], height: slot.height + GAP.row, top: slot.y - slot.height / 2 };
    for (let above = stacks.at(-1); above && above.top + above.height > stack.top; above = stacks.at(-1)) {
      const joined = [...above.slots, ...stack.slots];
      const top = (above.top * above.slots.length + (stack.top - above.height) * stack.slots.length) / joined.length;
      stack = { slots: joined, height: above.height + stack.height, top };
      stacks.pop();
    }
    stacks.push(stack);
  }
  for (let { slots, top } of stacks) {
    for (const slot of slots) {
      slot.y = top + slot.height / 2;
      top += slot.height + GAP.row;
    }
  }
}

/** @param {Slot[]} slots */
function arrange(slots) {
  const columns = [...Map.groupBy(slots, (slot) => slot.column)].sort(([a], [b]) => a - b).map(([, slots]) => slots);
  columns.forEach(spread);
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const isForwards = sweep % 2 === 0;
    for (const column of isForwards ? columns : columns.toReversed()) {
      for (const slot of column) {
        const neighbours = isForwards ? slot.before : slot.after;
        if (neighbours.length) slot.y = neighbours.reduce((sum, { y }) => sum + y, 0) / neighbours.length;
      }
      spread(column);
    }
  }
}

/** @template {Link} L @param {{ids: string[], links: L[]}} flow */
function layOutFlow({ ids, links }) {
  const columnOf = assignColumns(ids, links);
  /** @type {Slot[]} */
  const slots = [];
  /** @param {number} column @param {number} height */
  const slot = (column, height) => slots[slots.push({ column, height, y: 0, before: [], after: [] }) - 1];
  const boxes = Object.fromEntries(ids.map((id) => [id, slot(columnOf(id), BOX_HEIGHT)]));
  const routes = links.map((link) => {
    const [from, to] = [boxes[link.from], boxes[link.to]];
    // A line that leads back also needs room beside its own ends.
    const isLoop = to.column <= from.column;
    const [first, last] = isLoop ? [to.column, from.column] : [from.column + 1, to.column - 1];
    const between = Array.from({ length: last - first + 1 }, (_, index) => slot(first + index, 0));
    const chain = isLoop ? [to, ...between, from] : [from, ...between, to];
    for (let index = 1; index < chain.length; index++) {
      if (!isLoop || index > 1) chain[index - 1].after.push(chain[index]);
      if (!isLoop || index < chain.length - 1) chain[index].before.push(chain[index - 1]);
    }
    return { link, route: isLoop ? chain.toReversed() : chain };
  });
  arrange(slots);
  return { boxes, routes, slots };
}

/**
 * Flows are stacked in the order of `ids`, and boxes without links fill rows below them. A point is the middle of a left edge.
 * @template {Link} L @param {string[]} ids @param {L[]} links @param {number} boxWidth @param {number} availableWidth
 */
export function layOut(ids, links, boxWidth, availableWidth) {
  /** @type {Map<string, Point>} */
  const boxes = new Map();
  /** @type {{link: L, points: Point[]}[]} */
  const lines = [];
  const [all, pitch] = [flows(ids, links), boxWidth + GAP.column];
  let [width, top] = [0, 0];
  for (const flow of all.filter((flow) => flow.links.length).map(layOutFlow)) {
    const shift = top - Math.min(...flow.slots.map((slot) => slot.y - slot.height / 2));
    /** @param {Slot} slot */
    const point = (slot) => ({ x: slot.column * pitch, y: slot.y + shift });
    for (const [id, slot] of Object.entries(flow.boxes)) boxes.set(id, point(slot));
    lines.push(...flow.routes.map(({ link, route }) => ({ link, points: route.map(point) })));
    width = Math.max(width, ...flow.slots.map((slot) => slot.column * pitch + boxWidth));
    top = Math.max(...flow.slots.map((slot) => slot.y + slot.height / 2)) + shift + GAP.flow;
  }
  const loosePitch = boxWidth + GAP.row;
  const perRow = Math.max(1, Math.floor((Math.max(width, availableWidth) + GAP.row) / loosePitch));
  for (const [index, { ids }] of all.filter((flow) => !flow.links.length).entries()) {
    const y = top + Math.floor(index / perRow) * (BOX_HEIGHT + GAP.row) + BOX_HEIGHT / 2;
    boxes.set(ids[0], { x: (index % perRow) * loosePitch, y });
  }
  const points = [...boxes.values(), ...lines.flatMap((line) => line.points)];
  return {
    boxes,
    lines,
    width: points.reduce((most, { x }) => Math.max(most, x + boxWidth), 0),
    height: points.reduce((most, { y }) => Math.max(most, y + BOX_HEIGHT / 2), 0),
  };
}
