// What only Conveyor is measured on. A scenario has:
//   about    one sentence, for the report
//   trials   functions of a place, each run in a fresh process on a fresh database, that give `{ label: figure }`
//   compare  optionally, further figures worked out from those of the trials
//   targets  optionally, `{ label: { least } }` or `{ label: { most } }`
//   stores   where it applies (default: all four)
//   runs     how many runs to take the median of (default: 1)
import * as control from './control.mjs';
import * as crowds from './crowds.mjs';
import * as dashboard from './dashboard.mjs';
import { dropIn, importing } from './drop-in.mjs';
import * as footprint from './footprint.mjs';
import * as graphs from './graphs.mjs';
import * as handlers from './handlers.mjs';
import * as latency from './latency.mjs';
import * as limits from './limits.mjs';
import * as operations from './operations.mjs';
import * as processes from './processes.mjs';
import * as redis from './redis.mjs';
import { relay } from './relay.mjs';
import * as remote from './remote.mjs';
import * as throughput from './throughput.mjs';
import * as upgrades from './upgrades.mjs';
import * as workflows from './workflows.mjs';

export const scenarios = {
  kept: throughput.kept,
  'large-payloads': throughput.largePayloads,
  processes: processes.workers,
  relay,
  events: throughput.events,
  'event-log': throughput.eventLog,
  encryption: throughput.encryption,
  backlog: throughput.backlog,
  'handlers-by-name': handlers.byName,
  'handlers-in-children': handlers.children,
  'late-steps': workflows.lateSteps,
  'workflow-growth': workflows.growth,
  sleeping: workflows.sleeping,
  'test-clock': workflows.testClock,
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
  dependants: graphs.dependants,
  dependencies: graphs.dependencies,
  throttle: limits.throttle,
  'configured-groups': limits.configuredGroups,
  'due-at-once': crowds.dueAtOnce,
  schedules: crowds.schedules,
  'pause-name': operations.pauseName,
  'paused-groups': control.pausedGroups,
  retention: control.retention,
  admin: operations.admin,
  'idle-streams': remote.idleStreams,
  'http-worker': remote.httpWorker,
  'client-adds': remote.clientAdds,
  search: dashboard.search,
  history: dashboard.history,
  dashboard: dashboard.dashboard,
  'upgrade-from-1': upgrades.fromFormat1,
  'upgrade-from-2': upgrades.fromFormat2,
  'drop-in': dropIn,
  'bullmq-import': importing,
  'redis-memory': redis.memory,
  'redis-scripts': redis.scripts,
};

export const STORES = ['memory', 'sqlite', 'postgres', 'redis'];

export const storesOf = (name) => scenarios[name].stores ?? STORES;
