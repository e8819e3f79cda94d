import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { badArgument, HOUR, named, names, onEveryStore } from '../../support/harness.mjs';

onEveryStore('peek', (it) => {
  it('lists waiting jobs in the order in which they then start', async ({ queue, runOrder }) => {
    await queue.add('low', {}, { priority: 2 });
    await queue.addBulk(named(['first', 'second']));
    await queue.add('high', {}, { priority: 1 });
    await queue.addBulk(named(['older lifo', 'newer lifo'], { lifo: true }));
    const { jobs, total } = await queue.peek();
    assert.equal(total, 6);
    assert.deepEqual(names((await queue.peek({ reverse: true })).jobs), names(jobs).reverse());
    assert.deepEqual(names((await queue.peek({ offset: 1, limit: 2 })).jobs), ['older lifo', 'first']);
    assert.deepEqual(names((await queue.peek({ minPriority: 1 })).jobs), ['high', 'low']);
    assert.deepEqual(await queue.peek({ maxPriority: 1, limit: 0 }), { jobs: [], total: 5 });
    assert.deepEqual(await runOrder(6), names(jobs));
  });

  it('includes the jobs whose name is paused', async ({ queue }) => {
    await queue.pause({ jobName: 'held' });
    await queue.addBulk(named(['held', 'free', 'held']));
    assert.deepEqual(names((await queue.peek()).jobs), ['held', 'free', 'held']);
  });

  it('lists delayed jobs by when they are due', async ({ queue }) => {
    for (const hours of [3, 1, 2]) await queue.add(`${hours}`, {}, { delay: hours * HOUR });
    assert.deepEqual(names((await queue.peek({ state: 'delayed' })).jobs), ['1', '2', '3']);
  });

  it('refuses what makes no sense', async ({ queue }) => {
    await assert.rejects(queue.peek({ state: 'failed', minPriority: 1 }), badArgument(/only waiting/));
    await assert.rejects(queue.peek({ minPriority: 2, maxPriority: 1 }), badArgument(/minPriority/));
    await assert.rejects(queue.peek({ offset: -1 }), badArgument(/offset/));
    await assert.rejects(queue.peek({ start: 1 }), badArgument(/start/));
  });
});

onEveryStore("a queue's counter", (it) => {
  it('gives no number twice, to callers that race', async ({ queue, store }) => {
    const firsts = await Promise.all(Array.from({ length: 20 }, () => queue.takeNumbers(5)));
    assert.deepEqual(
      firsts.sort((a, b) => a - b),
      firsts.map((_, nth) => 1 + 5 * nth),
    );
    assert.equal(await new Queue('other', { store }).takeNumbers(), 1);
    await assert.rejects(queue.takeNumbers(0), badArgument(/count/));
    assert.equal(await queue.takeNumbers(), 101);
  });
});

onEveryStore('getLimiterUse', (it) => {
  it('counts the starts under a stored limit', async ({ queue }) => {
    await queue.configure({ limiter: { max: 2, duration: '1h' } });
    await queue.addBulk(named(['a', 'b', 'c']));
    await queue.claim({ max: 3 });
    assert.equal((await queue.getLimiterUse()).starts, 2);
  });

  it("counts the starts under a claim's limiter", async ({ queue }) => {
    await queue.addBulk(named(['a', 'b', 'c']));
    assert.deepEqual(await queue.getLimiterUse(), { starts: 0, freesInMs: 0 });
    const leases = await queue.claim({ max: 3, limiter: { max: 2, duration: '1h' } });
    const { starts, freesInMs } = await queue.getLimiterUse();
    assert.deepEqual([leases.length, starts, Math.round(freesInMs / HOUR)], [2, 2, 1]);
  });
});
