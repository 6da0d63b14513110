// The home page: what needs attention, above the live map.

import { queue } from "../kinds/queue.js";
import { openCreated } from "../kinds/shared.js";
import { withLineage } from "../map/selection.js";
import { graphView } from "../map/view.js";
import { deadLettersIn, health, severity } from "../model/health.js";
import { preferences } from "../model/preferences.js";
import { watch, world } from "../model/world.js";
import { href } from "../router.js";
import { h, update } from "../ui/dom.js";
import { count, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { bestHref, displayName, inSentence, kindLabel } from "../ui/resources.js";
import { button, emptyState, pageHeader, searchBox, segmented } from "../ui/widgets.js";

/** @import { Resource } from "../model/world.js" */

/** Boxes that are drawn at first, and then at each press of "Show more". */
const BOXES_STEP = 200;
const ALERTS_MAX = 4;
const ZOOM_STEP = 1.25;

/** @param {string} address @param {string} tone @param {string} title @param {string} where */
const alert = (address, tone, title, where) =>
  h(
    "a",
    { class: `alert ${tone}`, href: address },
    icon("alert"),
    h("span", {}, h("strong", {}, title), " ", h("small", {}, where)),
    icon("chevron"),
  );

/** @param {Resource[]} resources */
function alerts(resources) {
  const pressing = resources.filter((resource) => severity(resource) > 1 || resource.isRetried);
  pressing.sort((a, b) => severity(b) - severity(a) || deadLettersIn(b) - deadLettersIn(a));
  const all = pressing.slice(0, ALERTS_MAX).map((resource) => {
    const { label, tone } = health(resource) ?? { label: "", tone: "" };
    return alert(
      bestHref(resource),
      tone,
      label,
      `${deadLettersIn(resource) ? "in" : inSentence(kindLabel(resource))} ${displayName(resource)}`,
    );
  });
  if (world.undelivered)
    all.unshift(
      alert(href("undelivered"), "bad", plural(world.undelivered, "undelivered event"), "kept for a redrive"),
    );
  return all.slice(0, ALERTS_MAX);
}

function nothingYet() {
  const elsewhere = world.scopes.filter(
    ([account, region]) => account !== preferences.account || region !== preferences.region,
  );
  const text = elsewhere.length
    ? `There are resources in ${[...new Set(elsewhere.map(([account, region]) => (account === preferences.account ? region : `${region} of ${account}`)))].slice(0, 3).join(", ")}. The button at the foot of the navigation leads there.`
    : "Queues, rules and pipes appear as you create them, here or with any SDK.";
  return emptyState(
    "map",
    `Nothing to show in ${preferences.region}`,
    text,
    button("Create queue", () => openCreated(queue.create()), { style: "primary" }),
  );
}

const legend = () =>
  h(
    "div",
    { class: "legend" },
    h("span", { class: "flow" }, "Delivers"),
    h("span", { class: "enrichment" }, "Enriches"),
    h("span", { class: "dead_letter" }, "Dead letters"),
  );

/** @type {import("../router.js").Page} */
export const mapPage = {
  path: "map",
  title: "Map",
  icon: "map",
  group: "Operate",
  render({ signal }) {
    const filter = { text: "", isTroubleOnly: false, limit: BOXES_STEP };
    /** @param {Partial<typeof filter>} changes */
    const narrow = (changes) => draw(Object.assign(filter, changes));
    const graph = graphView(signal);
    const [attention, empty, tally] = [
      h("nav", { class: "alerts", "aria-label": "Needs attention" }),
      h("div"),
      h("span", { role: "status" }),
    ];
    const more = button("Show more", () => narrow({ limit: filter.limit + BOXES_STEP }));

    const draw = ({ text, isTroubleOnly, limit } = filter) => {
      const linked = new Set(world.edges.flatMap(({ from, to }) => [from, to]));
      /** @param {Resource} resource */
      const isPartOfFlow = ({ arn, kind, name }) =>
        linked.has(arn) || !(kind === "connection" || (kind === "bus" && name === "default"));
      /** @param {Resource} resource */
      const weight = (resource) => 2 * severity(resource) + Number(linked.has(resource.arn));
      const all = [...world.nodes.values()].filter(isPartOfFlow).sort((a, b) => weight(b) - weight(a));
      const seeds = all.filter(
        (resource) => resource.name.toLowerCase().includes(text) && (!isTroubleOnly || severity(resource)),
      );
      const { arns, total } = withLineage(seeds, limit);
      update(attention, alerts(all));
      update(
        empty,
        !all.length
          ? nothingYet()
          : !total && (text ? emptyState("search", "No name matches") : emptyState("check", "Nothing is failing")),
      );
      graph.element.hidden = !total;
      graph.show(arns);
      more.hidden = total <= limit;
      update(
        tally,
        total > limit ? `${count(limit)} of ${count(total)} resources, failing ones first` : plural(total, "resource"),
      );
    };
    watch(() => draw(), signal);

    return h(
      "div",
      { class: "map-page" },
      pageHeader(
        "Map",
        "How events and messages flow, with live rates and depths.",
        searchBox("Filter by name", (text) => narrow({ text: text.toLowerCase() })),
        segmented(
          "Show",
          [
            [false, "All"],
            [true, "Failing"],
          ],
          false,
          (isTroubleOnly) => narrow({ isTroubleOnly }),
        ),
      ),
      attention,
      h(
        "div",
        { class: "card map" },
        graph.element,
        empty,
        h(
          "footer",
          {},
          legend(),
          h(
            "div",
            { class: "actions" },
            tally,
            more,
            button("Zoom out", () => graph.zoomBy(1 / ZOOM_STEP), { icon: "minus", isIconOnly: true }),
            button("Zoom in", () => graph.zoomBy(ZOOM_STEP), { icon: "plus", isIconOnly: true }),
          ),
        ),
      ),
    );
  },
};
