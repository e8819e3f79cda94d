import assert from 'node:assert/strict';
import { UnrecoverableError } from '@conveyor/core';
import {
  assertFields,
  ended,
  NO_JOBS,
  named,
  names,
  numbered,
  onEveryStore,
  record,
  throwing,
} from '../../support/harness.mjs';
import { aborted, collect, once } from '../../support/signals.mjs';

const completed = (value) => ({ status: 'completed', value });
const failed = (error) => ({ status: 'failed', error });
const echo = (jobs) => jobs.map((job) => completed(job.data));
/** A new observer locks its job's row for a moment, and a claim on PostgreSQL would then leave that job out of the batch. */
const claimed = (worker) => once(worker, 'active');

onEveryStore('Batches', (it) => {
  it('the handler gets up to size jobs, in order', async ({ queue, work }) => {
    const jobs = await queue.addBulk(numbered(7));
    const batches = [];
    const worker = work(
      (batch) => {
        batches.push(batch.map((job) => job.data));
        return echo(batch);
      },
      { batch: { size: 3 } },
    );
    // An observer that came sooner would write to rows, and PostgreSQL's claims skip those.
    await new Promise((resolve) => worker.once('drained', resolve));
    assert.deepEqual(await Promise.all(jobs.map((job) => job.waitUntilFinished())), [...jobs.keys()]);
    assert.deepEqual(batches, [[0, 1, 2], [3, 4, 5], [6]]);
  });

  it('a batch takes one slot', async ({ queue, manual }) => {
    await queue.addBulk(numbered(10));
    const { next, started } = manual({ batch: { size: 3 }, concurrency: 2 });
    await Promise.all([next(), next()]);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, active: 6, waiting: 4 });
    assert.deepEqual(
      started.map((batch) => batch.length),
      [3, 3],
    );
  });

  it('a partial batch starts at once, and takes a whole slot', async ({ queue, manual }) => {
    const { next } = manual({ batch: { size: 100 } });
    await queue.add('alone', {});
    const first = await next();
    assert.deepEqual(names(first.job), ['alone']);
    await queue.addBulk(named(['a', 'b']));
    assert.equal(await queue.count('active'), 1);
    first.resolve([completed()]);
    assert.deepEqual(names((await next()).job), ['a', 'b']);
  });

  it('each job has its own result, retries, progress and events', async ({ queue, work }) => {
    const results = {
      good: completed('ok'),
      bad: failed(new Error('boom')),
      text: failed('just text'),
      hopeless: failed(new UnrecoverableError('no')),
    };
    const jobs = await queue.addBulk(named(Object.keys(results), { attempts: 2 }));
    const observer = record(jobs[0].observe());
    const worker = work(
      async (batch) => {
        await batch[0].updateProgress(50);
        return batch.map((job) => results[job.name]);
      },
      { batch: { size: 4 } },
    );
    await Promise.all([
      collect(worker, 'active', 6),
      collect(worker, 'completed', 1),
      collect(worker, 'failed', 3),
    ]);
    const [good, bad, text, hopeless] = await Promise.all(jobs.map(ended));
    assertFields(good, { returnvalue: 'ok', attemptsMade: 0 });
    assertFields(bad, { failedReason: 'boom', attemptsMade: 2 });
    assertFields(text, { failedReason: 'just text', attemptsMade: 2 });
    assertFields(hopeless, { failedReason: 'no', attemptsMade: 1, progress: 0 });
    assert.deepEqual(observer.seen, ['active', '50%', 'completed']);
  });

  const broken = {
    throws: [throwing(new Error('boom')), /^boom$/],
    'returns too few results': [() => [completed()], /1.*2|2.*1/],
    'returns too many results': [() => [completed(), completed(), completed()], /3.*2|2.*3/],
    'returns nothing': [() => {}, /batch|array/i],
    'returns malformed results': [() => [null, { status: 'done' }], /status/],
  };
  for (const [fault, [handler, reason]] of Object.entries(broken)) {
    it(`a handler that ${fault} fails every job, clearly`, async ({ queue, work }) => {
      const jobs = await queue.addBulk(numbered(2));
      await claimed(work(handler, { batch: { size: 2 } }));
      for (const job of await Promise.all(jobs.map(ended))) assert.match(job.failedReason, reason);
    });
  }

  it('a result that JSON cannot hold fails that job alone', async ({ queue, work }) => {
    const jobs = await queue.addBulk(numbered(2, { attempts: 3 }));
    await claimed(work(() => [completed(1n), completed('fine')], { batch: { size: 2 } }));
    assertFields(await ended(jobs[0]), { state: 'failed', attemptsMade: 1 });
    assert.equal(await jobs[1].waitUntilFinished(), 'fine');
  });

  it('cancelling one job leaves the batch running', async ({ queue, manual }) => {
    const [cancelled, spared] = await queue.addBulk(numbered(2));
    const { job: batch, signal, resolve } = await manual({ batch: { size: 2 }, cancelTimeout: 1 }).next();
    await cancelled.cancel();
    await spared.log('a round trip, in which an abort would have arrived');
    assert.equal(signal.aborted, false);
    resolve(echo(batch));
    assertFields(await ended(cancelled), { failedCode: 'cancelled', returnvalue: null });
    assert.equal(await spared.waitUntilFinished(), 1);
  });

  it('the signal aborts once all its jobs are cancelled', async ({ queue, manual }) => {
    const jobs = await queue.addBulk(numbered(3));
    const { signal, reject } = await manual({ batch: { size: 3 } }).next();
    for (const job of jobs) await job.cancel();
    assert.equal((await aborted(signal)).code, 'cancelled');
    reject(signal.reason);
    for (const job of jobs) assert.equal((await ended(job)).failedCode, 'cancelled');
  });

  it('a batch that never settles times out, and the next one runs', async ({ queue, manual }) => {
    const jobs = await queue.addBulk([...numbered(2, { timeout: 30 }), ...named(['next'])]);
    const { next } = manual({ batch: { size: 2 } });
    assert.equal((await aborted((await next()).signal)).code, 'timeout');
    assert.deepEqual(names((await next()).job), ['next']);
    for (const job of jobs.slice(0, 2)) assert.equal((await ended(job)).failedCode, 'timeout');
  });

  it('one job of a batch may be postponed', async ({ queue, manual, stateOf }) => {
    const jobs = await queue.addBulk(numbered(2));
    const { job: batch, resolve } = await manual({ batch: { size: 2 } }).next();
    await batch[0].postpone('1h');
    resolve(echo(batch));
    await ended(jobs[1]);
    assert.deepEqual(await Promise.all(jobs.map(stateOf)), ['delayed', 'completed']);
  });

  it('close releases the whole batch', async ({ queue, manual }) => {
    await queue.addBulk(numbered(3));
    const { worker, next } = manual({ batch: { size: 3 }, cancelTimeout: 1 });
    const { signal } = await next();
    await worker.close(0);
    assert.equal(signal.reason.code, 'shutdown');
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 3 });
  });

  it('limits count jobs, not batches', async ({ queue, manual }) => {
    await queue.addBulk(numbered(20));
    const limited = await manual({ batch: { size: 10 }, limiter: { max: 3, duration: '1h' } }).next();
    const capped = await manual({ batch: { size: 10 }, maxGlobalConcurrency: 5 }).next();
    assert.deepEqual([limited.job.length, capped.job.length], [3, 2]);
  });
});
