// A row that opens to show a message or an event.

import { h } from "./dom.js";

/** @import { Child } from "./dom.js" */

/** More than fits on a line. */
const PREVIEW_CHARS = 300;
const DETAIL_KEY = '"detail":';

/** Of an event it shows the detail, since the envelopes in front all look alike. @param {string} text */
export function preview(text) {
  const at = text.startsWith('{"version":"0",') && text.endsWith("}") ? text.indexOf(DETAIL_KEY) : -1;
  const shown = at < 0 ? text : text.slice(at + DETAIL_KEY.length, -1);
  return h("code", { class: "preview" }, shown.slice(0, PREVIEW_CHARS));
}

/** Its content is made when it is first opened. @param {Child} summary @param {() => Child} content @param {Child} [lead] */
export function openingRow(summary, content, lead) {
  const details = h("details", {}, h("summary", {}, summary));
  details.addEventListener("toggle", () => details.append(h("div", { class: "row-body" }, content())), { once: true });
  return h("li", { class: "row" }, lead, details);
}
