import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { Queue } from '@conveyor/core';
import { assertNothingStarts, inGroup, timed } from '../../support/control.mjs';
import { HOUR, numbered, onEveryStoreAndClient, QUEUE } from '../../support/harness.mjs';
import { peakPerWindow } from '../../support/overlap.mjs';

const times = (runs) => runs.map(([, time]) => time);

onEveryStoreAndClient('stored settings', (it) => {
  it('configure merges, null clears, and durations come back in milliseconds', async ({ queue, store }) => {
    const sameQueue = new Queue(QUEUE, { store });
    async function assertBecomes(change, expected) {
      assert.deepEqual(await queue.configure(change), expected);
      assert.deepEqual(await sameQueue.getSettings(), expected);
    }
    await assertBecomes({}, {});
    const limiter = { max: 100, duration: 60_000 };
    await assertBecomes(
      { maxGlobalConcurrency: 25, limiter: { max: 100, duration: '1 minute' }, group: { concurrency: 2 } },
      { maxGlobalConcurrency: 25, limiter, group: { concurrency: 2 } },
    );
    await assertBecomes(
      { maxGlobalConcurrency: null, limiter: undefined, group: { ordered: true, limiter } },
      { limiter, group: { concurrency: 2, ordered: true, limiter } },
    );
    await assertBecomes(
      { limiter: null, group: null, retention: { completed: { age: '1h', count: 5 } } },
      { retention: { completed: { age: HOUR, count: 5 } } },
    );
    await assertBecomes(
      { retention: { completed: { age: null }, failed: { count: 0 } } },
      { retention: { completed: { count: 5 }, failed: { count: 0 } } },
    );
    await assertBecomes({ retention: { completed: { count: null }, failed: null } }, {});
  });

  it('changes made at once are all kept', async ({ queue }) => {
    const changes = [
      { maxGlobalConcurrency: 3 },
      { group: { ordered: true } },
      { group: { concurrency: 1 } },
    ];
    await Promise.all(changes.map((change) => queue.configure(change)));
    assert.deepEqual(await queue.getSettings(), {
      maxGlobalConcurrency: 3,
      group: { concurrency: 1, ordered: true },
    });
  });

  it("a queue's are its own, and obliterate removes them", async ({ queue, store }) => {
    const retention = { failed: { age: HOUR } };
    assert.deepEqual(await store.configure({ retention }), { retention });
    await queue.configure({ maxGlobalConcurrency: 3 });
    assert.deepEqual(await new Queue('other', { store }).getSettings(), {});
    await queue.obliterate();
    assert.deepEqual([await queue.getSettings(), await store.getSettings()], [{}, { retention }]);
    assert.deepEqual(await store.listQueues(), []);
  });

  for (const [stored, own] of [
    [2, undefined],
    [2, 4],
    [4, 2],
  ]) {
    it(`of a stored group.concurrency of ${stored} and a worker's of ${own}, 2 holds`, async (fixture) => {
      const { queue } = fixture;
      await queue.configure({ group: { concurrency: stored } });
      await queue.addBulk(numbered(5, inGroup('acme')));
      const { next } = fixture.manual({ concurrency: 10, group: own && { concurrency: own } });
      await Promise.all([next(), next()]);
      await assertNothingStarts(queue, next);
    });

    it(`of a stored maxGlobalConcurrency of ${stored} and a worker's of ${own}, 2 holds`, async (fixture) => {
      const { queue } = fixture;
      await queue.configure({ maxGlobalConcurrency: stored });
      await queue.addBulk(numbered(5));
      const { next } = fixture.manual({ concurrency: 10, maxGlobalConcurrency: own });
      const [first] = await Promise.all([next(), next()]);
      await queue.add('urgent', null, { lifo: true });
      first.resolve();
      assert.equal((await next()).job.name, 'urgent');
      assert.equal(await queue.count('active'), 2);
    });
  }

  it('a running worker starts more once a limit is raised or cleared', async ({ queue, manual }) => {
    await queue.configure({ maxGlobalConcurrency: 1 });
    await queue.addBulk(numbered(4));
    const { next } = manual({ concurrency: 10 });
    await next();
    await queue.configure({ maxGlobalConcurrency: 2 });
    await next();
    assert.equal(await queue.count('active'), 2);
    await queue.configure({ maxGlobalConcurrency: null });
    await Promise.all([next(), next()]);
  });

  it('worker.concurrency can be raised and lowered while it runs', async ({ queue, manual }) => {
    await queue.addBulk(numbered(6));
    const { worker, next } = manual();
    const runs = [await next()];
    assert.equal(worker.concurrency, 1);
    worker.concurrency = 3;
    runs.push(await next(), await next());
    assert.deepEqual([worker.concurrency, await queue.count('active')], [3, 3]);

    worker.concurrency = 1;
    for (const { job, signal, resolve } of runs.slice(1)) {
      assert.equal(signal.aborted, false);
      resolve();
      await job.waitUntilFinished();
    }
    await queue.add('urgent', null, { lifo: true });
    runs[0].resolve();
    assert.equal((await next()).job.name, 'urgent');
    assert.equal(await queue.count('active'), 1);
  });

  it('worker.concurrency can be set before the start, and far above the first', async ({ queue, manual }) => {
    await queue.addBulk(numbered(301));
    const { worker, next } = manual({ autoStart: false });
    worker.concurrency = 2;
    await worker.start();
    await Promise.all([next(), next()]);
    worker.concurrency = 300;
    await Promise.all(Array.from({ length: 298 }, next));
    assert.equal(await queue.count('waiting'), 1);
  });
});

describe('stored limiters', () => {
  timed('one binds a worker that is already running, until it is cleared', async (fixture) => {
    const { clock, queue } = fixture;
    const runs = fixture.record({ concurrency: 10 });
    await clock.settle();
    await queue.configure({ limiter: { max: 2, duration: '1m' } });
    await clock.advance('1s');
    await queue.addBulk(numbered(9));
    await clock.advance('90s');
    assert.equal(runs.length, 4);
    await queue.configure({ limiter: null });
    await clock.advance('1s');
    assert.equal(runs.length, 9);
  });

  const [burst, hourly] = [
    { max: 2, duration: 1000 },
    { max: 5, duration: HOUR },
  ];
  for (const [stored, own] of [
    [burst, hourly],
    [hourly, burst],
  ]) {
    for (const [where, wrap] of Object.entries({ queue: (each) => each, group: (group) => ({ group }) })) {
      timed(`a ${where}'s of ${stored.max} and the worker's of ${own.max} both hold`, async (fixture) => {
        const { clock, queue } = fixture;
        await queue.configure(wrap({ limiter: stored }));
        await queue.addBulk(numbered(12, inGroup('acme')));
        const runs = fixture.record({ concurrency: 10, ...wrap({ limiter: own }) });
        await clock.advance('3h');
        assert.deepEqual(
          [runs.length, peakPerWindow(times(runs), 1000), peakPerWindow(times(runs), HOUR)],
          [12, 2, 5],
        );
      });
    }
  }
});
