// What the kinds of resource have in common: their form, and the fields and actions that several use.

import { control } from "../api/services.js";
import { arnHere, parseArn } from "../model/arn.js";
import { refresh, world } from "../model/world.js";
import { go, href, resourceHref } from "../router.js";
import { confirmDanger } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { minified, pretty } from "../ui/format.js";
import { messageOf, toast } from "../ui/toast.js";
import { button } from "../ui/widgets.js";

/** @import { KindName, Ref } from "../model/arn.js" */
/** @import { Child } from "../ui/dom.js" */
/** @import { Field, Values } from "../ui/form.js" */

/**
 * @typedef {object} Kind
 * @property {KindName} name
 * @property {string} about One sentence, for those who have none yet.
 * @property {() => Promise<{value: string} | undefined>} create Asks for the settings, and gives the new ARN.
 * @property {(ref: Ref) => Promise<{actions: Child, settings: Child}>} describe
 * @property {(ref: Ref) => import("../panels/charts.js").Chart[]} [charts]
 * @property {(ref: Ref) => Tab[]} [tabs] Those after the overview.
 */
/** @typedef {{id: string, title: string, render: (view: import("../router.js").View) => Child}} Tab */

/** @type {KindName[]} */
export const TARGET_KINDS = ["queue", "function", "bus", "destination"];

/** @param {string} message @param {string} [address] Where to go, if not to the same page. */
export async function announce(message, address) {
  toast(message);
  const refreshed = refresh();
  // Another page must know of the change when it is drawn. This one follows it as it comes.
  if (address) await refreshed;
  go(address);
}

/** @param {ReturnType<Kind["create"]>} creation */
export async function openCreated(creation) {
  const arn = (await creation)?.value;
  if (arn) await announce(`Created ${parseArn(arn).name}`, resourceHref(arn));
}

/**
 * Reads the settings when it is pressed. Saving those that the page was drawn from would undo what has changed since.
 * @template T @param {() => Promise<T>} read @param {(old: T) => Promise<unknown>} edit Gives nothing if it was cancelled.
 */
export const editButton = (read, edit, label = "Edit") =>
  button(label, async () => (await edit(await read())) && announce("Saved"));

/** @param {string} label @param {string} done @param {() => Promise<unknown>} action */
export const switchButton = (label, done, action) => button(label, () => action().then(() => announce(done)));

/** @param {Ref} ref @param {string} warning @param {() => Promise<unknown>} remove */
export function deleteButton(ref, warning, remove) {
  const action = async () => {
    if (!(await confirmDanger(`Delete ${ref.name}?`, warning, "Delete", remove))) return;
    await announce(`Deleted ${ref.name}`, href(`${ref.kind}`));
  };
  return button("Delete", action, { style: "danger" });
}

/** A field for an ARN, which suggests the resources of these kinds. @param {Field} field @param {KindName[]} kinds @returns {Field} */
export function arnField(field, kinds) {
  const found = [...world.resources.values()].filter(({ kind }) => kind && kinds.includes(kind));
  return {
    placeholder: "A name or an ARN",
    options: found.map(({ arn, name }) => [arn, name]),
    ...field,
  };
}

/** @param {string | undefined} value @param {string} hint */
export const deadLetterField = (value, hint) =>
  arnField({ name: "deadLetters", label: "Dead-letter queue", value, hint }, ["queue"]);

/** @param {unknown} existing @returns {Field | false} */
export const nameField = (existing) => !existing && { name: "name", label: "Name", isRequired: true };

/** @param {string} [value] @returns {Field} */
export const descriptionField = (value) => ({ name: "description", label: "Description", value });

/** @param {string} [value] @returns {Field} */
export const roleField = (value = arnHere("iam", "role/console")) => ({
  name: "role",
  label: "Role",
  value,
  isRequired: true,
  hint: "A role that was never created acts with your key's rights.",
});

/** @param {string} name @param {string} label @param {number | string} [value] @param {string} [placeholder] @returns {Field} */
export const numberField = (name, label, value, placeholder) => ({
  name,
  label,
  type: "number",
  value,
  placeholder,
  isHalf: true,
});

/** @param {any} [policy] */
export const retryFields = (policy) => [
  numberField("retries", "Maximum retries", policy?.MaximumRetryAttempts, "185"),
  numberField("age", "Maximum age, in seconds", policy?.MaximumEventAgeInSeconds, "86400"),
];

/** @param {Values} values */
export const retryPolicy = ({ retries, age }) =>
  retries || age
    ? { MaximumRetryAttempts: retries ? +retries : undefined, MaximumEventAgeInSeconds: age ? +age : undefined }
    : undefined;

/** @param {string} [value] @returns {Field} */
export const groupField = (value) => ({
  name: "group",
  label: "Message group",
  value,
  isRequired: true,
  when: ({ target }) => target.endsWith(".fifo"),
});

/** One field for each filter, and one for another. @param {any} [criteria] @returns {Field[]} */
export const filterFields = (criteria) =>
  [...(criteria?.Filters ?? []), {}].map(({ Pattern }, index) => ({
    name: `filter${index}`,
    label: index ? "Or this filter" : "Filter",
    type: "code",
    value: pretty(Pattern),
    placeholder: '{"body": {"status": ["paid"]}}',
    hint: index ? undefined : "A message that matches no filter is deleted.",
  }));

/** @param {Values} values */
export const filterCriteria = (values) => ({
  Filters: Object.entries(values)
    .filter(([name, text]) => name.startsWith("filter") && text.trim())
    .map(([, text]) => ({ Pattern: minified(text) })),
});

/** @param {Record<string, string>} query */
export const sandboxLink = (query) => h("a", { href: href("sandbox", undefined, query) }, "Try in the sandbox");

/** Whether `admit` can attach a statement to it. @param {string} arn @param {string} source */
export const isOwnQueue = (arn, source) =>
  parseArn(arn).kind === "queue" && parseArn(arn).account === parseArn(source).account;

/**
 * Lets a rule or a bus send to a queue of its own account. A failure is only reported, since the queue's owner can
 * attach the statement later.
 * @param {string} arn @param {string} source @returns {Promise<boolean>} Whether it was allowed already.
 */
export async function admit(arn, source) {
  if (!isOwnQueue(arn, source)) return false;
  const [queue, sender] = [parseArn(arn).name, parseArn(source).name];
  try {
    const { is_changed } = await control("/queues/admit", { queue: arn, source_arn: source });
    if (is_changed) toast(`The policy of ${queue} now lets ${sender} send to it`);
    return !is_changed;
  } catch (error) {
    toast(`The policy of ${queue} was not changed, so it may refuse ${sender}. ${messageOf(error)}`, "bad");
    return false;
  }
}
