// Charts of a resource's CloudWatch metrics.

import { cloudWatch } from "../api/services.js";
import { repeat, world } from "../model/world.js";
import { lineChart } from "../ui/chart.js";
import { fill, h } from "../ui/dom.js";
import { messageOf } from "../ui/toast.js";
import { notice, section, segmented } from "../ui/widgets.js";

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {string} namespace
 * @property {Record<string, string>} dimensions
 * @property {string} statistic
 * @property {Record<string, string | undefined>} series Each line's metric, by its label.
 * @property {boolean} [isBad]
 */

const REFRESH_MS = 10_000;
const POINTS = 60;
/** The seconds that a point covers, and so the length of the chart. @type {[number, string][]} */
const PERIODS = [
  [60, "1 hour"],
  [360, "6 hours"],
  [1440, "24 hours"],
];

let period = PERIODS[0][0];

/** @param {Chart[]} all */
async function draw(all) {
  const step = period;
  const start = (Math.floor(world.now / 1000 / step) + 1 - POINTS) * step;
  const MetricDataQueries = all.flatMap(({ namespace, dimensions, statistic, series }, chart) =>
    Object.values(series).map((MetricName, line) => {
      const Dimensions = Object.entries(dimensions).map(([Name, Value]) => ({ Name, Value }));
      return {
        Id: `m${chart}_${line}`,
        MetricStat: { Metric: { Namespace: namespace, MetricName, Dimensions }, Period: step, Stat: statistic },
      };
    }),
  );
  const { MetricDataResults } = await cloudWatch("GetMetricData", {
    MetricDataQueries,
    StartTime: start,
    EndTime: start + POINTS * step,
  });
  /** @param {string} id */
  const valuesOf = (id) => {
    const { Timestamps = [], Values = [] } = MetricDataResults.find((/** @type {any} */ { Id }) => Id === id) ?? {};
    const values = Array(POINTS).fill(0);
    for (const [index, time] of Timestamps.entries()) values[Math.floor((time - start) / step)] = Values[index];
    return values;
  };
  const times = Array.from({ length: POINTS }, (_, index) => (start + index * step) * 1000);
  return all.map(({ title, series, statistic, isBad }, chart) => {
    const lines = Object.keys(series).map((label, line) => ({ label, values: valuesOf(`m${chart}_${line}`) }));
    return lineChart({ title, times, lines, isSum: statistic === "Sum", isBad });
  });
}

/** @param {Chart[]} all @param {AbortSignal} signal */
export function charts(all, signal) {
  const grid = h("div", { class: "charts" });
  const reload = async () =>
    fill(grid, await draw(all).catch((error) => notice("muted", `No charts: ${messageOf(error)}`)));
  reload();
  repeat(async () => grid.matches(":hover") || reload(), REFRESH_MS, signal);
  const choice = segmented("Range", PERIODS, period, (seconds) => {
    period = seconds;
    reload();
  });
  return section("Activity", choice, grid);
}
