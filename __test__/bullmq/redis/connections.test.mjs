import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Cluster, Redis } from 'ioredis';
import { BOUNDED } from '../../support/harness.mjs';
import { redisSkip, startRedis } from '../../support/redis.mjs';
import { startCluster } from '../../support/redis-topologies.mjs';
import { until } from '../../support/signals.mjs';
import { connectionOf, heard, OURS, objectsOf } from '../support.mjs';

async function assertRunsAJob(options, workerOptions = options) {
  const [producing, working] = [objectsOf(OURS[6], options), objectsOf(OURS[6], workerOptions)];
  working.worker(async (job) => job.data);
  assert.equal(await (await producing.queue().add('job', 7)).waitUntilFinished(), 7);
  await Promise.all([producing.close(), working.close()]);
}

describe('connections', { skip: redisSkip }, () => {
  test('options, a URL and a client reach the same jobs, and the client stays open', BOUNDED, async (t) => {
    const url = await (await startRedis({ password: 'p@ss' })).newDatabase();
    const client = new Redis(url);
    t.after(() => client.disconnect());
    const options = { ...connectionOf(url), password: 'p@ss', maxRetriesPerRequest: null };
    for (const connection of [url, { url }, client])
      await assertRunsAJob({ connection: options }, { connection });
    assert.equal(await client.ping(), 'PONG');
  });

  test('a cluster client works, with braces in the prefix', BOUNDED, async (t) => {
    const { nodes } = await startCluster();
    const connection = new Cluster(nodes.map(({ port }) => ({ host: '127.0.0.1', port })));
    t.after(() => connection.disconnect());
    await assertRunsAJob({ connection, prefix: '{app}' });
  });

  test('objects share one store, which closes with the last of them', BOUNDED, async () => {
    const server = await startRedis();
    const clients = async () => (await server.command('CLIENT', 'LIST')).trim().split('\n').length;
    const open = (name) => new OURS[6].Queue(name, { connection: connectionOf(server.url) });
    const [first, ...others] = Array.from({ length: 30 }, (_, nth) => open(`queue${nth}`));
    await Promise.all(others.map((queue) => queue.count()));
    assert.ok((await clients()) < 10);
    await Promise.all(others.map((queue) => queue.close()));
    assert.equal((await first.add('job', {})).id, '1');
    await first.close();
    await until(async () => (await clients()) === 1);
  });

  test('a program that starts before Redis waits for it', BOUNDED, async () => {
    const server = await startRedis();
    await server.crash();
    const make = objectsOf(OURS[6], { connection: server.url });
    const queue = make.queue();
    const [failed, events] = [
      heard(queue, 'error'),
      new OURS[6].QueueEvents('jobs', { connection: server.url }),
    ];
    const ready = [
      events.on('error', () => {}).waitUntilReady(),
      queue.upsertJobScheduler('key', { pattern: '0 0 1 1 *' }),
    ];
    await failed;
    await server.start();
    await Promise.all(ready);
    const added = heard(events, 'added', ({ name }) => name === 'first');
    await queue.add('first', {});
    await added;
    assert.equal(await queue.getJobSchedulersCount(), 1);
    await Promise.all([events.close(), make.close()]);
  });

  test(
    'a Redis that keeps nothing on disk is refused, with the setting that allows it',
    BOUNDED,
    async () => {
      const { url } = await startRedis({ settings: { appendonly: 'no' } });
      const queue = new OURS[6].Queue('jobs', { connection: url }).on('error', () => {});
      await assert.rejects(queue.add('job', {}), /CONVEYOR_STORE__DURABILITY/);
      await queue.close();
    },
  );
});
