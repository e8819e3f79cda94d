import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { serve } from '../admin/support.mjs';
import { assertFields, HOUR, named, onEveryStore, QUEUE } from './harness.mjs';

const PASSED = [0, -1, -0.5, -HOUR, -Date.now()];

onEveryStore('A moment that has passed means now', (it) => {
  it('in every way to add a job', async ({ t, store, queue, flows }) => {
    const { api } = await serve(t, { store });
    // A date is read against the store's clock, which may be a little behind this host's.
    const { createdAt } = await queue.add('a', {});
    const ways = {
      add: (delay) => queue.add('a', {}, { delay }),
      addBulk: async (delay) => (await queue.addBulk(named(['a'], { delay })))[0],
      default: (delay) => new Queue(QUEUE, { store, defaultJobOptions: { delay } }).add('a', {}),
      duration: (delay) => queue.schedule(delay, 'a', {}),
      date: (delay) => queue.schedule(new Date(createdAt.getTime() + delay), 'a', {}),
      every: (delay) => queue.every('1h', `every ${delay}`, {}, { delay }),
      flow: async (delay) =>
        (await flows.add({ name: 'a', queueName: QUEUE, data: {}, opts: { delay } })).job,
      http: async (delay) =>
        (await api.post(`/v1/queues/${QUEUE}/jobs`, { name: 'a', opts: { delay } })).body,
    };
    for (const [way, add] of Object.entries(ways)) {
      for (const delay of PASSED) assert.equal((await add(delay)).state, 'waiting', `${way} ${delay}`);
    }
  });

  it('and does not jump the queue', async ({ queue, runOrder }) => {
    await queue.add('first', {});
    await queue.add('second', {}, { delay: -HOUR });
    assert.deepEqual(await runOrder(2), ['first', 'second']);
  });

  it('in changeDelay', async ({ queue, work }) => {
    work(() => 'ran');
    for (const delay of PASSED) {
      const job = await queue.add('a', {}, { delay: HOUR });
      await job.changeDelay(delay);
      assert.equal(await job.waitUntilFinished(), 'ran');
    }
  });

  it('in postpone and moveToDelayed', async ({ queue, work, stored }) => {
    const moves = PASSED.flatMap((delay) => [
      (job) => job.postpone(delay),
      (job) => job.moveToDelayed(Date.now() + delay),
      (job) => job.moveToDelayed(new Date(Date.now() + delay)),
    ]);
    work((job) => (moves.length > 0 ? moves.pop()(job) : 'ran'));
    const job = await queue.add('a', {});
    assert.equal(await job.waitUntilFinished(), 'ran');
    assertFields(await stored(job), { attemptsMade: 0, stacktrace: [] });
    assert.equal(moves.length, 0);
  });
});
