// Forms from a list of fields. They check only that required fields are filled: the server judges the values.

import { ask } from "./dialog.js";
import { fill, h, uniqueId } from "./dom.js";
import { parseJson } from "./format.js";

/** @typedef {Record<string, string>} Values A ticked box is "true", and an empty field is "". */
/**
 * @typedef {object} Field
 * @property {string} name
 * @property {string} label
 * @property {"text" | "number" | "password" | "code" | "checkbox" | "select" | "file" | "datetime-local"} [type]
 * @property {string | number | boolean} [value]
 * @property {string} [hint]
 * @property {string} [placeholder]
 * @property {[value: string, label: string][]} [options] A select's choices, or a text field's suggestions. A label
 *   that only one has may be typed for its value.
 * @property {string} [autocomplete] For a password manager.
 * @property {boolean} [isRequired]
 * @property {boolean} [isHalf] Shares its row.
 * @property {(values: Values) => boolean} [when] While this is false, the field is hidden and empty.
 */

/** @param {Field} field */
function control({ name, type = "text", value = "", placeholder, options = [], autocomplete = "off", isRequired }) {
  const common = { id: uniqueId(), name, required: isRequired };
  if (type === "select") {
    return h(
      "select",
      common,
      options.map(([choice, label]) => h("option", { value: choice, selected: choice === value }, label)),
    );
  }
  const text = { ...common, placeholder, spellcheck: "false", autocomplete };
  if (type === "code") {
    const rows = Math.min(14, Math.max(4, String(value || placeholder).split("\n").length + 1));
    return h("textarea", { ...text, rows }, String(value));
  }
  return h(
    "input",
    type === "checkbox" ? { ...common, type, checked: String(value) === "true" } : { ...text, type, value },
  );
}

/** @param {Field} field */
function row(field) {
  const input = control(field);
  const hint = field.hint && h("p", { class: "hint", id: uniqueId() }, field.hint);
  if (hint) input.setAttribute("aria-describedby", hint.id);
  const suggestions =
    field.type !== "select" &&
    field.options &&
    h(
      "datalist",
      { id: uniqueId() },
      field.options.map(([value, label]) => h("option", { value, label })),
    );
  if (suggestions) input.setAttribute("list", suggestions.id);
  const label = h("label", { for: input.id }, field.label);
  const parts = field.type === "checkbox" ? [input, label] : [label, input];
  const element = h(
    "div",
    { class: `field field-${field.type} ${field.isHalf ? "half" : ""}` },
    parts,
    suggestions,
    hint,
  );
  return { field, input, element, initial: input.value };
}

/** @param {File} file @returns {Promise<string>} */
function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).replace(/.*,/, ""));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

/** @param {(Field | false)[]} fields */
export function fieldSet(fields) {
  const rows = fields.flatMap((field) => (field ? [row(field)] : []));
  /** @param {typeof rows[number]} row */
  const valueIn = ({ field, input, initial }) => {
    if (input.disabled) return "";
    if (input instanceof HTMLInputElement && field.type === "checkbox") return input.checked ? "true" : "";
    // A browser changes the line breaks of the text that it is given.
    if (input.value === initial && typeof field.value === "string" && field.type !== "select") return field.value;
    if (field.type === "code" || field.type === "password") return input.value;
    const labelled = field.options?.filter(([, label]) => label === input.value.trim());
    return labelled?.length === 1 ? labelled[0][0] : input.value.trim();
  };
  const values = () => Object.fromEntries(rows.map((row) => [row.field.name, valueIn(row)]));
  const reveal = () => {
    for (const { field, input, element } of rows) {
      input.disabled = field.when?.(values()) === false;
      element.hidden = input.disabled;
    }
  };
  const element = h("div", { class: "fields", oninput: reveal });
  fill(
    element,
    rows.map((row) => row.element),
  );
  reveal();
  /** A file's value is its content in Base64. */
  const read = async () => {
    const all = values();
    for (const { field, input } of rows) {
      if (input instanceof HTMLInputElement && input.files?.[0]) all[field.name] = await base64(input.files[0]);
    }
    return all;
  };
  return { element, values, read };
}

/**
 * @template T
 * @param {string} title @param {string} label @param {(Field | false)[]} fields @param {(values: Values) => Promise<T>} submit
 */
export function askForm(title, label, fields, submit) {
  const { element, read } = fieldSet(fields);
  return ask({ title, label, submit: async () => submit(await read()) }, element);
}

/** @param {string} value */
export const optional = (value) => value || undefined;

/** @param {string} value */
export const optionalNumber = (value) => (value ? Number(value) : undefined);

/** For what the API takes as a structure, not as text. @param {string} value @param {string} label */
export function optionalJson(value, label) {
  if (!value.trim()) return undefined;
  const parsed = parseJson(value);
  if (parsed === undefined) throw new Error(`${label} is not valid JSON.`);
  return parsed;
}

/** The text of a field that `optionalJson` reads. @param {unknown} value */
export const jsonText = (value) => (value ? JSON.stringify(value, null, 2) : "");
