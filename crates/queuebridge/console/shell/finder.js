// Goes to any resource, page or trace from the keyboard.

import { parseArn } from "../model/arn.js";
import { world } from "../model/world.js";
import { PAGES } from "../pages/index.js";
import { go, href, resourceHref } from "../router.js";
import { show } from "../ui/dialog.js";
import { fill, h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { bestHref, displayName, kindIcon, kindLabel } from "../ui/resources.js";

const RESULTS_MAX = 10;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** @typedef {{name: string, kind: string, icon: () => Node, address: string}} Result */

/** @returns {Result[]} */
const everything = () => [
  ...PAGES.filter(({ group }) => group).map((page) => ({
    name: page.title,
    kind: "Page",
    icon: () => icon(page.icon),
    address: href(page.path),
  })),
  ...[...world.resources.values()].map((one) => ({
    name: displayName(one),
    kind: kindLabel(one),
    icon: () => kindIcon(one),
    address: bestHref(one),
  })),
];

/** Every word must occur. Names that start with the text come first, and then the shortest. @param {Result[]} all @param {string} text @returns {Result[]} */
function search(all, text) {
  if (UUID.test(text)) return [{ name: text, kind: "Trace", icon: () => icon("trace"), address: href("trace", text) }];
  const ref = parseArn(text);
  if (ref.kind)
    return [{ name: ref.name, kind: kindLabel(ref), icon: () => kindIcon(ref), address: resourceHref(text) }];
  const words = text.toLowerCase().split(/\s+/);
  /** @param {Result} result */
  const starts = ({ name }) => Number(name.toLowerCase().startsWith(words[0]));
  const found = all.filter(({ name, kind }) => words.every((word) => `${name} ${kind}`.toLowerCase().includes(word)));
  return (text ? found.sort((a, b) => starts(b) - starts(a) || a.name.length - b.name.length) : found).slice(
    0,
    RESULTS_MAX,
  );
}

export function openFinder() {
  const all = everything();
  let [results, active] = [search(all, ""), 0];
  /** @param {Result} result */
  const open = ({ address }) => {
    dialog.close();
    go(address);
  };
  const draw = () => {
    fill(
      list,
      results.map((result, index) =>
        h(
          "li",
          { id: `found-${index}`, role: "option", "aria-selected": `${index === active}`, onclick: () => open(result) },
          result.icon(),
          h("span", {}, result.name),
          h("small", {}, result.kind),
        ),
      ),
    );
    nothing.hidden = results.length > 0;
    input.setAttribute("aria-activedescendant", `found-${active}`);
  };
  const oninput = () => {
    [results, active] = [search(all, input.value.trim()), 0];
    draw();
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (!results.length || !["Enter", "ArrowDown", "ArrowUp"].includes(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") return open(results[active]);
    active = (active + (event.key === "ArrowDown" ? 1 : results.length - 1)) % results.length;
    draw();
  };
  const label = "Find a resource, a page, an ARN or an event id";
  const input = h("input", {
    role: "combobox",
    "aria-expanded": "true",
    "aria-controls": "found",
    "aria-label": label,
    placeholder: label,
    spellcheck: "false",
    oninput,
    onkeydown,
  });
  const [list, nothing] = [
    h("ul", { id: "found", role: "listbox" }),
    h("p", { class: "faint" }, "Nothing in this account and region matches."),
  ];
  const dialog = h("dialog", { class: "finder", "aria-label": "Finder", closedby: "any" }, input, list, nothing);
  draw();
  show(dialog);
}

/** @param {KeyboardEvent} event */
export function openFinderOnShortcut(event) {
  const isTyping =
    event.target instanceof Element &&
    event.target.matches("input:not([type=checkbox], [type=radio]), textarea, select");
  const isShortcut = event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping;
  if (!isShortcut || document.querySelector("dialog")) return;
  event.preventDefault();
  openFinder();
}
