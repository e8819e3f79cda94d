import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { PgStore, Queue, UnavailableError, Worker } from '@conveyor/core';
import {
  assertWorks,
  ENDLESS_LEASE,
  listeners,
  openQueue,
  ownServer,
  proxyTo,
  QUIET,
  runUntilAborted,
  runUntilTold,
  statuses,
} from '../../support/durable.mjs';
import { applied, MIB, mailOn, outputOf } from '../../support/output.mjs';
import { postgresSkip } from '../../support/postgres.mjs';
import { startNode } from '../../support/processes.mjs';
import { deferred, until } from '../../support/signals.mjs';
import { sql } from '../../support/sql.mjs';

describe('a PostgreSQL restart', { skip: postgresSkip }, () => {
  const server = ownServer();

  test('with a job active and a waiter pending records the result once, and logs little', async (t) => {
    const url = (await server.newDatabase()).replace('@', ':hunter2@');
    const node = await startNode(t, url);
    await node.work(runUntilTold);
    const id = await node.run(async ({ queue, report }) => {
      const job = await queue.add('long', null);
      job.waitUntilFinished().then((result) => report('result', result));
      return job.id;
    });
    await node.next('active');

    await server.crash();
    node.tell('finish', 'kept');
    await until(() => node.output);
    await server.start();

    assert.equal(await node.next('result'), 'kept');
    await node.run(({ store }) => store.disconnect());
    assert.equal(await node.letGo(), 0);
    assert.equal(node.all('completed').length, 1);
    const { queue } = await openQueue(t, url);
    assert.deepEqual(statuses(await queue.getJob(id)), ['completed']);
    assert.ok(node.output.trim().split('\n').length <= 10, node.output);
    assert.doesNotMatch(node.output, /hunter2/);
  });

  test('refuses adds while it lasts, and loses none that was acknowledged', async (t) => {
    const { queue } = await openQueue(t, await server.newDatabase(), QUIET);
    const acknowledged = [];
    const lanes = Array.from({ length: 10 }, () =>
      assert.rejects(async () => {
        for (;;) acknowledged.push((await queue.add('precious', null)).id);
      }, UnavailableError),
    );
    await until(() => acknowledged.length > 200);
    await server.crash();
    await Promise.all(lanes);
    await server.start();

    const stored = new Set(
      (await queue.getJobs('waiting', 0, await queue.count('waiting'))).map(({ id }) => id),
    );
    assert.deepEqual(
      acknowledged.filter((id) => !stored.has(id)),
      [],
    );
  });
});

