import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inspect } from 'node:util';
import { ConveyorError, FlowProducer, MemoryStore, Queue, UnrecoverableError, Worker } from '@conveyor/core';
import { badArgument, NO_JOBS, named, onEveryStore, QUEUE, throwing } from './harness.mjs';

const { NaN: NOT_A_NUMBER, POSITIVE_INFINITY: INFINITE } = Number;

const BAD_NAMES = [
  '',
  'x'.repeat(256),
  'nul\0',
  'line\nbreak',
  'del\x7f',
  'c1\x85',
  'lone \ud800',
  7,
  {},
  Symbol('name'),
];
const BAD_COUNTS = [0, -1, 1.5, NOT_A_NUMBER, INFINITE, 1e30, '3', true, [], 3n];
const BAD_DURATIONS = [
  -1,
  NOT_A_NUMBER,
  INFINITE,
  -INFINITE,
  1e18,
  '5300 weeks',
  '',
  'soon',
  '5 parsecs',
  '-5s',
  '5s later',
  true,
  {},
  () => 5,
];
/** A negative delay is a moment that has passed. */
const BAD_DELAYS = BAD_DURATIONS.filter((value) => value !== -1);
const BAD_FLAGS = ['yes', 1, {}];

const BAD_JOB_OPTIONS = {
  attempts: BAD_COUNTS,
  delay: BAD_DELAYS,
  timeout: [0, ...BAD_DURATIONS],
  expiresIn: BAD_DURATIONS,
  priority: [-1, 1.5, 2 ** 31, NOT_A_NUMBER, INFINITE, 'high'],
  lifo: BAD_FLAGS,
  jobId: BAD_NAMES,
  removeOnComplete: [-1, NOT_A_NUMBER, 'soon', { count: 5 }],
  removeOnFail: [-1, NOT_A_NUMBER, 'soon', { count: 5 }],
  backoff: [
    'fixed',
    {},
    { type: 'linear', delay: 1 },
    { type: 'fixed' },
    { type: 'custom' },
    ...BAD_DURATIONS.map((delay) => ({ type: 'fixed', delay })),
  ],
  group: [
    'a',
    {},
    ...BAD_NAMES.map((id) => ({ id })),
    ...BAD_COUNTS.map((maxSize) => ({ id: 'a', maxSize })),
  ],
  deduplication: [
    'k',
    ...BAD_NAMES.map((key) => ({ key })),
    ...BAD_DURATIONS.map((ttl) => ({ key: 'k', ttl })),
  ],
  repeat: ['1h', true],
};

const badLimiters = [
  5,
  {},
  { max: 1 },
  ...BAD_COUNTS.map((max) => ({ max, duration: 1 })),
  ...[0, ...BAD_DURATIONS].map((duration) => ({ max: 1, duration })),
];

const BAD_WORKER_OPTIONS = {
  concurrency: [100_001, ...BAD_COUNTS],
  autoStart: BAD_FLAGS,
  lifo: BAD_FLAGS,
  lockDuration: [0, ...BAD_DURATIONS],
  stalledInterval: [0, ...BAD_DURATIONS],
  maxBlockedTime: BAD_DURATIONS,
  cancelTimeout: BAD_DURATIONS,
  maxStalledCount: [-1, 1.5, NOT_A_NUMBER, '1'],
  maxGlobalConcurrency: BAD_COUNTS,
  limiter: badLimiters,
  group: [
    'a',
    ...BAD_COUNTS.map((concurrency) => ({ concurrency })),
    ...badLimiters.map((limiter) => ({ limiter })),
  ],
  batch: [10, {}, ...BAD_COUNTS.map((size) => ({ size }))],
};

/** Tries every value, and reports together all that were not refused as bad arguments with `message`. */
async function assertRefuses(values, message, attempt) {
  const missed = [];
  for (const value of values) {
    await assert
      .rejects(async () => attempt(value), badArgument(message))
      .catch((error) => missed.push(`${inspect(value)}: ${error.message}`));
  }
  assert.deepEqual(missed, [], `${attempt}\n${missed.join('\n')}`);
}

/** The message may name the option, or the field of it that is wrong. */
const optionCases = (table) =>
  Object.entries(table).map(([option, values]) => [
    values.map((value) => ({ [option]: value })),
    new RegExp(`^Invalid (${option}|(delay|id|maxSize|key|ttl|max|duration|concurrency|size):)`),
  ]);

