import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Worker } from '@conveyor/core';
import { openQueue, ownServer, proxyTo, QUIET } from '../../support/durable.mjs';
import { metric } from '../../support/events.mjs';
import { BOUNDED, numbered } from '../../support/harness.mjs';
import { recordingLogger } from '../../support/logger.mjs';
import { found, overHttp, Q, sum } from '../../support/operations.mjs';
import { postgresSkip } from '../../support/postgres.mjs';
import { deferred, until } from '../../support/signals.mjs';
import { eachDurableStore } from '../../support/stores.mjs';
import { applicationRole, beginTransaction, query, scalar } from '../../support/tables.mjs';

/** The statement alone, since a transaction begins with the words READ COMMITTED. */
const COMMIT = /COMMIT\0/;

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
    proxy.loseReplyTo(COMMIT);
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

  it('collectMetrics leaves out the gauges during an outage, and keeps the counters', async ({
    proxy,
    far,
  }) => {
    await far.queue.addBulk(numbered(3));
    const read = async () => {
      const text = await far.store.collectMetrics();
      return ['conveyor_jobs_runnable', 'conveyor_transitions_total'].map((name) => metric(text, name));
    };
    assert.deepEqual(await read(), [3, 3]);
    proxy.down();
    assert.deepEqual(await read(), [undefined, 3]);
  });

  it('history leaves out an add that was rolled back', async ({ t, url, near: { queue } }) => {
    const tx = await beginTransaction(t, url);
    await queue.add('job', null, { tx });
    await tx.query('ROLLBACK');
    assert.equal(await added(queue), 0);
  });

  it('a quick overview does not wait for a slow count, and is whole later', async ({
    t,
    proxy,
    near,
    far,
  }) => {
    await near.queue.addBulk(numbered(10_001));
    const { get } = await overHttp({ t, store: far.store });
    async function quick() {
      const { counting, counts } = await get(`${Q}/overview?quick=true`);
      return [counting, counts.waiting];
    }
    const { promise: hasAnswered, resolve } = deferred();
    proxy.holdAt(/SELECT \(SELECT count/, () => hasAnswered);
    assert.deepEqual(await quick(), [true, 10_000]);
    resolve();
    await until(async () => String(await quick()) === ',10001');
  });

  it('a search waits for no locked job, and goes past a damaged one', async ({ t, url, near: { queue } }) => {
    for (const jobId of ['damaged', 'locked']) await queue.add('job', 'needle', { jobId });
    await query(url, `UPDATE jobs SET details = '{', opts = '[' WHERE id = 'damaged'`);
    await beginTransaction(t, url, `SELECT FROM jobs WHERE id = 'locked' FOR UPDATE`);
    assert.deepEqual(await found(queue, { text: 'needle' }), ['damaged', 'locked']);
  });
});

eachDurableStore('history among many busy nodes', ({ kind, place }) => {
  // SQLite has no reply to lose.
  const write = { postgres: COMMIT, redis: /"sum"/ }[kind];
  if (!write) return;

  test('counts a batch once, however many others are written before it is sent again', BOUNDED, async (t) => {
    const url = await place();
    const proxy = await proxyTo(t, url);
    const [near, far] = [await openQueue(t, url), await openQueue(t, proxy.url, QUIET)];
    // After a first batch Redis knows the script, so the reply that is lost is not a request for it.
    await far.queue.add('job', null);
    await added(far.queue);
    await far.queue.addBulk(numbered(2));
    const lost = proxy.loseReplyTo(write);
    const writing = added(far.queue).catch(() => {});
    await lost;
    // The write is on its way, and the node must not get to send it again before the others have written.
    proxy.silence();
    await until(async () => (await added(near.queue)) === 3);
    proxy.down();
    for (let nth = 1; nth <= 20; nth++) {
      const { store, queue } = await openQueue(t, url);
      await queue.add('job', null);
      assert.equal(await added(queue), 3 + nth);
      await store.disconnect();
    }
    proxy.cut();
    await writing;
    await until(() => far.queue.add('job', null, { jobId: 'last' }).catch(() => false));
    await until(async () => (await added(far.queue).catch(() => 0)) > 23);
    assert.equal(await added(near.queue), 24);
  });
});

// Each case waits for background work that runs only every few seconds, so they wait together.
describe('background work that lacks a grant', { skip: postgresSkip, concurrency: true }, () => {
  const server = ownServer();

  for (const [chore, grant, message, begin] of [
    [
      'purging',
      'DELETE ON jobs',
      /Removed jobs cannot be deleted/,
      async (queue) => (await queue.add('job', null)).remove(),
    ],
    [
      'retention',
      'UPDATE ON jobs',
      /Retention cannot remove/,
      (queue) => queue.configure({ retention: { failed: { count: 0 } } }),
    ],
    ['history', 'INSERT ON telemetry', /History cannot be written/, (queue) => queue.add('job', null)],
  ]) {
    test(
      `${chore} is reported as an error${chore === 'retention' ? ', and not at every try' : ''}`,
      BOUNDED,
      async (t) => {
        const url = await server.newDatabase();
        const owner = await openQueue(t, url);
        await (await owner.queue.add('job', null)).cancel();
        await owner.store.disconnect();
        const login = await applicationRole(url);
        await query(url, `REVOKE ${grant} FROM ${new URL(login).username}`);
        const { logger, lines, sees } = recordingLogger();
        await begin((await openQueue(t, login, { logger })).queue);
        assert.match(await sees(message), /^error: .*permission denied/);
        if (chore !== 'retention') return;

        // Retention tries most often, so it is the quickest to show that the next failures are kept quiet.
        const failures = () =>
          scalar(url, 'SELECT xact_rollback FROM pg_stat_database WHERE datname = current_database()');
        const before = await failures();
        await until(async () => (await failures()) >= before + 3);
        assert.equal(lines.filter((line) => line.startsWith('error')).length, 1, lines.join('\n'));
      },
    );
  }
});