describe('broken connections to PostgreSQL', { skip: postgresSkip, concurrency: 4 }, () => {
  const server = ownServer();

  async function setUp(t) {
    const url = await server.newDatabase();
    return { url, proxy: await proxyTo(t, url), ...(await openQueue(t, url)) };
  }

  /** An active job that is cancelled while its worker's LISTEN connection, and that alone, is down. */
  async function cancelUnheard(t, lease) {
    const { url, proxy, queue } = await setUp(t);
    const worker = await startNode(t, url, { listen: proxy.url });
    await worker.work(runUntilAborted, lease);
    const job = await queue.add('long', null);
    await worker.next('active');
    await until(proxy.accepted);
    proxy.down();
    await job.cancel();
    return { proxy, worker };
  }

  test('a cancel that LISTEN missed arrives on reconnect', async (t) => {
    const { proxy, worker } = await cancelUnheard(t, ENDLESS_LEASE);
    proxy.cut();
    assert.equal(await worker.next('aborted'), 'cancelled');
  });

  test('a cancel that LISTEN missed arrives with the next renewal', async (t) => {
    const { worker } = await cancelUnheard(t, { lockDuration: '3s' });
    assert.equal(await worker.next('aborted'), 'cancelled');
  });

  test('a job whose insert and claim lost their shared reply runs once, without stalling', async (t) => {
    const { proxy, queue: direct } = await setUp(t);
    const { store, queue } = await openQueue(t, proxy.url, QUIET);
    const runs = [];
    new Worker(queue.name, (job) => void runs.push(job.data), { store, ...ENDLESS_LEASE });
    proxy.loseReplyTo(/add_jobs.*write_and_claim/);
    const sent = [];
    // They share a statement only when the worker is idle.
    await assert.rejects(async () => {
      for (;;) await (await queue.add('job', sent.push(sent.length + 1))).waitUntilFinished();
    }, UnavailableError);
    await until(async () => (await direct.count('completed')) === sent.length);
    assert.deepEqual(runs, sent);
  });

  test('a LISTEN connection that the server ends is replaced, and observers share it', async (t) => {
    const url = await server.newDatabase();
    const { queue } = await openQueue(t, url, QUIET);
    for (let index = 0; index < 50; index++) queue.observe(`job ${index}`).subscribe({});
    const pid = await until(async () => (await listeners(url))[0]);
    await sql(url, 'SELECT pg_terminate_backend($1)', [pid]);

    const replacements = await until(async () => {
      const pids = await listeners(url);
      return pids.length > 0 && !pids.includes(pid) && pids;
    });
    assert.equal(replacements.length, 1);
  });

  test('an observer that was cut off for the whole of a job gets its outcome', async (t) => {
    const { url, proxy, queue } = await setUp(t);
    const [worker, observer] = await Promise.all([startNode(t, url), startNode(t, proxy.url)]);
    await worker.work(runUntilTold);
    const job = await queue.add('unseen', null, { removeOnComplete: true });
    await observer.observe(job.id);
    await observer.next('update');

    proxy.down();
    worker.tell('finish', 'done');
    await worker.next('completed');
    proxy.cut();
    assert.equal((await observer.next('outcome')).value, 'done');
  });

  test('a worker that starts during an outage backs off, then works', async (t) => {
    const { proxy, queue } = await setUp(t);
    const worker = await startNode(t, proxy.url);
    proxy.down();
    const before = proxy.accepted();
    await worker.work(() => 'done');
    const job = await queue.add('patient', null, { delay: '1s' });
    await until(() => Date.now() > job.delayUntil);
    // A slow machine makes fewer attempts, so only a missing back-off can fail this.
    assert.ok(proxy.accepted() - before < 100, `${proxy.accepted() - before} attempts in a second`);

    proxy.cut();
    assert.equal(await job.waitUntilFinished(), 'done');
  });

  test('a store whose first connect failed can connect later', async (t) => {
    const { proxy } = await setUp(t);
    const store = new PgStore({ connection: proxy.url, ...QUIET });
    proxy.down();
    await assert.rejects(new Queue('jobs', { store }).add('early', null), UnavailableError);
    proxy.cut();
    await assertWorks(t, store);
  });

  test("an observer that is a store's first use outlasts a failed connect", async (t) => {
    const { proxy, queue } = await setUp(t);
    const job = await queue.add('unwanted', null);
    await job.cancel();
    const warned = deferred();
    const store = new PgStore({ connection: proxy.url, logger: { warn: warned.resolve } });
    t.after(() => store.disconnect());
    proxy.down();

    const told = deferred();
    new Queue('jobs', { store }).observe(job.id).subscribe({ onCancelled: told.resolve });
    await warned.promise;
    proxy.cut();
    assert.equal((await told.promise).id, job.id);
  });

  test('progress and logs do not reject during an outage', async (t) => {
    const { proxy, queue } = await setUp(t);
    const worker = await startNode(t, proxy.url);
    await worker.work(async (job, _signal, { told, report }) => {
      await told('write');
      const writes = Promise.all([job.updateProgress(50), job.log('halfway')]);
      report('writing');
      await writes;
      return 'done';
    });
    const job = await queue.add('chatty', null);
    await worker.next('active');
    proxy.down();
    worker.tell('write');
    await worker.next('writing');
    await until(() => worker.output);
    proxy.cut();
    assert.equal(await job.waitUntilFinished(), 'done');
  });

  test('outside a handler, progress and logs reject during an outage', async (t) => {
    const { proxy } = await setUp(t);
    const store = new PgStore({ connection: proxy.url, ...QUIET });
    t.after(() => store.disconnect());
    const job = await new Queue('jobs', { store }).add('chatty', null);
    proxy.down();
    await assert.rejects(job.updateProgress(50), UnavailableError);
    await assert.rejects(job.log('halfway'), UnavailableError);
    assert.deepEqual([job.progress, job.logs], [0, []]);
    proxy.cut();
  });

  test('an open reader of output waits out an outage, and a new one rejects', async (t) => {
    const { proxy } = await setUp(t);
    // Without LISTEN, the attempts to connect that are counted below are the reader's.
    const store = new PgStore({ connection: proxy.url, listen: false, ...QUIET });
    t.after(() => store.disconnect());
    // The output is several pages long, so the open reader needs the store again.
    const chunks = [...'abcdefghijklmnop'].map((letter) => letter.repeat(MIB / 2));
    const job = await mailOn(store).finished(chunks);
    const output = outputOf(job);
    const first = await output.next();
    proxy.down();
    const [before, rest] = [proxy.accepted(), output.rest()];
    await Promise.race([rest, until(() => proxy.accepted() > before + 3)]);
    await assert.rejects(outputOf(job).next(), UnavailableError);
    proxy.cut();
    assert.deepEqual(applied([first, ...(await rest)]), chunks);
  });

  for (const [fault, state] of [
    ['down', 'down'],
    ['silence', 'silent'],
  ]) {
    test(`close(500) settles while the database is ${state}, and the process exits`, async (t) => {
      const { proxy, queue } = await setUp(t);
      const worker = await startNode(t, proxy.url);
      await worker.work(runUntilAborted);
      await queue.add('long', null);
      await worker.next('active');
      proxy[fault]();

      // The stated bound is the timeout, then cancelTimeout, then 2 s.
      const closed = await worker.run(({ worker }) => {
        const bound = new Promise((resolve) => setTimeout(resolve, 500 + 5000 + 2000, 'late').unref());
        return Promise.race([worker.close(500).then(() => 'in time'), bound]);
      });
      assert.equal(closed, 'in time');
      assert.deepEqual(worker.all('aborted'), ['shutdown']);
      assert.equal(await worker.letGo(), 0);
    });
  }
});
