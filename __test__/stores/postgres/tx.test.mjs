import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, Worker } from '@conveyor/core';
import { jobsNamed, openQueue, ownServer } from '../../support/durable.mjs';
import { eventsOn, fail, reader, watch } from '../../support/events.mjs';
import { postgresSkip } from '../../support/postgres.mjs';
import { startNode } from '../../support/processes.mjs';
import { sql } from '../../support/sql.mjs';
import { libraries } from '../../support/transactions.mjs';

const EVENTS = eventsOn();

/** Adds five jobs, singly, in bulk and as a flow, all named `name`, and resolves with the parent of the flow. */
async function addEveryWay({ store, queue }, name, tx) {
  await queue.add(name, 'single', { tx });
  await queue.addBulk(jobsNamed(name, 2), { tx });
  const job = { name, queueName: 'jobs', data: 'flow' };
  return (await new FlowProducer({ store }).add({ ...job, children: [job] }, { tx })).job;
}

describe("adding in the caller's transaction", { skip: postgresSkip }, () => {
  const server = ownServer();

  async function setUp(t, options) {
    const url = await server.newDatabase();
    await sql(url, 'CREATE TABLE orders (id int)');
    return { url, ...(await openQueue(t, url, { ...EVENTS, ...options })) };
  }

  test('an event that commits late is logged after those that overtook it, and holds up none', async (t) => {
    const { url, queue } = await setUp(t);
    await queue.configure({ eventLog: { count: 100 } });
    const events = reader(queue.readEvents());
    await assert.rejects(
      libraries.pg(url, (tx) => queue.add('undone', 1, { tx }).then(() => fail('out of stock'))),
    );
    let early;
    await libraries.pg(url, async (tx) => {
      await queue.add('late', 1, { tx });
      await queue.add('early', 1);
      early = await events.next();
    });
    assert.deepEqual([early.type, (await events.next()).type], ['early', 'late']);
    assert.equal((await reader(queue.readEvents({ after: early.cursor })).next()).type, 'late');
  });

  test('several flows are added together, but no job is linked to a stored one', async (t) => {
    const { url, store, queue } = await setUp(t);
    const [flows, stored] = [new FlowProducer({ store }), await queue.add('stored', 1)];
    const child = { name: 'child', queueName: 'jobs', data: 1 };
    const flowsOf = (...ids) => ids.map((jobId) => ({ ...child, opts: { jobId }, children: [child] }));
    await libraries.pg(url, async (tx) => {
      const existed = async (...ids) =>
        (await flows.addBulk(flowsOf(...ids), { tx })).map(({ job }) => job.deduplicated);
      assert.deepEqual(
        [await existed('a', 'b'), await existed('a', 'b')],
        [
          [false, false],
          [true, true],
        ],
      );
      await assert.rejects(existed('a', 'c'), { code: 'conflict' });
      await assert.rejects(queue.add('job', 1, { tx, dependsOn: [stored] }), /dependsOn.*with tx/);
      await assert.rejects(queue.add('job', 1, { tx, parent: stored }), /parent.*with tx/);
    });
    assert.equal(await queue.count('waiting-children'), 2);
  });

  for (const [library, transact] of Object.entries(libraries)) {
    test(`${library}: a rollback leaves no job and no event; a commit is picked up`, async (t) => {
      const { url, ...app } = await setUp(t);
      const worker = await startNode(t, url, EVENTS);
      await worker.work((job) => job.name);
      const enqueued = watch(t, app.store, { eventTypes: ['enqueued'] });

      const abandoned = transact(url, async (tx) => {
        await addEveryWay(app, 'undone', tx);
        throw new Error('out of stock');
      });
      await assert.rejects(abandoned, /out of stock/);
      await transact(url, async (tx) => {
        await addEveryWay(app, 'kept', tx);
        assert.deepEqual(await app.queue.getJobs('waiting'), []);
      });

      const kept = Array(5).fill('kept');
      assert.deepEqual(
        (await worker.take('completed', 5)).map(({ returnvalue }) => returnvalue),
        kept,
      );
      assert.deepEqual(
        (await enqueued.take(5)).map(({ type }) => type),
        kept,
      );
      assert.deepEqual(await sql(url, 'SELECT count(*)::int FROM conveyor.jobs'), [{ count: 5 }]);
    });

    test(`${library}: a duplicate leaves the transaction usable`, async (t) => {
      const { url, queue } = await setUp(t);
      const identities = [{ jobId: 'order 1' }, { deduplication: { key: 'order 2' } }];
      const originals = await queue.addBulk(
        identities.map((opts) => ({ name: 'original', data: null, opts })),
      );

      await transact(url, async (tx, execute) => {
        for (const [index, opts] of identities.entries()) {
          const { id, name, deduplicated } = await queue.add('copy', null, { ...opts, tx });
          assert.deepEqual([id, name, deduplicated], [originals[index].id, 'original', true]);
        }
        const own = await queue.add('own', null, { jobId: 'order 3', tx });
        const again = await queue.add('copy', null, { jobId: 'order 3', tx });
        assert.deepEqual([own.deduplicated, again.deduplicated, again.name], [false, true, 'own']);
        await execute('INSERT INTO orders VALUES (1)');
      });
      assert.deepEqual(await sql(url, 'SELECT id FROM orders'), [{ id: 1 }]);
      assert.equal(await queue.count('waiting'), 3);
    });

    test(`${library}: awkward text stays text, and tx is not kept`, async (t) => {
      const { url, queue } = await setUp(t, { schema: 'My Schema' });
      const data = { text: `'; -- ? ?? $1 :name \\ \0 \ud800 é` };
      await transact(url, (tx) => queue.add("it's ? $1", data, { jobId: 'odd?', attempts: 2, tx }));
      const { name, data: stored, opts } = await queue.getJob('odd?');
      assert.deepEqual([name, stored, opts], ["it's ? $1", data, { jobId: 'odd?', attempts: 2 }]);
    });
  }

  test('an open transaction blocks no worker and no other add', async (t) => {
    const { url, ...app } = await setUp(t);
    const { store, queue } = app;
    const opts = { group: { id: 'tenant', maxSize: 100 } };
    const existing = await queue.add('existing', null, { deduplication: { key: 'taken' } });
    let parent;

    await libraries.pg(url, async (tx) => {
      parent = await addEveryWay(app, 'held', tx);
      await queue.add('held', null, { ...opts, tx });
      await queue.add('held', null, { deduplication: { key: 'taken' }, tx });

      new Worker('jobs', (job) => job.name, { store, maxGlobalConcurrency: 5, group: { concurrency: 2 } });
      assert.equal(await existing.waitUntilFinished(), 'existing');
      assert.equal(
        await (await queue.add('grouped', null, { group: { id: 'tenant' } })).waitUntilFinished(),
        'grouped',
      );
      assert.equal(await (await addEveryWay(app, 'free')).waitUntilFinished(), 'free');
    });
    assert.equal(await parent.waitUntilFinished(), 'held');
  });

  test("an add that waits for an open transaction's id holds up no stranger", async (t) => {
    const { url, queue } = await setUp(t);
    let rival;
    await libraries.pg(url, async (tx) => {
      await queue.add('first', null, { jobId: 'contested', tx });
      rival = queue.add('second', null, { jobId: 'contested' });
      await Promise.all([queue.add('stranger', null), queue.add('stranger', null, { jobId: 'other' })]);
    });
    assert.equal((await rival).name, 'first');
  });

  test("the caller's own error comes back, and a bad tx is refused", async (t) => {
    const { url, queue } = await setUp(t);
    const aborted = libraries.pg(url, async (tx, execute) => {
      await execute('SELECT 1 / 0').catch(() => {});
      await queue.add('late', null, { tx });
    });
    await assert.rejects(aborted, /current transaction is aborted/);
    await assert.rejects(queue.add('bad', null, { tx: {} }), { name: 'TypeError', message: /^Invalid tx/ });
    await assert.rejects(queue.add('bad', null, { tx: async () => {} }), /tx/);
    assert.equal(await queue.count('waiting'), 0);
  });
});
