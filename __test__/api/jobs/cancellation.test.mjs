import assert from 'node:assert/strict';
import { createServer } from 'node:http';
import { setTimeout } from 'node:timers/promises';
import {
  assertFields,
  ended,
  HOUR,
  NO_JOBS,
  numbered,
  onEveryStoreAndClient,
  record,
} from '../../support/harness.mjs';
import { aborted, once } from '../../support/signals.mjs';

const CANCELLED = {
  state: 'failed',
  failedReason: 'Job cancelled',
  failedCode: 'cancelled',
  returnvalue: null,
};

onEveryStoreAndClient('Cancellation', (it) => {
  for (const state of ['waiting', 'delayed', 'waiting-children']) {
    it(`a ${state} job is set to failed directly`, async ({ jobIn, stored }) => {
      const job = await jobIn(state);
      const observable = job.observe();
      const observer = record(observable);
      assert.equal(await observable.cancel(), undefined);
      const cancelled = await stored(job);
      assertFields(cancelled, { ...CANCELLED, attemptsMade: 0, processedAt: null });
      assert.ok(cancelled.cancelledAt instanceof Date && cancelled.failedAt instanceof Date);
      assertFields((await observer.outcome).job, { ...CANCELLED, cancelledAt: cancelled.cancelledAt });
      assert.deepEqual(observer.seen, ['cancelled']);
    });
  }

  it('a finished job is left as it is', async ({ jobIn, stored }) => {
    for (const state of ['completed', 'failed', 'cancelled']) {
      const job = await jobIn(state);
      const before = await stored(job);
      await job.observe().cancel();
      assert.deepEqual(await stored(job), before);
    }
  });

  it.inProcess('a job in its backoff is cancelled, not retried', async ({ running }) => {
    const { added, reject } = await running({ attempts: 3, backoff: { type: 'fixed', delay: HOUR } });
    const observer = record(added.observe());
    await observer.sees('active');
    reject(new Error('boom'));
    await observer.sees('waiting');
    await added.cancel();
    assertFields((await observer.outcome).job, { ...CANCELLED, attemptsMade: 1 });
    assert.deepEqual(observer.seen, ['active', 'waiting', 'cancelled']);
  });

  it('a cancelled job never runs', async ({ queue, runOrder }) => {
    await (await queue.add('cancelled', {})).cancel();
    await queue.add('next', {});
    assert.deepEqual(await runOrder(1), ['next']);
  });

  it.inProcess(
    'a handler is aborted after thousands of others have begun beside it',
    async ({ queue, running }) => {
      const { added, signal, next } = await running({}, { concurrency: 2500 });
      await Promise.all(numbered(2100).map(({ name, data }) => queue.add(name, data)));
      const others = [];
      while (others.length < 2100) others.push(await next());
      await added.cancel();
      assert.equal((await aborted(signal)).code, 'cancelled');
      assert.deepEqual(
        others.filter((run) => run.signal.aborted),
        [],
      );
    },
  );

  const endings = {
    returns: ({ resolve }) => resolve('ignored'),
    throws: ({ reject }) => reject(new Error('ignored')),
    'postpones the job': ({ job, resolve }) => job.postpone(0).then(resolve, resolve),
  };
  for (const [ending, end] of Object.entries(endings)) {
    it.inProcess(
      `an active job is aborted by push, and ends cancelled when its handler ${ending}`,
      async ({ running, stored }) => {
        const run = await running({ attempts: 5 }, { lockDuration: HOUR, cancelTimeout: HOUR });
        const observer = record(run.added.observe());
        await observer.sees('active');
        await run.added.cancel();
        const reason = await aborted(run.signal);
        assert.ok(reason instanceof Error);
        assert.equal(reason.code, 'cancelled');
        const { state, cancelledAt } = await stored(run.added);
        assert.ok(cancelledAt instanceof Date);
        assert.deepEqual([state, observer.seen], ['active', ['active']]);

        await run.added.cancel();
        await end(run);
        const { job } = await observer.outcome;
        await run.worker.close();
        assertFields(job, { ...CANCELLED, cancelledAt });
        assert.deepEqual(
          job.attemptLogs.map(({ status }) => status),
          ['cancelled'],
        );
        assert.deepEqual(await stored(job), job);
        assert.deepEqual(observer.seen, ['active', 'cancelled']);
      },
    );
  }

  it('after cancelTimeout the job and the slot move on without the handler', async ({ queue, running }) => {
    const { added, next } = await running({}, { cancelTimeout: '20ms' });
    await queue.add('next', {});
    await added.cancel();
    assertFields(await ended(added), CANCELLED);
    assert.equal((await next()).job.name, 'next');
  });

  it('a cancelled job that then times out is still cancelled', async ({ running }) => {
    const { added } = await running({ timeout: 300, attempts: 100 }, { cancelTimeout: 600 });
    await added.cancel();
    assertFields(await ended(added), CANCELLED);
  });

  it('a handler may cancel its own job', async ({ queue, work }) => {
    work((job) => job.cancel().then(() => 'ignored'));
    assertFields(await ended(await queue.add('a', {})), CANCELLED);
  });

  it('only the cancelled job is aborted', async ({ queue, manual }) => {
    await queue.addBulk(numbered(2));
    const { next } = manual({ concurrency: 2 });
    const [cancelled, spared] = [await next(), await next()];
    await queue.observe(cancelled.job.id).cancel();
    await aborted(cancelled.signal);
    assert.equal(spared.signal.aborted, false);
  });

  it("a handler's signal works with Node's own functions", async ({ running }) => {
    const { added, signal } = await running();
    assert.equal(Object.getPrototypeOf(signal), AbortSignal.prototype);
    const combined = AbortSignal.any([signal, new AbortController().signal]);
    const timer = assert.rejects(setTimeout(HOUR, null, { signal }), { name: 'AbortError' });
    const event = new Promise((resolve) => signal.addEventListener('abort', resolve));
    await added.cancel();
    const { target, isTrusted } = await event;
    assert.ok(target === signal && isTrusted);
    assert.equal((await aborted(combined)).code, 'cancelled');
    assert.throws(() => signal.throwIfAborted(), { code: 'cancelled' });
    await timer;
  });

  it('a handler that hands its signal to fetch just works', async ({ t, queue, work }) => {
    const server = createServer().listen(0, '127.0.0.1');
    t.after(() => server.close().closeAllConnections());
    await once(server, 'listening');
    work((_, signal) => fetch(`http://127.0.0.1:${server.address().port}`, { signal }), {
      cancelTimeout: HOUR,
    });
    const [request, job] = await Promise.all([
      once(server, 'request'),
      queue.add('download', {}, { attempts: 3 }),
    ]);
    await Promise.all([once(request.socket, 'close'), job.cancel()]);
    assertFields(await ended(job), CANCELLED);
  });

  it.inProcess(
    'racing a worker, each job has one outcome, which all its observers agree on',
    async ({ queue, work, stored }) => {
      work(
        async (job) => {
          await job.updateProgress(50);
          assert.ok(job.data % 5 !== 0 && job.attemptsMade >= job.data % 2);
        },
        { concurrency: 10 },
      );
      const cancelOn = ['onActive', 'onProgress', 'onWaiting'];
      const races = (await queue.addBulk(numbered(300, { attempts: 2 }))).map(async (job, index) => {
        const early = record(job.observe());
        job.observe().subscribe({ [cancelOn[index % 3]]: () => job.cancel() });
        if (index % 7 === 0) await job.cancel();
        const outcome = await early.outcome;
        assert.deepEqual(await record(job.observe()).outcome, outcome);
        return { outcome, seen: early.seen };
      });
      for (const { outcome, seen } of await Promise.all(races)) {
        const job = await stored(outcome.job);
        assert.deepEqual(outcome.job, job);
        assert.equal(outcome.type, job.cancelledAt ? 'cancelled' : job.state);
        assert.match(seen.join(' '), /^((active|50%|waiting) )*(completed|failed|cancelled)$/);
      }
      assert.deepEqual({ ...(await queue.getJobCounts()), completed: 0, failed: 0 }, NO_JOBS);
    },
  );
});
