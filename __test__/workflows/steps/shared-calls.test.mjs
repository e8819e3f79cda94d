import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { assertFields, ended, numbered, onEveryStore, QUEUE } from '../../support/harness.mjs';
import { suspended } from '../../support/workflows.mjs';

const render = (opts) => ({ queueName: 'renders', name: 'render', data: {}, opts });
const claim = async (store) => (await new Queue('renders', { store }).claim({ wait: '50s' }))[0];

onEveryStore("a call whose child's id or key is taken", (it) => {
  for (const opts of [{ jobId: 'logo' }, { deduplication: { key: 'logo' }, removeOnComplete: true }]) {
    it(`waits for the job that has ${Object.keys(opts)[0]}`, async ({ queue, store, work }) => {
      const callers = await queue.addBulk(numbered(5));
      work((job) => job.call('render', render(opts)), { concurrency: 5 });
      for (const caller of callers) await suspended(queue, caller);
      const lease = await claim(store);
      assert.equal(await new Queue('renders', { store }).count('waiting'), 0);
      await lease.complete('png');
      for (const caller of callers) {
        assert.equal(await caller.waitUntilFinished(), 'png');
        assert.equal((await caller.getSteps())[0].child.id, lease.job.id);
      }
    });
  }

  it('takes the outcome of a job that has ended, and leaves its retry to others', async ({
    queue,
    store,
    work,
  }) => {
    const shared = await new Queue('renders', { store }).add('render', {}, { jobId: 'logo' });
    await (await claim(store)).fail(new Error('no ink'));
    work((job) => job.call('render', render({ jobId: 'logo' })));
    const caller = await queue.add('page', {}, { attempts: 2 });
    assertFields(await ended(caller), { state: 'failed', failedReason: 'no ink', attemptsMade: 2 });
    await shared.retry();
    await caller.retry();
    await (await claim(store)).complete('png');
    assert.equal(await caller.waitUntilFinished(), 'png');
    assert.equal(await (await queue.add('late', {})).waitUntilFinished(), 'png');
  });

  it('does not cancel that job with the caller', async ({ queue, store, work, stateOf }) => {
    const shared = await new Queue('renders', { store }).add('render', {}, { jobId: 'logo' });
    work((job) => job.call('render', render({ jobId: 'logo' })));
    const caller = await suspended(queue, await queue.add('page', {}));
    await caller.cancel();
    assert.equal(await stateOf(shared), 'waiting');
    await caller.retry();
    await (await claim(store)).complete('png');
    assert.equal(await caller.waitUntilFinished(), 'png');
  });

  it('is refused if that job is waiting for the caller', async ({ queue, work }) => {
    const callOf = (jobId) => ({ queueName: QUEUE, name: jobId, data: {}, opts: { jobId } });
    work((job) => job.call('other', callOf({ hen: 'egg', egg: 'hen', self: 'self' }[job.id])));
    for (const jobId of ['hen', 'self'])
      await assert.rejects(
        (await queue.add('job', {}, { jobId })).waitUntilFinished(),
        /each would wait for the other/,
      );
  });
});
