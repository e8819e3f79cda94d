// Who holds a deduplication key, and for how long. Time is moved by a test clock, so the windows are tested in memory.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue, TestClock } from '@conveyor/core';
import { badArgument, names, onEveryStore } from '../../support/harness.mjs';
import { openAt } from '../../support/stores.mjs';

const keyed = (options, more) => ({ deduplication: { key: 'key', ...options }, ...more });

onEveryStore('the holder of a key', (it) => {
  it('is named by getKeyHolder, and releaseKey can spare any other', async ({ queue }) => {
    assert.equal(await queue.getKeyHolder('key'), null);
    const { id } = await queue.add('job', {}, keyed());
    assert.equal(await queue.releaseKey('key', { heldBy: 'another' }), false);
    assert.equal(await queue.getKeyHolder('key'), id);
    assert.equal(await queue.releaseKey('key', { heldBy: id }), true);
    assert.equal(await queue.getKeyHolder('key'), null);
  });

  it('is superseded only while it is delayed', async ({ queue, stateOf }) => {
    const later = keyed({ supersede: true }, { delay: '1h' });
    const first = await queue.add('first', {}, later);
    const second = await queue.add('second', {}, later);
    assert.deepEqual([second.deduplicated, await stateOf(first)], [false, 'gone']);
    await second.promote();
    assert.equal((await queue.add('third', {}, later)).id, second.id);
  });

  it('is one job after many adds that supersede at once', async ({ queue }) => {
    const add = (_, nth) => queue.add(`${nth}`, {}, keyed({ supersede: true }, { delay: '1h' }));
    await Promise.all(Array.from({ length: 20 }, add));
    const jobs = await queue.getJobs('delayed');
    assert.deepEqual([jobs.length, await queue.getKeyHolder('key')], [1, jobs[0].id]);
  });

  it('with windowOnly, lets go when the window is over', async ({ queue, clockPasses }) => {
    const first = await queue.add('first', {}, keyed({ window: '1ms', windowOnly: true }));
    await clockPasses(new Date(first.createdAt.getTime() + 1));
    await queue.add('second', {}, keyed({ window: '1h', windowOnly: true }));
    await queue.add('third', {}, keyed({ window: '1h', windowOnly: true }));
    assert.deepEqual(names(await queue.getJobs('waiting')), ['first', 'second']);
  });

  it('keeps its own jobId when a later add replaces its data, or falls in its window', async ({ queue }) => {
    for (const [key, options] of Object.entries({
      replaced: { replace: true },
      windowed: { window: '1h' },
    })) {
      const add = (jobId) => queue.add('job', jobId, { jobId, deduplication: { key, ...options } });
      await add(`${key} 1`);
      assert.equal((await add(`${key} 2`)).id, `${key} 1`);
    }
    assert.deepEqual(
      (await queue.getJobs('waiting')).map(({ data }) => data),
      ['replaced 2', 'windowed 1'],
    );
  });

  it('needs a window for the options that are about one', async ({ queue }) => {
    for (const option of ['windowOnly', 'extend'])
      await assert.rejects(queue.add('job', {}, keyed({ [option]: true })), badArgument(/window/));
  });
});

test('with extend, each duplicate starts the window again', async (t) => {
  const clock = new TestClock();
  const queue = new Queue('jobs', { store: await openAt(t, 'memory:', { clock }) });
  const duplicates = [];
  for (const wait of ['0s', '40s', '40s', '61s']) {
    await clock.advance(wait);
    const job = await queue.add('job', {}, keyed({ window: '1m', windowOnly: true, extend: true }));
    duplicates.push(job.deduplicated);
  }
  assert.deepEqual(duplicates, [false, true, true, false]);
});
