import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, openStore, Worker } from '@conveyor/core';
import { BOUNDED, NO_JOBS } from '../api/harness.mjs';
import { assertWorks, jobsNamed, openQueue, QUIET } from '../durable/helpers.mjs';
import { redisSkip } from '../support/redis.mjs';
import { command, info } from '../support/resp.mjs';
import { connected, ownRedis, reaches, useEverything } from './support.mjs';

const FULL = { code: 'unavailable', message: /maxmemory/ };

describe("Redis's memory", { skip: redisSkip }, () => {
  const server = ownRedis();

  function set(t, name, value, normal) {
    t.after(() => server.command('CONFIG', 'SET', name, normal));
    return server.command('CONFIG', 'SET', name, value);
  }

  for (const policy of ['allkeys-lru', 'volatile-ttl']) {
    test(`a server that evicts by ${policy} is refused, and left empty`, BOUNDED, async (t) => {
      const url = await server.newDatabase();
      await set(t, 'maxmemory-policy', policy, 'noeviction');
      const message = new RegExp(`^(?=.*maxmemory-policy)(?=.*${policy})(?=.*noeviction)`);
      await assert.rejects(openStore(url), { code: 'store_error', message });
      assert.equal(await command(url, 'DBSIZE'), 0);
    });
  }

  test(
    'adds stop at maxmemory, each batch whole or not at all, and go on when there is room',
    BOUNDED,
    async (t) => {
      const { store, queue } = await openQueue(t, await server.newDatabase(), QUIET);
      await set(t, 'maxmemory', Number((await info(server.url, 'memory')).used_memory) + 2_000_000, 0);
      const batch = jobsNamed('large', 10).map((job) => ({ ...job, data: 'x'.repeat(10_000) }));
      let acknowledged = 0;
      await assert.rejects(async () => {
        while (acknowledged < 1000) acknowledged += (await queue.addBulk(batch)).length;
      }, FULL);
      assert.ok(acknowledged > 0);
      assert.equal(await queue.count('waiting'), acknowledged);

      await server.command('CONFIG', 'SET', 'maxmemory', 0);
      await assertWorks(t, store);
    },
  );

  test(
    'a full server still lets a new worker connect and drain it, and an operator remove jobs',
    BOUNDED,
    async (t) => {
      const url = await server.newDatabase();
      const { store, queue } = await openQueue(t, url, QUIET);
      const flow = { name: 'parent', queueName: 'jobs', data: null };
      await queue.addBulk(jobsNamed('job', 20, (nth) => (nth % 2 ? { group: { id: 'a' } } : {})));
      await new FlowProducer({ store }).add({ ...flow, children: [flow] });
      const unwanted = await queue.add('unwanted', null, { delay: '1h' });

      await set(t, 'maxmemory', 1, 0);
      await assert.rejects(queue.add('refused', null), FULL);
      await assert.rejects(queue.add('refused', null, { deduplication: { key: 'a', replace: true } }), FULL);
      await assert.rejects(new FlowProducer({ store }).add({ ...flow, children: [flow] }), FULL);
      const handler = (job) => job.step('work', () => job.log('line'));
      new Worker('jobs', handler, { store: await connected(t, url), concurrency: 5, group: {} });
      await unwanted.cancel();
      await reaches(queue, 'completed', 22);
      await queue.obliterate();
      assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
    },
  );

  test("a schedule's tick that a full server refuses holds up no other job", BOUNDED, async (t) => {
    const { store, queue } = await openQueue(t, await server.newDatabase(), QUIET);
    await queue.every(10, 'tick', null);
    const job = await queue.add('delayed', null, {
      delay: 1,
      attempts: 3,
      backoff: { type: 'fixed', delay: 20 },
    });
    await set(t, 'maxmemory', 1, 0);
    const handler = ({ name, attemptsMade }) =>
      name === 'tick' || attemptsMade === 2 || Promise.reject(new Error('again'));
    new Worker('jobs', handler, { store });
    assert.equal(await job.waitUntilFinished(), true);
  });

  test("obliterate leaves none of a queue's keys, and all of another's", BOUNDED, async (t) => {
    const url = await server.newDatabase();
    const store = await connected(t, url);
    const [queue, other] = await Promise.all(['jobs', 'jobs:too'].map((name) => useEverything(store, name)));
    const keysOf = async ({ name }) =>
      (await command(url, 'KEYS', `{conveyor}:q:${name.length}:${name}:*`)).sort();
    const othersKeys = await keysOf(other);
    assert.notDeepEqual(await keysOf(queue), []);

    await queue.obliterate();
    // A node writes what it has gathered for the history as it leaves.
    await store.disconnect();
    assert.deepEqual(await keysOf(queue), []);
    assert.deepEqual(await keysOf(other), othersKeys);
  });
});
