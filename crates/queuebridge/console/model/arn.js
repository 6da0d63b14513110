// What an ARN tells of its resource.

import { preferences } from "./preferences.js";

/** Each kind's service, and how the resource part of its ARN starts. */
const PREFIXES = {
  queue: ["sqs", ""],
  bus: ["events", "event-bus/"],
  rule: ["events", "rule/"],
  archive: ["events", "archive/"],
  destination: ["events", "api-destination/"],
  connection: ["events", "connection/"],
  pipe: ["pipes", "pipe/"],
  schedule: ["scheduler", "schedule/"],
  function: ["lambda", "function:"],
  mapping: ["lambda", "event-source-mapping:"],
};

/** @typedef {keyof typeof PREFIXES} KindName */
/**
 * @typedef {object} Ref
 * @property {string} arn
 * @property {KindName | undefined} kind Nothing for what the console has no page for, such as a topic.
 * @property {string} service
 * @property {string} region
 * @property {string} account
 * @property {string} name
 * @property {string} parent A rule's bus, or a schedule's group.
 */

const KIND_NAMES = /** @type {KindName[]} */ (Object.keys(PREFIXES));

/** @param {string} arn @returns {Ref} */
export function parseArn(arn) {
  const [, , service = "", region = "", account = "", ...rest] = arn.split(":");
  const resource = rest.join(":");
  const kind = KIND_NAMES.find((kind) => PREFIXES[kind][0] === service && resource.startsWith(PREFIXES[kind][1]));
  const parts = kind ? resource.slice(PREFIXES[kind][1].length).split(/[/:]/) : [resource.replace(/^[\w-]+[/:]/, "")];
  const isNested = (kind === "rule" || kind === "schedule") && parts.length > 1;
  const [parent, name] = isNested ? parts : ["default", parts[0] || arn];
  return { arn, kind, service, region, account, name, parent };
}

/** Whether it is in the chosen account and region. @param {Ref} ref */
export const isHere = ({ account, region }) => account === preferences.account && region === preferences.region;

/** @param {string} service @param {string} resource */
export function arnHere(service, resource) {
  const { account, region } = preferences;
  const partition = region.startsWith("cn-") ? "aws-cn" : region.startsWith("us-gov-") ? "aws-us-gov" : "aws";
  return `arn:${partition}:${service}:${service === "iam" ? "" : region}:${account}:${resource}`;
}

/** @param {Ref} queue */
export const queueUrl = ({ account, name }) => `${location.origin}/${account}/${name}`;
