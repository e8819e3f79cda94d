import assert from 'node:assert/strict';
import { UnrecoverableError } from '@conveyor/core';
import {
  assertBetween,
  assertFields,
  ended,
  HOUR,
  named,
  numbered,
  onEveryStoreAndClient,
  throwing,
} from '../../support/harness.mjs';
import { until } from '../../support/signals.mjs';

const fail = throwing(new Error('boom'));
const backoffOf = (job) => job.delayUntil - job.attemptLogs.at(-1).endedAt;

/** Fails `count` attempts of a job, skipping each backoff, and gives the lengths of the backoffs. */
async function backoffs({ queue, work, stored }, backoff, count) {
  const job = await queue.add('flaky', {}, { attempts: count + 1, backoff });
  work(fail);
  const delays = [];
  while (delays.length < count) {
    await until(async () => (await stored(job)).state === 'delayed');
    delays.push(backoffOf(await stored(job)));
    await job.promote();
  }
  assert.equal((await ended(job)).attemptsMade, count + 1);
  return delays;
}

onEveryStoreAndClient('Retries', (it) => {
  it('a job has one attempt by default', async ({ queue, work }) => {
    work(fail);
    const job = await ended(await queue.add('a', {}));
    assertFields(job, {
      state: 'failed',
      attemptsMade: 1,
      failedReason: 'boom',
      failedCode: 'error',
      completedAt: null,
      cancelledAt: null,
      lockedBy: null,
    });
    assert.ok(job.failedAt >= job.processedAt);
  });

  it('each failed attempt leaves a stack trace and a log entry', async ({ queue, work }) => {
    work(async function flaky(job) {
      await job.log(`after ${job.attemptsMade} failures`);
      if (job.attemptsMade < 2) throw new Error(`failure ${job.attemptsMade + 1}`);
      return 'third time';
    });
    const job = await ended(await queue.add('a', {}, { attempts: 5 }));
    assertFields(job, {
      state: 'completed',
      attemptsMade: 2,
      returnvalue: 'third time',
      failedAt: null,
      failedReason: null,
      failedCode: null,
    });
    assert.equal(job.stacktrace.length, 2);
    assert.match(job.stacktrace[1], /failure 2\n\s+at .*flaky/);
    assert.deepEqual(job.logs, ['after 0 failures', 'after 1 failures', 'after 2 failures']);
    assert.deepEqual(
      job.attemptLogs.map(({ startedAt, endedAt, workerId, ...rest }) => rest),
      [
        {
          attempt: 1,
          status: 'failed',
          error: 'failure 1',
          stacktrace: job.stacktrace[0],
          logs: [job.logs[0]],
        },
        {
          attempt: 2,
          status: 'failed',
          error: 'failure 2',
          stacktrace: job.stacktrace[1],
          logs: [job.logs[1]],
        },
        { attempt: 3, status: 'completed', error: null, stacktrace: null, logs: [job.logs[2]] },
      ],
    );
    for (const { startedAt, endedAt } of job.attemptLogs)
      assert.ok(startedAt instanceof Date && endedAt >= startedAt);
  });

  it('without backoff a job goes straight to the back of its priority', async ({
    queue,
    running,
    stateOf,
  }) => {
    const { added, reject, next } = await running({ attempts: 2 });
    await queue.addBulk(named(['other']));
    reject(new Error('boom'));
    assert.equal((await next()).job.name, 'other');
    assert.equal(await stateOf(added), 'waiting');
  });

  it('a job runs again by itself when its backoff ends', async ({ queue, work }) => {
    work(fail);
    const job = await queue.add('a', {}, { attempts: 2, backoff: { type: 'fixed', delay: 40 } });
    const [first, second] = (await ended(job)).attemptLogs;
    assert.ok(second.startedAt - first.endedAt >= 40);
  });

  it('fixed backoff keeps its delay', async (fixture) => {
    assert.deepEqual(await backoffs(fixture, { type: 'fixed', delay: '1h' }, 2), [HOUR, HOUR]);
  });

  it('exponential backoff doubles, within 25%, up to 24 hours', async (fixture) => {
    const delays = await backoffs(fixture, { type: 'exponential', delay: '1h' }, 8);
    for (const [index, delay] of delays.entries()) {
      const nominal = HOUR * 2 ** index;
      assertBetween(delay, Math.min(nominal, 24 * HOUR) * 0.75, Math.min(nominal * 1.25, 24 * HOUR));
    }
  });

  it('exponential backoff spreads jobs that failed together', async ({ queue, work }) => {
    await queue.addBulk(numbered(40, { attempts: 2, backoff: { type: 'exponential', delay: HOUR } }));
    work(fail, { concurrency: 40 });
    await until(async () => (await queue.count('delayed')) === 40);
    const delays = (await queue.getJobs('delayed')).map(backoffOf);
    assert.ok(delays.some((delay) => delay < HOUR) && delays.some((delay) => delay > HOUR), String(delays));
  });

  it('custom backoff is evaluated at add time', async (fixture) => {
    const asked = [];
    const customStrategy = (attemptsMade) => {
      asked.push(attemptsMade);
      return attemptsMade * HOUR;
    };
    await fixture.queue.add(
      'parked',
      {},
      { attempts: 4, delay: '1d', backoff: { type: 'custom', delay: 0, customStrategy } },
    );
    assert.deepEqual(asked, [1, 2, 3]);
    assert.deepEqual(await backoffs(fixture, { type: 'custom', customStrategy }, 3), [
      HOUR,
      2 * HOUR,
      3 * HOUR,
    ]);
  });

  it('UnrecoverableError and its subclasses are not retried', async ({ queue, work }) => {
    class CardDeclined extends UnrecoverableError {}
    work((job) => Promise.reject(job.data ? new CardDeclined('no') : new UnrecoverableError('no')));
    for (const job of await queue.addBulk(numbered(2, { attempts: 5 }))) {
      assertFields(await ended(job), {
        state: 'failed',
        attemptsMade: 1,
        failedReason: 'no',
        failedCode: 'error',
      });
    }
  });

  it('discard stops retries, even unawaited, but not a success', async ({ queue, work }) => {
    work((job) => {
      job.discard();
      assert.equal(job.name, 'succeeds');
    });
    const [fails, succeeds] = await queue.addBulk(named(['fails', 'succeeds'], { attempts: 5 }));
    assertFields(await ended(fails), { state: 'failed', attemptsMade: 1, discarded: true });
    assert.equal((await ended(succeeds)).state, 'completed');
  });

  it('a discard ends with its attempt', async ({ running }) => {
    const { added, job, resolve, next } = await running({ attempts: 2 });
    await job.discard();
    await job.postpone(0);
    resolve();
    (await next()).reject(new Error('boom'));
    (await next()).resolve('retried');
    assert.equal(await added.waitUntilFinished(), 'retried');
  });

  it('retry grants a fresh set of attempts', async ({ queue, work }) => {
    work(fail);
    const job = await queue.add('a', {}, { attempts: 2 });
    await ended(job);
    await job.retry();
    assertFields(await ended(job), { state: 'failed', attemptsMade: 4 });
  });

  it('anything at all may be thrown', async ({ queue, work }) => {
    const circular = {};
    circular.self = circular;
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const thrown = [
      ['just text', /^just text$/],
      [42, /42/],
      [7n, /7/],
      [null, /null/],
      [undefined, /undefined/],
      [Symbol('odd'), /odd/],
      [{ message: 'error-like' }, /error-like/],
      [new DOMException('own abort', 'AbortError'), /^own abort$/],
      [new Error('nul \0 and \ud800'), /^nul .* and /],
      [new Error(), /^/],
      [Object.assign(new Error(), { message: 404, stack: {} }), /404/],
      [Object.create(null), /./],
      [circular, /./],
      [Object.defineProperty(new Error(), 'message', { get: fail }), /./],
      [{ toString: fail }, /./],
      [revoked.proxy, /./],
    ];
    work((job) => throwing(thrown[job.data][0])());
    for (const added of await queue.addBulk(numbered(thrown.length, { attempts: 2 }))) {
      const job = await ended(added);
      assertFields(job, { data: added.data, state: 'failed', failedCode: 'error', attemptsMade: 2 });
      assert.match(job.failedReason, thrown[job.data][1]);
      assert.deepEqual(
        job.stacktrace.map((stack) => typeof stack),
        ['string', 'string'],
      );
    }
  });

  it('a huge error is cut, between characters', async ({ queue, work }) => {
    work(throwing(new Error(`x${'🙂'.repeat(100_000)}`)));
    const { failedReason, stacktrace } = await ended(await queue.add('a', {}));
    assert.ok(failedReason.startsWith('x🙂') && failedReason.isWellFormed());
    for (const text of [failedReason, stacktrace[0]]) assertBetween(Buffer.byteLength(text), 60_000, 65_540);
  });
});
