// The side bar: the pages, the finder, and who and where the caller is.

import { signOut } from "../api/session.js";
import { prefer, preferences } from "../model/preferences.js";
import { watch } from "../model/world.js";
import { PAGES } from "../pages/index.js";
import { href } from "../router.js";
import { h, update } from "../ui/dom.js";
import { compact } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { button } from "../ui/widgets.js";
import { openFinder } from "./finder.js";
import { chooseScope } from "./scope.js";

export const brand = () => h("div", { class: "brand" }, h("img", { src: "/console/icon.svg", alt: "" }), "queuebridge");

export function applyTheme() {
  if (preferences.theme) document.documentElement.dataset.theme = preferences.theme;
}

function switchTheme() {
  const theme = preferences.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  prefer({ theme: theme === "dark" ? "light" : "dark" });
  applyTheme();
}

/** @param {import("../router.js").Page} page */
function link({ path, title, icon: name, tally }) {
  const counter = h("span");
  watch(() => {
    const { count, isBad } = tally?.() ?? {};
    update(counter, !!count && h("span", { class: isBad ? "badge bad" : "faint" }, compact(count)));
  });
  return h("a", { href: href(path), "data-path": path }, icon(name), h("span", {}, title), " ", counter);
}

/** @param {import("../api/session.js").Caller} caller */
export function navigation(caller) {
  const groups = [...Map.groupBy(PAGES, ({ group }) => group)].filter(([group]) => group);
  const scope = h("button", {
    class: "scope",
    title: "Change the account or region",
    onclick: () => chooseScope(caller),
  });
  watch(() =>
    update(
      scope,
      h("span", {}, h("strong", {}, preferences.region), " ", h("small", {}, preferences.account)),
      icon("chevron"),
    ),
  );
  // Loading the page anew drops all that the session has seen.
  const leave = () => signOut().finally(() => location.reload());
  return h(
    "aside",
    { class: "sidebar" },
    brand(),
    h(
      "button",
      { class: "find", "aria-label": "Find anything", onclick: openFinder, "aria-keyshortcuts": "/ Control+K Meta+K" },
      icon("search"),
      h("span", {}, "Find anything"),
      h("kbd", {}, "/"),
    ),
    h(
      "nav",
      { "aria-label": "Pages" },
      groups.map(([group, pages]) => [h("h2", {}, group), ...pages.map(link)]),
    ),
    h(
      "footer",
      {},
      h(
        "div",
        { class: "inline" },
        scope,
        button("Switch between light and dark", switchTheme, { icon: "theme", style: "quiet", isIconOnly: true }),
      ),
      caller.has_keys &&
        h(
          "div",
          { class: "inline" },
          h("span", { class: "caller", title: caller.arn }, caller.arn.replace(/.*[:/]/, "")),
          button("Sign out", leave, { style: "quiet" }),
        ),
    ),
  );
}
