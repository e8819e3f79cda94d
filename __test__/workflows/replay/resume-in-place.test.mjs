import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Worker } from '@conveyor/core';
import { openQueue, statuses } from '../../support/durable.mjs';
import { BOUNDED, numbered, onEveryStore } from '../../support/harness.mjs';
import { quietPeriodSkip } from '../../support/platform.mjs';
import { collect, deferred, until } from '../../support/signals.mjs';
import { effects, history, onTestClock, range, reread, suspended } from '../../support/workflows.mjs';
import { counted } from '../workflows.mjs';

onEveryStore('a job that wakes within the quiet period', (it) => {
  it('resumes in place, after each kind of wait', async ({ queue, work }) => {
    const handler = counted(async (job) => {
      await job.waitFor('go');
      await job.sleep('nap', '1h');
      return [await job.call('help', { queueName: 'helpers', name: 'help', data: null }), job.state];
    });
    work(handler);
    const job = await queue.add('job', null);
    await suspended(queue, job).then(() => job.send('go'));
    await suspended(queue, job, 2).then(() => job.promote());
    await suspended(queue, job, 3);
    work(() => 'helped', { queueName: 'helpers' });
    assert.deepEqual([await job.waitUntilFinished(), handler.runs], [['helped', 'active'], 1]);
    assert.deepEqual(statuses(await reread(queue, job)), [
      'postponed',
      'postponed',
      'postponed',
      'completed',
    ]);
  });

  it('can still be cancelled through the signal that its handler was given', async ({ queue, work }) => {
    const [resumed, stopped] = [deferred(), deferred()];
    work(async (job, signal) => {
      signal.addEventListener('abort', () => stopped.resolve(signal.reason.code));
      resumed.resolve(await job.waitFor('go'));
      await stopped.promise;
    });
    const job = await queue.add('job', null);
    await suspended(queue, job).then(() => job.send('go'));
    await resumed.promise.then(() => job.cancel());
    assert.equal(await stopped.promise, 'cancelled');
  });

  it('is replayed if its data has been edited', async ({ queue, work }) => {
    work(counted(async (job, run) => [job.data, await job.waitFor('go'), run]));
    const job = await queue.add('job', 'old');
    await suspended(queue, job).then(() => job.updateData('new'));
    await job.send('go');
    assert.deepEqual(await job.waitUntilFinished(), ['new', null, 2]);
  });

  it('is replayed if another worker has run it meanwhile', async ({ queue, work }) => {
    const { ran, does } = effects();
    const handler = counted(async (job) => {
      for (const round of range(2)) await job.waitFor('go').then(() => job.step('act', does(round)));
    });
    const first = work(handler);
    const job = await queue.add('job', null);
    await suspended(queue, job);
    await first.pause();
    const second = work(handler);
    await job.send('go');
    await suspended(queue, job, 2);
    await second.pause();
    await first.resume();
    await job.send('go');
    await job.waitUntilFinished();
    assert.deepEqual([ran, handler.runs], [[0, 1], 3]);
  });

  it('is replayed by a worker with run middleware', async ({ queue, work }) => {
    const middleware = [{ run: (_job, _signal, next) => next() }];
    work(
      counted((job, run) => job.waitFor('go').then(() => run)),
      { middleware },
    );
    const job = await queue.add('job', null);
    await suspended(queue, job).then(() => job.send('go'));
    assert.equal(await job.waitUntilFinished(), 2);
  });
});

test('under a TestClock every wake is a replay', BOUNDED, async (t) => {
  const { clock, queue, work } = onTestClock(t);
  work(
    counted((job, run) =>
      job
        .sleep('blink', 1)
        .then(() => job.waitFor('go'))
        .then(() => run),
    ),
  );
  const job = await queue.add('job', null);
  await clock.advance(1);
  await job.send('go');
  assert.equal(await job.waitUntilFinished(), 3);
});

// The bounds are the worker's own, so one store is enough.
for (const { bound, count, bytes, least, most, skip } of [
  { bound: '1,000 runs', count: 1050, bytes: 0, least: 1000, most: 1000, skip: quietPeriodSkip },
  { bound: '8 MiB', count: 24, bytes: 1 << 19, least: 8, most: 16 },
]) {
  test(`a worker resumes at most ${bound} in place, and replays the others`, {
    ...BOUNDED,
    skip,
  }, async (t) => {
    const { store, queue } = await openQueue(t, 'memory:');
    const handler = counted(async (job) => {
      await job.step('load', () => 'x'.repeat(bytes));
      await job.waitFor('go');
    });
    const worker = new Worker('jobs', handler, { store, concurrency: 100 });
    const jobs = await queue.addBulk(numbered(count));
    await until(async () => (await queue.count('delayed')) === count);
    await Promise.all([collect(worker, 'completed', count), ...jobs.map((job) => job.send('go'))]);
    const resumed = 2 * count - handler.runs;
    assert.ok(resumed >= least && resumed <= most, `${resumed} runs were resumed in place`);
    assert.deepEqual(await history(jobs[0]), ['step load completed', 'waitFor go completed']);
  });
}
