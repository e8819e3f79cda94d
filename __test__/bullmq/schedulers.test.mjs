import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestClock } from '@conveyor/core';
import { HOUR } from '../support/harness.mjs';
import { collect } from '../support/signals.mjs';
import { openAt } from '../support/stores.mjs';
import { OURS, objectsOf, onEveryStore } from './support.mjs';

process.env.TZ = 'Asia/Tokyo';

onEveryStore('job schedulers', (it) => {
  it('read a pattern in local time, and name each run by its time', async ({ queue }) => {
    const run = await queue.upsertJobScheduler('daily', { pattern: '0 9 * * *' }, { data: { to: 'all' } });
    const { next, template, pattern } = await queue.getJobScheduler('daily');
    assert.deepEqual([run.opts.prevMillis, run.opts.timestamp + run.opts.delay], [next, next]);
    assert.deepEqual(
      [new Date(next).getUTCHours(), run.id, run.repeatJobKey, template, pattern],
      [0, `repeat:daily:${next}`, 'daily', { data: { to: 'all' } }, '0 9 * * *'],
    );
  });

  it('have one pending run, however often they are registered or changed', async ({ queue }) => {
    const register = (pattern, opts) => queue.upsertJobScheduler('key', { pattern }, { opts });
    assert.equal((await register('0 0 1 1 *')).id, (await register('0 0 1 1 *')).id);
    await register('0 0 2 1 *');
    const run = await register('0 0 2 1 *', { keepLogs: 3 });
    const pending = await queue.getDelayed();
    assert.deepEqual([pending.length, pending[0].opts.keepLogs], [1, 3]);
    await assert.rejects(run.remove(), /belongs to a job scheduler/);
    assert.equal(await queue.removeJobScheduler('key'), true);
    assert.equal(await queue.count(), 0);
  });

  it('have one immediate run for replicas that start together, which goes with them', async ({ queue }) => {
    const register = () => queue.upsertJobScheduler('key', { pattern: '0 0 1 1 *', immediately: true });
    await Promise.all([register(), register()]);
    await register();
    assert.equal(await queue.getWaitingCount(), 1);
    await queue.removeJobScheduler('key');
    assert.equal(await queue.count(), 0);
  });

  it('keep their ticks when only an option of BullMQ changes', async ({ queue }) => {
    const ids = new Set();
    for (const keepLogs of [1, 2, 3]) {
      const run = await queue.upsertJobScheduler('key', { every: HOUR }, { opts: { keepLogs } });
      assert.equal(run.opts.keepLogs, keepLogs);
      ids.add(run.id);
    }
    assert.equal(ids.size, 1);
  });

  it("follow a program's own repeat strategy", async ({ make }) => {
    const asked = [];
    const settings = { repeatStrategy: (now) => (asked.push(now) < 4 ? now + 1 : undefined) };
    const completed = collect(
      make.worker(async () => {}, { settings }),
      'completed',
      3,
    );
    await make.queue('jobs', { settings }).upsertJobScheduler('own', { pattern: 'not cron' });
    assert.deepEqual([new Set((await completed).map(({ id }) => id)).size, asked.length], [3, 4]);
  });

  it("keep version 5's repeatable jobs apart by their jobId", async ({ queue }) => {
    const repeat = { every: HOUR };
    for (const jobId of ['a', 'b', 'a']) await queue.add('sync', {}, { repeat, jobId });
    assert.equal((await queue.getRepeatableJobs()).length, 2);
    assert.equal(await queue.removeRepeatable('sync', repeat, 'a'), true);
    const [{ next }] = await queue.getRepeatableJobs();
    assert.deepEqual([await queue.getDelayedCount(), next % HOUR], [1, 0]);
  }, 5);
});

test("a scheduler's limit counts all of its runs", async (t) => {
  const clock = new TestClock();
  const make = objectsOf(OURS[6], { connection: await openAt(t, 'memory:', { clock }) });
  const runs = { interval: 0, pattern: 0 };
  make.worker(async (job) => runs[job.name]++);
  await make.queue().upsertJobScheduler('interval', { every: HOUR, limit: 3 });
  await make.queue().upsertJobScheduler('pattern', { pattern: '0 * * * *', limit: 3, immediately: true });
  await clock.advance('10h');
  await make.close();
  assert.deepEqual(runs, { interval: 3, pattern: 3 });
});
