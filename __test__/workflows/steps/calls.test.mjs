import assert from 'node:assert/strict';
import { JobCancelledError, JobFailedError } from '@conveyor/core';
import { assertFields, ended, onEveryStore } from '../../support/harness.mjs';
import { aborted, deferred } from '../../support/signals.mjs';
import { history, range, replay, reread, suspended, thrownBy } from '../../support/workflows.mjs';

const child = (data = null, opts) => ({ queueName: 'children', name: 'child', data, opts });
const CHILDREN = { queueName: 'children' };

onEveryStore('job.call', (it) => {
  it('waits for a child with no slot, and resolves with its result', async ({ queue, work }) => {
    work((job) => job.call('double', child(21, { priority: 3 })));
    const job = await queue.add('parent', null);
    assertFields(await suspended(queue, job), { state: 'waiting-children', lockedBy: null, childrenIds: [] });
    const [called, ...others] = await job.getDependencies();
    assertFields(called, { name: 'child', queueName: 'children', data: 21, parentId: job.id });
    assert.deepEqual([called.opts.priority, others], [3, []]);

    work(({ data }) => data * 2, CHILDREN);
    assert.equal(await job.waitUntilFinished(), 42);
    assertFields((await job.getSteps())[0], { kind: 'call', name: 'double', state: 'completed', result: 42 });
  });

  it('adds its child once, however often the parent is replayed', async ({ store, queue, work }) => {
    work((job) => Promise.all([job.call('only', child()), job.waitFor('go')]));
    const job = await queue.add('parent', null);
    assert.equal((await suspended(queue, job)).state, 'delayed');
    await job.send('go');
    assert.equal((await suspended(queue, job, 2)).state, 'waiting-children');
    assert.equal(await store.countJobs('children', 'waiting'), 1);
  });

  it('wakes a parent that also sleeps, so a call can race a deadline', async ({ queue, work }) => {
    work((job) => Promise.race([job.call('only', child()), job.sleep('deadline', '1h')]));
    const job = await queue.add('parent', null);
    await suspended(queue, job);
    work(() => 'in time', CHILDREN);
    assert.equal(await job.waitUntilFinished(), 'in time');
  });

  it('gives a race between calls to the first child that ends', async ({ queue, work }) => {
    work((job) =>
      Promise.race([job.call('slow', child('slow', { delay: '1h' })), job.call('quick', child('quick'))]),
    );
    const job = await queue.add('parent', null);
    await suspended(queue, job);
    work(({ data }) => data, CHILDREN);
    assert.equal(await job.waitUntilFinished(), 'quick');
  });

  it("works at concurrency 1 on the parent's own queue, to any depth", async ({ queue, work }) => {
    const factorial = async (job) =>
      job.data === 1 ? 1 : job.data * (await job.call('rest', { name: 'factorial', data: job.data - 1 }));
    work(factorial, { concurrency: 1, maxGlobalConcurrency: 1 });
    assert.equal(await (await queue.add('factorial', 6)).waitUntilFinished(), 720);
  });

  it('gets the result of a child that is removed as it completes', async ({ queue, work }) => {
    work((job) => job.call('only', child(null, { removeOnComplete: true })));
    const job = await queue.add('parent', null);
    await suspended(queue, job);
    work(() => 'kept', CHILDREN);
    assert.equal(await job.waitUntilFinished(), 'kept');
  });

  it('waits through the attempts and the steps of its child', async ({ queue, work }) => {
    work((job) => job.call('only', child(null, { attempts: 2 })));
    work(async (job) => {
      await job.sleep('nap', 5);
      if (job.attemptsMade === 0) throw new Error('once');
      return 'second try';
    }, CHILDREN);
    assert.equal(await (await queue.add('parent', null)).waitUntilFinished(), 'second try');
  });

  it('throws JobFailedError, on a replay too, and the parent may go on', async ({ queue, work }) => {
    const caught = [];
    const failed = deferred();
    work(() => Promise.reject(new Error('out of ink')), CHILDREN);
    work(async (job) => {
      caught.push(await thrownBy(() => job.call('print', child())));
      failed.resolve();
      await job.waitFor('go');
    });
    const job = await queue.add('parent', null);
    await failed.promise;
    await replay(queue, job);
    await job.waitUntilFinished();

    assert.equal(caught.length, 2);
    for (const error of caught)
      assert.ok(error instanceof JobFailedError && error.message === 'out of ink', error);
    assert.deepEqual(await history(job), ['call print failed', 'waitFor go completed']);
  });

  for (const action of ['cancel', 'remove']) {
    it(`throws JobCancelledError after ${action}() on the child`, async ({ queue, work }) => {
      work(async (job) => (await thrownBy(() => job.call('only', child()))) instanceof JobCancelledError);
      const job = await queue.add('parent', null);
      await suspended(queue, job);
      await (await job.getDependencies())[0][action]();
      assert.equal(await job.waitUntilFinished(), true);
    });
  }

  it('resumes its child in the next attempt, if its failure ended this one', async ({ queue, work }) => {
    const ids = [];
    work(({ id }) => (ids.push(id) === 1 ? Promise.reject(new Error('once')) : 'second try'), CHILDREN);
    work((job) => job.call('only', child()));
    const job = await queue.add('parent', null, { attempts: 2 });
    assert.equal(await job.waitUntilFinished(), 'second try');
    assert.deepEqual(ids, [ids[0], ids[0]]);
  });

  it("is not held to a group's maxSize", async ({ queue, work }) => {
    work((job) =>
      Promise.all(range(3).map((n) => job.call('part', child(n, { group: { id: 'g', maxSize: 1 } })))),
    );
    const job = await queue.add('parent', null);
    await suspended(queue, job);
    work(({ data, groupId }) => groupId + data, CHILDREN);
    assert.deepEqual(await job.waitUntilFinished(), ['g0', 'g1', 'g2']);
  });

  it('has its children, and theirs, cancelled with the parent', async ({ queue, work }) => {
    const grandchild = deferred();
    work((job) => Promise.all([job.call('near', child()), job.call('later', child(null, { delay: '1h' }))]));
    work((job, signal) => {
      if (job.name === 'child') return job.call('far', { name: 'grandchild', data: null });
      grandchild.resolve(job);
      return aborted(signal);
    }, CHILDREN);
    const job = await queue.add('parent', null);
    const family = [job, await grandchild.promise, ...(await job.getDependencies())];
    await job.cancel();

    const endings = await Promise.all(family.map(ended));
    assert.deepEqual(
      endings.map(({ failedCode }) => failedCode),
      Array(4).fill('cancelled'),
    );
  });

  it('works in a job that is itself the parent of a flow', async ({ queue, flows, work }) => {
    work(({ data }) => data, CHILDREN);
    work((job) => job.call('more', child('called')));
    const { job, children } = await flows.add({
      name: 'parent',
      queueName: queue.name,
      data: null,
      children: [child('planned')],
    });
    assert.equal(await job.waitUntilFinished(), 'called');
    assert.deepEqual((await reread(queue, job)).childrenIds, [children[0].job.id]);
    assert.equal((await job.getDependencies()).length, 2);
  });
});

onEveryStore('a fan-out of calls', (it, { kind }) => {
  const count = kind === 'memory' ? 10_000 : 500;

  it(`gathers ${count} results with a few replays`, async ({ queue, work }) => {
    let [replays, children] = [0, 0];
    work(
      (job) => {
        if (job.name === 'part') {
          children++;
          return job.data;
        }
        replays++;
        return Promise.all(range(count).map((data) => job.call('part', { name: 'part', data })));
      },
      { concurrency: 50 },
    );
    assert.deepEqual(await (await queue.add('parent', null)).waitUntilFinished(), range(count));
    assert.equal(children, count);
    assert.ok(replays <= 20, `the parent ran ${replays} times`);
  });
});
