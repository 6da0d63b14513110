// Starts the console: the sign-in page if the server wants a key, and then the shell.

import { learnServerTime } from "./api/client.js";
import { identify } from "./api/session.js";
import { preferences } from "./model/preferences.js";
import { applyTheme } from "./shell/navigation.js";
import { openShell } from "./shell/shell.js";
import { signInPage } from "./shell/sign-in.js";
import { fill } from "./ui/dom.js";
import { errorState } from "./ui/widgets.js";

async function start() {
  const hadSession = !!preferences.session;
  await learnServerTime();
  const caller = await identify();
  if (caller) return openShell(caller);
  document.title = "Sign in · queuebridge";
  fill(document.body, signInPage(hadSession, start));
  document.querySelector("input")?.focus();
}

applyTheme();
start().catch((error) =>
  fill(
    document.body,
    errorState(error, () => location.reload()),
  ),
);
