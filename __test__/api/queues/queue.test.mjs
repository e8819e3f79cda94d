import assert from 'node:assert/strict';
import { Job, MemoryStore, Queue } from '@conveyor/core';
import {
  assertBetween,
  assertFields,
  CLOCK_SLACK,
  ended,
  HOUR,
  NO_JOBS,
  named,
  names,
  numbered,
  onEveryStore,
  onEveryStoreAndClient,
  QUEUE,
  throwing,
} from '../../support/harness.mjs';
import { once } from '../../support/signals.mjs';

onEveryStoreAndClient('Queue: adding and reading', (it, { kind }) => {
  it.inProcess('add and now resolve with the committed job', async ({ queue, stored }) => {
    for (const job of [await queue.add('email', { to: 'a' }), await queue.now('email', { to: 'a' })]) {
      assert.ok(job instanceof Job);
      assertFields(job, {
        name: 'email',
        queueName: QUEUE,
        data: { to: 'a' },
        state: 'waiting',
        deduplicated: false,
      });
      assert.deepEqual(await stored(job), job.toJSON());
    }
    assert.equal(await queue.count('waiting'), 2);
  });

  it.inProcess('adds made at once keep their order and get their own ids', async ({ queue }) => {
    const jobs = await Promise.all(numbered(100).map(({ name, data }) => queue.add(name, data)));
    assert.equal(new Set(jobs.map((job) => job.id)).size, 100);
    assert.deepEqual(
      (await queue.getJobs('waiting')).map((job) => job.data),
      [...jobs.keys()],
    );
  });

  it('a refused add does not fail those made alongside it', async ({ queue }) => {
    const group = { id: 'small', maxSize: 1 };
    await queue.add('first', {}, { group });
    const results = await Promise.allSettled([
      queue.add('plain', {}),
      queue.add('group full', {}, { group }),
      queue.add('bad data', 1n),
      queue.add('last', {}),
    ]);
    assert.deepEqual(
      results.map(({ status }) => status),
      ['fulfilled', 'rejected', 'rejected', 'fulfilled'],
    );
    assert.deepEqual(names(await queue.getJobs('waiting')).sort(), ['first', 'last', 'plain']);
  });

  it('addBulk gives the jobs in the order given', async ({ queue }) => {
    const jobs = await queue.addBulk([
      ...named(['late'], { delay: HOUR }),
      ...named(['low'], { priority: 9 }),
      ...named(['plain']),
    ]);
    assert.deepEqual(names(jobs), ['late', 'low', 'plain']);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 2, delayed: 1 });
    assert.deepEqual(await queue.addBulk([]), []);
  });

  it('addBulk stores all or none', async ({ queue }) => {
    for (const bad of [
      { name: '', data: {} },
      { name: 'a', data: 1n },
      { name: 'a', data: {}, opts: { attempts: 0 } },
    ]) {
      await assert.rejects(queue.addBulk([...numbered(3), bad]));
    }
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
  });

  it.inProcess('addBulk takes 100,000 jobs, or 50,000 on Redis', async ({ queue }) => {
    const count = kind === 'redis' ? 50_000 : 100_000;
    const jobs = await queue.addBulk(numbered(count));
    assert.ok(jobs.every((job, index) => job.data === index));
    assert.equal(await queue.count('waiting'), count);
    assert.equal((await queue.getJobs('waiting', count - 1, count))[0].id, jobs.at(-1).id);
  });

  it('schedule takes a duration, "in …" or a Date', async ({ queue }) => {
    for (const when of [600_000, '10m', 'in 10 minutes', 'IN 10 Minutes']) {
      const job = await queue.schedule(when, 'later', {}, { priority: 2 });
      assertFields(job, { state: 'delayed', delayUntil: new Date(+job.createdAt + 600_000) });
      assert.equal(job.opts.priority, 2);
    }
    const date = new Date(Date.now() + HOUR);
    const { delayUntil } = await queue.schedule(date, 'later', {});
    assertBetween(+delayUntil, date - CLOCK_SLACK, +date + CLOCK_SLACK);
    assert.equal((await queue.schedule(new Date(0), 'overdue', {})).state, 'waiting');
  });

  it('options are kept as given, over the defaults', async ({ store, stored }) => {
    const queue = new Queue(QUEUE, { store, defaultJobOptions: { attempts: 3, delay: '1h' } });
    const job = await queue.add('a', {}, { attempts: 5, timeout: '5s', delay: undefined });
    assertFields(await stored(job), { state: 'delayed', opts: { attempts: 5, delay: '1h', timeout: '5s' } });
    const [bulk] = await queue.addBulk(named(['b']));
    assert.deepEqual(bulk.opts, { attempts: 3, delay: '1h' });
  });

  it('an options object is read afresh on each add', async ({ queue, stored }) => {
    const options = { priority: 1 };
    const first = await queue.add('a', {}, options);
    options.priority = 2;
    const second = await queue.add('b', {}, options);
    assert.deepEqual([first.opts, (await stored(second)).opts], [{ priority: 1 }, { priority: 2 }]);
  });

  it.inProcess('getJob gives a Job, or null', async ({ queue }) => {
    const { id } = await queue.add('a', {});
    assert.ok((await queue.getJob(id)) instanceof Job);
    assert.equal(await queue.getJob('unknown'), null);
  });

  it('getJobs pages with an exclusive end, 100 by default', async ({ queue }) => {
    await queue.addBulk(numbered(105));
    const page = async (...range) => (await queue.getJobs('waiting', ...range)).map((job) => job.data);
    assert.deepEqual(await page(), [...Array(100).keys()]);
    assert.deepEqual(await page(2, 4), [2, 3]);
    assert.deepEqual(await page(103, 500), [103, 104]);
    assert.deepEqual(await page(3, 3), []);
    assert.deepEqual(await page(200, 300), []);
  });

  it('getJobs lists unfinished jobs oldest first', async ({ queue }) => {
    await queue.add('old', {}, { priority: 5 });
    await queue.add('new', {}, { priority: 1, lifo: true });
    await queue.add('old', {}, { delay: '2h' });
    await queue.add('new', {}, { delay: '1h' });
    for (const state of ['waiting', 'delayed'])
      assert.deepEqual(names(await queue.getJobs(state)), ['old', 'new'], state);
  });

  it('getJobs lists finished jobs newest first', async ({ queue, work }) => {
    const jobs = await queue.addBulk(named(['ok 1', 'bad 1', 'ok 2', 'bad 2', 'ok 3']));
    work((job) => assert.match(job.name, /ok/));
    await Promise.all(jobs.map(ended));
    assert.deepEqual(names(await queue.getJobs('completed')), ['ok 3', 'ok 2', 'ok 1']);
    assert.deepEqual(names(await queue.getJobs('failed')), ['bad 2', 'bad 1']);
  });

  it('counts and lists all six states', async ({ queue, jobIn }) => {
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
    const states = ['completed', 'failed', 'active', 'waiting', 'delayed', 'waiting-children'];
    for (const state of states) await jobIn(state, QUEUE);
    assert.deepEqual(await queue.getJobCounts(), Object.fromEntries(states.map((state) => [state, 1])));
    for (const state of states) {
      assert.equal(await queue.count(state), 1);
      assert.deepEqual(names(await queue.getJobs(state)), [state]);
    }
  });
});

