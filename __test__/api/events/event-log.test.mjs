import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { emptied, inGroup } from '../../support/control.mjs';
import { eventsOn, reader, watch } from '../../support/events.mjs';
import { BOUNDED, badArgument, HOUR, numbered, onEveryStore, QUEUE } from '../../support/harness.mjs';
import { eachDurableStore, openAt } from '../../support/stores.mjs';

const LOG = { eventLog: { count: 10_000 } };
const GONE = { code: 'gone' };
const labels = (events) => events.map((event) => `${event.type} ${event.event_type}`);
const read = (queue, after, count) => reader(queue.readEvents({ after })).take(count);

onEveryStore('the event log', (it) => {
  for (const [way, opts, workerOptions] of [
    ['plain jobs', {}, {}],
    ['prefetched jobs', {}, { prefetch: 10 }],
    ['jobs that a rule claims', inGroup('acme'), { limiter: { max: 100, duration: 10 } }],
  ]) {
    it(
      `has the events of the live stream, for ${way}`,
      async ({ t, queue, store, work }) => {
        await queue.configure(LOG);
        const [live, logged] = [watch(t, store), reader(queue.readEvents())];
        await (await queue.add('später', {}, { ...opts, delay: HOUR })).cancel();
        await queue.add('fails', {}, { ...opts, attempts: 2, jobId: 'a "b":\\ c' });
        await queue.add('repeat', {}, { ...opts, jobId: 'a "b":\\ c' });
        await queue.add('works', {}, { ...opts, removeOnComplete: true, meta: { retries: '7' } });
        work(
          (job) => (job.name === 'fails' ? Promise.reject(new Error('two\nlines\t\0"retries":9')) : 1),
          workerOptions,
        );
        const byJob = (events) =>
          events
            .map(({ cursor, occurred_at, ...event }) => event)
            .sort((a, b) => a.type.localeCompare(b.type));
        const events = await logged.take(10);
        assert.deepEqual(byJob(events), byJob(await live.take(10)));
        assert.ok(events.every((event) => Math.abs(Date.parse(event.occurred_at) - Date.now()) < HOUR));
      },
      eventsOn(),
    );
  }

  it('resumes after any cursor, and starts now or at the oldest event', async ({ queue }) => {
    await queue.add('unlogged', {});
    await queue.configure(LOG);
    await queue.addBulk(numbered(250));
    const fromNow = queue.readEvents();
    await queue.add('last', {});
    assert.deepEqual(labels(await reader(fromNow).take(1)), ['last enqueued']);
    const all = await read(queue, 'oldest', 251);
    assert.equal(new Set(all.map((event) => event.id)).size, 251);
    for (const nth of [0, 98, 99, 100, 249])
      assert.deepEqual(await read(queue, all[nth].cursor, 250 - nth), all.slice(nth + 1));
  });

  it("logs a child's end before what it causes, and nothing of a refused flow", async ({ queue, flows }) => {
    await queue.configure(LOG);
    const flow = {
      name: 'parent',
      queueName: QUEUE,
      data: {},
      children: [{ name: 'child', queueName: QUEUE, data: {}, opts: { jobId: 'one' } }],
    };
    await flows.add(flow);
    await assert.rejects(
      flows.add({ ...flow, children: [{ name: 'extra', queueName: QUEUE, data: {} }, ...flow.children] }),
      { code: 'conflict' },
    );
    await (await queue.claim())[0].complete();
    assert.deepEqual(labels(await read(queue, 'oldest', 4)), [
      'child enqueued',
      'child leased',
      'child completed',
      'parent enqueued',
    ]);
  });

  it('keeps the newest count, and refuses a cursor from before them', async ({ queue }) => {
    await queue.configure({ eventLog: { count: 10 } });
    await queue.add('first', {});
    const [{ cursor }] = await read(queue, 'oldest', 1);
    await queue.addBulk(numbered(10));
    await read(queue, cursor, 10);
    const jobs = await queue.addBulk(numbered(500));
    await assert.rejects(read(queue, cursor, 1), GONE);
    assert.equal((await read(queue, 'oldest', 1))[0].id, jobs[490].id);

    await queue.configure(LOG);
    await assert.rejects(read(queue, cursor, 1), GONE);
    const [oldest] = await read(queue, 'oldest', 1);
    assert.ok(jobs.findIndex((job) => job.id === oldest.id) >= 390);
  });

  it('refuses the cursors of a log that was turned off, and of another queue', async ({ queue, store }) => {
    await assert.rejects(read(queue, undefined, 1), { code: 'conflict', message: /no event log/ });
    const other = new Queue('other', { store });
    for (const turnOff of [() => queue.configure({ eventLog: null }), () => queue.obliterate()]) {
      await Promise.all([queue.configure(LOG), other.configure(LOG)]);
      await Promise.all([queue.add('old', {}), other.add('other', {})]);
      const [{ cursor }] = await read(queue, 'oldest', 1);
      await assert.rejects(read(other, cursor, 1), GONE);
      const waiting = assert.rejects(read(queue, cursor, 9), GONE);
      await turnOff();
      await waiting;
      await queue.configure(LOG);
      await queue.add('new', {});
      await assert.rejects(read(queue, cursor, 1), GONE);
      assert.deepEqual(labels(await read(queue, 'oldest', 1)), ['new enqueued']);
    }
  });

  it('refuses bad input', async ({ queue, store }) => {
    for (const eventLog of [{}, { count: 0 }, { count: 1e7 }, 100, { count: 5, age: 5 }])
      await assert.rejects(queue.configure({ eventLog }), badArgument(/eventLog|age/));
    await assert.rejects(store.configure(LOG), badArgument(/eventLog/));
    await queue.configure(LOG);
    for (const after of ['', 'newest', '00000001--1', `00000001-${'9'.repeat(19)}`])
      await assert.rejects(read(queue, after, 1), badArgument(/cursor/));
    assert.throws(() => queue.readEvents({ signal: {} }), badArgument(/signal/));
  });

  it('ends when its signal aborts or the store disconnects', async ({ queue, store }) => {
    await queue.configure(LOG);
    const stop = new AbortController();
    const [aborted, open] = [reader(queue.readEvents({ signal: stop.signal })), reader(queue.readEvents())];
    await queue.add('job', {});
    await Promise.all([aborted.take(1), open.take(1)]);
    const rests = [aborted.rest(), open.rest()];
    stop.abort();
    assert.deepEqual(await rests[0], []);
    await store.disconnect();
    assert.deepEqual(await rests[1], []);
  });
});

eachDurableStore('the event log of a shared store', ({ place }) => {
  test('has no gap or repeat, from nodes that connected before it was turned on', BOUNDED, async (t) => {
    const url = await place();
    const queues = [];
    for (const _ of [0, 1, 2]) queues.push(new Queue(QUEUE, { store: await openAt(t, url) }));
    await queues[0].configure(LOG);
    const reading = read(queues[0], 'oldest', 3 * 120);
    async function addAndRun(queue, nth) {
      for (let round = 0; round < 20; round++) {
        await queue.add('job', {}, nth % 2 ? { jobId: `${nth}-${round}` } : {});
        await (await queue.claim({ wait: '50s' }))[0].complete();
      }
    }
    await Promise.all([...queues, ...queues].map(addAndRun));
    await emptied(queues[0]);
    const byJob = {};
    for (const { id, event_type } of await reading) byJob[id] = [...(byJob[id] ?? []), event_type];
    assert.deepEqual(Object.values(byJob), Array(120).fill(['enqueued', 'leased', 'completed']));
  });
});
