// The nodes, and the shards that each has.

import { control } from "../api/services.js";
import { repeat } from "../model/world.js";
import { h, update } from "../ui/dom.js";
import { table } from "../ui/table.js";
import { badge, emptyState, loading, notice, pageHeader } from "../ui/widgets.js";

const REFRESH_MS = 2000;

/** @type {Record<string, [label: string, tone: "good" | "warn"]>} */
const STATES = { starting: ["Starting", "warn"], serving: ["Serving", "good"], leaving: ["Leaving", "warn"] };

/** @type {import("../ui/table.js").Column<any>[]} */
const COLUMNS = [
  {
    title: "Node",
    key: ({ number }) => number,
    cell: ({ number, is_this_node }) => [`${number} `, is_this_node && h("span", { class: "faint" }, "(this one)")],
  },
  { title: "State", key: ({ state }) => state, cell: ({ state }) => badge(...STATES[state]) },
  { title: "Address", key: ({ address }) => address ?? "", cell: ({ address }) => address },
  { title: "Host", key: ({ host }) => host, cell: ({ host }) => host },
  { title: "Version", key: ({ version }) => version, cell: ({ version }) => version },
  { title: "Shards", key: ({ shards }) => shards.length, cell: ({ shards }) => shards.join(", ") || "None" },
];

const alone = () =>
  h(
    "div",
    { class: "card" },
    emptyState("cluster", "This server runs alone", "Nodes that are given the same PostgreSQL store form a cluster."),
  );

/** @type {import("../router.js").Page} */
export const clusterPage = {
  path: "cluster",
  title: "Cluster",
  icon: "cluster",
  group: "Operate",
  render: ({ signal }) => [
    pageHeader("Cluster", "Any node answers any request. Each shard's work runs on the node that has it."),
    loading(async () => {
      const first = await control("/cluster");
      if (!first.nodes.length) return alone();
      const [warning, nodes] = [h("div", { role: "status" }), table(COLUMNS)];
      /** @param {any} status */
      const show = (status) => {
        const waiting = status.unowned.join(", ");
        update(warning, waiting && notice("warn", `Shards that are waiting for a node: ${waiting}.`));
        nodes.show(status.nodes);
      };
      show(first);
      // The shell says when the server is away.
      repeat(() => control("/cluster").then(show, () => {}), REFRESH_MS, signal);
      return [warning, nodes.element];
    }),
  ],
};
