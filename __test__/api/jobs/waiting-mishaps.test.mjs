// Jobs that wait for other jobs, when links cross, runs are cut short, or failures come at awkward times.
import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { badArgument, ended, HOUR, named, numbered, onEveryStore, QUEUE } from '../../support/harness.mjs';
import { until } from '../../support/signals.mjs';
import { suspended } from '../../support/workflows.mjs';

const claim = async (queue) => (await queue.claim({ wait: '50s' }))[0];
const complete = async (queue, result) => (await claim(queue)).complete(result);
const fail = async (queue) => (await claim(queue)).fail(new Error('boom'));
const partsOn = (store) => new Queue('parts', { store });
const job = (opts, queueName = 'parts') => ({ name: 'job', queueName, data: {}, opts });
const CYCLE = { code: 'conflict', message: /each would wait for the other/ };

onEveryStore('a cycle', (it) => {
  it('is refused when one call closes it', async ({ queue, store }) => {
    const [a, b] = await queue.addBulk(named(['a', 'b']));
    const crossed = [
      ...named(['x'], { parent: a, dependsOn: [b] }),
      ...named(['y'], { parent: b, dependsOn: [a] }),
    ];
    await assert.rejects(partsOn(store).addBulk(crossed), CYCLE);
    assert.equal(await queue.count('waiting'), 2);
  });

  it('is refused at the end of a long list', async ({ queue, store }) => {
    const [parent, others] = [await queue.add('parent', {}), await queue.addBulk(numbered(1_100))];
    await assert.rejects(partsOn(store).add('child', {}, { parent, dependsOn: [...others, parent] }), CYCLE);
  });

  it('is refused between calls that share a commit', async ({ queue, work }) => {
    const ids = Array.from({ length: 10 }, (_, nth) => nth);
    const jobs = await queue.addBulk(
      ids.map((nth) => ({ name: 'job', data: nth ^ 1, opts: { jobId: `j${nth}` } })),
    );
    const other = (own) => job({ jobId: `j${own.data}` }, QUEUE);
    work((own) => own.call('other', other(own)).catch((error) => error.code), { concurrency: 10 });
    const results = await Promise.all(jobs.map((each) => each.waitUntilFinished()));
    assert.deepEqual(results, Array(10).fill('conflict'));
  });
});

onEveryStore('a parent whose run is cut short', (it) => {
  for (const [way, end] of Object.entries({
    fails: (lease) => lease.fail('boom'),
    'is released': (lease) => lease.release(),
  })) {
    it(`waits for its children if the run ${way}`, async ({ queue, store, stateOf }) => {
      const parent = await queue.add('parent', {}, { attempts: 2 });
      const lease = await claim(queue);
      await partsOn(store).add('child', {}, { parent });
      await end(lease);
      assert.equal(await stateOf(parent), 'waiting-children');
      await complete(partsOn(store), 1);
      assert.equal(await stateOf(parent), 'waiting');
    });
  }

  it('fails if a child has failed meanwhile, unless that child was detached', async ({
    queue,
    store,
    stateOf,
  }) => {
    for (const [isDetached, state] of [
      [false, 'failed'],
      [true, 'waiting'],
    ]) {
      const parent = await queue.add('parent', {}, { attempts: 2 });
      const [lease, child] = [await claim(queue), await partsOn(store).add('child', {}, { parent })];
      await fail(partsOn(store));
      if (isDetached) await child.detach();
      await lease.fail('boom');
      assert.equal(await stateOf(parent), state);
    }
  });

  it('does not add again a child that has completed and been removed', async ({ queue, store }) => {
    const [parent, parts] = [await queue.add('parent', {}), partsOn(store)];
    const add = () => parts.add('child', {}, { parent, jobId: 'one', removeOnComplete: true });
    await add();
    await complete(parts, 1);
    assert.equal((await add()).deduplicated, true);
    assert.deepEqual(await parent.getChildrenValues(), { one: 1 });
  });
});

