import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import {
  assertFields,
  ended,
  HOUR,
  NO_JOBS,
  named,
  names,
  onEveryStoreAndClient,
  record,
  throwing,
} from '../../support/harness.mjs';
import { aborted, blockEventLoop, until } from '../../support/signals.mjs';

const DAY = 24 * HOUR;

onEveryStoreAndClient('Job options: order and time', (it) => {
  it('lower priority runs first, and equals first in, first out', async ({ queue, runOrder }) => {
    await queue.add('last', {}, { priority: 2 ** 31 - 1 });
    await queue.addBulk(named(['ten a', 'ten b'], { priority: 10 }));
    await queue.add('two', {}, { priority: 2 });
    await queue.add('default', {});
    await queue.add('zero', {}, { priority: 0 });
    assert.deepEqual(await runOrder(6), ['default', 'zero', 'two', 'ten a', 'ten b', 'last']);
  });

  it('a lifo job goes to the front of its priority', async ({ queue, runOrder }) => {
    await queue.add('urgent', {});
    await queue.add('plain', {}, { priority: 1 });
    await queue.addBulk(named(['lifo a', 'lifo b'], { priority: 1, lifo: true }));
    assert.deepEqual(await runOrder(4), ['urgent', 'lifo b', 'lifo a', 'plain']);
  });

  it('a delayed job runs when it is due, and not before', async ({ queue, work, stateOf }) => {
    work(() => {});
    const distant = await queue.add('distant', {}, { delay: HOUR });
    const soon = await queue.add('soon', {}, { delay: 50 });
    assert.equal(soon.state, 'delayed');
    assert.ok((await ended(soon)).processedAt >= soon.delayUntil);
    assert.equal(await stateOf(distant), 'delayed');
    assert.equal((await queue.add('at once', {}, { delay: 0 })).state, 'waiting');
  });

  it('durations are milliseconds or text, up to 100 years', async ({ queue }) => {
    const durations = [
      [250, 250],
      ['250ms', 250],
      ['5s', 5000],
      ['5S', 5000],
      ['1.5s', 1500],
      ['1 second', 1000],
      ['3m', 180_000],
      ['3 MIN', 180_000],
      ['250MS', 250],
      ['10 minutes', 600_000],
      ['10 MINUTES', 600_000],
      ['2h', 2 * HOUR],
      ['2 Hours', 2 * HOUR],
      ['1d', DAY],
      ['1 week', 7 * DAY],
      [1e12 - 1, 1e12 - 1],
      ['36500 days', 36_500 * DAY],
    ];
    for (const [delay, milliseconds] of durations) {
      const job = await queue.add('a', {}, { delay });
      assert.equal(job.delayUntil - job.createdAt, milliseconds, `delay: ${delay}`);
    }
  });

  it('timeout aborts the signal and fails the attempt', async ({ running }) => {
    const { added, signal, resolve } = await running({ timeout: '50ms' });
    const reason = await aborted(signal);
    resolve('too late');
    assert.ok(reason instanceof Error);
    assert.equal(reason.code, 'timeout');
    assertFields(await ended(added), {
      state: 'failed',
      failedReason: 'Job timed out after 50ms',
      failedCode: 'timeout',
      attemptsMade: 1,
      returnvalue: null,
    });
  });

  it('a handler that never settles loses its slot at the timeout', async ({ queue, running }) => {
    const { added, next } = await running({ timeout: 100 }, { cancelTimeout: HOUR });
    await queue.add('next', {});
    assert.equal((await next()).job.name, 'next');
    assert.equal((await ended(added)).failedCode, 'timeout');
  });

  it('a handler that blocks past its timeout fails, and its neighbour does not', async ({ queue, work }) => {
    const [blocker, neighbour] = await queue.addBulk([
      ...named(['blocker'], { timeout: 10 }),
      ...named(['neighbour'], { timeout: 300 }),
    ]);
    work((job) => job.name === 'blocker' && blockEventLoop(400), { concurrency: 2 });
    assert.equal((await ended(blocker)).failedCode, 'timeout');
    assert.equal((await ended(neighbour)).state, 'completed');
  });

  it('a timed-out attempt is retried with a fresh signal', async ({ running }) => {
    const { added, signal, next } = await running({ timeout: 50, attempts: 2 });
    const second = await next();
    assert.equal(signal.aborted, true);
    assert.notEqual(second.signal, signal);
    assertFields(await ended(added), { failedCode: 'timeout', attemptsMade: 2 });
  });

  it('a timeout beyond the range of a JS timer does not fire early', async ({
    clockPasses,
    running,
    stored,
  }) => {
    const { added, resolve } = await running({ timeout: '100 weeks' });
    await clockPasses(+(await stored(added)).processedAt + 10);
    resolve('in time');
    assert.equal(await added.waitUntilFinished('100 weeks'), 'in time');
  });

  it('a job not started within expiresIn fails and never runs', async ({ clockPasses, queue, manual }) => {
    const stale = await queue.add('stale', {}, { expiresIn: 10, attempts: 3 });
    await queue.add('fresh', {}, { expiresIn: '1h' });
    await clockPasses(+stale.createdAt + 10);
    const fresh = await manual().next();
    assert.equal(fresh.job.name, 'fresh');
    fresh.resolve();
    assertFields(await ended(stale), {
      state: 'failed',
      failedReason: 'Job expired',
      failedCode: 'expired',
      processedAt: null,
    });
  });

  it('a job expires while delayed, paused or behind a busy worker', async ({ queue, running }) => {
    await running({}, { stalledInterval: 50 });
    await queue.pause({ jobName: 'paused' });
    const jobs = await queue.addBulk([
      ...named(['behind', 'paused'], { expiresIn: 20 }),
      ...named(['delayed'], { expiresIn: 20, delay: HOUR }),
    ]);
    for (const job of jobs) assert.equal((await ended(job)).failedCode, 'expired', job.name);
  });

  it('expiresIn has no hold on a job that started in time', async ({ clockPasses, running }) => {
    const { added, reject, next } = await running({ expiresIn: 1000, attempts: 2 });
    await clockPasses(+added.createdAt + 1000);
    reject(new Error('once more'));
    (await next()).resolve('done');
    assert.equal(await added.waitUntilFinished(), 'done');
  });
});

