// Follows docs/tutorial.md from an empty folder, with the files, commands and output that the page itself holds.
// The README's commands for BullMQ users are here too, because they need the same tarballs.
import assert from 'node:assert/strict';
import { cpSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { Queue as BullQueue } from 'bullmq6';
import { temporaryFolder } from '../../support/folders.mjs';
import { postgresSkip, startPostgres } from '../../support/postgres.mjs';
import { redisSkip, startRedis } from '../../support/redis.mjs';
import { until } from '../../support/signals.mjs';
import { openAt } from '../../support/stores.mjs';
import { root, run } from '../project.mjs';
import { blocksOf, cleanEnvironment } from './pages.mjs';
import { shellSkip, Terminal } from './terminal.mjs';

let packing;

/** Resolves with a stand-in for a checkout in which `npm run pack` has run. Packing is slow, so the tests share it. */
function packedCheckout() {
  if (!packing) {
    const checkout = temporaryFolder();
    packing = run(root, 'node', ['scripts/pack.mjs', join(checkout, 'tarballs')]).then(() => checkout);
  }
  return packing;
}

/** With an empty cache and no network, npm can install only the tarballs. */
const OFFLINE = { npm_config_cache: temporaryFolder(), npm_config_offline: 'true' };

/** Takes the page's blocks strictly in order, so that a block which is added to the page cannot go untested. */
class Reader {
  blocks = blocksOf('docs/tutorial.md');
  folder = temporaryFolder();

  constructor(t, env) {
    this.t = t;
    this.env = env;
  }

  next(kind) {
    const block = this.blocks.shift();
    assert.equal(block.kind, kind, block.title);
    return block.text;
  }

  save(...files) {
    for (const file of files) {
      const block = this.blocks.shift();
      assert.equal(block.file, file, block.title);
      writeFileSync(join(this.folder, file), block.text);
    }
  }

  async type() {
    const commands = this.next('sh');
    return (await run(this.folder, 'sh', ['-ec', commands], { env: this.env })).stdout;
  }

  start() {
    const env = { ...cleanEnvironment(), ...this.env };
    return new Terminal(this.t, this.next('sh'), { cwd: this.folder, env });
  }
}

/** A person is slow enough for the job to have been suspended. The test has to wait for that. */
const suspended = (queue, id) => until(async () => (await queue.getJob(id)).waitingFor.includes('packed'));

test('the tutorial works as written', { skip: shellSkip }, async (t) => {
  const reader = new Reader(t, {
    ...OFFLINE,
    CONVEYOR: await packedCheckout(),
    // A developer's own settings must not point the tutorial at a real store, or take a port that is in use.
    CONVEYOR_STORE__URL: '',
    CONVEYOR_API__LISTEN: '127.0.0.1:0',
  });

  // Sections 1 to 3 install Conveyor, add a job and run it.
  await reader.type();
  reader.save('conveyor.yaml', 'store.js', 'order.js');
  assert.equal(await reader.type(), reader.next('text'));
  reader.save('worker.js');
  let worker = reader.start();
  await worker.prints(reader.next('text'));
  await worker.stopsCleanlyOn('SIGINT');

  // Sections 4 and 5 run a workflow, and kill its worker half-way.
  const orders = new Queue('orders', { store: await openAt(t, `sqlite:${join(reader.folder, 'jobs.db')}`) });
  reader.save('shop.js', 'worker.js');
  await reader.type();
  worker = reader.start();
  await worker.prints(reader.next('text'));
  await suspended(orders, 'order-2');
  await worker.stop('SIGKILL');
  await reader.type();
  worker = reader.start();
  await worker.prints(reader.next('text'));

  // Section 6 cancels an order, and opens the dashboard.
  await reader.type();
  await worker.prints(reader.next('text'));
  await suspended(orders, 'order-3');
  await reader.type();
  await worker.prints(reader.next('text'));
  await assert.rejects((await orders.getJob('order-3')).waitUntilFinished(), { code: 'job_cancelled' });

  const dashboard = reader.start();
  const url = await dashboard.address();
  assert.match(await (await fetch(url)).text(), /<html/);
  const counts = await (await fetch(`${url}/v1/queues/orders/counts`)).json();
  assert.deepEqual([counts.completed, counts.failed], [2, 1]);
  await dashboard.stop('SIGINT');
  await worker.stopsCleanlyOn('SIGINT');

  await t.test('and so does its deployment, except for systemd', { skip: postgresSkip }, async (t) => {
    const postgres = await startPostgres();
    t.after(() => postgres.stop());
    const server = temporaryFolder();
    const filter = (path) => !/^(node_modules|jobs\.db)/.test(basename(path));
    cpSync(reader.folder, server, { recursive: true, filter });
    reader.folder = server;
    reader.env.DATABASE_URL = postgres.url;
    await reader.type();

    // The reader stays in the shell that has exported this variable.
    reader.env.CONVEYOR_STORE__URL = postgres.url;
    const deployed = reader.start();
    await deployed.prints(reader.next('text'));
    await deployed.stopsCleanlyOn('SIGTERM');
    assert.deepEqual(
      reader.blocks.map(({ file }) => file),
      ['shop-worker.service'],
    );
  });
});

test("the README's commands move a BullMQ job to Conveyor", { skip: shellSkip || redisSkip }, async (t) => {
  const redis = await startRedis();
  const old = new BullQueue('mail', { connection: { host: '127.0.0.1', port: redis.port } });
  const { id } = await old.add('welcome', { to: 'ann@example.com' });
  await old.close();

  const commands = blocksOf('README.md')
    .find(({ text }) => text.includes('import bullmq'))
    .text.replaceAll('/path/to', await packedCheckout())
    .replaceAll(/redis:\/\/\S+/g, redis.url);
  const project = temporaryFolder();
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  await run(project, 'sh', ['-ec', commands], { env: OFFLINE });

  const imported = await new Queue('mail', { store: await openAt(t, redis.url) }).getJob(id);
  assert.deepEqual(imported.data, { to: 'ann@example.com' });
});
