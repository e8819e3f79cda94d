// One adapter per queue and store, each in the fastest set-up that its own docs recommend.
// Finished jobs are removed where the system can do that, since graphile-worker always does.
// An adapter offers what its system has of these:
//   add, addBulk, work      `work(concurrency, handle)` resolves with a graceful stop, as do the other two below
//   call                    adds a job and waits for its result; `work` is then given `{ hasCallers: true }` as a third argument
//   addFlow                 adds a parent and its children
//   addGrouped, workGroups  one job of a group at a time
//   addRun, workSteps       jobs made of durable steps
//   stream                  has a job write these chunks, and yields them as a reader gets them

/** Every system is imported on use, so that a trial loads only its own. */
const from = (file, name, options) => async (place) => (await import(file))[name](place, options);
const queuePeer = (name) => from('./peers/queues.mjs', name);
const workflowPeer = (name) => from('./peers/workflows.mjs', name);

const always = () => true;
const among =
  (...names) =>
  (workload) =>
    names.includes(workload);

/** BullMQ cannot wait for a job that is removed on completion, so its round trips keep their jobs. */
const bullmq = (name) => ({
  open: from('./peers/bullmq.mjs', name),
  removes: (workload) => workload !== 'round-trip',
});
const conveyor = (options) => ({ open: from('./conveyor.mjs', 'openConveyor', options), removes: always });

/** Conveyor with no option but the concurrency. These figures stand beside the others, and have no target. */
const conveyorDefaults = {
  open: from('./conveyor.mjs', 'openWithDefaults'),
  runs: among('drain-1', 'drain-100'),
};

/**
 * `open(place)` resolves with the adapter. The optional fields are functions of a workload's name, which say whether
 * the system `runs` that workload, `removes` finished jobs in it, and `prefetches` more jobs than its concurrency.
 */
export const systems = {
  'memory/conveyor': conveyor(),
  'memory/conveyor-defaults': conveyorDefaults,
  'memory/platformatic': { open: queuePeer('platformatic') },

  'sqlite/conveyor': conveyor(),
  'sqlite/conveyor-defaults': conveyorDefaults,
  'sqlite/plainjob': { open: queuePeer('plainjob') },
  'sqlite/openworkflow': { open: workflowPeer('openworkflow') },

  // graphile-worker fetches ahead of its concurrency, so here Conveyor does too, in the workloads that call `work`.
  'postgres/conveyor': {
    ...conveyor({ prefetches: true }),
    prefetches: among('drain-1', 'drain-100', 'pickup', 'round-trip', 'flows'),
  },
  'postgres/conveyor-defaults': conveyorDefaults,
  'postgres/bullmq': bullmq('onPostgres'),
  'postgres/graphile': { open: queuePeer('graphile'), removes: always, prefetches: always },
  // pg-boss fetches at least two jobs at a time, which is more than a concurrency of 1.
  'postgres/pg-boss': { open: queuePeer('pgBoss'), prefetches: among('drain-1', 'pickup') },
  'postgres/openworkflow': { open: workflowPeer('openworkflow') },
  'postgres/dbos': { open: workflowPeer('dbos') },

  'redis/conveyor': conveyor(),
  'redis/conveyor-defaults': conveyorDefaults,
  'redis/bullmq': bullmq('onRedis'),
  'redis/bee-queue': { open: queuePeer('beeQueue'), removes: always },
  'redis/groupmq': { open: queuePeer('groupmq'), removes: always },
};

export const isPeer = (system) => !system.split('/')[1].startsWith('conveyor');

export const takesPart = (system, workload) => systems[system].runs?.(workload) ?? true;

/** Which of `prefetches` and `removes` hold for a system in a workload that runs jobs. */
export const settingsOf = (system, workload) =>
  ['prefetches', 'removes'].filter((setting) => systems[system][setting]?.(workload));
