// Random calls of BullMQ's API, and what a program can see after each. No call depends on time: every delay is hours
// long, and jobs are taken by hand.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { HOUR } from '../../support/harness.mjs';
import { heard, objectsOf } from '../support.mjs';

const TYPES = ['waiting', 'prioritized', 'delayed', 'active', 'waiting-children', 'completed', 'failed'];
const EVENTS = [
  'active',
  'completed',
  'failed',
  'progress',
  'removed',
  'duplicated',
  'deduplicated',
  'added',
];
const ON_FAILURE = ['ignoreDependencyOnFailure', 'removeDependencyOnFailure', 'continueParentOnFailure'];
const TOKEN = 'token';

/** One library's side of a comparison. Jobs are known by their names, because each side has its own numeric ids. */
export class Side {
  names = new Map();
  events = [];

  static async open(library, connection) {
    const [side, make] = [new Side(), objectsOf(library, { connection })];
    const listener = await make.events('jobs', { lastEventId: '0-0' });
    for (const name of EVENTS) listener.on(name, (fields) => side.events.push({ event: name, ...fields }));
    return Object.assign(side, { make, listener, queue: make.queue(), worker: make.worker(null) });
  }

  added(job) {
    if (!this.names.has(job.id)) this.names.set(job.id, job.name);
    return this.names.get(job.id);
  }

  /** Calls `use` with a fresh copy of the job, as another process would have it. */
  async withJob(name, use) {
    const id = [...this.names].find(([, each]) => each === name)?.[0];
    const job = await this.queue.getJob(id);
    return job === undefined ? 'gone' : use(job);
  }

  async describe(job) {
    const { name, data, progress, returnvalue, attemptsMade, attemptsStarted, priority, failedReason } = job;
    const values = Object.entries(await job.getChildrenValues());
    return {
      ...{ name, data, progress, returnvalue, attemptsMade, attemptsStarted, priority },
      failedReason: (await job.isFailed()) ? failedReason : undefined,
      isLifo: Boolean(job.opts.lifo),
      key: job.deduplicationId,
      errors: job.stacktrace?.length ?? 0,
      state: await job.getState(),
      isFinished: Boolean(job.finishedOn),
      parent: this.names.get(job.parent?.id),
      logs: await this.queue.getJobLogs(job.id),
      childValues: Object.fromEntries(
        values.map(([key, value]) => [this.names.get(key.split(':')[2]), value]),
      ),
    };
  }

  async view() {
    const view = { counts: await this.queue.getJobCounts(), isPaused: await this.queue.isPaused() };
    for (const type of TYPES) {
      const jobs = await this.queue.getJobs(type, 0, -1, true);
      // BullMQ gives these two no order that a program could rely on.
      if (type === 'active' || type === 'waiting-children') jobs.sort((a, b) => a.name.localeCompare(b.name));
      view[`${type} names`] = jobs.map(({ name }) => name);
      view[type] = await Promise.all(jobs.map((job) => this.describe(job)));
    }
    return view;
  }

  /** Every event so far, by job. */
  async history() {
    const end = heard(this.listener, 'end');
    await this.make.producer().publishEvent({ eventName: 'end' });
    await end;
    const byJob = {};
    for (const { jobId, deduplicatedJobId, prev, ...event } of this.events) {
      const name = this.names.get(jobId);
      byJob[name] = [...(byJob[name] ?? []), event];
    }
    return byJob;
  }

  /** A refusal is compared by its message, without the ids in it. */
  async outcomeOf(call) {
    // BullMQ orders what happens in one millisecond by id.
    for (const start = Date.now(); Date.now() <= start + 1; ) await nextTurn();
    try {
      return { result: (await call(this)) ?? null };
    } catch (error) {
      return { error: error.message.replace(/\b[\da-f-]{36}\b|\d+/g, 'ID'), code: error.code };
    }
  }
}

function optionsFrom({ percent, pick, below }, serial, hasFlows) {
  const counts = hasFlows ? [] : [1, { count: 2 }];
  const sometimes = (chance, options) => (percent(chance) ? options : {});
  if (percent(10)) return { lifo: true, ...sometimes(50, { attempts: 2 }) };
  return {
    ...sometimes(20, { priority: 1 + below(3) }),
    ...sometimes(15, { delay: (1 + serial) * HOUR }),
    ...sometimes(35, { attempts: 2 + below(2), ...sometimes(40, { backoff: (1000 + serial) * HOUR }) }),
    ...sometimes(20, { removeOnComplete: pick([true, false, ...counts]) }),
    ...sometimes(15, { removeOnFail: pick([true, ...counts]) }),
    ...sometimes(15, { keepLogs: 2 }),
  };
}

/**
 * Gives a function that chooses the next call by the last `view`, as `[description, (side) => result]`. The calls stay
 * clear of the differences that docs/from-bullmq.md lists for order, flows and retries by hand.
 */
