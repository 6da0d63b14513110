// Every page, in the order of the navigation. The first is the home page.

import { KINDS } from "../kinds/index.js";
import { clusterPage } from "./cluster.js";
import { deadLettersPage } from "./dead-letters.js";
import { listPage } from "./list.js";
import { mapPage } from "./map.js";
import { resourcePage } from "./resource.js";
import { sandboxPage } from "./sandbox.js";
import { tracePage } from "./trace.js";
import { undeliveredPage } from "./undelivered.js";

/** @type {import("../router.js").Page[]} */
export const PAGES = [
  mapPage,
  deadLettersPage,
  undeliveredPage,
  tracePage,
  sandboxPage,
  clusterPage,
  ...KINDS.map(listPage),
  resourcePage,
];
