import assert from 'node:assert/strict';
import { badArgument, onEveryStoreAndClient } from '../../support/harness.mjs';

const MOVED = { code: 'invalid_job_state', message: /no longer active or waiting-children/ };
const ELSEWHERE = { ifState: ['active', 'waiting-children'] };

/** Each change, with a state in which it is allowed and the state that it leaves. */
const CHANGES = {
  cancel: ['delayed', 'failed', (job, options) => job.cancel(options)],
  "an observable's cancel": ['delayed', 'failed', (job, options) => job.observe().cancel(options)],
  promote: ['delayed', 'waiting', (job, options) => job.promote(options)],
  updateData: ['delayed', 'delayed', (job, options) => job.updateData('new', options)],
  retry: ['failed', 'waiting', (job, options) => job.retry(options)],
  remove: ['failed', 'gone', (job, options) => job.remove(options)],
};

onEveryStoreAndClient('ifState', (it) => {
  for (const [method, [before, after, change]] of Object.entries(CHANGES)) {
    it(`lets ${method} change only a job that is in one of its states`, async ({
      jobIn,
      stored,
      stateOf,
    }) => {
      const job = await jobIn(before);
      const unchanged = await stored(job);
      await assert.rejects(change(job, ELSEWHERE), MOVED);
      for (const ifState of [undefined, null, [], before, ['faild']])
        await assert.rejects(change(job, { ifState }), badArgument(/ifState/));
      await assert.rejects(change(job, { ifstate: [before] }), badArgument(/ifState/));
      assert.deepEqual(await stored(job), unchanged);

      await change(job, { ifState: ['active', before] });
      assert.equal(await stateOf(job), after);
    });
  }

  it("holds for a handler's own job", async ({ running, stored }) => {
    const { job } = await running();
    await assert.rejects(job.updateData('refused', { ifState: ['failed'] }), { code: 'invalid_job_state' });
    assert.deepEqual((await stored(job)).data, {});
    await Promise.all([job.updateData('first', { ifState: ['active'] }), job.updateData('stored')]);
    assert.equal((await stored(job)).data, 'stored');
  });

  it('leaves cancel usable as a listener', async ({ jobIn, stateOf }) => {
    for (const argument of ['SIGINT', new Event('abort'), new Error('The client left')]) {
      const job = await jobIn('waiting');
      await job.cancel(argument);
      assert.equal(await stateOf(job), 'failed');
    }
  });
});
