import assert from 'node:assert/strict';
import { test } from 'node:test';
import { openStore, Queue, Worker } from '@conveyor/core';
import { assertFailure, run, start } from '../support/cli.mjs';
import { overwrite } from '../support/damage.mjs';
import { findStored, storedPart } from '../support/dump.mjs';
import { BOUNDED, ended, numbered } from '../support/harness.mjs';
import { until } from '../support/signals.mjs';
import { eachDurableStore, openAt } from '../support/stores.mjs';
import { tablesSkip } from '../support/tables.mjs';
import { assertResumes, assertWhole, CLEAR, fill, NEW, OLD, withKeys } from './content.mjs';

const WORD = 'aardwolf';
const UNDER_OLD = '~old:';

const envOf = (keys) => ({
  env: { CONVEYOR_STORE__ENCRYPTION__KEYS: keys.map(({ id, key }) => `${id}:${key}`).join() },
});

eachDurableStore('conveyor reencrypt', ({ kind, place }) => {
  const it = (name, body) =>
    test(name, { ...BOUNDED, skip: tablesSkip(kind) }, async (t) => {
      const url = await place();
      const command = ['reencrypt', '--store', url, '--json'];
      async function reencrypt(...keys) {
        const { code, stdout, stderr } = await run(t, command, envOf(keys));
        assert.equal(code, 0, stderr);
        return JSON.parse(stdout);
      }
      /** Fills the store through a node that is gone afterwards. */
      async function prepare(options, body = (store) => fill(store, WORD)) {
        const store = await openAt(t, url, options);
        await body(store, new Queue('orders', { store }));
        await store.disconnect();
      }
      await body({ t, url, command, reencrypt, prepare });
    });

  for (const [from, options, keys, trace] of [
    ['clear text', CLEAR, [NEW], WORD],
    ['an older key', withKeys(OLD), [NEW, OLD], UNDER_OLD],
  ])
    it(`leaves nothing of ${from}`, async ({ t, url, reencrypt, prepare }) => {
      await prepare(options);
      assert.ok((await findStored(url, trace)).length > 5);
      assert.deepEqual((await reencrypt(...keys)).retiredKeys, keys.length > 1 ? ['old'] : []);
      assert.deepEqual(await findStored(url, trace), []);
      assert.equal((await reencrypt(NEW)).rewritten, 0);

      const store = await openAt(t, url, withKeys(NEW));
      await assertWhole(store, WORD);
      await assertResumes(store, WORD);
    });

  it('is the only command that begins to use a key', async ({ t, url, reencrypt, prepare }) => {
    const list = (...keys) => run(t, ['queues', '--store', url], envOf(keys));
    await prepare(CLEAR, (_, queue) => queue.add('pay', 1));
    assertFailure(await list(OLD), /not encrypted with the key "old".*reencrypt/);
    await prepare(CLEAR, (_, queue) => queue.add('pay', 2));
    await reencrypt(OLD);
    assertFailure(await list(NEW, OLD), /not encrypted with the key "new"/);
    assert.equal((await list(OLD, NEW)).code, 0);
    await prepare(withKeys(OLD), (_, queue) => queue.add('pay', 3));
  });

  it('leaves what a lost key has encrypted to be read if that key turns up', async ({
    t,
    url,
    command,
    reencrypt,
    prepare,
  }) => {
    await prepare(withKeys(OLD), (_, queue) => queue.add('pay', WORD, { jobId: 'one' }));
    const env = { ...envOf([NEW]).env, CONVEYOR_STORE__ENCRYPTION__LOST_KEYS: OLD.id };
    assert.equal((await run(t, command, { env })).code, 0);
    const read = async () => (await (await openAt(t, url, withKeys(NEW))).getJob('orders', 'one')).data;
    assert.equal(await read(), null);
    await reencrypt(NEW, OLD);
    assert.equal(await read(), WORD);
  });

  it('replaces a plain hash once no add can meet it', async ({ t, url, reencrypt, prepare }) => {
    let job;
    await prepare(CLEAR, async (_, queue) => {
      job = await queue.add('charge', 1234, { deduplication: { hash: true } });
    });
    assert.equal((await reencrypt(NEW)).plainHashes, 1);
    const queue = new Queue('orders', { store: await openAt(t, url, withKeys(NEW)) });
    assert.equal((await queue.add('charge', 1234, { deduplication: { hash: true } })).id, job.id);
    await queue.observe(job.id).cancel();
    assert.equal((await reencrypt(NEW)).plainHashes, 0);
    assert.deepEqual(await findStored(url, job.deduplicationKey), []);
  });

  it('can be killed, and finishes on its next run while a worker drains the queue', async (f) => {
    const { t, url, command, reencrypt, prepare } = f;
    const [count, jobs] = [4_000, []];
    await prepare(withKeys(OLD), async (_, queue) => jobs.push(...(await queue.addBulk(numbered(count)))));
    const killed = start(t, command, envOf([NEW, OLD]));
    const samples = [0, 1, 2].map((nth) => ({
      queueName: 'orders',
      id: jobs[nth * 1_000].id,
      column: 'data',
    }));
    await until(async () =>
      (await Promise.all(samples.map((it) => storedPart(url, it)))).join().includes('~new:'),
    );
    await killed.stop('SIGKILL');
    // On a fast machine the command may have got to its end before the kill.
    if ((await findStored(url, UNDER_OLD)).length > 0)
      await assert.rejects(openStore(url, withKeys(NEW)), { code: 'store_error', message: /"old"/ });

    const [store, ran] = [await openAt(t, url, withKeys(NEW, OLD)), []];
    const worker = new Worker('orders', ({ data }) => ran.push(data) && data, { store, concurrency: 20 });
    await Promise.all([
      reencrypt(NEW, OLD),
      until(async () => (await store.countJobs('orders', 'completed')) === count),
    ]);
    await worker.close();
    assert.deepEqual(await findStored(url, UNDER_OLD), []);
    const stored = await (await openAt(t, url, withKeys(NEW))).listJobs('orders', 'completed', 0, count);
    assert.equal(
      new Set(stored.filter((job) => job.data === job.returnvalue).map((job) => job.data)).size,
      count,
    );
    assert.equal(ran.length, count);
  });

  it('does not make a forged value look whole', async ({ t, url, reencrypt, prepare }) => {
    await prepare(withKeys(OLD), (_, queue) => queue.add('pay', 1, { jobId: 'odd' }));
    await overwrite(url, { queueName: 'orders', id: 'odd', column: 'data' }, '1000000');
    await reencrypt(NEW, OLD);
    const store = await openAt(t, url, withKeys(NEW));
    new Worker('orders', () => assert.fail('It ran'), { store }).on('error', () => {});
    assert.match((await ended(await new Queue('orders', { store }).getJob('odd'))).failedReason, /damaged/);
  });

  it('needs all the keys, though migrate needs none', async ({ t, url, command, prepare }) => {
    await prepare(CLEAR, () => {});
    assertFailure(await run(t, command), /store\.encryption\.keys/);
    await prepare(withKeys(OLD), () => {});
    assertFailure(await run(t, command, envOf([NEW])), /"old"/);
    assert.equal((await run(t, ['migrate', '--store', url])).code, 0);
  });
});
