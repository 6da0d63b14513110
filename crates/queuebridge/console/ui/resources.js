// How resources are named and linked to.

import { parseArn } from "../model/arn.js";
import { deadLettersIn, health } from "../model/health.js";
import { world } from "../model/world.js";
import { href, resourceHref } from "../router.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { badge } from "./widgets.js";

/** @import { Ref } from "../model/arn.js" */
/** @import { Resource } from "../model/world.js" */

export const KIND_LABELS = {
  queue: { one: "Queue", many: "Queues" },
  bus: { one: "Event bus", many: "Event buses" },
  rule: { one: "Rule", many: "Rules" },
  pipe: { one: "Pipe", many: "Pipes" },
  schedule: { one: "Schedule", many: "Schedules" },
  function: { one: "Function", many: "Functions" },
  mapping: { one: "Mapping", many: "Mappings" },
  destination: { one: "API destination", many: "API destinations" },
  connection: { one: "Connection", many: "Connections" },
  archive: { one: "Archive", many: "Archives" },
};

/** A label as it stands inside a sentence. @param {string} label */
export const inSentence = (label) => label.replace(/^.(?=[a-z])/, (first) => first.toLowerCase());

/** @param {Ref & {deadLetterSources?: number}} ref */
export function kindLabel({ kind, service, deadLetterSources }) {
  if (kind === "queue" && deadLetterSources) return "Dead-letter queue";
  return kind ? KIND_LABELS[kind].one : service.toUpperCase();
}

/** @param {Ref} ref */
export const kindIcon = ({ kind }) => h("span", { class: `kind kind-${kind}` }, icon(kind ?? "external"));

/** A mapping has only a UUID, so it goes by its queue. @param {Ref} ref */
export function displayName({ arn, kind, name }) {
  const source = kind === "mapping" && world.edges.find(({ to }) => to === arn)?.from;
  return source ? `from ${parseArn(source).name}` : name;
}

/** Where its trouble is seen soonest. @param {Resource} resource */
export const bestHref = (resource) => resourceHref(resource.arn, deadLettersIn(resource) ? "dead-letters" : undefined);

/** @param {string | null | undefined} arn */
export function resourceLink(arn) {
  if (!arn) return undefined;
  const ref = parseArn(arn);
  return h(
    ref.kind ? "a" : "span",
    { class: "resource", href: ref.kind && resourceHref(arn), title: arn },
    kindIcon(ref),
    displayName(ref),
  );
}

/** @param {Resource} resource */
export function healthBadge(resource) {
  const found = health(resource);
  return found && badge(found.label, found.tone);
}

/** @param {string} id @param {string} [label] */
export const traceLink = (id, label = "Trace") => h("a", { href: href("trace", id) }, label);
