// What the browser remembers between visits. A tab starts from it, and keeps its own account and region afterwards.

const STORAGE_KEY = "queuebridge";

/**
 * @typedef {object} Preferences
 * @property {string} account
 * @property {string} region
 * @property {"light" | "dark"} [theme] The system's, unless one was chosen.
 * @property {import("../api/sigv4.js").Key} [session] Never the secret key itself.
 */

/** @returns {Partial<Preferences>} */
const stored = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}");

/** @type {Preferences} */
export const preferences = { account: "000000000000", region: "us-east-1", ...stored() };

/** @param {Partial<Preferences>} changes */
export function prefer(changes) {
  Object.assign(preferences, changes);
  localStorage.setItem(STORAGE_KEY, JSON.stringify({ ...stored(), ...changes }));
}
