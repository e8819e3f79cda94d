// Follows docs/tutorial.md from an empty folder, with the files, commands and output that the page itself holds.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { temporaryFolder } from '../../support/folders.mjs';
import { isWindows } from '../../support/platform.mjs';
import { postgresSkip, startPostgres } from '../../support/postgres.mjs';
import { until } from '../../support/signals.mjs';
import { openAt } from '../../support/stores.mjs';
import { root, run } from '../project.mjs';
import { blocksOf, cleanEnvironment } from './pages.mjs';

/** A command that keeps running, as in a second terminal. */
class Terminal {
  #child;
  #closed;
  #unread = '';

  constructor(t, command, options) {
    // The command leads a process group, as in a real terminal, so that a signal also reaches what npx starts.
    this.#child = spawn('sh', ['-c', `exec ${command}`], { ...options, detached: true });
    this.#closed = once(this.#child, 'close');
    for (const stream of [this.#child.stdout, this.#child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        this.#unread += text;
      });
    }
    t.after(() => this.#isRunning && this.stop('SIGKILL'));
  }

  get #isRunning() {
    return this.#child.exitCode === null && this.#child.signalCode === null;
  }

  /** Resolves with what it has printed since the last call, once that matches `pattern` or the command has ended. */
  async read(pattern) {
    await until(() => pattern.test(this.#unread) || !this.#isRunning);
    const text = this.#unread;
    this.#unread = '';
    return text;
  }

  async prints(expected) {
    const lineCount = expected.split('\n').length - 1;
    assert.equal(await this.read(new RegExp(`(.*\\n){${lineCount}}`)), expected);
  }

  stop(signal) {
    process.kill(-this.#child.pid, signal);
    return this.#closed;
  }

  async stopsCleanlyOn(signal) {
    assert.deepEqual(await this.stop(signal), [0, null]);
    assert.equal(this.#unread, '');
  }
}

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

test('the tutorial works as written', { skip: isWindows && 'it needs a Unix shell' }, async (t) => {
  const checkout = temporaryFolder();
  await run(root, 'node', ['scripts/pack.mjs', join(checkout, 'tarballs')]);
  const reader = new Reader(t, {
    CONVEYOR: checkout,
    // A developer's own settings must not point the tutorial at a real store, or take a port that is in use.
    CONVEYOR_STORE__URL: '',
    CONVEYOR_API__LISTEN: '127.0.0.1:0',
    // With an empty cache and no network, npm can install only the tarballs.
    npm_config_cache: temporaryFolder(),
    npm_config_offline: 'true',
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
  const address = /http:\/\/127\.0\.0\.1:\d+(?=\D)/;
  const [url] = (await dashboard.read(address)).match(address);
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
