import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, Queue, serveAdmin, Worker } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { recordingLogger } from './logger.mjs';
import { channel, deferred, until } from './signals.mjs';
import { eachStore, openAt, storeClockPasses } from './stores.mjs';

export const QUEUE = 'jobs';
export const HOUR = 3_600_000;
/** For comparing a store's time with ours: wide enough for any load, and far below the hours at stake. */
export const CLOCK_SLACK = 60_000;
export const NO_JOBS = { waiting: 0, 'waiting-children': 0, delayed: 0, active: 0, completed: 0, failed: 0 };
export const BOUNDED = { timeout: Number(process.env.TEST_TIMEOUT ?? 60_000) };

/** A client of a server on `store`, until test `t` ends. */
async function clientOf(t, store, options) {
  const admin = await serveAdmin(store, { listen: '127.0.0.1:0', authTokens: ['token'] });
  const client = new Client({ url: admin.url, token: 'token', ...options });
  t.after(() => client.close());
  return client;
}

async function createFixture(t, open, storeOptions, isOverHttp = false) {
  // Registered before the store's own hook, so that no held handler delays the disconnect.
  const testEnded = deferred();
  t.after(() => testEnded.resolve());
  const log = recordingLogger();
  const store = await open(t, { logger: log.logger, ...storeOptions });

  const work = (handler, { queueName = QUEUE, ...options } = {}) =>
    new Worker(queueName, handler, { store, ...options });

  /** A worker whose handler calls are the test's to finish: `next()` gives `{ job, signal, resolve, reject }`. */
  function manual(options) {
    const runs = channel();
    const started = [];
    const worker = work((job, signal) => {
      const run = { job, signal, ...deferred() };
      started.push(job);
      runs.put(run);
      return Promise.race([run.promise, testEnded.promise]);
    }, options);
    return { worker, started, next: runs.take };
  }

  const client = isOverHttp ? await clientOf(t, store) : undefined;
  const queueNamed = (name) => client?.queue(name) ?? new Queue(name, { store });
  const [queue, flows] = [queueNamed(QUEUE), client?.flows ?? new FlowProducer({ store })];

  /** Adds a job and resolves once a manual worker is running it. `added` is the producer's handle. */
  async function running(jobOptions, workerOptions) {
    const added = await queue.add('running', {}, jobOptions);
    const { next, ...rest } = manual(workerOptions);
    return { added, next, ...rest, ...(await next()) };
  }

  /** Runs `count` jobs, then closes the worker and gives their names in the order they started. */
  async function runOrder(count, options) {
    const { worker, next } = manual(options);
    const order = [];
    while (order.length < count) {
      const { job, resolve } = await next();
      order.push(job.name);
      resolve();
    }
    await worker.close();
    return order;
  }

  /** A job brought into `state` on a queue of its own, so that no other worker touches it. */
  async function jobIn(state, queueName = `${QUEUE}-${state}`) {
    if (state === 'waiting-children') {
      const children = [{ name: 'child', queueName: `${queueName}-children`, data: {} }];
      return (await flows.add({ name: state, queueName, data: {}, children })).job;
    }
    const added = await queueNamed(queueName).add(state, {}, state === 'delayed' ? { delay: HOUR } : {});
    if (state === 'waiting' || state === 'delayed') return added;
    if (state === 'cancelled') return added.cancel().then(() => added);
    const { worker, next } = manual({ queueName });
    const run = await next();
    if (state === 'active') return run.job;
    if (state === 'completed') run.resolve('result');
    else run.reject(new Error('boom'));
    await worker.close();
    return added;
  }

  const clockPasses = (time) => storeClockPasses(store, time);
  const stored = (job) => store.getJob(job.queueName, job.id);
  const stateOf = async (job) => (await stored(job))?.state ?? 'gone';
  return {
    t,
    store,
    queue,
    flows,
    log,
    work,
    manual,
    running,
    runOrder,
    jobIn,
    stored,
    stateOf,
    clockPasses,
  };
}

/** Defines a suite per store. Each `it(name, body, storeOptions?)` gets a fixture on a fresh database. */
export function onEveryStore(title, define) {
  eachStore(title, (context) => {
    const it = (name, body, storeOptions) =>
      test(name, BOUNDED, async (t) => body(await createFixture(t, context.open, storeOptions)));
    define(Object.assign(it, { inProcess: it }), context);
  });
}

/**
 * As `onEveryStore`, and once more with a fixture whose `queue`, `flows` and jobs are those of `@conveyor/core/client`.
 * That suite leaves out the tests that are defined with `it.inProcess`.
 */
export function onEveryStoreAndClient(title, define) {
  onEveryStore(title, define);
  const open = (t, options) => openAt(t, 'memory:', options);
  const it = (name, body, storeOptions) =>
    test(name, BOUNDED, async (t) => body(await createFixture(t, open, storeOptions, true)));
  describe(`${title} (client)`, () =>
    define(Object.assign(it, { inProcess() {} }), { kind: 'memory', open }));
}

const CALLBACKS = {
  onActive: 'active',
  onProgress: 'progress',
  onWaiting: 'waiting',
  onCompleted: 'completed',
  onFailed: 'failed',
  onCancelled: 'cancelled',
  onNotFound: 'not found',
};

/** Subscribes with every callback. `seen` lists the calls; `outcome` resolves with the first final one. */
export function record(observable) {
  const seen = [];
  const outcome = deferred();
  const note = (type) => (job, detail) => {
    seen.push(type === 'progress' ? `${detail}%` : type);
    if (['completed', 'failed', 'cancelled'].includes(type)) outcome.resolve({ type, job, detail });
  };
  const observer = Object.fromEntries(Object.entries(CALLBACKS).map(([name, type]) => [name, note(type)]));
  return {
    seen,
    outcome: outcome.promise,
    sees: (entry) => until(() => seen.includes(entry)),
    unsubscribe: observable.subscribe(observer),
  };
}

/** Resolves with the job's last snapshot, however it ends. */
export const ended = async (job) => (await record(job.observe()).outcome).job;

export const names = (jobs) => jobs.map((job) => job.name);

/** Input for `addBulk`, one job per name. */
export const named = (list, opts) => list.map((name) => ({ name, data: {}, opts }));

export const numbered = (count, opts) =>
  Array.from({ length: count }, (_, index) => ({ name: 'numbered', data: index, opts }));

export const throwing = (thrown) => () => {
  throw thrown;
};

export function assertFields(actual, expected) {
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((key) => [key, actual[key]])), expected);
}

export function assertBetween(actual, least, most) {
  assert.ok(actual >= least && actual <= most, `${actual} is not within ${least}..${most}`);
}

/** A validator for `assert.throws` and `assert.rejects`: a TypeError or RangeError that matches. */
export const badArgument = (pattern) => (error) => {
  assert.ok(error instanceof TypeError || error instanceof RangeError, `Not a bad-argument error: ${error}`);
  assert.match(error.message, pattern);
  return true;
};