const suggestion = (given, meant) =>
  new RegExp(`^Unknown option "(\\w+\\.)?${given}".*did you mean "(\\w+\\.)?${meant}"\\?`);

onEveryStore('Bad input', (it) => {
  it('names', async ({ store, queue }) => {
    const values = [...BAD_NAMES, null, undefined];
    await assertRefuses(values, /^Invalid queue name/, (name) => new Queue(name, { store }));
    await assertRefuses(values, /^Invalid queue name/, (name) => new Worker(name, () => {}, { store }));
    await assertRefuses(values, /^Invalid queue name/, (name) => store.countJobs(name, 'waiting'));
    await assertRefuses(values, /^Invalid job name/, (name) => queue.add(name, {}));
    await assertRefuses(BAD_NAMES, /^Invalid job ?name/i, (jobName) => queue.pause({ jobName }));
    assert.equal(await queue.isPaused(), false);
  });

  it('ids that no job can have', async ({ queue }) => {
    await assertRefuses([7, null, undefined, {}], /^Invalid.*id/i, (id) => queue.getJob(id));
    await assertRefuses([7, null, undefined, {}], /^Invalid.*id/i, (id) => queue.observe(id));
    const lookup = await queue.getJob('nul\0').catch(badArgument(/^Invalid/));
    assert.ok(lookup === null || lookup === true);
  });

  it('job options', async ({ store, queue }) => {
    for (const [values, message] of optionCases(BAD_JOB_OPTIONS)) {
      await assertRefuses(values, message, (options) => queue.add('a', {}, options));
    }
    await assertRefuses(['fast', 3, []], /^Invalid/, (options) => queue.add('a', {}, options));
    await assertRefuses([{}, { hash: false }, { ttl: '1s' }], /^Deduplication requires/, (deduplication) =>
      queue.add('a', {}, { deduplication }),
    );
    assert.throws(
      () => new Queue(QUEUE, { store, defaultJobOptions: { attempts: 0 } }),
      badArgument(/^Invalid.*attempts/),
    );
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
  });

  it('a custom backoff that gives no duration, or throws', async ({ queue }) => {
    const add = (customStrategy) =>
      queue.add('a', {}, { attempts: 3, backoff: { type: 'custom', customStrategy } });
    await assertRefuses(
      [-1, NOT_A_NUMBER, INFINITE, undefined, 'soon', Promise.resolve(1)],
      /^Invalid backoff/,
      (delay) => add(() => delay),
    );
    await assert.rejects(add(throwing(new Error('own cause'))), /own cause/);
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
  });

  it('worker options', async ({ store, work }) => {
    for (const [values, message] of optionCases(BAD_WORKER_OPTIONS)) {
      await assertRefuses(values, message, (options) => work(() => {}, options));
    }
    await assertRefuses(
      [undefined, './handler.js', {}],
      /handler|processor/,
      (handler) => new Worker(QUEUE, handler, { store }),
    );
  });

  it('an unknown option is refused with the nearest real name', async ({ store, queue, work }) => {
    const cases = [
      ['atempts', 'attempts', (options) => queue.add('a', {}, options)],
      ['jobID', 'jobId', (options) => queue.addBulk(named(['a'], options))],
      [
        'removeOnCompleted',
        'removeOnComplete',
        (options) => new Queue(QUEUE, { store, defaultJobOptions: options }),
      ],
      ['dealy', 'delay', (options) => queue.add('a', {}, { backoff: { type: 'fixed', ...options } })],
      ['maxsize', 'maxSize', (options) => queue.add('a', {}, { group: { id: 'a', ...options } })],
      ['opt', 'opts', (options) => queue.addBulk([{ name: 'a', data: {}, ...options }])],
      ['defaultJobOption', 'defaultJobOptions', (options) => new Queue(QUEUE, { store, ...options })],
      ['concurency', 'concurrency', (options) => work(() => {}, options)],
      ['autostart', 'autoStart', (options) => work(() => {}, options)],
      ['durations', 'duration', (options) => work(() => {}, { limiter: { max: 1, ...options } })],
      ['jobname', 'jobName', (options) => queue.pause(options)],
      ['forced', 'force', (options) => queue.obliterate(options)],
      ['staet', 'state', (options) => queue.retryJobs(options)],
      ['timout', 'timeout', (options) => store.disconnect(options)],
    ];
    for (const [given, meant, call] of cases) {
      await assert.rejects(
        async () => call({ [given]: 1 }),
        { name: 'TypeError', message: suggestion(given, meant) },
        given,
      );
    }
  });

  it('a missing store', async () => {
    const options = [{}, { store: {} }, { store: 'memory:' }];
    await assertRefuses(options, /store/, (given) => new Queue(QUEUE, given));
    await assertRefuses(options, /store/, (given) => new Worker(QUEUE, () => {}, given));
    await assertRefuses(options, /store/, (given) => new FlowProducer(given));
  });

  it('arguments of queue methods', async ({ queue }) => {
    await queue.add('survivor', {});
    for (const method of ['getJobs', 'count', 'clean']) {
      await assertRefuses(['done', 'Waiting', undefined, 3], /^Invalid.*state/, (state) =>
        queue[method](state, 0),
      );
    }
    await assertRefuses(['waiting', 'done'], /^Invalid.*state/, (state) => queue.retryJobs({ state }));
    await assertRefuses([-1, 0.5, NOT_A_NUMBER, '0'], /^Invalid start/, (start) =>
      queue.getJobs('waiting', start),
    );
    await assertRefuses([-1, 0.5, NOT_A_NUMBER, '9'], /^Invalid end/, (end) =>
      queue.getJobs('waiting', 0, end),
    );
    await assertRefuses([...BAD_DURATIONS, undefined], /^Invalid/, (age) => queue.clean('waiting', age));
    await assertRefuses(
      [...BAD_DELAYS, undefined, 'in', new Date(NOT_A_NUMBER), new Date(8e15)],
      /^Invalid/,
      (when) => queue.schedule(when, 'a', {}),
    );
    await assertRefuses([undefined, 'a', {}, [null], ['a'], Array(1)], /^Invalid/, (list) =>
      queue.addBulk(list),
    );
    await assertRefuses(BAD_FLAGS, /^Invalid force/, (force) => queue.obliterate({ force }));
    await assertRefuses(['name', true], /^Invalid/, (options) => queue.pause(options));
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 1 });
  });

  it('arguments of job, observable and worker methods', async ({ running, stored }) => {
    const { added, job, worker, resolve } = await running();
    const before = await stored(job);
    await assertRefuses(['50', null, undefined, { done: 1 }], /progress/i, (progress) =>
      job.updateProgress(progress),
    );
    await assertRefuses([7, {}], /message/, (message) => job.updateProgress(1, message));
    await assertRefuses([...BAD_DELAYS, undefined], /^Invalid/, (delay) => job.postpone(delay));
    await assertRefuses([NOT_A_NUMBER, INFINITE, 1e18, 'soon', undefined], /^Invalid/, (time) =>
      job.moveToDelayed(time),
    );
    await assertRefuses([1n], /BigInt/, (data) => job.updateData(data));
    await assertRefuses(BAD_DURATIONS, /^Invalid/, (ttl) => added.waitUntilFinished(ttl));
    await assertRefuses(
      [undefined, null, 'onActive', () => {}, { onActive: 'log' }],
      /^Invalid/,
      (observer) => added.observe().subscribe(observer),
    );
    await assertRefuses(BAD_DURATIONS, /^Invalid.*timeout/, (timeout) => worker.close(timeout));
    assert.deepEqual(await stored(job), before);
    resolve('unharmed');
    assert.equal(await added.waitUntilFinished(), 'unharmed');
  });
});

test('a call with too many jobs, or a flow with no end, is refused', async () => {
  const store = new MemoryStore();
  const queue = new Queue(QUEUE, { store });
  const tooMany = badArgument(/1,?000,?000/);
  await assert.rejects(queue.addBulk(Array(1_000_001).fill({ name: 'a', data: 0 })), tooMany);
  const cycle = { name: 'cycle', queueName: QUEUE, data: 0 };
  cycle.children = Array(1000).fill(cycle);
  await assert.rejects(new FlowProducer({ store }).add(cycle), tooMany);
  assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
});

test('the error classes extend ConveyorError', async () => {
  const conveyor = await import('@conveyor/core');
  const classes = [
    'JobNotFoundError',
    'InvalidJobStateError',
    'UnavailableError',
    'UnrecoverableError',
    'GroupFullError',
    'JobFailedError',
    'JobCancelledError',
    'WaitTimeoutError',
  ];
  for (const name of classes) assert.ok(conveyor[name].prototype instanceof ConveyorError, name);
  const error = new UnrecoverableError('no');
  assert.ok(error instanceof Error);
  assert.deepEqual([error.name, error.code, error.message], ['UnrecoverableError', 'unrecoverable', 'no']);
});
