import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { timed } from '../../support/control.mjs';
import {
  assertFields,
  BOUNDED,
  badArgument,
  named,
  onEveryStoreAndClient,
  QUEUE,
} from '../../support/harness.mjs';
import { eachDurableStore, openAt } from '../../support/stores.mjs';

const within = (window, opts) => ({ deduplication: { key: 'key', window }, ...opts });

onEveryStoreAndClient('a deduplication window', (it) => {
  for (const removeOnComplete of [false, true]) {
    it(`holds the key after the job has ${removeOnComplete ? 'been removed' : 'ended'}`, async ({
      queue,
      work,
    }) => {
      work(({ data }) => data);
      const first = await queue.add('job', 'first', within('1h', { removeOnComplete }));
      await first.waitUntilFinished();
      const second = await queue.add('job', 'second', within('1h'));
      assertFields(second, { id: first.id, deduplicated: true, state: 'completed', data: 'first' });
      assert.equal(await second.waitUntilFinished(), 'first');
    });
  }

  it('holds within one bulk add, among other jobs', async ({ queue }) => {
    const jobs = await queue.addBulk([...named(['a', 'b'], within('1h')), ...named(['plain'])]);
    assert.deepEqual(
      jobs.map((job) => [job.name, job.deduplicated]),
      [
        ['a', false],
        ['a', true],
        ['plain', false],
      ],
    );
  });

  it('ends, though an unfinished job still holds the key', async ({ queue, clockPasses }) => {
    const first = await queue.add('job', null, within(1));
    await clockPasses(new Date(+first.createdAt + 5));
    assert.equal((await queue.add('job', null, within('1h'))).id, first.id);
    // That duplicate has opened no window of its own.
    await first.cancel();
    assert.equal((await queue.add('job', null, within('1h'))).deduplicated, false);
  });

  it('is not opened by an add that loses the key to one without a window', async ({ queue }) => {
    const [plain, lost] = await queue.addBulk([
      ...named(['a'], within(undefined)),
      ...named(['b'], within('1h')),
    ]);
    assertFields(lost, { id: plain.id, deduplicated: true });
    await plain.cancel();
    assert.equal((await queue.add('job', null, within('1h'))).deduplicated, false);
  });

  it('refuses a duplicate whose job can no longer be found', async ({ queue }) => {
    const first = await queue.add('job', null, within('1h'));
    await first.remove();
    await queue.add('other', null, { jobId: first.id });
    await assert.rejects(queue.add('job', null, within('1h')), { code: 'conflict', message: /releaseKey/ });
  });

  it.inProcess(
    'is ended by releaseKey, which also frees the key of an unfinished job',
    async ({ queue, stateOf }) => {
      const first = await queue.add('job', null, within('1h'));
      assert.deepEqual([await queue.releaseKey('key'), await queue.releaseKey('key')], [true, false]);
      assert.equal((await queue.add('job', null, within('1h'))).deduplicated, false);
      assert.equal(await stateOf(first), 'waiting');
      await assert.rejects(queue.releaseKey(''), badArgument(/key/));
    },
  );

  it('is refused where it could not hold', async ({ queue, flows }) => {
    for (const other of [{ ttl: '1h' }, { replace: true }, { debounce: '1s' }, { window: 0 }])
      await assert.rejects(
        queue.add('job', null, { deduplication: { key: 'key', window: '1h', ...other } }),
        badArgument(/window/),
      );
    await assert.rejects(
      flows.add({ name: 'job', queueName: QUEUE, data: null, opts: within('1h') }),
      badArgument(/window/),
    );
    for (const opts of [{ repeat: { every: '1h' } }, { deduplication: { key: 'other', replace: true } }])
      await assert.rejects(
        queue.addBulk([...named(['a'], within('1h')), ...named(['b'], opts)]),
        badArgument(/window/),
      );
    assert.equal(await queue.count('waiting'), 0);
  });
});

timed(
  'a window outlasts a removed job, and duplicates do not lengthen it',
  async ({ queue, clock, record }) => {
    const runs = record();
    for (let minute = 0; minute < 130; minute += 10) {
      await queue.add('job', minute, within('1h', { removeOnComplete: true }));
      await clock.advance('10m');
    }
    assert.deepEqual(
      runs.map(([minute]) => minute),
      [0, 60, 120],
    );
  },
);

eachDurableStore('a deduplication window between nodes', ({ place }) => {
  test('lets one of many concurrent adds through', BOUNDED, async (t) => {
    const url = await place();
    const queues = [];
    for (const _ of [1, 2, 3]) queues.push(new Queue(QUEUE, { store: await openAt(t, url) }));
    async function addAndEnd(queue) {
      const job = await queue.add('job', null, within('1h'));
      await job.cancel();
      return job.id;
    }
    const ids = await Promise.all([1, 2, 3, 4].flatMap(() => queues.map(addAndEnd)));
    assert.equal(new Set(ids).size, 1);
  });
});
