import assert from 'node:assert/strict';
import { ConveyorError, InvalidJobStateError, JobNotFoundError } from '@conveyor/core';
import {
  assertBetween,
  assertFields,
  CLOCK_SLACK,
  ended,
  HOUR,
  named,
  onEveryStoreAndClient,
} from '../../support/harness.mjs';
import { aborted, until } from '../../support/signals.mjs';

const UNFINISHED = ['waiting', 'waiting-children', 'delayed', 'active'];
const FINISHED = ['completed', 'failed'];
const STATES = [...UNFINISHED, ...FINISHED];

const CHANGES = {
  promote: { allowed: ['delayed'], args: [], leaves: { state: 'waiting', delayUntil: null } },
  changeDelay: { allowed: ['delayed'], args: ['2h'], leaves: { state: 'delayed' } },
  changePriority: { allowed: ['waiting', 'delayed'], args: [7], leaves: {} },
  updateData: { allowed: [...UNFINISHED, 'failed'], args: [{ v: 2 }], leaves: { data: { v: 2 } } },
  postpone: {
    allowed: ['active'],
    args: ['1h'],
    leaves: { state: 'delayed', attemptsMade: 0, lockedBy: null },
  },
  moveToDelayed: {
    allowed: ['active'],
    args: [4e12],
    leaves: { state: 'delayed', delayUntil: new Date(4e12) },
  },
  discard: { allowed: ['active'], args: [], leaves: { state: 'active', discarded: true } },
  moveToFailed: {
    allowed: UNFINISHED,
    args: [new Error('by hand')],
    leaves: { state: 'failed', failedReason: 'by hand', failedCode: 'error' },
  },
  retry: {
    allowed: FINISHED,
    args: [],
    leaves: {
      state: 'waiting',
      returnvalue: null,
      failedReason: null,
      failedCode: null,
      completedAt: null,
      failedAt: null,
    },
  },
};

onEveryStoreAndClient('Job: changes', (it) => {
  for (const [method, { allowed, args, leaves }] of Object.entries(CHANGES)) {
    const define = ['postpone', 'moveToDelayed', 'discard'].includes(method) ? it.inProcess : it;
    define(`${method} is allowed in ${allowed.join(', ')} only`, async ({ jobIn, stored }) => {
      for (const state of STATES) {
        const job = await jobIn(state);
        const before = await stored(job);
        if (allowed.includes(state)) {
          await job[method](...args);
          assertFields(await stored(job), leaves);
          assertFields(job, leaves);
          continue;
        }
        await assert.rejects(
          async () => job[method](...args),
          (error) => {
            assert.ok(
              error instanceof InvalidJobStateError && error instanceof ConveyorError,
              `${state}: ${error}`,
            );
            assertFields(error, { code: 'invalid_job_state', currentState: state });
            assert.deepEqual(error.expectedStates.toSorted(), allowed.toSorted());
            return true;
          },
          state,
        );
        assert.deepEqual(await stored(job), before);
      }
    });
  }

  it.inProcess(
    'remove is allowed in any state, and later changes find no job',
    async ({ jobIn, stateOf }) => {
      for (const state of STATES) {
        const job = await jobIn(state);
        await job.remove();
        assert.equal(await stateOf(job), 'gone', state);
        if (state === 'active') continue;
        for (const [method, { args }] of Object.entries(CHANGES)) {
          await assert.rejects(
            job[method](...args),
            { constructor: JobNotFoundError, code: 'job_not_found' },
            method,
          );
        }
      }
    },
  );

  it('changeDelay counts from now, and wakes the worker', async ({ queue, work, stored }) => {
    work(() => 'ran');
    const job = await queue.add('a', {}, { delay: '1d' });
    const before = Date.now();
    await job.changeDelay('2h');
    assertBetween((await stored(job)).delayUntil - 2 * HOUR, before - CLOCK_SLACK, Date.now() + CLOCK_SLACK);
    await job.changeDelay(10);
    assert.equal(await job.waitUntilFinished(), 'ran');
  });

  it('changePriority reorders waiting and delayed jobs', async ({ queue, runOrder }) => {
    const [a] = await queue.addBulk(named(['a', 'b'], { priority: 5 }));
    const c = await queue.add('c', {}, { priority: 9, delay: HOUR });
    await a.changePriority(6);
    await c.changePriority(0);
    await c.promote();
    for (const priority of [-1, 1.5, Number.NaN, 2 ** 31])
      await assert.rejects(a.changePriority(priority), RangeError);
    assert.equal((await queue.getJob(a.id)).opts.priority, 6);
    assert.deepEqual(await runOrder(3), ['c', 'b', 'a']);
  });

  it('updateData in a handler reaches the next attempt', async ({ running }) => {
    const { job, reject, next } = await running({ attempts: 2 });
    await job.updateData({ step: 2 });
    reject(new Error('boom'));
    assert.deepEqual((await next()).job.data, { step: 2 });
  });

  it('postpone spends no attempt, and what the handler does next is ignored', async ({ queue, work }) => {
    let runs = 0;
    work(async (job) => {
      if (++runs === 4) return 'fourth';
      if (runs === 3) return void job.postpone(0);
      await job.postpone(runs === 1 ? 0 : '10ms');
      if (runs === 1) throw new Error('ignored');
      return 'ignored';
    });
    const job = await ended(await queue.add('a', {}));
    assertFields(job, { state: 'completed', returnvalue: 'fourth', attemptsMade: 0, stacktrace: [] });
    assert.deepEqual(
      job.attemptLogs.map(({ status }) => status),
      ['postponed', 'postponed', 'postponed', 'completed'],
    );
  });

  it('moveToFailed is final, whatever attempts remain', async ({ running, stored }) => {
    const { added, worker, signal, resolve } = await running({ attempts: 5 });
    await added.moveToFailed(new Error('by hand'));
    assert.equal((await aborted(signal)).code, 'lock_lost');
    resolve('too late');
    await worker.close();
    assertFields(await stored(added), { state: 'failed', failedReason: 'by hand', returnvalue: null });
  });

  it('retry clears a cancellation', async ({ running, stored }) => {
    const { added, signal, resolve, next } = await running();
    await added.cancel();
    await aborted(signal);
    resolve();
    await ended(added);
    await added.retry();
    const second = await next();
    assert.equal((await stored(added)).cancelledAt, null);
    assert.equal(second.signal.aborted, false);
    second.resolve('after all');
    assert.equal(await added.waitUntilFinished(), 'after all');
  });

  it('retry clears a discard and an expiry', async ({ queue, work, stateOf }) => {
    work(async (job) => {
      if (job.name === 'expired') return;
      if (job.attemptsMade === 0) await job.discard();
      if (job.attemptsMade < 2) throw new Error('boom');
    });
    const discarded = await queue.add('discarded', {}, { attempts: 2 });
    const expired = await queue.add('expired', {}, { expiresIn: 1, delay: 20 });
    for (const job of [discarded, expired]) {
      await until(async () => (await stateOf(job)) === 'failed');
      await job.retry();
      assertFields(await ended(job), { name: job.name, state: 'completed', discarded: false });
    }
  });
});
