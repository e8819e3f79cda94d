import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Worker } from '@conveyor/core';
import { BOUNDED, numbered } from '../api/harness.mjs';
import { openQueue, ownServer, proxyTo, QUIET } from '../durable/helpers.mjs';
import { postgresSkip } from '../support/postgres.mjs';
import { until } from '../support/signals.mjs';
import { beginTransaction, query } from '../support/tables.mjs';
import { found, sum } from './support.mjs';

const added = async (queue) => sum(await queue.getHistory({ since: '1h' }), 'added');

describe('operations on a PostgreSQL that is in trouble', { skip: postgresSkip }, () => {
  const server = ownServer();

  /** `near` reaches the server directly, and `far` through `proxy`. */
  const it = (name, body) =>
    test(name, BOUNDED, async (t) => {
      const url = await server.newDatabase();
      const proxy = await proxyTo(t, url);
      await body({
        t,
        url,
        proxy,
        near: await openQueue(t, url, QUIET),
        far: await openQueue(t, proxy.url, QUIET),
      });
    });

  it('history is counted once, although the reply to its write was lost', async ({ proxy, near, far }) => {
    await far.queue.addBulk(numbered(3));
    proxy.loseReplyTo(/COMMIT/);
    await added(far.queue);
    await far.queue.add('job', null);
    assert.ok(proxy.open() < proxy.accepted(), 'no connection was broken');
    assert.deepEqual([await added(far.queue), await added(near.queue)], [4, 4]);
  });

  it('a worker that is cut off leaves the list, and comes back with its history', async ({
    proxy,
    near,
    far,
  }) => {
    const listed = (count) => until(async () => (await near.store.listWorkers()).length === count);
    new Worker('idle', () => {}, { store: far.store, lockDuration: 600 });
    await listed(1);
    await far.queue.addBulk(numbered(3));
    proxy.down();
    await listed(0);
    await assert.rejects(added(far.queue), { code: 'unavailable' });
    proxy.cut();
    await listed(1);
    await until(() => added(far.queue).catch(() => false));
    assert.equal(await added(near.queue), 3);
  });

  it('history leaves out an add that was rolled back', async ({ t, url, near: { queue } }) => {
    const tx = await beginTransaction(t, url);
    await queue.add('job', null, { tx });
    await tx.query('ROLLBACK');
    assert.equal(await added(queue), 0);
  });

  it('a search waits for no locked job, and goes past a damaged one', async ({ t, url, near: { queue } }) => {
    for (const jobId of ['damaged', 'locked']) await queue.add('job', 'needle', { jobId });
    await query(url, `UPDATE jobs SET details = '{', opts = '[' WHERE id = 'damaged'`);
    await beginTransaction(t, url, `SELECT FROM jobs WHERE id = 'locked' FOR UPDATE`);
    assert.deepEqual(await found(queue, { text: 'needle' }), ['damaged', 'locked']);
  });
});
