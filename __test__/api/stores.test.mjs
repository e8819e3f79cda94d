import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import {
  ConveyorError,
  createStore,
  MemoryStore,
  openStore,
  PgStore,
  Queue,
  RedisStore,
  SqliteStore,
  Worker,
} from '@conveyor/core';
import { BOUNDED, badArgument, named, names, onEveryStore, QUEUE } from '../support/harness.mjs';
import { aborted } from '../support/signals.mjs';
import { openAt, temporaryFolder } from '../support/stores.mjs';

const CLASSES = { memory: MemoryStore, sqlite: SqliteStore, postgres: PgStore, redis: RedisStore };

async function assertRunsAJob(t, store) {
  t.after(() => store.disconnect());
  new Worker(QUEUE, (job) => job.data * 2, { store });
  const job = await new Queue(QUEUE, { store }).add('double', 21);
  assert.equal(await job.waitUntilFinished(), 42);
}

/** Every way that the store's constructor can be told about the database at `url`. */
function constructorOptions(kind, url) {
  if (kind === 'memory') return [undefined, {}];
  if (kind === 'sqlite') {
    const filename = url.slice('sqlite:'.length);
    return [{ filename }, { filename, synchronous: 'full' }, { filename, synchronous: 'normal' }];
  }
  const { hostname, port, pathname, username } = new URL(url);
  if (kind === 'redis') {
    const connection = { host: hostname, port: Number(port), db: Number(pathname.slice(1)) };
    return [{ connection: url }, { connection }, { connection: url, prefix: 'other' }];
  }
  const address = { host: hostname, port: Number(port), database: pathname.slice(1) };
  return [
    { connection: url },
    { connection: { ...address, user: username, password: 'unused', ssl: false } },
    { connection: { ...address, username } },
    { connection: url, schema: 'other', poolSize: 1 },
    { connection: url, listen: false },
    { connection: url, listen: url },
  ];
}

onEveryStore('Stores', (it, { kind, place }) => {
  it('openStore gives the class that the URL names', ({ store }) => {
    assert.ok(store instanceof CLASSES[kind]);
  });

  it('createStore gives a store that connects at its first use', async ({ t }) => {
    await assertRunsAJob(t, createStore(await place()));
  });

  it('openStore takes a configuration', async ({ t }) => {
    await assertRunsAJob(t, await openStore({ store: { url: await place() } }));
  });

  it('works with each form of its options, connecting on first use', async ({ t }) => {
    for (const options of constructorOptions(kind, await place())) {
      const store = new CLASSES[kind](options);
      await assertRunsAJob(t, store);
      await store.disconnect();
    }
  });

  it('connect and disconnect may be called twice, also at once', async ({ store, queue }) => {
    await Promise.all([store.connect(), store.connect()]);
    await queue.add('a', {});
    await store.connect();
    assert.equal(await queue.count('waiting'), 1);
    await Promise.all([store.disconnect(), store.disconnect()]);
    await store.disconnect();
  });

  it('refuses calls after disconnect, until it is connected again', async ({ t, store, queue }) => {
    const job = await queue.add('a', {});
    await job.cancel();
    await store.disconnect();
    const calls = [
      () => store.getJob(QUEUE, job.id),
      () => store.listJobs(QUEUE, 'waiting'),
      () => store.countJobs(QUEUE, 'waiting'),
      () => store.listQueues(),
      () => queue.add('b', {}),
      () => job.retry(),
      () => job.waitUntilFinished(),
    ];
    for (const call of calls) {
      await assert.rejects(call, { code: 'closed', message: /closed/ }, String(call));
      await assert.rejects(call, ConveyorError);
    }
    await store.connect();
    await assertRunsAJob(t, store);
  });

  it('disconnect lets running jobs finish first', async ({ store, running }) => {
    const { worker, signal, resolve } = await running();
    const results = [];
    worker.on('completed', ({ result }) => results.push(result));
    const disconnected = store.disconnect();
    resolve('in time');
    await disconnected;
    assert.deepEqual(results, ['in time']);
    assert.equal(signal.aborted, false);
  });

  it('disconnect aborts running jobs at its timeout', async ({ store, running }) => {
    const { signal, resolve } = await running();
    const disconnected = store.disconnect({ timeout: '10ms' });
    assert.equal((await aborted(signal)).code, 'shutdown');
    resolve();
    await disconnected;
  });

  it('disconnect settles the calls, waiters and iterators in flight', async ({ store, queue }) => {
    const job = await queue.add('never run', {});
    const waiter = assert.rejects(job.waitUntilFinished(), { code: 'closed' });
    const iteration = Promise.allSettled([job.observe()[Symbol.asyncIterator]().next()]);
    const adds = Promise.allSettled(Array.from({ length: 50 }, () => queue.add('racing', {})));
    await store.disconnect();
    await Promise.all([waiter, iteration]);
    for (const { reason } of await adds) assert.equal(reason?.code ?? 'closed', 'closed');
  });

  it('reads give plain JobData', async ({ store, queue }) => {
    const [first] = await queue.addBulk(named(['a', 'b', 'c']));
    assert.deepEqual(await store.getJob(QUEUE, first.id), first.toJSON());
    assert.deepEqual(await store.listJobs(QUEUE, 'waiting', 0, 1), [first.toJSON()]);
    assert.deepEqual(names(await store.listJobs(QUEUE, 'waiting')), ['a', 'b', 'c']);
    assert.deepEqual(names(await store.listJobs(QUEUE, 'waiting', 1)), ['b', 'c']);
    assert.equal(await store.countJobs(QUEUE, 'waiting'), 3);
  });

  it('keeps queues apart, and lists them', async ({ store, queue }) => {
    assert.deepEqual(await store.listQueues(), []);
    const job = await queue.add('a', {});
    await new Queue('another', { store }).add('b', {});
    assert.equal(await store.getJob('another', job.id), null);
    assert.deepEqual(await store.listJobs('unknown', 'waiting'), []);
    assert.equal(await store.countJobs('unknown', 'waiting'), 0);
    assert.deepEqual((await store.listQueues()).sort(), ['another', QUEUE]);
  });

  it('shares nothing with another store', async ({ t, queue }) => {
    await queue.add('a', {});
    const other = await openAt(t, await place());
    assert.equal(await other.countJobs(QUEUE, 'waiting'), 0);
  });

  it('stores, queues and workers are async disposable', async ({ store, queue, work }) => {
    await work(() => 'ran')[Symbol.asyncDispose]();
    await queue.add('a', {});
    await queue[Symbol.asyncDispose]();
    await assert.rejects(queue.add('b', {}), /closed/);
    assert.equal(await store.countJobs(QUEUE, 'waiting'), 1);
    await store[Symbol.asyncDispose]();
    await assert.rejects(store.listQueues(), /closed/);
  });
});

