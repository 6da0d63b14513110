// The small parts that pages are made of.

import { ApiError } from "../api/client.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { messageOf, toast } from "./toast.js";

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @typedef {"good" | "warn" | "bad" | "muted"} Tone */

/** A longer value takes two columns. */
const NARROW_FACT_CHARS = 32;

/**
 * Ignores presses while its action runs, and reports a failure. It is not disabled meanwhile, which would lose the focus.
 * @param {string} label @param {() => unknown} action
 * @param {{icon?: IconName, style?: "primary" | "danger" | "quiet", isIconOnly?: boolean}} [options]
 */
export function button(label, action, options = {}) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    element.ariaBusy = null;
  };
  const named = options.isIconOnly ? { "aria-label": label, title: label } : {};
  const attributes = { type: "button", class: `button ${options.style ?? ""}`, onclick, ...named };
  const element = h("button", attributes, options.icon && icon(options.icon), !options.isIconOnly && label);
  return element;
}

/** @param {Child} label @param {Tone} tone */
export const badge = (label, tone) => h("span", { class: `badge ${tone}` }, label);

/** @param {Child} title @param {Child} subtitle @param {...Child} actions */
export const pageHeader = (title, subtitle, ...actions) =>
  h(
    "header",
    { class: "page-header" },
    h("div", {}, h("h1", {}, title), h("div", { class: "subtitle" }, subtitle)),
    h("div", { class: "actions" }, actions),
  );

/** @param {Child} title @param {Child} actions @param {...Child} content */
export const section = (title, actions, ...content) =>
  h(
    "section",
    { class: "section" },
    h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, actions)),
    content,
  );

/** Leaves out what has no value. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs
      .filter(([, value]) => value || value === 0)
      .map(([name, value]) =>
        h(
          "div",
          { class: typeof value === "string" && value.length > NARROW_FACT_CHARS && "wide" },
          h("dt", {}, name),
          h("dd", {}, value),
        ),
      ),
  );

/** @param {IconName} name @param {string} title @param {Child} [text] @param {Child} [action] */
export const emptyState = (name, title, text, action) =>
  h("div", { class: "empty" }, icon(name), h("h2", {}, title), h("p", {}, text), action);

/** @param {Tone} tone @param {...Child} content */
export const notice = (tone, ...content) =>
  h("div", { class: `notice ${tone}` }, icon(tone === "good" ? "check" : "alert"), h("div", {}, content));

/** @param {unknown} error @param {() => unknown} [retry] */
export function errorState(error, retry) {
  const isDenied = error instanceof ApiError && error.isDenied;
  const title = isDenied ? "Your key may not see this" : "This could not be loaded";
  return emptyState(
    isDenied ? "connection" : "alert",
    title,
    messageOf(error),
    !isDenied && retry && button("Try again", retry),
  );
}

/** An element that fills when `render` is done, and again at each `reload`. @param {() => Promise<Child>} render */
export function loading(render) {
  const element = h("div", { class: "stack" }, h("p", { class: "loading" }, "Loading…"));
  let latest = 0;
  const reload = async () => {
    const turn = ++latest;
    const content = await render().catch((error) => errorState(error, reload));
    if (turn === latest) fill(element, content);
  };
  reload();
  return Object.assign(element, { reload });
}

/** @param {string} label @param {(text: string) => void} onChange @param {string} [value] */
export function searchBox(label, onChange, value) {
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => onChange(target.value.trim());
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    spellcheck: "false",
    value,
    oninput,
  });
  return h("label", { class: "search" }, icon("search"), input);
}

/** @template T @param {string} label @param {[T, string][]} choices @param {T} chosen @param {(value: T) => void} onChange */
export function segmented(label, choices, chosen, onChange) {
  const radios = choices.map(([value, text]) =>
    h(
      "label",
      {},
      h("input", { type: "radio", name: label, checked: value === chosen, onchange: () => onChange(value) }),
      text,
    ),
  );
  return h("div", { class: "segmented", role: "radiogroup", "aria-label": label }, radios);
}

/** @param {string} text @param {string} what */
export function copyable(text, what) {
  const shown = h("code", {}, text);
  // Unlike the clipboard API, this works over plain http too.
  const copy = () => {
    getSelection()?.selectAllChildren(shown);
    if (document.execCommand("copy")) toast(`Copied the ${what}`);
  };
  return h(
    "span",
    { class: "copyable" },
    shown,
    button(`Copy the ${what}`, copy, { icon: "copy", style: "quiet", isIconOnly: true }),
  );
}

/** Waits for a pause in the calls. @param {() => unknown} action */
export function debounced(action, milliseconds = 150) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}
