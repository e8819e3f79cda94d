import assert from 'node:assert/strict';
import { JobNotFoundError, Queue } from '@conveyor/core';
import {
  assertFields,
  badArgument,
  ended,
  HOUR,
  names,
  onEveryStore,
  QUEUE,
} from '../../support/harness.mjs';

const claim = async (queue) => (await queue.claim({ wait: '50s' }))[0];
const partsOn = (store) => new Queue('parts', { store });
const part = (name, opts) => ({ name, queueName: 'parts', data: {}, opts });
const flowOf = (children, opts) => ({ name: 'root', queueName: QUEUE, data: {}, opts, children });

onEveryStore('the option parent', (it) => {
  it('makes a job that has not started wait, and keeps its delay', async ({ queue, store, stateOf }) => {
    for (const [delay, after] of [
      [0, 'waiting'],
      [HOUR, 'delayed'],
    ]) {
      const parent = await queue.add('parent', {}, { delay });
      const child = await partsOn(store).add('child', {}, { parent });
      assert.equal(await stateOf(parent), 'waiting-children');
      assert.equal((await child.getParent()).id, parent.id);
      await (await claim(partsOn(store))).complete(5);
      assert.equal(await stateOf(parent), after);
      assert.deepEqual(await parent.getChildrenValues(), { [child.id]: 5 });
    }
  });

  it('takes a whole flow, which a cancel of the parent reaches', async ({ queue, flows, stateOf }) => {
    const parent = await queue.add('parent', {});
    const { children } = await flows.add({ ...part('branch', { parent }), children: [part('leaf')] });
    await parent.cancel();
    assert.equal(await stateOf(children[0].job), 'failed');
  });

  it('counts a child that is added twice once', async ({ queue, store, stored }) => {
    const parent = await queue.add('parent', {});
    const add = () => partsOn(store).add('child', {}, { parent, jobId: 'one' });
    await Promise.all([add(), add()]);
    await add();
    assert.equal((await stored(parent)).pendingChildrenCount, 1);
  });

  it('refuses a parent that is unknown or finished, and a cycle', async ({ queue, store, jobIn, stored }) => {
    const add = (opts) => partsOn(store).add('child', {}, opts);
    await assert.rejects(add({ parent: { queueName: QUEUE, id: 'none' } }), JobNotFoundError);
    await assert.rejects(add({ parent: await jobIn('completed') }), { code: 'invalid_job_state' });
    const parent = await queue.add('parent', {});
    const near = await queue.add('near', {}, { dependsOn: [parent] });
    const far = await queue.add('far', {}, { dependsOn: [near] });
    for (const waiting of [parent, near, far])
      await assert.rejects(add({ parent, dependsOn: [waiting] }), {
        code: 'conflict',
        message: /each would wait/,
      });
    assertFields(await stored(parent), { state: 'waiting', pendingChildrenCount: 0 });
    assert.equal(await partsOn(store).count('waiting-children'), 0);
  });
});

onEveryStore('job.waitForChildren', (it) => {
  it('runs a handler again once the children that it added have ended', async ({
    queue,
    store,
    work,
    log,
  }) => {
    work((job) => job.data * 2, { queueName: 'parts' });
    work(async (job) => {
      if (job.data.hasSplit) return Object.values(await job.getChildrenValues());
      await partsOn(store).addBulk([1, 2, 3].map((data) => ({ name: 'part', data, opts: { parent: job } })));
      await job.updateData({ hasSplit: true });
      return job.waitForChildren();
    });
    const job = await queue.add('whole', {});
    assertFields(await ended(job), { returnvalue: [2, 4, 6], attemptsMade: 0 });
    assert.deepEqual(log.lines, []);
  });

  it('heeds a child that failed before the job began to wait', async ({ queue, store }) => {
    for (const [onFailure, isRetried, expected] of [
      ['fail', false, 'failed'],
      ['fail', true, 'waiting-children'],
      ['ignore', false, 'waiting-children'],
      ['continue', false, 'waiting'],
    ]) {
      await queue.add('parent', {});
      const { job } = await claim(queue);
      await partsOn(store).add('slow', {}, { parent: job, delay: HOUR });
      const child = await partsOn(store).add('child', {}, { parent: job, onFailure, delay: HOUR });
      await child.moveToFailed('boom');
      if (isRetried) await child.retry();
      await job.waitForChildren();
      assert.equal(job.state, expected, onFailure);
    }
  });

  it('goes straight back to waiting with no child, and is only for an active job', async ({ queue }) => {
    await assert.rejects((await queue.add('job', {})).waitForChildren(), { code: 'invalid_job_state' });
    const { job } = await claim(queue);
    await job.waitForChildren();
    assert.equal(job.state, 'waiting');
  });
});

