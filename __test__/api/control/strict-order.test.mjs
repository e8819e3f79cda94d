import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { inGroup } from '../../support/control.mjs';
import { badArgument, named, onEveryStore, QUEUE } from '../../support/harness.mjs';
import { suspended } from '../../support/workflows.mjs';

const ACME = inGroup('acme');
const callOf = (name, opts = ACME, queueName = QUEUE) => ({ queueName, name, data: {}, opts });

/** Runs `first` and `second` of one group with these handlers, and lists the names of the jobs as they end. */
async function runInOrder({ queue, work }, handlers, ordered = 'strict') {
  await queue.configure({ group: { ordered } });
  const jobs = await queue.addBulk(named(['first', 'second'], ACME));
  const ends = [];
  async function handler(job) {
    if ((await handlers[job.name]?.(job)) !== 'unfinished') ends.push(job.name);
  }
  for (const queueName of [QUEUE, 'other']) work(handler, { queueName, concurrency: 5 });
  return { jobs, ends, finished: () => Promise.all(jobs.map((job) => job.waitUntilFinished())) };
}

onEveryStore("group.ordered: 'strict'", (it) => {
  it('is a stored setting', async ({ queue }) => {
    assert.deepEqual(await queue.configure({ group: { ordered: 'strict' } }), {
      group: { ordered: 'strict' },
    });
    await assert.rejects(queue.configure({ group: { ordered: 'loose' } }), badArgument(/ordered.*'strict'/));
  });

  it('keeps a turn through a sleep, a wait and a call, beside other groups', async (fixture) => {
    async function first(job) {
      await job.sleep('nap', 20);
      await job.call('elsewhere', callOf('elsewhere', {}, 'other'));
      await job.waitFor('go');
    }
    const { jobs, ends, finished } = await runInOrder(fixture, { first });
    await suspended(fixture.queue, jobs[0], 2);
    await (await fixture.queue.add('bolt', {}, inGroup('bolt'))).waitUntilFinished();
    await jobs[0].send('go');
    await finished();
    assert.deepEqual(ends.slice(-2), ['first', 'second']);
  });

  it("runs a job's children of the same group in its turn, one after another", async (fixture) => {
    const { ends, finished } = await runInOrder(fixture, {
      first: (job) => Promise.all(['slow', 'quick'].map((name) => job.call(name, callOf(name)))),
      slow: (job) => job.sleep('nap', 30).then(() => job.call('grandchild', callOf('grandchild'))),
    });
    await finished();
    assert.deepEqual(ends, ['grandchild', 'slow', 'quick', 'first', 'second']);
  });

  it('runs in the turn a job that is reached through another queue, or by its id', async (fixture) => {
    const { ends, finished } = await runInOrder(fixture, {
      async first(job) {
        await job.call('relay', callOf('relay', {}, 'other'));
        await job.step('add', () =>
          fixture.queue.add('queued', {}, { ...ACME, jobId: 'queued' }).then(() => {}),
        );
        await job.call('queued', callOf('queued', { ...ACME, jobId: 'queued' }));
      },
      relay: (job) => job.call('back', callOf('back')),
    });
    await finished();
    assert.deepEqual(ends, ['back', 'relay', 'queued', 'first', 'second']);
  });

  for (const [ordered, expected] of [
    ['strict', ['child', 'first', 'second']],
    [true, ['second', 'child', 'first']],
  ]) {
    it(`does not leave waitForChildren stuck behind its own turn, with ${ordered}`, async (fixture) => {
      async function first(job) {
        if (job.data.hasSplit) return;
        await new Queue(QUEUE, { store: fixture.store }).add('child', {}, { ...ACME, parent: job });
        await job.updateData({ hasSplit: true });
        return job.waitForChildren().then(() => 'unfinished');
      }
      const { ends, finished } = await runInOrder(fixture, { first }, ordered);
      await finished();
      assert.deepEqual(ends, expected);
    });
  }

  it('gives the turn up when the job is cancelled', async (fixture) => {
    const { jobs } = await runInOrder(fixture, { first: (job) => job.waitFor('never') });
    await suspended(fixture.queue, jobs[0]);
    await jobs[0].cancel();
    await jobs[1].waitUntilFinished();
  });
});
