// The frame around the pages. It draws the page that the address names.

import { ApiError } from "../api/client.js";
import { isHere, parseArn } from "../model/arn.js";
import { keepFresh, refresh, watch, world } from "../model/world.js";
import { PAGES } from "../pages/index.js";
import { currentRoute } from "../router.js";
import { fill, h, update } from "../ui/dom.js";
import { messageOf, toasts } from "../ui/toast.js";
import { emptyState, notice } from "../ui/widgets.js";
import { openFinderOnShortcut } from "./finder.js";
import { navigation } from "./navigation.js";
import { canEnter, enter } from "./scope.js";

/** @import { Caller } from "../api/session.js" */

let visit = new AbortController();

/** @param {Caller} caller @param {HTMLElement} main */
async function drawPage(caller, main) {
  visit.abort();
  visit = new AbortController();
  const [{ signal }, { path, subject, query }] = [visit, currentRoute()];
  const page = path ? PAGES.find((page) => page.path === path) : PAGES[0];
  const ref = parseArn(subject);
  // A link to a resource leads into its account and region.
  if (ref.kind && !isHere(ref) && canEnter(caller, ref)) await enter(ref);
  if (signal.aborted) return;

  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  if (!page) fill(main, emptyState("search", "There is no such page", "Press / to find what you are looking for."));
  else if (ref.kind && !isHere(ref)) fill(main, emptyState("connection", "This belongs to another account", ref.arn));
  else fill(main, page.render({ subject, query, signal }));
  document.title = `${ref.kind ? ref.name : (page?.title ?? "Not found")} · queuebridge`;
  for (const link of document.querySelectorAll(".sidebar nav a")) {
    link.ariaCurrent = link.getAttribute("data-path") === (ref.kind ?? page?.path) ? "page" : null;
    // Unlike scrollIntoView, this does not move the point from which Tab goes on.
    if (link.ariaCurrent) link.parentElement?.scrollBy(link.getBoundingClientRect().left - innerWidth / 3, 0);
  }
  main.scrollTop = 0;
  /** @type {HTMLElement} */ (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
}

/** @param {Caller} caller */
export async function openShell(caller) {
  await refresh();
  const [main, banner] = [h("main", { tabindex: -1 }), h("div", { class: "banner", role: "alert" })];
  watch(() =>
    update(
      banner,
      !!world.error && notice("bad", `${messageOf(world.error)} What you see may be out of date. Trying again…`),
    ),
  );
  // Loading the page anew drops all that an ended session has seen.
  watch(() => world.error instanceof ApiError && world.error.isUnidentified && location.reload());
  const skip = h("button", { class: "button skip", onclick: () => main.focus() }, "Skip to the page");
  fill(
    document.body,
    skip,
    h("div", { class: "shell" }, navigation(caller), h("div", { class: "content" }, banner, main)),
    toasts,
  );
  addEventListener("hashchange", () => drawPage(caller, main));
  addEventListener("keydown", openFinderOnShortcut);
  keepFresh();
  await drawPage(caller, main);
}
