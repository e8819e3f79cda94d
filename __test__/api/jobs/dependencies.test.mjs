import assert from 'node:assert/strict';
import { JobNotFoundError, Queue } from '@conveyor/core';
import { emptied } from '../../support/control.mjs';
import {
  assertFields,
  badArgument,
  ended,
  HOUR,
  named,
  numbered,
  onEveryStore,
  QUEUE,
} from '../../support/harness.mjs';
import { until } from '../../support/signals.mjs';

/** More than one transaction tells or links, on every store. */
const MANY = 2_600;

const claim = async (queue) => (await queue.claim({ wait: '50s' }))[0];
const complete = async (queue, result) => (await claim(queue)).complete(result);
const fail = async (queue, message = 'boom') => (await claim(queue)).fail(new Error(message));
const reportsOn = (store) => new Queue('reports', { store });

onEveryStore('dependsOn', (it) => {
  it('holds a job until all its dependencies have completed, and gives it their results', async (fixture) => {
    const { queue, store, stateOf, work } = fixture;
    const [a, b] = await queue.addBulk(named(['a', 'b'], { removeOnComplete: true }));
    const merge = await reportsOn(store).add(
      'merge',
      {},
      { dependsOn: [a, { queueName: QUEUE, id: b.id }, a] },
    );
    const notify = await new Queue('mails', { store }).add('notify', {}, { dependsOn: [a] });
    assertFields(merge, { state: 'waiting-children', pendingChildrenCount: 2 });
    assert.deepEqual(
      (await merge.getDependencies()).map((job) => job.name),
      ['a', 'b'],
    );

    await complete(queue, 'first');
    assert.deepEqual([await stateOf(merge), await stateOf(notify)], ['waiting-children', 'waiting']);
    await complete(queue, null);
    work((job) => job.getChildrenValues(), { queueName: 'reports' });
    assert.deepEqual(await merge.waitUntilFinished(), { [a.id]: 'first', [b.id]: null });
    assert.deepEqual(await merge.getDependencies(), []);
  });

  it('counts a dependency that has already ended at once', async ({ queue, store }) => {
    const reports = reportsOn(store);
    for (const remove of [false, true]) {
      const done = await queue.add('done', {}, { removeOnComplete: remove });
      await complete(queue, 7);
      const failed = await queue.add('failed', {}, { removeOnFail: remove });
      await fail(queue);

      const ready = await reports.add('ready', {}, { dependsOn: [done] });
      assert.equal(ready.state, 'waiting');
      assert.deepEqual(await ready.getChildrenValues(), { [done.id]: 7 });
      assert.equal((await reports.add('later', {}, { dependsOn: [done], delay: HOUR })).state, 'delayed');
      assertFields(await reports.add('doomed', {}, { dependsOn: [failed, done] }), {
        state: 'failed',
        failedCode: 'child_failed',
        failedReason: 'Child failed: boom',
      });
      const opts = { dependsOn: [failed, done], failParentOnChildFailure: 'ignore' };
      assert.equal((await reports.add('lenient', {}, opts)).state, 'waiting');
    }
  });

  it('keeps a result although the dependency runs again', async ({ queue, store }) => {
    const [a] = await queue.addBulk(named(['a']));
    const report = await reportsOn(store).add('report', {}, { dependsOn: [a] });
    await complete(queue, 1);
    await a.retry();
    await complete(queue, 2);
    assert.deepEqual(await report.getChildrenValues(), { [a.id]: 1 });
  });

  it('refuses an unknown or removed dependency, and adds nothing', async ({ queue, store, stored }) => {
    const [known, removed] = await queue.addBulk(named(['known', 'removed']));
    await removed.remove();
    const reports = reportsOn(store);
    for (const unknown of [removed, { queueName: QUEUE, id: 'none' }, { queueName: 'reports', id: 'self' }]) {
      const jobs = [
        { name: 'fine', data: 1, opts: { dependsOn: [known] } },
        { name: 'bad', data: 2, opts: { jobId: 'self', dependsOn: [known, unknown] } },
      ];
      await assert.rejects(reports.addBulk(jobs), JobNotFoundError);
    }
    assert.equal(await reports.count('waiting-children'), 0);
    assert.equal((await stored(known)).state, 'waiting');
  });

  it('refuses what it cannot go with', async ({ queue, flows }) => {
    const dependsOn = [await queue.add('a', {})];
    for (const [opts, cause] of [
      [{ dependsOn: dependsOn[0] }, /dependsOn/],
      [{ dependsOn: ['id'] }, /dependsOn/],
      [{ dependsOn: [null] }, /dependsOn/],
      [{ dependsOn: [undefined] }, /dependsOn/],
      [{ dependsOn: [{ queue: QUEUE, id: 'a' }] }, /queueName/],
      [{ dependsOn, repeat: { every: HOUR } }, /dependsOn.*repeat/],
      [{ dependsOn, deduplication: { key: 'k', debounce: 5 } }, /dependsOn.*debounce/],
      [{ onOutcome: { queueName: 'other', opts: { dependsOn } } }, /dependsOn.*onOutcome/],
      [{ onFailure: 'retry' }, /onFailure/],
    ])
      await assert.rejects(queue.add('job', {}, opts), badArgument(cause));
    const child = { name: 'child', queueName: QUEUE, data: {}, opts: { parent: dependsOn[0] } };
    await assert.rejects(
      flows.add({ name: 'root', queueName: QUEUE, data: {}, children: [child] }),
      badArgument(/root/),
    );
    assert.equal((await queue.add('plain', {}, { dependsOn: [] })).state, 'waiting');
    assert.equal((await queue.getJobCounts()).waiting, 2);
  });

  it('adds a dependant with an id once', async ({ queue, store, stateOf }) => {
    const [a, b] = await queue.addBulk(named(['a', 'b']));
    const add = (dependency) => reportsOn(store).add('report', {}, { jobId: 'one', dependsOn: [dependency] });
    const added = await Promise.all([add(a), add(a), add(a)]);
    assert.equal(added.filter((job) => !job.deduplicated).length, 1);
    assert.equal((await add(b)).deduplicated, true);
    await complete(queue);
    assert.equal(await stateOf(added[0]), 'waiting');
  });

  it('follows the policies for a failure', async ({ queue, store, stateOf }) => {
    for (const [onFailure, policy, expected] of [
      [undefined, undefined, 'failed'],
      [undefined, 'ignore', 'waiting-children'],
      [undefined, 'remove', 'gone'],
      ['fail', 'ignore', 'failed'],
      ['wait', 'fail', 'waiting-children'],
      ['continue', 'fail', 'waiting'],
    ]) {
      const dependsOn = [
        await queue.add('fails', {}, { onFailure }),
        await queue.add('slow', {}, { delay: HOUR }),
      ];
      const report = await reportsOn(store).add(
        'report',
        {},
        { dependsOn, failParentOnChildFailure: policy },
      );
      await fail(queue);
      assert.equal(await stateOf(report), expected, `${onFailure} under ${policy}`);
    }
  });

  it('leaves dependencies alone when a dependant is cancelled or removed', async ({
    queue,
    store,
    stateOf,
  }) => {
    const a = await queue.add('a', {});
    const [cancelled, removed] = await reportsOn(store).addBulk([
      { name: 'cancelled', data: {}, opts: { dependsOn: [a] } },
      { name: 'removed', data: {}, opts: { dependsOn: [a], jobId: 'reused' } },
    ]);
    await cancelled.cancel();
    await removed.remove();
    const later = await queue.add('later', {}, { delay: HOUR });
    const stranger = await reportsOn(store).add('stranger', {}, { dependsOn: [later], jobId: 'reused' });
    await complete(queue, 1);
    assert.deepEqual([await stateOf(cancelled), await stateOf(stranger)], ['failed', 'waiting-children']);
    await cancelled.retry();
    assert.equal(cancelled.state, 'waiting');
    assert.deepEqual(await cancelled.getChildrenValues(), { [a.id]: 1 });
  });

  it('revives a chain once every failed dependency has been retried', async ({ queue, store, stateOf }) => {
    const reports = reportsOn(store);
    const [a, b] = await queue.addBulk(named(['a', 'b']));
    const merge = await reports.add('merge', {}, { dependsOn: [a, b] });
    const send = await reports.add('send', {}, { dependsOn: [merge] });
    const dropped = await reports.add('dropped', {}, { dependsOn: [a] });
    await dropped.cancel();
    await fail(queue);
    await b.cancel();
    const states = () => Promise.all([merge, send, dropped].map(stateOf));
    await assert.rejects(merge.retry(), { code: 'conflict', message: /2 of its dependencies have failed/ });

    await a.retry();
    await complete(queue, 1);
    assert.deepEqual(await states(), ['failed', 'failed', 'failed']);
    await b.retry();
    assert.deepEqual(await states(), ['waiting-children', 'waiting-children', 'failed']);
    await complete(queue, 2);
    assert.deepEqual(await merge.getChildrenValues(), { [a.id]: 1, [b.id]: 2 });
    await complete(reports);
    assert.equal(await stateOf(send), 'waiting');
  });

  it("fails the dependants of a job with onFailure: 'wait' once it can no longer be retried", async (fixture) => {
    const { queue, store, stored } = fixture;
    const a = await queue.add('a', {}, { onFailure: 'wait' });
    const report = await reportsOn(store).add('report', {}, { dependsOn: [a] });
    await fail(queue);
    await a.remove();
    assertFields(await stored(report), { state: 'failed', failedReason: 'Child failed: boom' });
  });

  it('works on the jobs of a flow', async ({ queue, flows, store, stateOf }) => {
    const source = await queue.add('source', {});
    const child = { name: 'child', queueName: 'reports', data: {}, opts: { dependsOn: [source] } };
    const { job: root, children } = await flows.add({
      name: 'root',
      queueName: 'roots',
      data: {},
      children: [child],
    });
    await fail(queue);
    assert.equal(await stateOf(root), 'failed');
    await source.retry();
    await root.retry();
    await complete(queue);
    assert.deepEqual([await stateOf(children[0].job), await stateOf(root)], ['waiting', 'waiting-children']);
    await complete(reportsOn(store));
    assert.equal(await stateOf(root), 'waiting');
  });

  it('strands no dependant that is added while its dependency ends', async ({ queue, store, work }) => {
    const reports = reportsOn(store);
    const dependants = [];
    for (let round = 0; round < 40; round++) {
      const source = await queue.add('source', null, { removeOnComplete: round % 2 === 0 });
      const lease = await claim(queue);
      const add = () => reports.add('report', round, { dependsOn: [source] });
      const [first, , second] = await Promise.all([add(), lease.complete(round), add()]);
      dependants.push(first, second);
    }
    work(async (job) => Object.values(await job.getChildrenValues()), { queueName: 'reports' });
    for (const job of dependants) assert.deepEqual(await job.waitUntilFinished(), [job.data]);
  });

  it('tells thousands of dependants of a failure, a retry and a result', async ({ queue, store }) => {
    const reports = reportsOn(store);
    const source = await queue.add('source', {}, { removeOnComplete: true });
    const dependants = await reports.addBulk(numbered(MANY, { dependsOn: [source] }));
    const allAre = (state) => until(async () => (await reports.count(state)) === MANY);
    await fail(queue);
    await allAre('failed');
    await source.retry();
    await fail(queue);
    await source.retry();
    await complete(queue, 'result');
    await allAre('waiting');
    assert.deepEqual(await dependants.at(-1).getChildrenValues(), { [source.id]: 'result' });
  });

  it('waits for thousands of dependencies, some of which end during the add', async ({
    queue,
    store,
    work,
  }) => {
    const dependsOn = await queue.addBulk(numbered(MANY, { removeOnComplete: true }));
    const unknown = [...dependsOn, { queueName: QUEUE, id: 'none' }];
    await assert.rejects(reportsOn(store).add('sum', {}, { dependsOn: unknown }), JobNotFoundError);
    work((job) => job.data, { concurrency: 50 });
    work((job) => job.getChildrenValues(), { queueName: 'reports' });
    const sum = await reportsOn(store).add('sum', {}, { dependsOn });
    assert.deepEqual(
      await sum.waitUntilFinished(),
      Object.fromEntries(dependsOn.map((job) => [job.id, job.data])),
    );
    await emptied(queue);
  });

  it('fails and revives a chain that is longer than one transaction follows', async ({ queue, stateOf }) => {
    const first = await queue.add('first', {});
    let last = first;
    for (let nth = 0; nth < 120; nth++) last = await queue.add('link', nth, { dependsOn: [last] });
    await first.cancel();
    assert.equal((await ended(last)).failedCode, 'child_failed');
    await first.retry();
    await until(async () => (await stateOf(last)) === 'waiting-children');
  });
});
