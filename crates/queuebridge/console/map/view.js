// Draws resources and their connections. Boxes are links, and move only when the graph's shape changes.

import { parseArn } from "../model/arn.js";
import { health } from "../model/health.js";
import { world } from "../model/world.js";
import { fill, h, styled, svg, update } from "../ui/dom.js";
import { compact, rate } from "../ui/format.js";
import { bestHref, displayName, kindIcon, kindLabel } from "../ui/resources.js";
import { BOX_HEIGHT, layOut } from "./layout.js";

/** @import { Edge, Resource } from "../model/world.js" */
/** @import { Point } from "./layout.js" */

/** Below this, text cannot be read, and scrolling serves better. */
const FIT_MIN = 0.7;
const PADDING = 24;
const TURN = 22;
const BOX_WIDTH = { least: 154, most: 250, perCharacter: 8.4 };
/** @type {Record<string, Point | undefined>} */
const ARROWS = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

/** From the right edge of the first box to the left edge of the last, with an arrowhead. @param {Point[]} points @param {number} boxWidth */
function curve(points, boxWidth) {
  const [first, last] = [points[0], points[points.length - 1]];
  const isLoop = last.x <= first.x;
  let [x, y] = [first.x + boxWidth, first.y];
  let path = `M${x} ${y}`;
  /** @param {number} toX @param {number} toY @param {number} turn How far to swing out, where the line turns round. */
  const bend = (toX, toY, turn) => {
    const middle = (x + toX) / 2 + turn;
    path += `C${middle} ${y} ${middle} ${toY} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  };
  for (const [index, passed] of points.slice(1, -1).entries()) {
    bend(isLoop ? passed.x + boxWidth : passed.x, passed.y, isLoop && index === 0 ? TURN : 0);
    bend(isLoop ? passed.x : passed.x + boxWidth, passed.y, 0);
  }
  bend(last.x - 6, last.y, isLoop ? -TURN : 0);
  return [svg("path", { class: "line", d: path }), svg("path", { class: "head", d: `M${last.x - 1} ${y}l-6 -3.5v7z` })];
}

/** Wide enough for the longest name, within reason. @param {string[]} arns */
function widthFor(arns) {
  const longest = Math.max(...arns.map((arn) => displayName(parseArn(arn)).length));
  return Math.min(BOX_WIDTH.most, Math.max(BOX_WIDTH.least, Math.round(longest * BOX_WIDTH.perCharacter)));
}

/** @param {HTMLAnchorElement} box @param {Resource} resource */
function paintBox(box, resource) {
  const state = health(resource);
  const [kind, name] = [kindLabel(resource), displayName(resource)];
  const line =
    state?.label ?? (resource.waiting === undefined ? resource.note : `${compact(resource.waiting)} waiting`);
  const traffic = resource.perMinute ? rate(resource.perMinute) : undefined;
  box.dataset.tone = state?.tone ?? "";
  box.dataset.existence = resource.existence;
  box.title = `${kind} ${name}`;
  box.ariaLabel = [box.title, line, traffic].filter(Boolean).join(", ");
  if (resource.kind) box.href = bestHref(resource);
  const caption = h(
    "small",
    { class: "caption" },
    kindIcon(resource),
    h("span", {}, kind.replace("Dead-letter queue", "DLQ")),
    traffic,
  );
  update(box, caption, h("strong", {}, name), line && h("small", {}, line));
}

/** @param {Edge} edge */
function lineClass({ from, to, role }) {
  const [source, target] = [world.nodes.get(from), world.nodes.get(to)];
  // A queue does not count what it gives up, so it is to blame only if nothing else can be.
  const hasGivenUp = source?.givenUp || target?.deadLetterSources === 1;
  const isBad = target?.existence === "missing" || (role === "dead_letter" && target?.waiting && hasGivenUp);
  const isBusy =
    role !== "dead_letter" && source?.perMinute && target?.perMinute !== 0 && !source.isOff && !target?.isOff;
  return `edge ${role} ${isBad ? "bad" : isBusy ? "busy" : ""}`;
}

/** The nearest box in a direction, where straying from it counts extra. @param {Map<string, Point>} points @param {Point} from @param {Point} way */
function nearest(points, from, way) {
  const ahead = [...points].map(([arn, { x, y }]) => {
    const [dx, dy] = [x - from.x, y - from.y];
    return { arn, along: dx * way.x + dy * way.y, astray: Math.abs(dx * way.y + dy * way.x) };
  });
  return ahead.filter(({ along }) => along > 0).sort((a, b) => a.along + 3 * a.astray - b.along - 3 * b.astray)[0]?.arn;
}

/** @param {AbortSignal} signal @param {string} [current] The resource whose page it is on. */
export function graphView(signal, current) {
  const canvas = h("div", { class: "canvas" });
  const element = h(
    "div",
    { class: "graph", role: "group", "aria-label": "Map. The arrow keys move between resources." },
    canvas,
  );
  /** @type {Map<string, HTMLAnchorElement>} */
  let boxes = new Map();
  /** @type {{edge: Edge, group: SVGGElement}[]} */
  let lines = [];
  /** @type {Map<string, Point>} */
  let points = new Map();
  /** @type {string[]} */
  let wanted = [];
  let [shape, fit, zoom] = ["", 1, 1];

  /** @param {string} [arn] */
  const highlight = (arn) => {
    for (const { edge, group } of lines) group.toggleAttribute("data-near", edge.from === arn || edge.to === arn);
  };
  /** The map is one stop for the Tab key. @param {string} arn */
  const makeStop = (arn) => {
    for (const [other, box] of boxes) box.tabIndex = other === arn ? 0 : -1;
  };
  /** @param {string} arn @param {Point} point @param {number} width */
  const newBox = (arn, point, width) => {
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      const way = !event.altKey && !event.metaKey && ARROWS[event.key];
      if (!way) return;
      event.preventDefault();
      boxes.get(nearest(points, point, way))?.focus();
    };
    const onfocus = () => [highlight(arn), makeStop(arn)];
    const listeners = {
      onkeydown,
      onfocus,
      onblur: () => highlight(),
      onmouseenter: () => highlight(arn),
      onmouseleave: () => highlight(),
    };
    const place = { left: point.x, top: point.y - BOX_HEIGHT / 2, width, height: BOX_HEIGHT };
    const box = h("a", { class: "box", "aria-current": arn === current && "true", ...listeners });
    return styled(box, Object.fromEntries(Object.entries(place).map(([name, pixels]) => [name, `${pixels}px`])));
  };
  /** @param {Edge[]} edges @param {number} room */
  const rebuild = (edges, room) => {
    const focused = [...boxes].find(([, box]) => box === document.activeElement)?.[0];
    const boxWidth = widthFor(wanted);
    const layout = layOut(wanted, edges, boxWidth, room);
    points = layout.boxes;
    boxes = new Map([...points].map(([arn, point]) => [arn, newBox(arn, point, boxWidth)]));
    lines = layout.lines.map(({ link, points }) => ({ edge: link, group: svg("g", {}, curve(points, boxWidth)) }));
    fit = Math.max(FIT_MIN, Math.min(1, room / layout.width));
    styled(canvas, { width: `${layout.width}px`, height: `${layout.height}px`, zoom: `${fit * zoom}` });
    fill(
      canvas,
      svg(
        "svg",
        { "aria-hidden": "true" },
        lines.map(({ group }) => group),
      ),
      [...boxes.values()],
    );
    makeStop(current ?? wanted[0]);
    const centre = points.get(current ?? "");
    if (centre) {
      const [x, y] = [centre.x + boxWidth / 2, centre.y].map((pixels) => pixels * fit + PADDING);
      element.scrollTo(x - element.clientWidth / 2, y - element.clientHeight / 2);
    }
    boxes.get(focused ?? "")?.focus({ preventScroll: true });
  };
  /** Flows come in the order of their first resources. @param {string[]} arns */
  const show = (arns) => {
    wanted = arns;
    const [among, room] = [new Set(arns), element.offsetWidth - 2 * PADDING];
    if (room <= 0) return;
    const edges = world.edges.filter(({ from, to }) => among.has(from) && among.has(to));
    const newShape = JSON.stringify([room, arns.toSorted(), edges]);
    if (newShape !== shape) rebuild(edges, room);
    shape = newShape;
    for (const resource of world.nodes.values()) {
      const box = boxes.get(resource.arn);
      if (box) paintBox(box, resource);
    }
    for (const { edge, group } of lines) group.setAttribute("class", lineClass(edge));
  };
  /** @param {number} factor */
  const zoomBy = (factor) => {
    zoom = Math.min(2, Math.max(0.3, zoom * factor));
    styled(canvas, { zoom: `${fit * zoom}` });
  };

  const sizes = new ResizeObserver(() => requestAnimationFrame(() => show(wanted)));
  sizes.observe(element);
  signal.addEventListener("abort", () => sizes.disconnect());
  return { element: styled(element, { padding: `${PADDING}px` }), show, zoomBy };
}
