// A table that sorts by any column, and draws only the first rows of a long list.

import { fill, h, update } from "./dom.js";
import { count } from "./format.js";
import { button } from "./widgets.js";

const PAGE_ROWS = 100;
const ORDER = new Intl.Collator("en", { numeric: true });

/**
 * @template T
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: T) => import("./dom.js").Child} cell
 * @property {(row: T) => string | number} key
 * @property {boolean} [isNumber] Aligned to the right, and sorted from the largest.
 */

/** @template T @param {Column<T>[]} columns @param {Column<T>} [first] The column to sort by at first. */
export function table(columns, first = columns[0]) {
  /** @type {T[]} */
  let rows = [];
  let [sortedBy, direction, limit] = [first, 1, PAGE_ROWS];

  /** @param {T} a @param {T} b */
  const compare = (a, b) => {
    const [left, right] = [sortedBy.key(a), sortedBy.key(b)];
    return direction * (sortedBy.isNumber ? Number(left) - Number(right) : ORDER.compare(`${left}`, `${right}`));
  };
  /** @param {T} row */
  const line = (row) =>
    h(
      "tr",
      {},
      columns.map((column) => h("td", { class: column.isNumber && "number" }, column.cell(row))),
    );
  const draw = () => {
    update(body, rows.toSorted(compare).slice(0, limit).map(line));
    for (const [index, column] of columns.entries()) {
      headings[index].ariaSort = column !== sortedBy ? null : direction > 0 ? "ascending" : "descending";
    }
    footer.hidden = rows.length <= limit;
    fill(tally, `${count(limit)} of ${count(rows.length)}`);
  };
  /** @param {Column<T>} column */
  const sort = (column) => {
    direction = column === sortedBy ? -direction : column.isNumber ? -1 : 1;
    sortedBy = column;
    draw();
  };
  const showMore = () => {
    limit += PAGE_ROWS;
    draw();
  };

  const headings = columns.map((column) =>
    h(
      "th",
      { scope: "col", class: column.isNumber && "number" },
      h("button", { onclick: () => sort(column) }, column.title),
    ),
  );
  const [body, tally] = [h("tbody"), h("span")];
  const footer = h("footer", { class: "more" }, tally, button("Show more", showMore));
  const element = h(
    "div",
    { class: "card table" },
    h("table", {}, h("thead", {}, h("tr", {}, headings)), body),
    footer,
  );
  /** @param {T[]} given */
  const show = (given) => {
    rows = given;
    draw();
  };
  return { element, show };
}
