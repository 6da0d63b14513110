// Short notices of what an action did, which screen readers announce.

import { h } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = 6000;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {import("./dom.js").Child} message @param {"good" | "bad"} [tone] */
export function toast(message, tone = "good") {
  const notice = h(
    "div",
    { class: `toast ${tone}` },
    icon(tone === "good" ? "check" : "alert"),
    h("span", {}, message),
  );
  toasts.append(notice);
  setTimeout(() => notice.remove(), tone === "good" ? SHOWN_MS : 2 * SHOWN_MS);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
