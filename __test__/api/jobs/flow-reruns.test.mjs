import assert from 'node:assert/strict';
import { ConveyorError, Queue } from '@conveyor/core';
import { ended, onEveryStoreAndClient, QUEUE } from '../../support/harness.mjs';

const node = (name, children, opts) => ({
  name,
  queueName: QUEUE,
  data: {},
  opts: { jobId: name, ...opts },
  children,
});

onEveryStoreAndClient('retrying a failed flow', (it) => {
  /** Runs `flow` until its root has failed for the job `flaky`, which succeeds from then on. */
  async function failOnce({ flows, work }, flow) {
    const { job } = await flows.add(flow);
    const runs = [];
    work(async (job) => {
      runs.push(job.name);
      if (job.name === 'flaky' && job.attemptsMade === 0) throw new Error('boom');
      return job.childrenIds.length > 0 ? job.getChildrenValues() : job.name;
    });
    assert.equal((await ended(job)).failedCode, 'child_failed');
    return { root: job, runs };
  }

  it('retries the failed descendants with the parent, and no others', async (f) => {
    const flow = node('root', [node('sound'), node('middle', [node('fine'), node('flaky')])]);
    const { root, runs } = await failOnce(f, flow);
    await root.retry();
    const values = { sound: 'sound', middle: { fine: 'fine', flaky: 'flaky' } };
    assert.deepEqual(await root.waitUntilFinished(), values);
    assert.deepEqual(runs, ['sound', 'fine', 'flaky', 'flaky', 'middle', 'root']);
  });

  it("does so from the parent's queue alone, with retryJobs", async (f) => {
    const { root } = await failOnce(f, { ...node('root', [node('flaky')]), queueName: 'parents' });
    f.work((job) => job.getChildrenValues(), { queueName: 'parents' });
    await new Queue('parents', { store: f.store }).retryJobs();
    assert.deepEqual(await root.waitUntilFinished(), { flaky: 'flaky' });
  });

  it('waits once for a child that was retried first', async (f) => {
    const { root, runs } = await failOnce(f, node('root', [node('flaky')]));
    await (await f.queue.getJob('flaky')).retry();
    await root.retry();
    assert.deepEqual(await root.waitUntilFinished(), { flaky: 'flaky' });
    assert.deepEqual(runs, ['flaky', 'flaky', 'root']);
  });

  for (const [how, opts, remove] of [
    ['by hand', {}, async (queue) => (await queue.getJob('flaky')).remove()],
    ['by removeOnFail', { removeOnFail: true }, () => {}],
  ]) {
    it(`is refused, and changes nothing, if a failed descendant was removed ${how}`, async (f) => {
      const { root } = await failOnce(f, node('root', [node('middle', [node('flaky', undefined, opts)])]));
      await remove(f.queue);
      await assert.rejects(
        root.retry(),
        (error) => error instanceof ConveyorError && /flaky/.test(error.message),
      );
      for (const id of ['root', 'middle']) assert.equal((await f.queue.getJob(id)).state, 'failed');
    });
  }
});

onEveryStoreAndClient("children's values", (it) => {
  it('are keyed by queue and id where ids collide, and by id elsewhere', async ({ flows, work }) => {
    const child = (queueName, id, opts) => ({ ...node(id, undefined, opts), queueName });
    const children = [child('a', 'same'), child('b', 'same', { removeOnComplete: true }), child('b', 'own')];
    const { job } = await flows.add(node('root', children));
    for (const queueName of ['a', 'b']) work(({ id }) => `${id} of ${queueName}`, { queueName });
    work((parent) => parent.getChildrenValues());
    const values = { 'a:same': 'same of a', 'b:same': 'same of b', own: 'own of b' };
    assert.deepEqual(await job.waitUntilFinished(), values);
  });
});
