// The page of one resource. Its kind supplies the actions, settings, charts and further tabs.

import { KINDS } from "../kinds/index.js";
import { openCreated } from "../kinds/shared.js";
import { admitIfNamed } from "../kinds/target.js";
import { withLineage } from "../map/selection.js";
import { graphView } from "../map/view.js";
import { parseArn } from "../model/arn.js";
import { watch, world } from "../model/world.js";
import { charts } from "../panels/charts.js";
import { href, resourceHref } from "../router.js";
import { fill, h, update } from "../ui/dom.js";
import { figuresOf, shown } from "../ui/figures.js";
import { count } from "../ui/format.js";
import { displayName, healthBadge, KIND_LABELS, kindIcon, resourceLink } from "../ui/resources.js";
import { button, copyable, emptyState, loading, notice, pageHeader } from "../ui/widgets.js";

/** @import { Ref } from "../model/arn.js" */

/** The neighbours of neighbours are shown too, if that makes no more than the first number. */
const [SURROUNDINGS_MAX, NEIGHBOURS_MAX] = [8, 100];

/** @param {Ref} ref @param {AbortSignal} signal */
function tiles(ref, signal) {
  const element = h("dl", { class: "tiles" });
  watch(() => {
    const resource = world.resources.get(ref.arn);
    update(
      element,
      resource &&
        figuresOf(ref.kind).map((figure) =>
          h("div", {}, h("dt", {}, figure.title), h("dd", {}, shown(figure, resource))),
        ),
    );
  }, signal);
  return element;
}

/** @param {Ref} ref @param {AbortSignal} signal */
function neighbourhood({ arn }, signal) {
  const graph = graphView(signal, arn);
  const remark = h("footer", { class: "more" });
  const element = h("div", { class: "card neighbours" }, graph.element, remark);
  watch(() => {
    const seeds = [world.nodes.get(arn) ?? []].flat();
    const wide = withLineage(seeds, NEIGHBOURS_MAX, 2);
    const { arns, total } = wide.total <= SURROUNDINGS_MAX ? wide : withLineage(seeds, NEIGHBOURS_MAX, 1);
    remark.hidden = total === arns.length;
    update(remark, `${count(total - arns.length)} more are not shown. The map's filter finds them.`);
    element.hidden = arns.length < 2;
    graph.show(arns);
  }, signal);
  return element;
}

/** @param {Ref} ref @param {import("../kinds/shared.js").Kind} kind */
function missing({ arn, name }, kind) {
  const users = [...new Set(world.edges.flatMap(({ from, to }) => (to === arn ? [from] : from === arn ? [to] : [])))];
  const create = async () => {
    const creation = kind.create();
    document.querySelector("dialog [name=name]")?.setAttribute("value", name);
    const rules = (await creation)?.value === arn ? users.map(parseArn).filter((user) => user.kind === "rule") : [];
    await Promise.all(rules.map((rule) => admitIfNamed(rule, arn))).finally(() => openCreated(creation));
  };
  const text = h("span", { class: "inline" }, "It is still named by", users.map(resourceLink));
  return h(
    "div",
    { class: "card" },
    emptyState("alert", `${name} does not exist`, text, button("Create it", create, { style: "primary" })),
  );
}

/** @type {import("../router.js").Page} */
export const resourcePage = {
  path: "resource",
  title: "Resource",
  icon: "external",
  render(view) {
    const [ref, { signal, query }] = [parseArn(view.subject), view];
    const kind = KINDS.find(({ name }) => name === ref.kind);
    if (!kind) return emptyState("search", "The console has no page for this", ref.arn);

    const [state, problem, actions] = [h("span"), h("div"), h("div", { class: "actions" })];
    watch(() => {
      const resource = world.nodes.get(ref.arn);
      update(state, resource && healthBadge(resource));
      update(problem, resource?.problem && notice("bad", resource.problem));
    }, signal);
    const header = [
      h("a", { class: "crumb", href: href(kind.name) }, KIND_LABELS[kind.name].many),
      pageHeader([kindIcon(ref), h("span", {}, displayName(ref)), state], copyable(ref.arn, "ARN"), actions),
      problem,
    ];
    if (world.nodes.get(ref.arn)?.existence === "missing") return [header, missing(ref, kind)];

    const settings = loading(async () => {
      const described = await kind.describe(ref);
      fill(actions, described.actions);
      return described.settings;
    });
    const overview = () => [
      tiles(ref, signal),
      neighbourhood(ref, signal),
      kind.charts && charts(kind.charts(ref), signal),
      settings,
    ];
    const tabs = [{ id: "overview", title: "Overview", render: overview }, ...(kind.tabs?.(ref) ?? [])];
    const open = tabs.find(({ id }) => id === query.get("tab")) ?? tabs[0];
    const links = tabs.map(({ id, title }) =>
      h("a", { href: resourceHref(ref.arn, id), "aria-current": id === open.id && "page" }, title),
    );
    return [
      header,
      tabs.length > 1 && h("nav", { class: "tabs", "aria-label": "Views" }, links),
      h("div", { class: "stack" }, open.render(view)),
    ];
  },
};
