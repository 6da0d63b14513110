// Addresses are `#/PAGE/SUBJECT?QUERY`, so each view can be linked to, and opening one never changes anything.

/**
 * @typedef {object} View What a page is given.
 * @property {string} subject
 * @property {URLSearchParams} query
 * @property {AbortSignal} signal Aborts when the page is left.
 */
/**
 * @typedef {object} Page
 * @property {string} path
 * @property {string} title
 * @property {import("./ui/icons.js").IconName} icon
 * @property {string} [group] Its heading in the navigation. Without one it is not listed.
 * @property {() => {count: number, isBad?: boolean}} [tally] Shown beside its link.
 * @property {(view: View) => import("./ui/dom.js").Child} render
 */

/** @param {string} path @param {string} [subject] @param {Record<string, string>} [query] */
export function href(path, subject, query) {
  const readable = subject && `/${encodeURIComponent(subject).replaceAll("%3A", ":").replaceAll("%2F", "/")}`;
  return `#/${path}${readable ?? ""}${query ? `?${new URLSearchParams(query)}` : ""}`;
}

/** @param {string} arn @param {string} [tab] */
export const resourceHref = (arn, tab) => href("resource", arn, tab ? { tab } : undefined);

export function currentRoute() {
  const [, path, subject, query] = /^(?:#\/?)?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  // Unlike decodeURIComponent, this takes a stray percent sign.
  const decoded = new URLSearchParams(`s=${subject.replace(/[&+]/g, encodeURIComponent)}`).get("s") ?? "";
  return { path, subject: decoded, query: new URLSearchParams(query) };
}

/** Draws the page anew, also if it is the present one. */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}
