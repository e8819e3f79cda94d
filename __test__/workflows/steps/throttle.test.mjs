import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { Queue } from '@conveyor/core';
import { timed } from '../../support/control.mjs';
import { assertFields, ended, HOUR, numbered, onEveryStore } from '../../support/harness.mjs';
import { peakPerWindow } from '../../support/overlap.mjs';
import { until } from '../../support/signals.mjs';
import { history, range, suspended } from '../../support/workflows.mjs';

const MINUTE = 60_000;
const TWO_A_MINUTE = { max: 2, duration: '1m' };

onEveryStore('job.throttle', (it) => {
  it('lets jobs pass without a suspension until the limit is reached, across queues', async ({
    queue,
    store,
    work,
  }) => {
    const handler = (job) =>
      job.throttle('api', { max: 10, duration: HOUR, cost: job.data }).then(() => 'passed');
    const other = new Queue('other', { store });
    work(handler);
    work(handler, { queueName: 'other' });
    assert.equal((await ended(await queue.add('job', 6))).attemptLogs.length, 1);
    assert.equal(await (await other.add('job', 3)).waitUntilFinished(), 'passed');

    const costly = await suspended(queue, await queue.add('job', 2));
    assertFields(costly, { state: 'delayed', pendingChildrenCount: 0 });
    assert.deepEqual(await history(costly), ['throttle api waiting']);
    await suspended(other, await other.add('cheap but later', 1));
    await costly.promote();
    await suspended(queue, costly, 2);
  });

  it('serves a crowd in order, and never exceeds a window', async ({ queue, work }) => {
    const order = [];
    const jobs = await queue.addBulk(numbered(24));
    work((job) => job.throttle('api', { max: 4, duration: 150 }).then(() => void order.push(job.data)));
    await Promise.all(jobs.map((job) => job.waitUntilFinished()));
    assert.deepEqual(order, range(24));
    // A job passes between the start of its last run and the end of the step.
    const spans = await Promise.all(
      jobs.map(async (job) => [(await ended(job)).processedAt, (await job.getSteps())[0].endedAt]),
    );
    for (const [nth, [from]] of spans.slice(0, -4).entries()) assert.ok(spans[nth + 4][1] - from >= 150);
  });

  it('refuses bad options, and takes no place for them', async ({ queue, work }) => {
    work((job) => job.throttle('api', job.data));
    for (const [options, cause] of [
      [{ max: 5, duration: '1m', cost: 6 }, /cost: 6 is more than the throttle's max of 5/],
      [{ max: 5, duration: '1m', cost: 0.5 }, /cost/],
      [{ max: 0, duration: '1m' }, /max/],
      [{ max: 5 }, /duration/],
      [null, /throttle options/],
    ]) {
      const job = await queue.add('job', options);
      await assert.rejects(job.waitUntilFinished(), cause);
      assert.deepEqual(await job.getSteps(), []);
    }
  });

  it('leaves no trace of an obliterated queue in the line', async ({ queue, store, work }) => {
    const worker = work((job) => job.throttle('api', { max: 2, duration: HOUR, cost: job.data }));
    await queue.addBulk([1, 2, 2].map((data) => ({ name: 'job', data })));
    await until(async () => (await queue.count('delayed')) === 2);
    await worker.close();
    await queue.obliterate();
    assert.deepEqual(await store.getQueues(), []);
    work((job) => job.throttle('api', { max: 2, duration: HOUR }));
    assert.equal((await ended(await queue.add('job', {}))).attemptLogs.length, 1);
  });
});

describe('job.throttle over time', () => {
  const throttling = ({ work, elapsed }, options, limit = TWO_A_MINUTE) => {
    const passes = [];
    const handler = (job) => job.throttle('api', limit).then(() => void passes.push([job.data, elapsed()]));
    return { passes, worker: work(handler, { concurrency: 10, ...options }) };
  };
  const minutesOf = (passes) => passes.map(([data, at]) => [data, Math.floor(at / MINUTE)]);

  timed('wakes each job once', async (fixture) => {
    const jobs = await fixture.queue.addBulk(numbered(300));
    const { passes } = throttling(fixture, {}, { max: 7, duration: '1m' });
    await fixture.clock.advance('45m');
    assert.deepEqual(
      minutesOf(passes),
      range(300).map((nth) => [nth, Math.floor(nth / 7)]),
    );
    for (const job of jobs) assert.ok((await ended(job)).attemptLogs.length <= 2);
  });

  timed('limits the calls of one run', async ({ clock, queue, work, elapsed }) => {
    const times = [];
    work(async (job) => {
      const ask = () =>
        job.throttle('model', TWO_A_MINUTE).then(() => job.step('ask', () => void times.push(elapsed())));
      for (const _ of range(3)) await ask();
      await job.map('more', range(4), ask);
    });
    const job = await queue.add('chat', {});
    await clock.advance('4m');
    await job.waitUntilFinished();
    assert.deepEqual([times.length, peakPerWindow(times, MINUTE)], [7, 2]);
  });

  timed('lets no burst through after jobs have been woken but could not run', async (fixture) => {
    const { clock, queue } = fixture;
    await queue.addBulk(numbered(12));
    const { passes } = throttling(fixture);
    await clock.settle();
    await queue.pause();
    await clock.advance('1h');
    await queue.resume();
    await clock.advance('6m');
    assert.deepEqual(
      passes.map(([data]) => data),
      range(12),
    );
    assert.equal(
      peakPerWindow(
        passes.map(([, at]) => at),
        MINUTE,
      ),
      2,
    );
  });

  timed("holds no room for a paused group's jobs", async (fixture) => {
    const { clock, queue } = fixture;
    await queue.addBulk(numbered(20, { group: { id: 'big' } }));
    const { passes } = throttling(fixture);
    await clock.settle();
    await queue.pause({ group: 'big' });
    await queue.add('job', 'small');
    await clock.advance('90s');
    assert.deepEqual(minutesOf(passes).at(-1), ['small', 1]);
  });

  timed('holds no room for a throttle that has lost a race', async (fixture) => {
    const { clock, queue, work } = fixture;
    const { passes } = throttling(fixture);
    await queue.addBulk(numbered(2));
    await clock.settle();
    async function impatient(job) {
      await job.race('turn', {
        api: () => job.throttle('api', TWO_A_MINUTE),
        late: () => job.sleep('late', '1s'),
      });
      await job.sleep('later', '1h');
    }
    work(impatient, { queueName: 'other' });
    await new Queue('other', { store: fixture.store }).addBulk(numbered(6));
    await clock.advance('2s');
    await queue.add('job', 'patient');
    await clock.advance('90s');
    assert.deepEqual(minutesOf(passes).at(-1), ['patient', 1]);
  });

  timed('soon lets a cheap job past a costly one that was cancelled', async ({ clock, queue, work }) => {
    work((job) => job.throttle('api', { max: 10, duration: HOUR, cost: job.data }));
    const [, costly, cheap] = await queue.addBulk([5, 10, 1].map((data) => ({ name: 'job', data })));
    await clock.advance('1m');
    await costly.cancel();
    await clock.advance('10s');
    assert.equal(await cheap.isCompleted(), true);
  });

  timed('gives the places of cancelled jobs to those behind, and a new place on a retry', async (fixture) => {
    const { clock, queue } = fixture;
    const jobs = await queue.addBulk(numbered(100));
    const { passes } = throttling(fixture);
    await clock.settle();
    for (const job of jobs.slice(2, 98)) await job.cancel();
    await jobs[5].retry();
    await clock.advance('3m');
    assert.deepEqual(minutesOf(passes), [
      [0, 0],
      [1, 0],
      [98, 1],
      [99, 1],
      [5, 2],
    ]);
  });

  timed('goes on for one queue when another has lost its workers', async (fixture) => {
    const { clock, queue, store } = fixture;
    await queue.addBulk(numbered(4));
    const { worker } = throttling(fixture);
    await clock.settle();
    await worker.close();
    const { passes } = throttling(fixture, { queueName: 'other' });
    await new Queue('other', { store }).add('job', 'last');
    await clock.advance('3m');
    assert.deepEqual(minutesOf(passes), [['last', 2]]);
  });
});
