// The choice of account and region.

import { prefer, preferences } from "../model/preferences.js";
import { refresh, world } from "../model/world.js";
import { currentRoute, go, href } from "../router.js";
import { askForm } from "../ui/form.js";

/** @import { Caller } from "../api/session.js" */

/** A key belongs to one account. @param {Caller} caller @param {{account: string, region: string}} scope */
export const canEnter = (caller, { account, region }) =>
  /^[a-z0-9-]{1,32}$/.test(region) && (caller.has_keys ? account === caller.account : /^\d{12}$/.test(account));

/** @param {{account: string, region: string}} scope */
export async function enter({ account, region }) {
  prefer({ account, region });
  await refresh();
}

/** @param {Caller} caller */
export function chooseScope(caller) {
  /** @param {0 | 1} part @returns {[string, string][]} */
  const inUse = (part) => [...new Set(world.scopes.map((scope) => scope[part]))].map((value) => [value, "In use"]);
  return askForm(
    caller.has_keys ? "Region" : "Account and region",
    "Switch",
    [
      { name: "region", label: "Region", placeholder: preferences.region, options: inUse(1) },
      !caller.has_keys && { name: "account", label: "Account", placeholder: preferences.account, options: inUse(0) },
    ],
    async (values) => {
      const scope = { account: values.account || preferences.account, region: values.region || preferences.region };
      if (!canEnter(caller, scope)) throw new Error("A region is written like eu-west-1, and an account is 12 digits.");
      await enter(scope);
      go(currentRoute().path === "resource" ? href("map") : undefined);
    },
  );
}