export function callsFrom(random, hasFlows) {
  const { percent, pick, below } = random;
  let serial = 0;
  const newJob = (more) => ({
    name: `job${++serial}`,
    data: { serial },
    opts: { ...optionsFrom(random, serial, hasFlows), ...more },
  });
  const identity = () =>
    pick([{}, {}, {}, { jobId: `own-${serial - below(3)}` }, { deduplication: { id: `key${below(2)}` } }]);
  const flow = (depth, more) => {
    const job = {
      ...newJob(depth > 0 ? { ...more, priority: 1, lifo: false, delay: 0, attempts: 1 } : more),
      queueName: 'jobs',
    };
    const child = () =>
      flow(depth - 1, { removeOnFail: false, ...(percent(60) && { [pick(ON_FAILURE)]: true }) });
    return depth > 0 ? { ...job, children: Array.from({ length: 1 + below(2) }, child) } : job;
  };
  const tree = (side, { job, children }) => [
    side.added(job),
    ...(children ?? []).map((it) => tree(side, it)),
  ];
  const onQueue =
    (method, ...args) =>
    () => [[method, ...args], async ({ queue }) => void (await queue[method](...args))];
  const onJob = (types, method, makeArgs = () => [], isFit = () => true) => {
    return (view) => {
      const jobs = types.flatMap((type) => view[type]).filter(isFit);
      if (jobs.length === 0) return undefined;
      const [{ name }, args] = [pick(jobs), makeArgs()];
      const call = async (job) => {
        const result = await job[method](...args);
        return method.startsWith('move') ? null : result;
      };
      return [[name, method, ...args], (side) => side.withJob(name, call)];
    };
  };
  const isOrdinary = ({ priority, parent, key }) => priority === 0 && !parent && !key;
  const isRoot = ({ parent }) => parent === undefined;
  const range = () => [
    pick(TYPES.filter((type) => !/active|children/.test(type))),
    below(3),
    pick([-1, 1, 3]),
  ];

  const weighted = [
    [
      6,
      () => {
        const { name, data, opts } = newJob(identity());
        return [['add', name, opts], async (side) => side.added(await side.queue.add(name, data, opts))];
      },
    ],
    [
      1,
      () => {
        const jobs = Array.from({ length: 2 + below(3) }, () => newJob(identity()));
        return [
          ['addBulk', jobs],
          async (side) => (await side.queue.addBulk(jobs)).map((it) => side.added(it)),
        ];
      },
    ],
    [
      1,
      () => {
        if (!hasFlows) return undefined;
        const root = flow(1 + below(2));
        return [
          ['flow', root],
          async (side) => tree(side, await side.make.flows().add(structuredClone(root))),
        ];
      },
    ],
    [
      10,
      () => [['getNextJob'], async ({ worker }) => (await worker.getNextJob(TOKEN, { block: false }))?.name],
    ],
    [5, onJob(['active'], 'moveToCompleted', () => [{ result: below(9) }, TOKEN, false])],
    [5, onJob(['active'], 'moveToFailed', () => [new Error(`failure ${below(9)}`), TOKEN, false])],
    [1, onJob(['active'], 'moveToCompleted', () => [null, 'another token', false])],
    [
      1,
      onJob(
        ['active'],
        'moveToDelayed',
        () => [Date.now() + (5000 + ++serial) * HOUR, TOKEN],
        (job) => !job.isLifo && isOrdinary(job),
      ),
    ],
    [2, onJob(['delayed', 'delayed', 'waiting'], 'promote')],
    [1, onJob(['delayed', 'delayed', 'failed'], 'changeDelay', () => [(9000 + ++serial) * HOUR])],
    [2, onJob(['failed', 'failed', 'waiting'], 'retry', undefined, isOrdinary)],
    [2, onJob(TYPES, 'remove', undefined, isRoot)],
    [1, onJob(['waiting', 'prioritized'], 'changePriority', () => [{ priority: below(3) }])],
    [1, onJob(['waiting', 'active', 'failed'], 'updateData', () => [{ changed: below(9) }])],
    [1, onJob(['active'], 'updateProgress', () => [pick([below(101), { page: below(9) }, 'text'])])],
    [2, onJob(TYPES, 'log', () => [`line ${below(9)}`])],
    [1, (view) => (view.isPaused ? onQueue('resume')() : percent(40) && onQueue('pause')())],
    [1, () => percent(25) && onQueue('drain', percent(50))()],
    [
      1,
      (view) =>
        percent(25) && view.delayed.length < 2 && view.delayed.every(isOrdinary) && onQueue('promoteJobs')(),
    ],
    [
      1,
      () => {
        const args = [0, 0, pick(['completed', 'failed'])];
        return [['clean', ...args], async ({ queue }) => (await queue.clean(...args)).length];
      },
    ],
    [
      2,
      () => {
        const args = [...range(), percent(50)];
        return [
          ['getJobs', ...args],
          async ({ queue }) => (await queue.getJobs(...args)).map((it) => it.name),
        ];
      },
    ],
  ];
  const makers = weighted.flatMap(([weight, maker]) => Array(weight).fill(maker));
  return (view) => {
    for (;;) {
      const call = pick(makers)(view);
      if (call) return call;
    }
  };
}
