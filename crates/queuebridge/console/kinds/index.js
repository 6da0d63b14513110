// Every kind of resource, in the order of the navigation.

import { archive } from "./archive.js";
import { bus } from "./bus.js";
import { connection } from "./connection.js";
import { destination } from "./destination.js";
import { lambdaFunction } from "./function.js";
import { mapping } from "./mapping.js";
import { pipe } from "./pipe.js";
import { queue } from "./queue.js";
import { rule } from "./rule.js";
import { schedule } from "./schedule.js";

export const KINDS = [queue, bus, rule, pipe, schedule, lambdaFunction, mapping, destination, connection, archive];
