// A small line chart. Its legend sums up each line, and reads out the point under the pointer.

import { fill, h, svg } from "./dom.js";
import { compact, timeOfDay } from "./format.js";

/** The least of 1, 2, 5, 10, 20 and so on that is as large. @param {number} value */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(1, value)));
  return power * ([1, 2, 5].find((factor) => factor * power >= value) ?? 10);
}

/** @param {number} time */
const minuteOf = (time) => timeOfDay(time).slice(0, 5);

/** @param {{title: string, times: number[], lines: {label: string, values: number[]}[], isSum: boolean, isBad?: boolean}} chart */
export function lineChart({ title, times, lines, isSum, isBad }) {
  const [top, last] = [roundUp(Math.max(...lines.flatMap(({ values }) => values))), times.length - 1];
  const paths = lines.map(({ values }, index) => {
    const d = `M${values.map((value, x) => `${x} ${1 - value / top}`).join("L")}`;
    const tone = values.some(Boolean) ? `series-${index}` : "series-idle";
    return svg(
      "g",
      { class: tone },
      svg("path", { class: "area", d: `${d}V1H0z` }),
      svg("path", { class: "stroke", d }),
    );
  });
  const [legend, when, cursor] = [h("div", { class: "chart-legend" }), h("small"), svg("path", { class: "cursor" })];
  /** @param {number} [x] */
  const read = (x) => {
    /** @param {number[]} values */
    const summary = (values) => (isSum ? values.reduce((sum, value) => sum + value) : Math.max(...values));
    fill(
      legend,
      lines.map(({ label, values }, index) =>
        h(
          "span",
          { class: `series-${index}` },
          label,
          " ",
          h("strong", {}, compact(x === undefined ? summary(values) : values[x])),
        ),
      ),
    );
    fill(when, x === undefined ? (isSum ? "total" : "highest") : `at ${minuteOf(times[x])}`);
    cursor.setAttribute("d", x === undefined ? "" : `M${x} 0V1`);
  };
  /** @param {PointerEvent} event */
  const onpointermove = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    read(Math.min(last, Math.max(0, Math.round(((clientX - left) / width) * last))));
  };
  const frame = { viewBox: `0 0 ${last} 1`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const plot = svg(
    "svg",
    { ...frame, onpointermove, onpointerleave: () => read() },
    svg("path", { class: "grid", d: `M0 0H${last}M0 .5H${last}M0 1H${last}` }),
    paths.toReversed(),
    cursor,
  );
  read();
  return h(
    "figure",
    { class: `card chart ${isBad ? "failures" : ""}` },
    h("figcaption", {}, h("h3", {}, title), when),
    legend,
    h("div", { class: "plot" }, h("small", {}, compact(top)), plot),
    h(
      "div",
      { class: "axis" },
      [0, last >> 1, last].map((x) => h("small", {}, minuteOf(times[x]))),
    ),
  );
}
