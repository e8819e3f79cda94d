import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, test } from 'node:test';
import { loadConfig, MemoryStore, openStore, Queue, Worker } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { overwrite } from '../support/damage.mjs';
import { findStored, storedPart } from '../support/dump.mjs';
import { assertFields, BOUNDED, badArgument, ended } from '../support/harness.mjs';
import { serve, TOKEN } from '../support/http.mjs';
import { startProxy } from '../support/proxy.mjs';
import { once } from '../support/signals.mjs';
import { eachDurableStore, openAt, temporaryFolder } from '../support/stores.mjs';
import { fileOf, tablesSkip } from '../support/tables.mjs';
import { libraries } from '../support/transactions.mjs';
import { assertResumes, assertWhole, CLEAR, fill, key, NEW, OLD, withKeys } from './content.mjs';

const WORD = 'aardwolf';
const lacks = (id) => ({ code: 'store_error', message: RegExp(`"${id}"`) });

eachDurableStore('an encrypted store', ({ kind, place }) => {
  const it = (name, body) =>
    test(name, { ...BOUNDED, skip: tablesSkip(kind) }, async (t) => {
      const url = await place();
      const open = async (options) => new Queue('orders', { store: await openAt(t, url, options) });
      await body({ t, url, open });
    });

  /** Fills a store while another node watches, and gives all the bytes that went to the server or into SQLite's files. */
  async function bytesOfFilling(t, url, options) {
    const heard = [];
    const proxy = kind !== 'sqlite' && (await startProxy(url, { onData: (bytes) => heard.push(bytes) }));
    const [store, watcher] = [await openAt(t, proxy.url ?? url, options), await openAt(t, url, options)];
    t.after(() => proxy.close?.());
    const errors = watcher.watchEvents({ eventTypes: ['archived'] });
    const queue = await fill(store, WORD);
    for await (const event of errors) if (event.last_error === `${WORD} was declined`) break;
    const { admin } = await serve(t, { store });
    await new Client({ url: admin.url, token: TOKEN }).queue('orders').add('remote', WORD);
    if (kind === 'postgres')
      await libraries.pg(proxy.url, async (tx) => {
        await (await queue.add('own', WORD, { tx })).send('mail', WORD, { tx });
      });
    await assertWhole(watcher, WORD);
    await assertResumes(store, WORD);
    const folder = kind === 'sqlite' && dirname(fileOf(url));
    // Closing a file that this process has open would drop SQLite's locks, so the stores are closed first.
    await Promise.all([store.disconnect(), watcher.disconnect()]);
    return Buffer.concat(
      folder ? readdirSync(folder).map((name) => readFileSync(join(folder, name))) : heard,
    );
  }

  it('never stores or sends a word of any content, and gives all of it back', async ({ t, url }) => {
    assert.equal((await bytesOfFilling(t, url, withKeys(OLD))).includes(WORD), false);
    assert.deepEqual(await findStored(url, WORD), []);
    // The same search finds the word in a store that is not encrypted, in signals too.
    const clear = await bytesOfFilling(t, await place(), CLEAR);
    assert.ok(clear.includes(`"last_error":"${WORD} was declined"`));
  });

  it('is searched like any other', async ({ open }) => {
    const queue = await open(withKeys(OLD));
    await queue.addBulk([4711, 94711].map((id) => ({ name: 'charge', data: { customer: { id } } })));
    assert.equal((await queue.countJobs({ text: '4711' })).count, 2);
    assert.equal((await queue.countJobs({ data: { 'customer.id': 4711 } })).count, 1);
  });

  it('deduplicates by a hash that only it can work out, before and after a rotation', async ({ t, open }) => {
    const add = (queue) => queue.add('charge', { pin: 1234 }, { deduplication: { hash: true } });
    const first = await add(await open(withKeys(OLD)));
    assertFields(await add(await open(withKeys(NEW, OLD))), {
      id: first.id,
      data: first.data,
      deduplicated: true,
    });
    for (const options of [CLEAR, withKeys(OLD)]) {
      const other = await add(new Queue('orders', { store: await openAt(t, await place(), options) }));
      assert.notEqual(other.deduplicationKey.slice(-64), first.deduplicationKey.slice(-64));
    }
  });

  it('opens what was stored in clear, and still meets the hashes and windows of that time', async ({
    t,
    url,
    open,
  }) => {
    const add = (queue, data, window) => queue.add('charge', data, { deduplication: { hash: true, window } });
    const clear = await fill(await openAt(t, url, CLEAR), WORD);
    const [waiting, windowed] = [await add(clear, 1), await add(clear, 2, '1h')];
    await windowed.moveToFailed(new Error('declined'));
    const [store, queue] = [await openAt(t, url, withKeys(OLD)), await open(withKeys(OLD))];
    assert.deepEqual([(await add(queue, 1)).id, (await add(queue, 2, '1h')).id], [waiting.id, windowed.id]);
    await assertWhole(store, WORD);
    await assertResumes(store, WORD);
  });

  it('does not connect without its key, or with another key under that id', async ({ url, open }) => {
    await open(withKeys(OLD));
    for (const options of [CLEAR, withKeys(NEW), withKeys(key('old', 9))])
      await assert.rejects(openStore(url, options), lacks('old'));
    // The refused attempts have not added their keys to the store's.
    await open(withKeys(OLD));
  });

  it('takes nothing in clear from a process that connected before it was encrypted', async ({
    url,
    open,
  }) => {
    const stale = await open(CLEAR);
    await stale.configure({ eventLog: { count: 10 } });
    const job = await stale.add('before', null);
    await open(withKeys(OLD));
    for (const refused of [
      () => stale.add('one', WORD),
      () => stale.add('one', WORD, { jobId: 'own', deduplication: { key: 'key', window: '1h' } }),
      () => stale.cron('0 0 1 1 *', 'yearly', WORD),
      () => stale.publishEvent('own', WORD),
    ])
      await assert.rejects(refused, lacks('old'));
    if (kind === 'postgres')
      for (const write of [(tx) => stale.add('one', WORD, { tx }), (tx) => job.send('mail', WORD, { tx })])
        await assert.rejects(libraries.pg(url, write), /"old"/);
    assert.deepEqual(await findStored(url, WORD), []);
  });

  for (const [who, options] of [
    ['no key', CLEAR],
    ['only the older key', withKeys(OLD)],
  ])
    for (const [how, workerOptions] of [
      ['', {}],
      [' under a limit', { limiter: { max: 100, duration: '1s' } }],
    ])
      it(`keeps a job from a running process that has ${who}${how}`, async ({ t, url }) => {
        const [stale, store] = [await openAt(t, url, options), await openAt(t, url, withKeys(NEW, OLD))];
        const job = await new Queue('orders', { store }).add('charge', WORD, { jobId: 'one' });
        const worker = new Worker('orders', () => assert.fail('It ran'), { store: stale, ...workerOptions });
        const { code, message } = await once(worker, 'error');
        assert.deepEqual([code, message.includes('"new"')], ['store_error', true]);
        await worker.close();
        const queue = new Queue('orders', { store: stale });
        for (const call of [
          () => queue.getJob('one'),
          () => queue.add('charge', null, { jobId: 'one' }),
          () => queue.observe('one').cancel(),
        ])
          await assert.rejects(call, lacks('new'));

        assertFields(await store.getJob('orders', 'one'), {
          state: 'waiting',
          attemptsMade: 0,
          attemptLogs: [],
        });
        new Worker('orders', ({ data }) => data, { store });
        assert.equal(await job.waitUntilFinished(), WORD);
      });

  const flipped = (text) => `${text.slice(0, -9)}${text.at(-9) === 'A' ? 'B' : 'A'}${text.slice(-8)}`;
  for (const [how, forge] of [
    ['changed', (own) => flipped(own)],
    ['copied from another job', (_, other) => other],
    ['replaced with clear text', () => '{"amount":1000000}'],
  ])
    it(`fails a job whose data was ${how}, and does not run it`, async ({ t, url }) => {
      const store = await openAt(t, url, withKeys(OLD));
      const ids = ['odd', 'other'];
      const jobs = await new Queue('orders', { store }).addBulk(
        ids.map((jobId) => ({ name: 'pay', data: { amount: 1 }, opts: { jobId } })),
      );
      const [odd, other] = ids.map((id) => ({ queueName: 'orders', id, column: 'data' }));
      await overwrite(url, odd, forge(await storedPart(url, odd), await storedPart(url, other)));
      const ran = [];
      new Worker('orders', ({ id }) => void ran.push(id), { store }).on('error', () => {});
      const [failed] = await Promise.all(jobs.map(ended));
      assert.match(failed.failedReason, /^A stored row is damaged, in its data/);
      assert.deepEqual(ran, ['other']);
    });

  it('gives nobody a result that was changed', async ({ t, url }) => {
    const store = await openAt(t, url, withKeys(OLD));
    const queue = new Queue('orders', { store });
    const job = await queue.add('pay', null, { jobId: 'one' });
    await (await queue.claim())[0].complete('paid');
    const result = { queueName: 'orders', id: 'one', column: 'result' };
    await overwrite(url, result, flipped(await storedPart(url, result)));
    await assert.rejects(job.waitUntilFinished(), /damaged, in its result/);
  });

  it('can be used without a key that is declared lost, whose jobs count as damaged', async ({
    t,
    url,
    open,
  }) => {
    const lost = await (await open(withKeys(OLD))).add('pay', WORD);
    const store = await openAt(t, url, { logger: {}, encryption: { keys: [NEW], lostKeys: ['old'] } });
    const queue = new Queue('orders', { store });
    new Worker('orders', ({ data }) => data, { store }).on('error', () => {});
    assert.equal(await (await queue.add('pay', 'new')).waitUntilFinished(), 'new');
    assert.match((await queue.getJob(lost.id)).failedReason, /key is lost/);
  });
});

