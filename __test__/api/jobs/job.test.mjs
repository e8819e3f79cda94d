import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { JobCancelledError, JobFailedError, WaitTimeoutError } from '@conveyor/core';
import {
  assertBetween,
  assertFields,
  CLOCK_SLACK,
  ended,
  onEveryStoreAndClient,
  QUEUE,
  record,
} from '../../support/harness.mjs';

const FRESH = {
  queueName: QUEUE,
  opts: {},
  meta: {},
  state: 'waiting',
  attemptsMade: 0,
  progress: 0,
  progressMessage: null,
  progressDetails: null,
  returnvalue: null,
  failedReason: null,
  failedCode: null,
  scheduleKey: null,
  stacktrace: [],
  logs: [],
  attemptLogs: [],
  deduplicationKey: null,
  groupId: null,
  discarded: false,
  parentId: null,
  parentQueueName: null,
  childrenIds: [],
  pendingChildrenCount: 0,
  waitingFor: [],
  unreadMessages: 0,
  lockedBy: null,
  processedAt: null,
  completedAt: null,
  failedAt: null,
  cancelledAt: null,
  delayUntil: null,
  lockUntil: null,
  scheduledFor: null,
};

onEveryStoreAndClient('Job: fields', (it) => {
  it('a new job has every field, on the Job and in its snapshot', async ({ queue }) => {
    const before = Date.now();
    const job = await queue.add('email', { to: 'a' });
    const expected = {
      ...FRESH,
      id: job.id,
      name: 'email',
      data: { to: 'a' },
      createdAt: new Date(job.createdAt),
    };
    assertBetween(+job.createdAt, before - CLOCK_SLACK, Date.now() + CLOCK_SLACK);
    assert.deepEqual(job.toJSON(), expected);
    assertFields(job, expected);
    assert.deepEqual(structuredClone(job.toJSON()), expected);
    assert.equal(JSON.parse(JSON.stringify(job)).createdAt, job.createdAt.toISOString());
  });

  it('console.log shows the fields', async ({ queue }) => {
    const job = await queue.add('email', { to: 'a' });
    const shown = inspect(job);
    for (const field of Object.keys(job.toJSON())) assert.match(shown, new RegExp(`\\b${field}: `));
    assert.match(shown, /to: 'a'/);
  });

  it('an active job shows its lease, and a completed one its result', async ({ running, stored }) => {
    const { added, job, worker, resolve } = await running();
    const active = await stored(added);
    assert.deepEqual(job.toJSON(), active);
    assertFields(active, {
      state: 'active',
      lockedBy: worker.id,
      lockUntil: new Date(+active.processedAt + 30_000),
    });
    assert.deepEqual(active.attemptLogs, [
      {
        attempt: 1,
        startedAt: active.processedAt,
        endedAt: null,
        status: null,
        error: null,
        stacktrace: null,
        logs: [],
        workerId: active.lockedBy,
      },
    ]);

    resolve({ sent: true });
    const done = await ended(added);
    assertFields(done, {
      state: 'completed',
      returnvalue: { sent: true },
      attemptsMade: 0,
      lockedBy: null,
      lockUntil: null,
      failedAt: null,
    });
    assert.ok(done.completedAt >= done.processedAt && done.processedAt >= done.createdAt);
  });

  it('isActive, isCompleted and isFailed read from the store', async ({ running }) => {
    const { added, reject, next } = await running();
    const flags = () => Promise.all([added.isActive(), added.isCompleted(), added.isFailed()]);
    assert.deepEqual(await flags(), [true, false, false]);
    reject(new Error('boom'));
    await ended(added);
    assert.deepEqual(await flags(), [false, false, true]);
    await added.retry();
    (await next()).resolve();
    await ended(added);
    assert.deepEqual(await flags(), [false, true, false]);
  });
});

