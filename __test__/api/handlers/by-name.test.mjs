import assert from 'node:assert/strict';
import { assertFields, badArgument, named, names, onEveryStore } from '../../support/harness.mjs';
import { channel, collect, once } from '../../support/signals.mjs';

const nameOf = (job) => job.name;
const finished = (jobs) => Promise.all(jobs.map((job) => job.waitUntilFinished()));

onEveryStore('handlers by name', (it) => {
  it('gives each job to the handler of its name, with its signal', async ({ queue, work }) => {
    work({
      welcome: (job, signal) => `welcome ${job.data} ${signal.aborted}`,
      digest(job) {
        return `digest, then ${this.welcome(job, { aborted: 'too' })}`;
      },
    });
    const jobs = [await queue.add('welcome', 'Ann'), await queue.add('digest', 'Bo')];
    assert.deepEqual(await finished(jobs), ['welcome Ann false', 'digest, then welcome Bo too']);
  });

  it('leaves other names untouched, for a worker that knows them', async ({ queue, work, stored }) => {
    const [newer, inherited, known] = await queue.addBulk(named(['newer', 'toString', 'known']));
    const old = work({ known: nameOf });
    await known.waitUntilFinished();
    await old.close();
    for (const job of [newer, inherited])
      assertFields(await stored(job), { state: 'waiting', attemptsMade: 0, attemptLogs: [] });

    work({ known: nameOf, newer: nameOf });
    assert.equal(await newer.waitUntilFinished(), 'newer');
  });

  it('goes past another name that first appears while it works', async ({ queue, work, stored }) => {
    work({ a: nameOf }, { concurrency: 4 });
    await finished(await queue.addBulk(named(['a', 'a'])));
    const [first, other, ...rest] = await queue.addBulk(named(['a', 'other', 'a', 'a']));
    assert.deepEqual(await finished([first, ...rest]), ['a', 'a', 'a']);
    assertFields(await stored(other), { state: 'waiting', attemptsMade: 0, attemptLogs: [] });
  });

  it("keeps the queue's order across its names", async ({ queue, work }) => {
    await queue.addBulk(named(['b', 'other', 'a', 'b', 'a'], { priority: 1 }));
    await queue.add('a', 'urgent', { priority: 0 });
    const done = await collect(work({ a: nameOf, b: nameOf }), 'completed', 5);
    assert.deepEqual(names(done.map(({ job }) => job)), ['a', 'b', 'a', 'b', 'a']);
    assert.equal(done[0].job.data, 'urgent');
  });

  it('goes with groups and limits', async ({ queue, work, stateOf }) => {
    const [other, ...own] = await queue.addBulk(named(['other', 'a', 'a'], { group: { id: 'tenant' } }));
    const limiter = { max: 2, duration: '1h' };
    work({ a: nameOf }, { concurrency: 5, maxGlobalConcurrency: 1, limiter, group: { concurrency: 1 } });
    assert.deepEqual(await finished(own), ['a', 'a']);
    assert.equal(await stateOf(other), 'waiting');
  });

  it('makes each batch of one name', async ({ queue, work }) => {
    await queue.addBulk(named(['a', 'b', 'other', 'a', 'b', 'a']));
    const batches = channel();
    const handlerOf = (name) => (jobs) => {
      batches.put([name, names(jobs)]);
      return jobs.map(() => ({ status: 'completed' }));
    };
    work({ a: handlerOf('a'), b: handlerOf('b') }, { batch: { size: 10 } });
    assert.deepEqual(await batches.take(), ['a', ['a', 'a', 'a']]);
    assert.deepEqual(await batches.take(), ['b', ['b', 'b']]);
  });

  it('is drained while only other names wait', async ({ queue, work }) => {
    await queue.addBulk(named(['a', 'other']));
    await once(work({ a: nameOf }), 'drained');
    assertFields(await queue.getJobCounts(), { completed: 1, waiting: 1 });
  });

  it('refuses a map that is empty, or holds anything but functions', async ({ work }) => {
    assert.throws(() => work({}), badArgument(/handler: expected a function for at least one job name/));
    assert.throws(() => work(new Map([['a', nameOf]])), badArgument(/at least one job name/));
    assert.throws(
      () => work({ a: undefined }),
      badArgument(/handler "a": expected a function, got undefined/),
    );
    assert.throws(() => work([nameOf]), badArgument(/handler: expected a function.*got an array/));
    assert.throws(() => work({ '': nameOf }), badArgument(/name/));
    assert.throws(() => work(nameOf, { names: ['a'] }), badArgument(/names/));
  });
});
