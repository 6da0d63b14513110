// The page that stands in for the console until a key has signed in.

import { ApiError } from "../api/client.js";
import { signIn } from "../api/session.js";
import { actionForm } from "../ui/dialog.js";
import { h } from "../ui/dom.js";
import { fieldSet } from "../ui/form.js";
import { notice } from "../ui/widgets.js";
import { brand } from "./navigation.js";

/** @param {boolean} hasEnded Whether the browser had a session. @param {() => unknown} onSignedIn */
export function signInPage(hasEnded, onSignedIn) {
  const { element, values } = fieldSet([
    { name: "id", label: "Access key id", isRequired: true, autocomplete: "username" },
    {
      name: "secret",
      label: "Secret access key",
      type: "password",
      isRequired: true,
      autocomplete: "current-password",
    },
  ]);
  const submit = async () => {
    const { id, secret } = values();
    await signIn({ id, secret }).catch((error) => {
      throw error instanceof ApiError && error.isUnidentified
        ? new Error("The server has no key with this id and secret.")
        : error;
    });
    await onSignedIn();
  };
  return h(
    "main",
    { class: "sign-in" },
    h(
      "div",
      { class: "card" },
      brand(),
      h("h1", {}, "Sign in"),
      hasEnded && notice("muted", "Your session has ended."),
      actionForm({ label: "Sign in", submit }, element),
      h(
        "p",
        { class: "hint" },
        "You get the rights of this key, for up to 12 hours. The secret is neither sent nor stored.",
      ),
      !isSecureContext &&
        notice(
          "warn",
          "This connection is not encrypted, so others on the network can read what you see, and alter this page.",
        ),
    ),
  );
}