onEveryStore('child.detach', (it) => {
  it('frees the parent, which no longer lists, cancels or hears of the child', async ({
    flows,
    store,
    stateOf,
  }) => {
    const { job: root, children } = await flows.add(flowOf([part('kept'), part('detached')]));
    const [kept, detached] = children.map(({ job }) => job);
    await detached.detach();
    await detached.detach();
    assert.equal(detached.parentId, null);
    assert.deepEqual(names(await root.getDependencies()), ['kept']);
    assert.equal((await root.getChildren()).total, 1);
    assert.equal(await stateOf(root), 'waiting-children');
    await kept.detach();
    assert.equal(await stateOf(root), 'waiting');
    await (await claim(partsOn(store))).complete(1);
    await root.cancel();
    assert.deepEqual([await root.getChildrenValues(), await stateOf(detached)], [{}, 'waiting']);
  });
});

onEveryStore("a child's onFailure", (it) => {
  it("'wait' holds the parent until the child is retried, detached or removed", async ({
    flows,
    store,
    stateOf,
  }) => {
    const retry = (child) => child.retry().then(async () => (await claim(partsOn(store))).complete());
    for (const [resolve, expected] of [
      [retry, 'waiting'],
      [(child) => child.detach(), 'waiting'],
      [(child) => child.remove(), 'failed'],
    ]) {
      const { job: root, children } = await flows.add(flowOf([part('child', { onFailure: 'wait' })]));
      await (await claim(partsOn(store))).fail(new Error('boom'));
      assert.equal(await stateOf(root), 'waiting-children');
      await resolve(children[0].job);
      assert.equal(await stateOf(root), expected);
    }
  });

  it("wins over the parent's policy", async ({ flows, stateOf }) => {
    for (const [onFailure, policy, expected] of [
      ['continue', 'fail', 'waiting'],
      ['ignore', 'remove', 'waiting-children'],
      ['fail', 'ignore', 'failed'],
    ]) {
      const flow = flowOf([part('fails', { onFailure }), part('slow')], { failParentOnChildFailure: policy });
      const { job: root, children } = await flows.add(flow);
      await children[0].job.moveToFailed('boom');
      assert.equal(await stateOf(root), expected);
    }
  });
});

onEveryStore('flows.addBulk', (it) => {
  it('adds every tree, and gives the existing one for a root that is taken', async ({ flows, store }) => {
    const first = await flows.add(flowOf([part('old')], { jobId: 'taken' }));
    const trees = await flows.addBulk([
      flowOf([part('a'), { ...part('b'), children: [part('c')] }]),
      flowOf([part('ignored')], { jobId: 'taken' }),
      flowOf([]),
    ]);
    assert.equal(trees[0].children[1].children[0].job.parentId, trees[0].children[1].job.id);
    assert.deepEqual(
      [trees[1].job.deduplicated, trees[1].children[0].job.id],
      [true, first.children[0].job.id],
    );
    assert.equal(trees[2].job.state, 'waiting');
    assert.deepEqual(names(await partsOn(store).getJobs('waiting')), ['old', 'a', 'c']);
    assert.deepEqual(await flows.addBulk([]), []);
  });

  it('adds none if one is refused', async ({ flows, queue, store }) => {
    await partsOn(store).add('stranger', {}, { jobId: 'taken' });
    const fine = flowOf([part('a')]);
    await assert.rejects(flows.addBulk([fine, flowOf([part('b', { jobId: 'taken' })])]), {
      code: 'conflict',
    });
    await assert.rejects(flows.addBulk([fine, flowOf([], { attempts: 0 })]), badArgument(/attempts/));
    await assert.rejects(flows.addBulk(fine), badArgument(/flows/));
    assert.equal(await queue.count('waiting-children'), 0);
  });
});
