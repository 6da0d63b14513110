// Line icons on a grid of 16 by 16. They decorate a label and never stand in for one.

import { svg } from "./dom.js";

const PATHS = {
  map: "M1.5 6.5h4v3h-4zM10.5 2.5h4v3h-4zM10.5 10.5h4v3h-4zM5.5 8H8M10.5 4H8v8h2.5",
  queue: "M1.5 4.5h13v7h-13zM7.5 4.5v7M11 4.5v7",
  bus: "M1.5 8h13M4 8V3.5M8 8v4.5M12 8V3.5M3 3.5h2M7 12.5h2M11 3.5h2",
  rule: "M2 3h12L9.5 8.5V13l-3-1.5v-3z",
  pipe: "M2 3.5v9M14 3.5v9M2 5.5h12M2 10.5h12",
  mapping: "M2 8h8M7 5l3 3-3 3M13.5 3v10",
  function: "M4 2.5h2.5L12 13.5h1.5M8.5 6.5l-5 7",
  schedule: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM8 4.5V8l2.5 1.5",
  destination: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2zM2 8h12M8 2c-3 3-3 9 0 12M8 2c3 3 3 9 0 12",
  connection: "M5 8a3 3 0 1 0 0 6 3 3 0 0 0 0-6zM7.2 8.8L13.5 2.5M11 5l2 2",
  archive: "M2 3h12v3H2zM3 6v7h10V6M6.5 9h3",
  external: "M9 2.5h4.5V7M13.5 2.5L7.5 8.5M6.5 3.5h-4v10h10v-4",
  alert: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  inbox: "M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.5h3l1-1.5H14",
  trace: "M3.5 2v12M3.5 4H9M6.5 8H13M9 12h4.5",
  sandbox: "M6 2h4M6.5 2v4.5L2.5 13.5h11l-4-7V2M4.5 10.5h7",
  cluster: "M2.5 2.5h11v4.5h-11zM2.5 9h11v4.5h-11zM5 4.7v.1M5 11.2v.1",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zM10.5 10.5L14 14",
  check: "M3 8.5l3.5 3.5L13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  send: "M14 2L2 7l4.5 2.5L9 14zM14 2L6.5 9.5",
  redrive: "M3 3v4h4M3.3 7A5 5 0 1 1 4 11.5",
  copy: "M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3",
  theme: "M8 2a6 6 0 1 0 6 7 4.7 4.7 0 0 1-6-7z",
  chevron: "M6 4l4 4-4 4",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg(
    "svg",
    { class: `icon icon-${name}`, viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
