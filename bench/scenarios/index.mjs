// What only Conveyor is measured on. A scenario has:
//   about    one sentence, for the report
//   trials   functions of a place, each run in a fresh process on a fresh database, that give `{ label: figure }`
//   compare  optionally, further figures worked out from those of the trials
//   stores   where it applies (default: all three)
//   runs     how many runs to take the median of (default: 1)
import * as control from './control.mjs';
import * as crowds from './crowds.mjs';
import * as footprint from './footprint.mjs';
import * as handlers from './handlers.mjs';
import * as latency from './latency.mjs';
import * as operations from './operations.mjs';
import * as processes from './processes.mjs';
import * as throughput from './throughput.mjs';
import * as workflows from './workflows.mjs';

export const scenarios = {
  kept: throughput.kept,
  'large-payloads': throughput.largePayloads,
  'four-workers': processes.fourWorkers,
  events: throughput.events,
  backlog: throughput.backlog,
  'handlers-by-name': handlers.byName,
  'handlers-in-children': handlers.children,
  steps: workflows.steps,
  output: workflows.output,
  percentiles: latency.percentiles,
  cancel: processes.cancel,
  'event-loop': latency.eventLoop,
  'quiet-group': latency.quietGroup,
  claim: latency.claim,
  memory: footprint.memory,
  steady: footprint.steady,
  drained: footprint.drained,
  'full-groups': crowds.fullGroups,
  flows: crowds.flows,
  'due-at-once': crowds.dueAtOnce,
  schedules: crowds.schedules,
  'pause-name': operations.pauseName,
  'paused-groups': control.pausedGroups,
  retention: control.retention,
  admin: operations.admin,
  upgrade: operations.upgrade,
};