test('store constructors refuse bad options at once', () => {
  const filename = join(temporaryFolder(), 'unused.db');
  const connection = { host: temporaryFolder() };
  const cases = [
    [() => new MemoryStore({ maxPayloadByte: 1 }), /^Unknown option "maxPayloadByte".*"maxPayloadBytes"/],
    [() => new MemoryStore({ maxPayloadBytes: 0 }), /^Invalid maxPayloadBytes/],
    [() => new MemoryStore({ maxPayloadBytes: Number.NaN }), /^Invalid maxPayloadBytes/],
    [() => new MemoryStore({ autoMigrate: 'yes' }), /^Invalid autoMigrate/],
    [() => new MemoryStore({ logger: 'console' }), /^Invalid logger/],
    [() => new MemoryStore({ filename }), /^Unknown option "filename"/],
    [() => new MemoryStore('memory:'), /^Invalid/],
    [() => new SqliteStore({}), /filename/],
    [() => new SqliteStore({ filename: '' }), /^Invalid filename/],
    [() => new SqliteStore({ filename: 7 }), /^Invalid filename/],
    [() => new SqliteStore({ fileName: filename }), /^Unknown option "fileName".*"filename"/],
    [() => new SqliteStore({ filename, synchronous: 'off' }), /^Invalid synchronous/],
    [() => new PgStore({}), /connection/],
    [() => new PgStore({ connection: 5432 }), /^Invalid connection/],
    [() => new PgStore({ connection, poolSize: 0 }), /^Invalid poolSize/],
    [() => new PgStore({ connection, schema: '' }), /^Invalid schema/],
    [() => new PgStore({ connection, listen: 1 }), /^Invalid listen/],
  ];
  for (const [construct, message] of cases) assert.throws(construct, badArgument(message), String(construct));
});

test('openStore rejects what names no store', BOUNDED, async () => {
  for (const url of ['', 'jobs.db', 'mysql:jobs', 'sqlite:', 7, undefined, {}]) {
    await assert.rejects(openStore(url), badArgument(/store|url|filename/i), `openStore(${url})`);
  }
});
