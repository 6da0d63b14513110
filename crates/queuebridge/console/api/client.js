// Sends signed requests to the server that served the page, and words its refusals.

import { preferences } from "../model/preferences.js";
import { sign } from "./sigv4.js";

/** @import { Key, Request } from "./sigv4.js" */

/** The errors that mean that the server does not know who is calling. */
const UNIDENTIFIED = /^(UnrecognizedClient|InvalidClientTokenId|ExpiredToken|InvalidSignature|SignatureDoesNotMatch)/;

/** How far the server's real time is ahead of the browser's, in milliseconds. A signature must be made by it. */
let skew = 0;

export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
    this.isUnidentified = UNIDENTIFIED.test(code);
    this.isDenied = code.startsWith("AccessDenied");
  }
}

/** @param {Response} response */
async function refusal(response) {
  const text = await response.text();
  const body = response.headers.get("content-type")?.includes("json") && text ? JSON.parse(text) : {};
  const type = response.headers.get("x-amzn-errortype") ?? body.__type ?? "";
  return new ApiError(type.replace(/.*#|:.*/g, ""), body.message ?? body.Message ?? (text || response.statusText));
}

/** A server without keys takes any secret, and reads the account from the key's id. */
const usualKey = () => preferences.session ?? { id: preferences.account, secret: "none" };

/** @param {Request} request @param {Key} [key] Stands in for the session's. */
export async function send(request, key) {
  const { url, headers } = sign(request, key ?? usualKey(), preferences.region, new Date(Date.now() + skew));
  const { method, body } = request;
  const response = await fetch(url, { method, headers, body, cache: "no-store", redirect: "error" }).catch(() => {
    throw new ApiError("Unreachable", "The server does not answer.");
  });
  if (!response.ok) throw await refusal(response);
  return response;
}

export async function learnServerTime() {
  const response = await fetch("/health", { cache: "no-store" });
  skew = Date.parse(response.headers.get("date") ?? "") - Date.now() || 0;
}
