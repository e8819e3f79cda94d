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

export const systems = {
  'memory/conveyor': from('./conveyor.mjs', 'openConveyor'),
  'memory/platformatic': from('./peers/queues.mjs', 'platformatic'),

  'sqlite/conveyor': from('./conveyor.mjs', 'openConveyor'),
  'sqlite/plainjob': from('./peers/queues.mjs', 'plainjob'),
  'sqlite/openworkflow': from('./peers/workflows.mjs', 'openworkflow'),

  // graphile-worker fetches ahead of its concurrency, so here Conveyor does too.
  'postgres/conveyor': from('./conveyor.mjs', 'openConveyor', { prefetches: true }),
  'postgres/bullmq': from('./peers/bullmq.mjs', 'onPostgres'),
  'postgres/graphile': from('./peers/queues.mjs', 'graphile'),
  'postgres/pg-boss': from('./peers/queues.mjs', 'pgBoss'),
  'postgres/openworkflow': from('./peers/workflows.mjs', 'openworkflow'),
  'postgres/dbos': from('./peers/workflows.mjs', 'dbos'),

  'redis/conveyor': from('./conveyor.mjs', 'openConveyor'),
  'redis/bullmq': from('./peers/bullmq.mjs', 'onRedis'),
  'redis/bee-queue': from('./peers/queues.mjs', 'beeQueue'),
  'redis/groupmq': from('./peers/queues.mjs', 'groupmq'),
};