onEveryStore('Queue: events and closing', (it) => {
  it('emits its own changes, and not those of another Queue object', async ({ store, queue }) => {
    const seen = [];
    for (const name of ['waiting', 'delayed']) queue.events.on(name, (job) => seen.push([name, job]));
    for (const name of ['paused', 'resumed', 'drained']) queue.on(name, () => seen.push(name));
    await new Queue(QUEUE, { store }).add('foreign', {});
    const waiting = await queue.add('a', {}, { jobId: 'a' });
    await queue.add('duplicate', {}, { jobId: 'a' });
    const [delayed] = await queue.addBulk(named(['b'], { delay: HOUR }));
    await queue.pause();
    await queue.resume();
    await queue.drain();
    assert.deepEqual(seen, [
      ['waiting', waiting.toJSON()],
      ['delayed', delayed.toJSON()],
      'paused',
      'resumed',
      'drained',
    ]);
  });

  it('once and off stop listening', async ({ queue }) => {
    const seen = [];
    const listener = (job) => seen.push(`on ${job.name}`);
    queue.once('waiting', (job) => seen.push(`once ${job.name}`));
    queue.on('waiting', listener);
    await queue.add('a', {});
    await queue.add('b', {});
    queue.events.off('waiting', listener);
    await queue.add('c', {});
    assert.deepEqual(seen, ['once a', 'on a', 'on b']);
  });

  it('a listener that throws goes to error, and the add succeeds', async ({ queue }) => {
    const thrown = new Error('listener broke');
    const error = once(queue, 'error');
    queue.on('waiting', throwing(thrown));
    await queue.add('a', {});
    assert.equal(await error, thrown);
  });

  it('close waits for a read in flight', async ({ queue }) => {
    const { id } = await queue.add('a', {});
    const order = [];
    queue.getJob(id).then(() => order.push('read'));
    await queue.close();
    assert.deepEqual(order, ['read']);
  });

  it('close lets an add for a date go first, though its store has yet to connect', async () => {
    const store = new MemoryStore();
    const queue = new Queue(QUEUE, { store });
    const adding = queue.schedule(new Date(Date.now() + HOUR), 'a', {});
    await queue.close();
    assert.equal((await adding).state, 'delayed');
    await store.disconnect();
  });

  it('later calls fail after close, which leaves the store open', async ({ store, queue }) => {
    const inFlight = queue.add('a', {});
    await queue.close();
    await queue.close();
    const { id } = await inFlight;
    const calls = {
      add: ['a', {}],
      addBulk: [named(['a'])],
      now: ['a', {}],
      schedule: ['1h', 'a', {}],
      every: ['1h', 'a', {}],
      cron: ['0 * * * *', 'a', {}],
      getSchedules: [],
      removeSchedule: ['a'],
      getJob: [id],
      getJobs: ['waiting'],
      count: ['waiting'],
      getJobCounts: [],
      pause: [],
      resume: [],
      isPaused: [],
      drain: [],
      clean: ['completed', 0],
      retryJobs: [],
      promoteJobs: [],
      obliterate: [],
    };
    for (const [method, args] of Object.entries(calls)) {
      await assert.rejects(queue[method](...args), { code: 'closed', message: /closed/ }, method);
    }
    assert.throws(() => queue.observe(id), /closed/);
    assert.equal(await store.countJobs(QUEUE, 'waiting'), 1);
  });
});
