// Signature Version 4, as an SDK makes it.

import { hex, hmac, sha256 } from "./sha256.js";

/** @typedef {{id: string, secret: string}} Key */
/**
 * @typedef {object} Request
 * @property {string} service
 * @property {string} method
 * @property {string} path With its labels already encoded.
 * @property {Record<string, string>} [query]
 * @property {Record<string, string>} [headers] Named in lower case.
 * @property {string} [body]
 */

/** @param {string} text */
export const encode = (text) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

/** @param {Record<string, string>} pairs */
const sorted = (pairs) => Object.entries(pairs).sort(([a], [b]) => (a < b ? -1 : 1));

/**
 * The URL and the headers to send.
 * @param {Request} request @param {Key} key @param {string} region @param {Date} now
 */
export function sign({ service, method, path, query = {}, headers = {}, body = "" }, key, region, now) {
  const stamp = now.toISOString().replace(/[-:]|\.\d+/g, "");
  const scope = [stamp.slice(0, 8), region, service, "aws4_request"];
  const sent = { ...headers, "x-amz-date": stamp };
  const signed = sorted({ ...sent, host: location.host });
  const names = signed.map(([name]) => name).join(";");
  const search = sorted(query)
    .map((pair) => pair.map(encode).join("="))
    .join("&");
  const lines = signed.map(([name, value]) => `${name}:${value}\n`).join("");
  const canonical = [method, path.split("/").map(encode).join("/"), search, lines, names, hex(sha256(body))];
  const text = ["AWS4-HMAC-SHA256", stamp, scope.join("/"), hex(sha256(canonical.join("\n")))].join("\n");
  const signature = hex(hmac(scope.slice(1).reduce(hmac, hmac(`AWS4${key.secret}`, scope[0])), text));
  const credential = `Credential=${key.id}/${scope.join("/")}`;
  return {
    url: search ? `${path}?${search}` : path,
    headers: {
      ...sent,
      authorization: `AWS4-HMAC-SHA256 ${credential}, SignedHeaders=${names}, Signature=${signature}`,
    },
  };
}
