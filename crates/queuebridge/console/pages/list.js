// The list of one kind of resource.

import { openCreated } from "../kinds/shared.js";
import { severity } from "../model/health.js";
import { watch, world } from "../model/world.js";
import { h, update } from "../ui/dom.js";
import { figuresOf, shown } from "../ui/figures.js";
import { healthBadge, inSentence, KIND_LABELS, resourceLink } from "../ui/resources.js";
import { table } from "../ui/table.js";
import { button, emptyState, notice, pageHeader, searchBox } from "../ui/widgets.js";

/** @import { Resource } from "../model/world.js" */
/** @typedef {import("../ui/table.js").Column<Resource>} Column */

/** @type {Record<string, [title: string, member: "note" | "parent"][] | undefined>} */
const DETAILS = {
  rule: [["Event bus", "parent"]],
  schedule: [
    ["Group", "parent"],
    ["When", "note"],
  ],
  function: [["Runtime", "note"]],
  destination: [["Endpoint", "note"]],
  connection: [["Authorization", "note"]],
};

/** @param {string} kind @returns {Column[]} */
const columnsOf = (kind) => [
  { title: "Name", key: ({ name }) => name, cell: ({ arn }) => resourceLink(arn) },
  {
    title: "Status",
    key: (resource) => 2 - severity(resource),
    cell: (resource) => healthBadge(resource) ?? h("span", { class: "faint" }, "–"),
  },
  ...(DETAILS[kind] ?? []).map(([title, member]) => {
    /** @param {Resource} resource */
    const text = (resource) => resource[member] ?? "";
    return { title, key: text, cell: text };
  }),
  ...figuresOf(kind).map(
    (figure) =>
      /** @type {Column} */ ({
        title: figure.title,
        isNumber: true,
        key: (resource) => figure.of(resource) ?? -1,
        cell: (resource) => h("span", { class: !figure.of(resource) && "faint" }, shown(figure, resource)),
      }),
  ),
];

/** @param {import("../kinds/shared.js").Kind} kind @returns {import("../router.js").Page} */
export function listPage({ name, about, create }) {
  const { one, many } = KIND_LABELS[name];
  const all = () => [...world.resources.values()].filter(({ kind }) => kind === name);
  const nothing = () =>
    world.unlisted.includes(name)
      ? emptyState(
          "connection",
          `Your key may not list ${inSentence(many)}`,
          "Those that it may describe would appear here.",
        )
      : emptyState(name, `No ${inSentence(many)} yet`, about);

  return {
    path: name,
    title: many,
    icon: name,
    group: "Resources",
    tally: () => ({ count: all().length }),
    render({ signal }) {
      const [list, remark] = [table(columnsOf(name)), h("div")];
      let wanted = "";
      const draw = () => {
        const rows = all().filter((resource) => resource.name.toLowerCase().includes(wanted));
        list.show(rows);
        list.element.hidden = !rows.length;
        update(
          remark,
          !rows.length && h("div", { class: "card" }, wanted ? emptyState("search", "No name matches") : nothing()),
          world.truncated.includes(name) &&
            notice("warn", "There are more than the console lists. The AWS APIs reach all of them."),
        );
      };
      watch(draw, signal);
      const search = searchBox("Filter by name", (text) => {
        wanted = text.toLowerCase();
        draw();
      });
      const add = button(`Create ${inSentence(one)}`, () => openCreated(create()), { icon: "plus", style: "primary" });
      return [pageHeader(many, null, search, add), list.element, remark];
    },
  };
}
