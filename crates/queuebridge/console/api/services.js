// The AWS APIs and the server's own routes, as functions from JSON to JSON.

import { send } from "./client.js";
import { encode } from "./sigv4.js";

/** @import { Key, Request } from "./sigv4.js" */

/** @param {Request} request @param {Key} [key] @returns {Promise<any>} */
async function call(request, key) {
  const text = await (await send(request, key)).text();
  return text ? JSON.parse(text) : {};
}

/** @param {string} service @param {string} target @param {string} version */
function rpc(service, target, version) {
  /** @param {string} operation @param {object} input */
  return (operation, input) => {
    const headers = { "content-type": `application/x-amz-json-${version}`, "x-amz-target": `${target}.${operation}` };
    return call({ service, method: "POST", path: "/", headers, body: JSON.stringify(input) });
  };
}

/** @param {string} service @param {string} prefix */
function rest(service, prefix) {
  /** @param {string} method @param {string[]} segments @param {object} [input] @param {Record<string, string>} [query] */
  return (method, segments, input, query) => {
    const path = [prefix, ...segments.map(encode)].join("/");
    const headers = { "content-type": "application/json" };
    return call({ service, method, path, query, headers, body: input && JSON.stringify(input) });
  };
}

export const sqs = rpc("sqs", "AmazonSQS", "1.0");
export const events = rpc("events", "AWSEvents", "1.1");
export const cloudWatch = rpc("monitoring", "GraniteServiceVersion20100801", "1.0");
export const pipes = rest("pipes", "/v1/pipes");
export const scheduler = rest("scheduler", "/schedules");
export const lambda = rest("lambda", "/2015-03-31");

/** @param {string} name @param {string} payload */
export async function invoke(name, payload) {
  const path = `/2015-03-31/functions/${encode(name)}/invocations`;
  const response = await send({ service: "lambda", method: "POST", path, body: payload });
  return { hasFailed: response.headers.has("x-amz-function-error"), result: await response.text() };
}

/** One of the server's own routes. @param {string} route @param {object} [input] @param {Key} [key] */
export function control(route, input = {}, key) {
  const headers = { "content-type": "application/json" };
  const path = `/_queuebridge${route}`;
  return call({ service: "queuebridge", method: "POST", path, headers, body: JSON.stringify(input) }, key);
}
