import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { test } from 'node:test';
import { root, run } from '../package/project.mjs';
import { temporaryFolder } from '../support/folders.mjs';
import { openAt } from '../support/stores.mjs';
import { OURS, objectsOf } from './support.mjs';

const require = createRequire(import.meta.url);

test('CONVEYOR_STORE__URL picks the store, and the program ends by itself', async () => {
  const program = `
    import { Queue, QueueEvents, Worker } from '@conveyor/bullmq';
    const connection = { host: 'unused.invalid' };
    const [queue, events] = [new Queue('jobs', { connection }), new QueueEvents('jobs', { connection })];
    const worker = new Worker('jobs', async (job) => job.data.n + 1, { connection });
    console.log(await (await queue.add('job', { n: 1 })).waitUntilFinished(events));
    await Promise.all([worker.close(), events.close(), queue.close()]);`;
  for (const url of ['memory:', `sqlite:${join(temporaryFolder(), 'jobs.db')}`]) {
    const env = { CONVEYOR_STORE__URL: url };
    const output = await run(root, process.execPath, ['--input-type=module', '--eval', program], { env });
    assert.deepEqual({ ...output }, { stdout: '2\n', stderr: '' });
  }
});

test('queues with different prefixes are different queues', async (t) => {
  const make = objectsOf(OURS[6], { connection: await openAt(t, 'memory:') });
  const queues = [undefined, '{app}', 'other'].map((prefix) => make.queue('jobs', { prefix }));
  await queues[1].add('job', {}, { jobId: 'with:two:colons' });
  assert.deepEqual(await Promise.all(queues.map((queue) => queue.count())), [0, 1, 0]);
  assert.equal(queues[1].conveyor.name, '{app}:jobs');
  await make.close();
});

test('CONVEYOR_STORE__URL does not merge two queues that were on different servers', async (t) => {
  process.env.CONVEYOR_STORE__URL = 'memory:';
  t.after(() => delete process.env.CONVEYOR_STORE__URL);
  const make = objectsOf(OURS[6], {});
  make.queue('jobs', { connection: { host: 'one.invalid', db: 8 } });
  make.queue('jobs', { connection: 'redis://one.invalid:6379/8' });
  assert.throws(() => make.queue('jobs', { connection: { host: 'one.invalid', db: 9 } }), /would merge/);
  await make.close();
});

test('a subclass may use common names for its own members', async (t) => {
  class Mail extends OURS[6].Queue {
    store = 'own';
    link = 'own';
    configure() {}
    register() {}
  }
  const queue = new Mail('jobs', { connection: await openAt(t, 'memory:') });
  await queue.setGlobalConcurrency(2);
  assert.equal(await queue.getGlobalConcurrency(), 2);
  await queue.close();
});

test('what is out of reach says so', async (t) => {
  const make = objectsOf(OURS[6], { connection: await openAt(t, 'memory:') });
  const client = await make.queue().client;
  assert.throws(() => client.hget('bull:jobs:1', 'data'), /raw Redis client.*not available/);
  assert.throws(() => require('@conveyor/bullmq/dist/esm/classes/scripts'), /deep import.*not available/);
  assert.throws(() => OURS[6].createPostgresBackend(), /CONVEYOR_STORE__URL/);
  await make.close();
});

for (const version of [5, 6])
  test(`a program that type-checks against BullMQ ${version} type-checks against ours`, async () => {
    for (const side of ['real', 'ours']) {
      const project = `__test__/bullmq/types/${side}-${version}.json`;
      await run(root, process.execPath, ['node_modules/typescript/bin/tsc', '--project', project]);
    }
  });
