import assert from 'node:assert/strict';
import { once } from 'node:events';
import { badArgument, HOUR, named, numbered, onEveryStore, QUEUE } from '../../support/harness.mjs';
import { until } from '../../support/signals.mjs';
import { suspended } from '../../support/workflows.mjs';

const NOTHING = { completed: 0, failed: 0 };

onEveryStore('worker.runUntilIdle', (it) => {
  it('runs what is due and what that adds, counts the ends, and closes', async ({ queue, work }) => {
    await queue.addBulk([
      ...numbered(30),
      ...named(['fails'], { attempts: 3 }),
      ...named(['later'], { delay: HOUR }),
    ]);
    await queue.add('calls', {});
    function handler(job) {
      if (job.name === 'fails') throw new Error('boom');
      return job.name === 'calls' && job.call('child', { queueName: QUEUE, name: 'child', data: {} });
    }
    const worker = work(handler, { concurrency: 4, autoStart: false });
    assert.deepEqual(await worker.runUntilIdle(), { completed: 32, failed: 1 });
    assert.deepEqual([await queue.count('waiting'), await queue.count('delayed')], [0, 1]);
    assert.throws(() => worker.start(), { code: 'closed' });
  });

  it('runs overdue delays, schedules, sleeps and lost leases', async ({ queue, work, clockPasses }) => {
    await queue.add('lost', {});
    await queue.claim({ lockDuration: 50 });
    const handler = (job) => job.name === 'sleeps' && job.sleep('nap', 1_500);
    const first = work({ sleeps: handler }, { stalledInterval: HOUR });
    const sleeper = await suspended(queue, await queue.add('sleeps', {}));
    await first.close();
    await queue.add('delayed', {}, { delay: 50 });
    await queue.every(HOUR, 'tick', {}, { repeat: { startDate: new Date(sleeper.delayUntil) } });
    await clockPasses(sleeper.delayUntil);
    assert.deepEqual(await work(handler).runUntilIdle(), { completed: 4, failed: 0 });
  });

  it("ends at once beside paused jobs, others' names and a limit that is spent", async ({ queue, work }) => {
    await queue.addBulk(named(['a', 'a', 'b']));
    await queue.pause();
    assert.deepEqual(await work(() => {}).runUntilIdle(), NOTHING);
    await queue.resume();
    assert.deepEqual(await work({ c() {} }).runUntilIdle(), NOTHING);
    const limited = work({ a() {} }, { limiter: { max: 1, duration: HOUR } });
    assert.deepEqual(await limited.runUntilIdle(), { completed: 1, failed: 0 });
  });

  it('waits for a limit that soon has room', async ({ queue, work }) => {
    await queue.addBulk(numbered(3));
    assert.equal((await work(() => {}, { limiter: { max: 1, duration: 50 } }).runUntilIdle()).completed, 3);
  });

  it('waits for a place under a concurrency limit, but not for a limit with nothing to run', async ({
    queue,
    work,
  }) => {
    await queue.configure({ maxGlobalConcurrency: 1 });
    await queue.addBulk(numbered(2));
    const [lease] = await queue.claim();
    const worker = work(() => {}, { limiter: { max: 1, duration: '9s' } });
    const running = worker.runUntilIdle();
    await until(async () => (await queue.getOverview()).workers > 0);
    await lease.complete();
    assert.deepEqual(await running, { completed: 1, failed: 0 });
  });

  it('hands a running job back after both timeouts, with no attempt spent', async ({
    queue,
    work,
    stored,
  }) => {
    const job = await queue.add('long', {});
    const worker = work((_, signal) => once(signal, 'abort').then(() => signal.throwIfAborted()));
    await once(worker, 'active');
    await assert.rejects(worker.runUntilIdle({ timeout: 'soon' }), badArgument(/timeout/));
    assert.deepEqual(await worker.runUntilIdle({ timeout: 10, closeTimeout: 0 }), NOTHING);
    const { state, attemptsMade } = await stored(job);
    assert.deepEqual([state, attemptsMade], ['waiting', 0]);
  });

  it('rejects if its module does not load', async ({ work }) => {
    await assert.rejects(
      work(new URL('no-such-module.mjs', import.meta.url)).runUntilIdle(),
      /no-such-module/,
    );
  });
});