onEveryStore('links between jobs', (it) => {
  it("refuses a child whose id or key another parent's child has", async ({ queue, store }) => {
    const [first, second] = await queue.addBulk(named(['first', 'second']));
    const [parts, taken] = [partsOn(store), { code: 'conflict', message: /not that parent's child/ }];
    for (const opts of [{ jobId: 'one' }, { deduplication: { hash: true } }]) {
      const both = [first, second].flatMap((parent) => named(['child'], { ...opts, parent }));
      await assert.rejects(parts.addBulk(both), taken);
      await parts.add('child', {}, { ...opts, parent: first });
      await assert.rejects(parts.add('child', {}, { ...opts, parent: second }), taken);
    }
  });

  it('names the usual slips in dependsOn', async ({ queue }) => {
    const one = await queue.add('one', {});
    await assert.rejects(queue.add('job', {}, { dependsOn: one }), badArgument(/an array of jobs/));
    for (const slip of [Promise.resolve(one), [one]])
      await assert.rejects(queue.add('job', {}, { dependsOn: [slip] }), badArgument(/a promise or a list/));
  });

  it("keeps a revived dependant's delay", async ({ queue, store, stateOf }) => {
    const dependency = await partsOn(store).add('dependency', {});
    const dependant = await queue.add('dependant', {}, { dependsOn: [dependency], delay: HOUR });
    await fail(partsOn(store));
    await dependency.retry();
    await complete(partsOn(store));
    assert.equal(await stateOf(dependant), 'delayed');
  });

  it('fails a job that waits again for a dependency which failed while it ran', async ({
    queue,
    store,
    stateOf,
  }) => {
    const parts = partsOn(store);
    const dependsOn = [await parts.add('a', {}, { onFailure: 'continue' }), await parts.add('b', {})];
    const dependant = await queue.add('dependant', {}, { dependsOn });
    await fail(parts);
    const lease = await claim(queue);
    await fail(parts);
    await lease.job.waitForChildren();
    assert.equal(await stateOf(dependant), 'failed');
  });

  it('does not retry a job past a dependency that failed while it was cancelled', async ({
    queue,
    store,
  }) => {
    const dependsOn = [await partsOn(store).add('dependency', {})];
    const dependant = await queue.add('dependant', {}, { dependsOn, failParentOnChildFailure: 'remove' });
    await dependant.cancel();
    await fail(partsOn(store));
    await assert.rejects(dependant.retry(), { code: 'conflict' });
  });

  it("refuses to retry a flow whose child's dependency is failed", async ({ queue, store, stateOf }) => {
    const parent = await queue.add('parent', {});
    const dependency = await partsOn(store).add('dependency', {});
    await queue.add('child', {}, { parent, dependsOn: [dependency] });
    await fail(partsOn(store));
    await assert.rejects(parent.retry(), { code: 'conflict', message: /dependencies have failed/ });
    assert.equal(await stateOf(parent), 'failed');
  });

  it("lets a shared child outlive its first caller's cancel", async ({ queue, store, work }) => {
    work((own) => own.call('shared', job({ jobId: 'shared' })));
    const first = await suspended(queue, await queue.add('first', {}));
    const second = await suspended(queue, await queue.add('second', {}));
    await first.cancel();
    await complete(partsOn(store), 7);
    assert.equal(await second.waitUntilFinished(), 7);
  });
});

onEveryStore('a strict turn', (it) => {
  const ACME = { group: { id: 'acme' } };
  const strict = (queue) => queue.configure({ group: { ordered: 'strict' } });

  it('reaches a job that a shared job calls later', async ({ queue, store, work }) => {
    await strict(queue);
    work((own) => own.waitFor('go').then(() => own.call('write', job(ACME, QUEUE))), { queueName: 'parts' });
    const shared = await partsOn(store).add('shared', {}, { jobId: 'shared' });
    work((own) => (own.name === 'host' ? own.call('shared', job({ jobId: 'shared' })) : 'written'));
    const host = await suspended(queue, await queue.add('host', {}, ACME));
    await shared.send('go');
    assert.equal(await host.waitUntilFinished(), 'written');
  });

  it('reaches the children and the dependencies of a job that exists already', async ({
    queue,
    store,
    work,
  }) => {
    await strict(queue);
    const host = await queue.add('host', {}, ACME);
    const first = await queue.add('first', {}, ACME);
    const shared = await partsOn(store).add('shared', {}, { jobId: 'shared' });
    await queue.add('second', {}, { ...ACME, parent: shared, dependsOn: [first] });
    work(() => 'done', { queueName: 'parts' });
    work((own) => own.name === 'host' && own.call('shared', job({ jobId: 'shared' })));
    assert.equal(await host.waitUntilFinished(), 'done');
  });

  it('is given up by a parent that was started early and waits again', async ({
    queue,
    flows,
    store,
    work,
  }) => {
    await strict(queue);
    const children = [job({ onFailure: 'continue' }), job({ ...ACME, delay: HOUR }, QUEUE)];
    const tree = await flows.add({ ...job(ACME, QUEUE), name: 'root', children });
    await fail(partsOn(store));
    work((own) => own.pendingChildrenCount > 0 && own.waitForChildren());
    await until(async () => (await queue.getJob(tree.job.id)).attemptLogs[0]?.endedAt);
    await tree.children[1].job.promote();
    assert.equal((await ended(tree.job)).state, 'completed');
  });
});
