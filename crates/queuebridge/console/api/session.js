// Signing in and out. The secret key signs one request and is then forgotten: a session's own secret is derived from it,
// here and on the server, so no secret is ever sent.

import { prefer, preferences } from "../model/preferences.js";
import { ApiError } from "./client.js";
import { control } from "./services.js";
import { hex, hmac } from "./sha256.js";

/** @typedef {{has_keys: boolean, account: string, arn: string}} Caller */

/** Who the server takes the page for, or nothing if it must sign in. @returns {Promise<Caller | undefined>} */
export async function identify() {
  try {
    const caller = await control("/session/describe");
    // A server without keys must be told the account, not an earlier server's session.
    prefer(caller.has_keys ? { account: caller.account } : { session: undefined });
    return caller;
  } catch (error) {
    if (!(error instanceof ApiError && error.isUnidentified)) throw error;
    prefer({ session: undefined });
  }
}

/** @param {import("./sigv4.js").Key} key */
export async function signIn(key) {
  const { id } = await control("/session/start", {}, key);
  prefer({ session: { id, secret: hex(hmac(key.secret, id)) } });
}

export async function signOut() {
  try {
    await control("/session/end", { id: preferences.session?.id });
  } finally {
    prefer({ session: undefined });
  }
}
