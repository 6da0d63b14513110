// Shows a body, a pattern or a policy.

import { h } from "./dom.js";
import { layOutJson, parseJson } from "./format.js";

/** Longer text is shown as it is, since colouring takes an element a token. */
const COLOURED_CHARS_MAX = 50_000;

/** @param {string} json */
function coloured(json) {
  const tokens = [...layOutJson(json)];
  return tokens.map((token, index) => {
    if (token.startsWith('"')) return h("span", { class: tokens[index + 1] === ": " ? "key" : "string" }, token);
    return /^[\w-]/.test(token) ? h("span", { class: "literal" }, token) : token;
  });
}

/** @param {string} text */
export function code(text) {
  const isColoured = text.length <= COLOURED_CHARS_MAX && parseJson(text) !== undefined;
  return h("pre", { class: "code", tabindex: 0 }, isColoured ? coloured(text) : text);
}
