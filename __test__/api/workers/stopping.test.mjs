import assert from 'node:assert/strict';
import { named, onEveryStore } from '../../support/harness.mjs';

onEveryStore('a worker that stops', (it) => {
  it('waitForRunningJobs resolves once the results are stored', async ({ queue, manual }) => {
    await queue.addBulk(named(['a', 'b', 'c']));
    const { worker, next } = manual({ concurrency: 2 });
    const runs = [await next(), await next()];
    worker.pause();
    const resting = worker.waitForRunningJobs();
    for (const { resolve } of runs) resolve();
    await resting;
    const { waiting, active, completed } = await queue.getJobCounts();
    assert.deepEqual([waiting, active, completed], [1, 0, 2]);
    await worker.waitForRunningJobs();
  });

  it('abandon aborts the jobs, and leaves them to their leases', async ({ running, stored }) => {
    const { worker, job, signal } = await running({}, { name: 'mailer' });
    await worker.abandon();
    const { state, lockedBy } = await stored(job);
    assert.deepEqual([signal.aborted, state], [true, 'active']);
    assert.match(lockedBy, /^mailer-[\da-f]{16}$/);
  });
});
