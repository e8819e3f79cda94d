import assert from 'node:assert/strict';
import { Job } from '@conveyor/core';
import {
  assertFields,
  badArgument,
  ended,
  NO_JOBS,
  names,
  onEveryStoreAndClient,
  QUEUE,
  record,
  throwing,
} from '../../support/harness.mjs';
import { aborted } from '../../support/signals.mjs';

/** A flow node whose id is its name. */
const node = (name, children, { queueName = QUEUE, ...opts } = {}) => ({
  name,
  queueName,
  data: {},
  opts: { jobId: name, ...opts },
  children,
});

function chain(depth) {
  let tree = node('level 1');
  for (let level = 2; level <= depth; level++) tree = node(`level ${level}`, [tree]);
  return tree;
}

const leaves = (count) =>
  Array.from({ length: count }, (_, data) => ({ name: 'leaf', queueName: QUEUE, data }));

onEveryStoreAndClient('Flows: adding and running', (it, { kind }) => {
  it.inProcess('add commits a tree across queues and resolves with its jobs', async ({ flows, stored }) => {
    const tree = await flows.add(
      node('root', [node('a', [node('leaf')], { queueName: 'other' }), node('b', [], { delay: '1h' })]),
    );
    const [a, b] = tree.children;
    const [leaf] = a.children;
    assertFields(tree.job, {
      state: 'waiting-children',
      childrenIds: ['a', 'b'],
      pendingChildrenCount: 2,
      parentId: null,
    });
    assertFields(a.job, {
      state: 'waiting-children',
      queueName: 'other',
      parentId: 'root',
      parentQueueName: QUEUE,
    });
    assertFields(leaf.job, { state: 'waiting', parentId: 'a', parentQueueName: 'other' });
    assert.deepEqual([b.job.state, leaf.children], ['delayed', undefined]);
    for (const { job } of [tree, a, b, leaf]) {
      assert.ok(job instanceof Job);
      assert.deepEqual(await stored(job), job.toJSON());
    }
  });

  it.inProcess('a job knows its parent and its direct children', async ({ flows }) => {
    const tree = await flows.add(
      node('root', [node('a', [node('leaf')], { queueName: 'other' }), node('b')]),
    );
    const [a, b] = tree.children;
    assert.equal(await tree.job.getParent(), null);
    assertFields(await a.job.getParent(), { constructor: Job, id: 'root' });
    assert.deepEqual(names(await tree.job.getDependencies()), ['a', 'b']);
    assert.deepEqual([await b.job.getDependencies(), await b.job.getChildrenValues()], [[], {}]);
  });

  it('a parent waits for all its children', async ({ flows, manual, stored }) => {
    const { job: root } = await flows.add(node('root', [node('a'), node('b')]));
    const { next } = manual({ concurrency: 3 });
    const [a, b] = [await next(), await next()];
    a.resolve('first');
    await ended(a.job);
    assertFields(await stored(root), { state: 'waiting-children', pendingChildrenCount: 1 });
    assert.deepEqual(await root.getChildrenValues(), { a: 'first' });
    b.resolve();
    assertFields((await next()).job, { id: 'root', pendingChildrenCount: 0 });
  });

  it('results go up the tree, across queues, even with removeOnComplete', async ({ flows, work, queue }) => {
    const collectResults = async (job) => (job.childrenIds.length ? job.getChildrenValues() : job.name);
    for (const queueName of [QUEUE, 'other']) work(collectResults, { queueName });
    const removed = { removeOnComplete: true };
    const { job } = await flows.add(
      node('root', [
        node('a', [node('leaf', [], removed)], { ...removed, queueName: 'other' }),
        node('__proto__', [], removed),
      ]),
    );
    assert.equal(
      JSON.stringify(await job.waitUntilFinished()),
      '{"a":{"leaf":"leaf"},"__proto__":"__proto__"}',
    );
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1 });
  });

  it("a removed child's result survives the reuse of its id", async ({ flows, work, queue }) => {
    work((job) => job.name);
    const tree = await flows.add(
      node('root', [node('child', [], { removeOnComplete: true })], { queueName: 'idle' }),
    );
    await ended(tree.children[0].job);
    await ended(await queue.add('stranger', {}, { jobId: 'child' }));
    assert.deepEqual(await tree.job.getChildrenValues(), { child: 'child' });
  });

  it('a parent with a delay still waits it out', async ({ flows, work, stateOf }) => {
    work(() => {});
    const tree = await flows.add(node('root', [node('child')], { delay: '1h' }));
    await ended(tree.children[0].job);
    assert.equal(await stateOf(tree.job), 'delayed');
  });

  it('a parent runs once, though its children end together', async ({ flows, work }) => {
    let parentRuns = 0;
    const handler = async (job) =>
      job.name === 'leaf' ? job.data : [++parentRuns, Object.keys(await job.getChildrenValues()).length];
    for (const _ of [1, 2, 3]) work(handler, { concurrency: 50 });
    const { job } = await flows.add(node('root', leaves(500)));
    assert.deepEqual(await job.waitUntilFinished(), [1, 500]);
  });

  it.inProcess('a flow takes 100,000 jobs, or 50,000 on Redis', async ({ flows, queue }) => {
    const count = kind === 'redis' ? 49_999 : 99_999;
    const tree = await flows.add(node('root', leaves(count)));
    assert.deepEqual([tree.children.length, tree.children.at(-1).job.data], [count, count - 1]);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: count, 'waiting-children': 1 });
  });

  it.inProcess('a failure climbs a flow of the greatest depth', async ({ flows, queue }) => {
    const { job } = await flows.add(chain(1000));
    await (await queue.getJob('level 1')).moveToFailed(new Error('boom'));
    assert.equal((await ended(job)).failedCode, 'child_failed');
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, failed: 1000 });
  });

  it('a flow whose root exists returns the existing tree', async ({ flows, queue }) => {
    await flows.add(node('root', leaves(2)));
    const again = await flows.add(node('root', leaves(5)));
    assert.deepEqual([again.job.deduplicated, again.children.length], [true, 2]);
    assert.equal(await queue.count('waiting'), 2);
  });

  it.inProcess('a bad flow is refused, and nothing of it is stored', async ({ flows, queue }) => {
    const refusals = [
      [node('root', [node('twin'), node('twin')]), /twin/],
      [node('root', [node('a', [node('root')])]), /root/],
      [chain(1001), /deep|depth/],
      [chain(20_000), /deep|depth/],
      [node('root', [node('a'), { ...node('b'), data: 1n }]), /BigInt/],
      [node('root', [node('a', [], { queueName: '' })]), /^Invalid queue name/],
      [node('root', [{ name: 'a', data: {} }]), /^Invalid queue name/],
      [node('root', [node('a', [], { atempts: 2 })]), /did you mean "attempts"/],
      [
        node('root', [{ name: 'a', queueName: QUEUE, data: {}, opts: { repeat: { every: '1h' } } }]),
        /repeat/,
      ],
      [node('root', [node('a')], { failParentOnChildFailure: 'shrug' }), /^Invalid failParentOnChildFailure/],
      [{ ...node('root'), childs: [node('a')] }, /^Unknown.*childs.*children/],
      [node('root', 'a'), /^Invalid.*children/],
      [node('root', [null]), /^Invalid/],
      [undefined, /^Invalid/],
    ];
    for (const [tree, message] of refusals)
      await assert.rejects(flows.add(tree), badArgument(message), String(message));
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);

    await queue.add('taken', {}, { jobId: 'taken' });
    await assert.rejects(flows.add(node('root', [node('a'), node('taken')])), /taken/);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 1 });
  });
});

