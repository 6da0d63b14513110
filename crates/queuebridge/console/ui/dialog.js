// Modal dialogs. The browser keeps the focus inside one, closes it on Escape, and gives the focus back.

import { fill, h, uniqueId } from "./dom.js";
import { messageOf } from "./toast.js";
import { button, notice } from "./widgets.js";

/** @import { Child } from "./dom.js" */

/** @param {HTMLDialogElement} dialog */
export function show(dialog) {
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * A form that stays, with the error, until `submit` succeeds.
 * @param {{label: string, isDanger?: boolean, submit: () => Promise<unknown>, others?: Child}} action @param {...Child} content
 */
export function actionForm({ label, isDanger, submit, others }, ...content) {
  const error = h("div", { role: "alert" });
  const confirm = h("button", { class: `button primary ${isDanger ? "danger" : ""}` }, label);
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    fill(error);
    await submit().catch((reason) => fill(error, notice("bad", messageOf(reason))));
    confirm.ariaBusy = null;
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  const footer = h("footer", {}, error, h("div", { class: "actions" }, others, confirm));
  const form = h("form", { onsubmit, onkeydown }, h("div", { class: "form-body" }, content), footer);
  return form;
}

/**
 * Resolves to what `submit` gave, or to nothing if the dialog was cancelled.
 * @template T
 * @param {{title: string, label: string, isDanger?: boolean, staysOpen?: boolean, submit: () => Promise<T>}} options @param {...Child} content
 * @returns {Promise<{value: T} | undefined>}
 */
export function ask({ title, submit, staysOpen, ...action }, ...content) {
  return new Promise((resolve) => {
    const id = uniqueId();
    const finish = async () => {
      resolve({ value: await submit() });
      dialog.close();
    };
    const others = button(staysOpen ? "Close" : "Cancel", () => dialog.close());
    const form = actionForm({ ...action, submit: staysOpen ? submit : finish, others }, ...content);
    const dialog = h(
      "dialog",
      { "aria-labelledby": id, onclose: () => resolve(undefined) },
      h("h2", { id }, title),
      form,
    );
    show(dialog);
  });
}

/** Asks before something that cannot be undone. @template T @param {string} title @param {Child} warning @param {string} label @param {() => Promise<T>} submit */
export const confirmDanger = (title, warning, label, submit) =>
  ask({ title, label, isDanger: true, submit }, h("p", {}, warning));
