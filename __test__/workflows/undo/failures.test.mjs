import assert from 'node:assert/strict';
import { UnrecoverableError } from '@conveyor/core';
import { assertFields, ended, onEveryStore } from '../../support/harness.mjs';
import { aborted, deferred } from '../../support/signals.mjs';
import { reread, shows } from '../../support/workflows.mjs';
import { cancelled, IN_AN_HOUR, orderWith, saga, UNDONE } from './support.mjs';

const AT_ONCE = { type: 'fixed', delay: 0 };
onEveryStore('an undo that throws', (it) => {
  it('is tried again before any older undo, and leaves no trace in the reason', async ({ queue, work }) => {
    const { ran, undoable } = saga();
    const undo = () => ran.push('refund') < 5 && Promise.reject(new Error('bank is down'));
    work(orderWith(undoable, { undo, backoff: AT_ONCE }));
    const job = await ended(await cancelled(queue));
    assert.deepEqual(ran.slice(2), ['refund', 'refund', 'refund', 'undo reserve']);
    assertFields(job, { failedReason: 'Job cancelled', attemptsMade: 0 });
  });

  it('for good is named in failedReason, and the others still run', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(
      orderWith(undoable, {
        undo: does('refund', new Error('bank is down')),
        undoAttempts: 2,
        backoff: AT_ONCE,
      }),
    );
    const job = await cancelled(queue);
    const { failedCode, failedReason } = await ended(job);
    assert.equal(failedCode, 'cancelled');
    assert.match(failedReason, /^Job cancelled\n.*charge.*bank is down$/);
    assert.deepEqual(ran.slice(2), ['refund', 'refund', 'undo reserve']);
    const undo = (await job.getSteps()).find(({ kind }) => kind === 'undo');
    assertFields(undo, { name: 'charge', state: 'failed', attempts: 2 });
    assert.equal(undo.error.message, 'bank is down');
  });

  it('keeps retry() from running its step a second time, until a user says so', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(orderWith(undoable, { undo: does('refund', new Error('bank is down')), undoAttempts: 1 }));
    const job = await cancelled(queue);
    await ended(job);
    await assert.rejects(job.retry(), { code: 'conflict', message: /charge.*was not undone.*fromStep/ });
    assert.equal(await queue.retryJobs(), 0);
    await assert.rejects(job.retry({ fromStep: 'go' }), { code: 'conflict' });
    await job.retry({ fromStep: 'reserve' });
    await job.send('go');
    await job.waitUntilFinished();
    assert.deepEqual(ran.slice(2, 6), ['refund', 'undo reserve', 'reserve', 'charge']);
  });

  it('keeps retry() from going on past its step, which may have been undone after all', async ({
    queue,
    work,
  }) => {
    const ran = [];
    work(async (job) => {
      await job.step('charge', () => ran.push('charge'), {
        undo: () => Promise.reject(new Error('timeout')),
        undoAttempts: 1,
      });
      await job.step('ship', () => ran.push('ship') === 2 && Promise.reject(new Error('no stock')));
    });
    const job = await queue.add('order', null);
    await ended(job);
    await assert.rejects(job.retry(), { code: 'conflict', message: /charge.*was not undone/ });
    assert.equal(await queue.retryJobs(), 0);
    await job.retry({ fromStep: 'ship' });
    await job.waitUntilFinished();
    assert.deepEqual(ran, ['charge', 'ship', 'ship']);
  });

  it('an UnrecoverableError is not tried again, and each such undo is named', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(async (job) => {
      for (const name of ['reserve', 'charge'])
        await undoable(job, name, { undo: does(`undo ${name}`, new UnrecoverableError('gone')) });
      throw new Error('no van');
    });
    assert.match(
      (await ended(await queue.add('order', {}))).failedReason,
      /^no van\n.*charge.*\n.*reserve.*$/,
    );
    assert.deepEqual(ran, UNDONE);
  });

  it('holds no slot in its backoff, which promote() ends', async ({ queue, work }) => {
    const { ran, undoable } = saga();
    const undo = () => ran.push('refund') === 3 && Promise.reject(new Error('bank is down'));
    work({ order: orderWith(undoable, { undo, backoff: IN_AN_HOUR }), other: () => 'ran' });
    const job = await cancelled(queue);
    await shows(job, 'undo charge waiting');
    assert.equal(await (await queue.add('other', {})).waitUntilFinished(), 'ran');
    await job.cancel();
    assert.equal((await reread(queue, job)).state, 'delayed');
    await job.promote();
    assert.equal((await ended(job)).failedReason, 'Job cancelled');
    assert.deepEqual(ran.slice(2), ['refund', 'refund', 'undo reserve']);
  });

  it('because it opens a step fails with that reason', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work((job) =>
      orderWith(undoable, { undo: () => job.step('inner', does('inner')), undoAttempts: 1 })(job),
    );
    assert.match((await ended(await cancelled(queue))).failedReason, /charge.*inside a step/);
    assert.deepEqual(ran.slice(2), ['undo reserve']);
  });

  it('can be given up with moveToFailed, together with the rest', async ({ queue, work }) => {
    const { ran, does, undoable } = saga();
    work(orderWith(undoable, { undo: does('refund', new Error('bank is down')), backoff: IN_AN_HOUR }));
    const job = await cancelled(queue);
    await shows(job, 'undo charge waiting');
    await job.moveToFailed('refunded at the counter');
    const now = await reread(queue, job);
    assertFields(now, { state: 'failed', failedCode: 'cancelled' });
    assert.match(now.failedReason, /^Job cancelled\n.*refunded at the counter/);
    assert.deepEqual(ran.slice(2), ['refund']);
  });
});

onEveryStore('an undo under way', (it) => {
  it('is aborted by moveToFailed, and no other starts', async ({ queue, work }) => {
    const { ran, undoable } = saga();
    const refunding = deferred();
    const worker = work(
      orderWith(undoable, { undo: (_, signal) => refunding.resolve(signal) ?? aborted(signal) }),
    );
    const job = await cancelled(queue);
    const signal = await refunding.promise;
    await job.moveToFailed('enough');
    await aborted(signal);
    await worker.close();
    assert.deepEqual([(await reread(queue, job)).state, ran], ['failed', ['reserve', 'charge']]);
  });

  it('is not aborted by another cancel', async ({ queue, work }) => {
    const { ran, undoable } = saga();
    work((job) => {
      async function undo(_, signal) {
        await queue.observe(job.id).cancel();
        await reread(queue, job);
        ran.push(signal.aborted ? 'aborted' : 'undo charge');
      }
      return orderWith(undoable, { undo })(job);
    });
    await ended(await cancelled(queue));
    assert.deepEqual(ran, UNDONE);
  });

  it('goes on when the failed job is cancelled, which then ends cancelled', async ({ queue, work }) => {
    const { ran, undoable } = saga();
    work(async (job) => {
      await undoable(job, 'reserve');
      await undoable(job, 'charge', {
        undo: () =>
          queue
            .observe(job.id)
            .cancel()
            .then(() => ran.push('undo charge')),
      });
      throw new Error('no van');
    });
    await assert.rejects((await queue.add('order', {})).waitUntilFinished(), { name: 'JobCancelledError' });
    assert.deepEqual(ran, UNDONE);
  });
});