onEveryStoreAndClient('Job options: identity and retention', (it) => {
  it('an existing jobId returns that job unchanged, in any state', async ({ store, queue, work }) => {
    const first = await queue.add('first', 1, { jobId: 'order-1' });
    const again = await queue.add('second', 2, { jobId: 'order-1', delay: HOUR });
    assert.deepEqual([first.id, first.deduplicated, again.deduplicated], ['order-1', false, true]);
    assert.deepEqual(again.toJSON(), first.toJSON());

    work(() => 'done');
    await ended(first);
    assertFields(await queue.add('third', 3, { jobId: 'order-1' }), {
      state: 'completed',
      data: 1,
      deduplicated: true,
    });
    assert.equal(
      (await new Queue('other', { store }).add('a', {}, { jobId: 'order-1' })).deduplicated,
      false,
    );
  });

  it('one jobId makes one job, within a bulk and between racing adds', async ({ queue }) => {
    const bulk = await queue.addBulk(named(['a', 'b'], { jobId: 'bulk' }));
    assert.deepEqual(
      bulk.map((job) => [job.name, job.deduplicated]),
      [
        ['a', false],
        ['a', true],
      ],
    );
    const raced = await Promise.all(Array.from({ length: 20 }, () => queue.add('c', {}, { jobId: 'raced' })));
    assert.equal(raced.filter((job) => !job.deduplicated).length, 1);
    assert.equal(await queue.count('waiting'), 2);
  });

  it('removeOnComplete and removeOnFail each cover their own outcome', async ({ queue, work }) => {
    const jobs = await queue.addBulk([
      ...named(['ok, removed', 'bad, kept'], { removeOnComplete: true }),
      ...named(['ok, kept', 'bad, removed'], { removeOnFail: true, removeOnComplete: false }),
    ]);
    work((job) => assert.match(job.name, /ok/));
    await Promise.all(jobs.map(ended));
    assert.deepEqual(names(await queue.getJobs('completed')), ['ok, kept']);
    assert.deepEqual(names(await queue.getJobs('failed')), ['bad, kept']);
  });

  it('removeOnFail waits for the final failure', async ({ running, stateOf }) => {
    const { added, reject, next } = await running({ removeOnFail: true, attempts: 2 });
    reject(new Error('first'));
    (await next()).reject(new Error('second'));
    assert.equal((await record(added.observe()).outcome).detail, 'second');
    assert.equal(await stateOf(added), 'gone');
  });

  it('a job with an age is swept once it is that old', async ({ queue, work }) => {
    work((job) => assert.match(job.name, /ok/));
    const jobs = await queue.addBulk([
      ...named(['ok', 'bad'], { removeOnComplete: '30ms', removeOnFail: '30ms' }),
      ...named(['ok', 'bad'], { removeOnComplete: '1h', removeOnFail: '1h' }),
    ]);
    await Promise.all(jobs.map(ended));
    await until(async () => !(await queue.getJob(jobs[0].id)) && !(await queue.getJob(jobs[1].id)));
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1, failed: 1 });
  });

  it('retrying a job saves it from its sweep', async ({ queue, work, stateOf }) => {
    const [retried, swept] = await queue.addBulk(named(['retried', 'swept'], { removeOnFail: '1s' }));
    work(throwing(new Error('boom')));
    await ended(retried);
    await queue.pause({ jobName: 'retried' });
    await retried.retry();
    await until(async () => (await stateOf(swept)) === 'gone');
    assert.equal(await stateOf(retried), 'waiting');
  });
});