onEveryStoreAndClient('Job: progress and logs', (it) => {
  it('are stored once awaited, in any state', async ({ jobIn, stored }) => {
    for (const state of ['waiting', 'delayed', 'waiting-children', 'active', 'completed', 'failed']) {
      const job = await jobIn(state);
      await job.updateProgress(12.5, 'an eighth');
      await job.log('one');
      await job.log('two');
      const expected = { name: state, progress: 12.5, progressMessage: 'an eighth', logs: ['one', 'two'] };
      assertFields(await stored(job), { ...expected, state });
      assertFields(job, expected);
      await job.clearLogs();
      assert.deepEqual([job.logs, (await stored(job)).logs], [[], []], state);
    }
  });

  it('progress outside 0..100 is a RangeError', async ({ running, stored }) => {
    const { job } = await running();
    await job.updateProgress(0);
    await job.updateProgress(100);
    for (const progress of [-1, 100.1, Number.NaN, Number.POSITIVE_INFINITY]) {
      await assert.rejects(job.updateProgress(progress), RangeError);
    }
    assert.equal((await stored(job)).progress, 100);
  });

  it('progress restarts with each attempt', async ({ running, stored }) => {
    const { job, reject, next } = await running({ attempts: 2 });
    await job.updateProgress(80, 'nearly');
    reject(new Error('boom'));
    const second = await next();
    for (const view of [second.job, await stored(job)])
      assertFields(view, { progress: 0, progressMessage: null });
  });

  it('unawaited calls land in order, before the outcome', async ({ queue, work }) => {
    const lines = Array.from({ length: 101 }, (_, index) => `line ${index}`);
    work((job) => {
      job.log('cleared');
      job.clearLogs();
      for (const [index, line] of lines.entries()) {
        job.updateProgress(index);
        job.log(line);
      }
    });
    assertFields(await ended(await queue.add('a', {})), { state: 'completed', progress: 100, logs: lines });
  });

  it.inProcess('the newest 10,000 log lines are kept', async ({ queue, work }) => {
    work((job) => {
      for (let line = 1; line <= 10_005; line++) job.log(String(line));
    });
    const { logs } = await ended(await queue.add('a', {}));
    assert.deepEqual([logs.length, logs[0], logs.at(-1)], [10_000, '6', '10005']);
  });

  it("a write from outside and the handler's own both survive", async ({ running }) => {
    const { added, job, resolve } = await running();
    await job.log('inside');
    await added.log('outside');
    await added.updateData('changed');
    await job.log('inside again');
    resolve();
    assertFields(await ended(added), {
      state: 'completed',
      data: 'changed',
      logs: ['inside', 'outside', 'inside again'],
    });
  });

  it("the worker's Job still writes after its job has completed", async ({ running, stored }) => {
    const { added, worker, resolve } = await running();
    const logged = new Promise((done) => worker.on('completed', ({ job }) => done(job.log('afterwards'))));
    resolve();
    await logged;
    assert.deepEqual((await stored(added)).logs, ['afterwards']);
  });
});

onEveryStoreAndClient('Job: waitUntilFinished', (it) => {
  it('resolves with the result, early or late', async ({ running }) => {
    const { added, resolve } = await running();
    const early = added.waitUntilFinished('1h');
    resolve({ sum: 3 });
    assert.deepEqual([await early, await added.waitUntilFinished()], [{ sum: 3 }, { sum: 3 }]);
  });

  it('rejects with the final failure', async ({ running }) => {
    const { added, reject, next } = await running({ attempts: 2 });
    const waiter = assert.rejects(added.waitUntilFinished(), {
      constructor: JobFailedError,
      code: 'job_failed',
      message: 'second',
    });
    reject(new Error('first'));
    (await next()).reject(new Error('second'));
    await waiter;
  });

  it('rejects when the job is cancelled', async ({ jobIn }) => {
    const job = await jobIn('cancelled');
    await assert.rejects(job.waitUntilFinished(), {
      constructor: JobCancelledError,
      code: 'job_cancelled',
      message: 'Job was cancelled',
    });
  });

  it('times out without touching the job or its other observers', async ({ running }) => {
    const { added, resolve } = await running();
    const { outcome } = record(added.observe());
    await assert.rejects(added.waitUntilFinished('20ms'), {
      constructor: WaitTimeoutError,
      code: 'wait_timeout',
      message: 'waitUntilFinished timed out after 20ms',
    });
    resolve();
    assert.equal((await outcome).type, 'completed');
  });
});
