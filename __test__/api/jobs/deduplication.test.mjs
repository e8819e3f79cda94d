import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { assertFields, ended, NO_JOBS, named, onEveryStoreAndClient } from '../../support/harness.mjs';

const KEYED = { deduplication: { key: 'k' } };
const HASHED = { deduplication: { hash: true } };

onEveryStoreAndClient('Deduplication', (it) => {
  it('a key returns the unfinished job, unchanged', async ({ queue }) => {
    const first = await queue.add('first', 1, { ...KEYED, delay: '1h' });
    const second = await queue.add('second', 2, KEYED);
    assertFields(first, { deduplicated: false, deduplicationKey: 'k' });
    assert.equal(second.deduplicated, true);
    assert.deepEqual(second.toJSON(), first.toJSON());
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, delayed: 1 });
  });

  it('keys are apart from each other, from ids and between queues', async ({ store, queue }) => {
    const jobs = [
      await queue.add('a', {}, { jobId: 'k' }),
      await queue.add('a', {}, KEYED),
      await queue.add('a', {}, { deduplication: { key: 'K' } }),
      await new Queue('other', { store }).add('a', {}, KEYED),
    ];
    assert.deepEqual(
      jobs.map((job) => job.deduplicated),
      [false, false, false, false],
    );
  });

  it('the key is held while the job runs and retries', async ({ queue, running }) => {
    const { added, reject, next } = await running({ ...KEYED, attempts: 2 });
    assertFields(await queue.add('a', {}, KEYED), { id: added.id, state: 'active' });
    reject(new Error('boom'));
    await next();
    assert.equal((await queue.add('a', {}, KEYED)).id, added.id);
  });

  const releases = {
    completes: ({ added, resolve }) => Promise.all([resolve(), ended(added)]),
    fails: ({ added, reject }) => Promise.all([reject(new Error('boom')), ended(added)]),
    'is removed': ({ added }) => added.remove(),
    'is cancelled, though still running': ({ added }) => added.cancel(),
  };
  for (const [ending, end] of Object.entries(releases)) {
    it(`the key passes on once the job ${ending}`, async ({ queue, running }) => {
      const run = await running(KEYED);
      await end(run);
      const successor = await queue.add('successor', {}, { ...KEYED, delay: '1h' });
      assert.equal(successor.deduplicated, false);
      run.resolve();
      await run.worker.close();
      assert.equal((await queue.add('a', {}, KEYED)).id, successor.id);
    });
  }

  it('ttl limits how old the existing job may be', async ({ clockPasses, queue }) => {
    const withTtl = (ttl) => queue.add('a', {}, { deduplication: { key: 'k', ttl } });
    const old = await withTtl('1h');
    await clockPasses(+old.createdAt + 20);
    assert.equal((await withTtl('1h')).id, old.id);
    const young = await withTtl('20ms');
    assert.equal(young.deduplicated, false);
    await old.cancel();
    assert.equal((await withTtl('1h')).id, young.id);
  });

  it('the hash is of name and data, and ignores key order at any depth', async ({ queue }) => {
    const first = await queue.add('a', { x: 1, y: [{ p: 1, q: '\ud800\0' }] }, HASHED);
    assert.match(first.deduplicationKey, /./);
    assert.equal(
      (await queue.add('a', { y: [{ q: '\ud800\0', p: 1 }], x: 1, z: undefined }, HASHED)).id,
      first.id,
    );

    const distinct = [
      ['b', first.data],
      ['a', [1, 2]],
      ['a', [2, 1]],
      ['a', 12],
      ['a', '12'],
      ['a1', 2],
      ['a', '\ud800'],
      ['a', '\ud801'],
      ['a', {}],
      ['a', JSON.parse('{"__proto__":1}')],
    ];
    for (const [name, data] of distinct) {
      assert.equal((await queue.add(name, data, HASHED)).deduplicated, false, JSON.stringify([name, data]));
    }
  });

  it('one key makes one job, within a bulk and between racing adds', async ({ queue }) => {
    const bulk = await queue.addBulk(named(['a', 'b', 'a'], HASHED));
    assert.deepEqual(
      bulk.map((job) => job.deduplicated),
      [false, false, true],
    );
    assert.equal(bulk[2].id, bulk[0].id);
    const raced = await Promise.all(Array.from({ length: 30 }, () => queue.add('c', {}, KEYED)));
    assert.equal(new Set(raced.map((job) => job.id)).size, 1);
    assert.equal(raced.filter((job) => !job.deduplicated).length, 1);
    assert.equal(await queue.count('waiting'), 3);
  });

  it('a job retried by hand holds its key again', async ({ queue }) => {
    const job = await queue.add('a', {}, KEYED);
    await job.cancel();
    await job.retry();
    assert.equal((await queue.add('b', {}, KEYED)).id, job.id);
  });

  it('a job runs while its key is added again and again', async ({ queue, work }) => {
    const first = await queue.add('first', {}, KEYED);
    work(() => 'ran');
    while ((await queue.add('again', {}, KEYED)).deduplicated);
    assert.equal(await first.waitUntilFinished(), 'ran');
  });

  it('retryJobs copes with several failed jobs of one key', async ({ queue }) => {
    for (const name of ['a', 'b']) await (await queue.add(name, {}, KEYED)).moveToFailed(new Error('boom'));
    assert.equal(await queue.retryJobs(), 2);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 2 });
    assert.equal((await queue.add('c', {}, KEYED)).deduplicated, true);
  });
});