const fail = throwing(new Error('boom'));
const LEAF_ENDINGS = {
  fails: { end: (_, work) => work(fail, { queueName: 'leaves' }) },
  'is cancelled': { end: (leaf) => leaf.cancel() },
  'is removed': { end: (leaf) => leaf.remove() },
  expires: { opts: { expiresIn: 1, delay: 10 }, end: (_, work) => work(() => {}, { queueName: 'leaves' }) },
};

onEveryStoreAndClient('Flows: failure and cancellation', (it) => {
  for (const [ending, { opts, end }] of Object.entries(LEAF_ENDINGS)) {
    it(`when a leaf ${ending}, every ancestor resolves by its policy`, async ({
      flows,
      work,
      stored,
      stateOf,
    }) => {
      const outcomes = { fail: 'failed', ignore: 'waiting', remove: 'gone' };
      for (const [failParentOnChildFailure, state] of Object.entries(outcomes)) {
        const unnamed = { jobId: undefined };
        const leaf = node('leaf', [], { ...unnamed, ...opts, queueName: 'leaves' });
        const tree = await flows.add(
          node('root', [node('middle', [leaf], { ...unnamed, failParentOnChildFailure })], unnamed),
        );
        const [middle] = tree.children;
        const leafEnded = ended(middle.children[0].job);
        await end(middle.children[0].job, work);
        await leafEnded;
        assert.equal(await stateOf(middle.job), state, failParentOnChildFailure);
        const root = await stored(tree.job);
        assertFields(
          root,
          state === 'waiting'
            ? { state: 'waiting-children' }
            : { state: 'failed', failedCode: 'child_failed' },
        );
      }
    });
  }

  it.inProcess(
    'by default a parent fails with its child, once that is final, and is not retried',
    async ({ flows, manual, stateOf }) => {
      const { job } = await flows.add(node('root', [node('child', [], { attempts: 2 })], { attempts: 3 }));
      const observer = record(job.observe());
      const { next } = manual();
      (await next()).reject(new Error('first'));
      const second = await next();
      assert.equal(await stateOf(job), 'waiting-children');
      second.reject(new Error('card declined'));
      assert.match((await observer.outcome).detail, /^Child failed: .*card declined/);
      assert.deepEqual(observer.seen, ['failed']);
    },
  );

  it("a sibling's later success does not revive a failed parent", async ({ flows, manual, stateOf }) => {
    const { job } = await flows.add(node('root', [node('a'), node('b')]));
    const { worker, next } = manual({ concurrency: 2 });
    const [a, b] = [await next(), await next()];
    a.reject(new Error('boom'));
    await ended(job);
    b.resolve();
    await worker.close();
    assert.equal(await stateOf(job), 'failed');
  });

  it('with ignore, a parent runs with the results there are', async ({ flows, work }) => {
    work((job) => ({ root: () => job.getChildrenValues(), good: () => 1, bad: fail })[job.name]());
    const { job } = await flows.add(
      node('root', [node('bad'), node('good')], { failParentOnChildFailure: 'ignore' }),
    );
    assert.deepEqual(await job.waitUntilFinished(), { good: 1 });
  });

  it('a child that is retried or removed after its end counts once', async ({ flows, work, stateOf }) => {
    work(() => {});
    const tree = await flows.add(node('root', [node('quick'), node('slow', [], { delay: '1h' })]));
    const quick = tree.children[0].job;
    await ended(quick);
    await quick.retry();
    await ended(quick);
    await quick.remove();
    assert.equal(await stateOf(tree.job), 'waiting-children');
    await tree.children[1].job.promote();
    assert.equal((await ended(tree.job)).state, 'completed');
  });

  it('a failed flow can be retried to its end', async ({ flows, queue, work }) => {
    work((job) => (job.name === 'root' ? job.getChildrenValues() : job.attemptsMade || fail()));
    const { job } = await flows.add(node('root', [node('child')]));
    await ended(job);
    assert.equal(await queue.retryJobs(), 2);
    assert.deepEqual(await job.waitUntilFinished(), { child: 1 });
  });

  for (const method of ['drain', 'obliterate']) {
    it(`${method} on the children's queue strands no parent`, async ({ flows, queue, stored }) => {
      const { job } = await flows.add(node('root', leaves(3), { queueName: 'other' }));
      await queue[method]();
      assertFields(await stored(job), { state: 'failed', failedCode: 'child_failed' });
    });
  }

  it('cancelling a parent cancels its unfinished descendants', async ({ flows, manual, stored }) => {
    const middle = node('middle', [node('active'), node('delayed', [], { delay: '1h' })], {
      queueName: 'other',
      failParentOnChildFailure: 'ignore',
    });
    const tree = await flows.add(node('root', [node('done'), middle, node('waiting')]));
    const { next } = manual();
    (await next()).resolve();
    const active = await next();
    await tree.job.cancel();
    assert.equal((await aborted(active.signal)).code, 'cancelled');
    active.resolve();

    const [done, inner, waiting] = tree.children;
    assert.equal((await stored(done.job)).state, 'completed');
    for (const { job } of [...inner.children, inner, waiting, tree]) {
      assertFields(await ended(job), { id: job.id, state: 'failed', failedCode: 'cancelled' });
    }
  });
});