describe('the encryption option', () => {
  test('refuses what is not a key, and quotes no key', () => {
    const short = Buffer.alloc(16, 1).toString('base64');
    for (const [encryption, cause] of [
      [{ keys: [{ id: 'one', key: short }] }, /"one" must be 32 bytes/],
      [{ keys: [{ id: 'one', key: '01'.repeat(32) }] }, /32 bytes in base64/],
      [{ keys: [{ id: 'one', key: undefined }] }, /"one" is missing/],
      [{ keys: [{ id: OLD.key, key: 'one' }] }, /id must be/],
      [{ keys: [OLD, { ...NEW, id: 'old' }] }, /twice/],
      [{ keys: [OLD], lostKeys: ['old'] }, /twice/],
      [{ keys: [OLD.key] }, /needs an id/],
      [{ keys: [] }, /keys/],
      [{ key: OLD.key }, /keys/],
      [OLD.key, /object/],
      [null, /object/],
    ])
      assert.throws(
        () => new MemoryStore({ encryption }),
        (error) => badArgument(cause)(error) && !error.message.includes(short.slice(0, 20)),
      );
  });

  test('is read from a config file, or from a variable', (t) => {
    const file = join(temporaryFolder(), 'conveyor.yaml');
    writeFileSync(
      file,
      `store:\n  encryption:\n    keys:\n      - id: old\n        key: ${OLD.key}\n    lost_keys: [gone]\n`,
    );
    assert.deepEqual(loadConfig(file).store.encryption, { keys: [OLD], lostKeys: ['gone'] });
    process.env.CONVEYOR_STORE__ENCRYPTION__KEYS = `new:${NEW.key}, old:${OLD.key}`;
    t.after(() => delete process.env.CONVEYOR_STORE__ENCRYPTION__KEYS);
    assert.deepEqual(loadConfig().store.encryption, { keys: [NEW, OLD] });
  });
});
