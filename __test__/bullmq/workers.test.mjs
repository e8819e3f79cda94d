import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { Queue as NativeQueue, Worker as NativeWorker } from '@conveyor/core';
import { HOUR } from '../support/harness.mjs';
import { aborted, channel, deferred, until } from '../support/signals.mjs';
import { heard, onEveryStore } from './support.mjs';

const SANDBOXED = fileURLToPath(new URL('fixtures/sandboxed.cjs', import.meta.url));

onEveryStore('a BullMQ worker', (it) => {
  it("reports each attempt with BullMQ's arguments", async ({ queue, make }) => {
    const seen = [];
    const worker = make.worker(async (job) => {
      await job.updateProgress({ attempt: job.attemptsStarted });
      if (job.attemptsMade === 0) throw new Error('once');
      return 'sent';
    });
    worker.on('progress', (job, progress) => seen.push(['progress', job.id, progress]));
    worker.on('failed', (job, error, prev) => seen.push(['failed', job.attemptsMade, error.message, prev]));
    const completed = heard(worker, 'completed');
    await queue.add('mail', {}, { attempts: 2, unknownOption: true });
    const [job, result, prev] = await completed;
    assert.deepEqual(seen, [
      ['progress', '1', { attempt: 1 }],
      ['failed', 1, 'once', 'active'],
      ['progress', '1', { attempt: 2 }],
    ]);
    assert.deepEqual([job.attemptsMade, job.returnvalue, result, prev], [2, 'sent', 'sent', 'active']);
  });

  it('asks its backoff strategy, with the error', async ({ queue, make }) => {
    const backoffStrategy = (_made, _type, error) => (error.message === 'busy' ? HOUR : -1);
    const worker = make.worker((job) => Promise.reject(new Error(job.name)), {
      settings: { backoffStrategy },
    });
    const states = [];
    for (const name of ['busy', 'broken']) {
      const failed = heard(worker, 'failed');
      const job = await queue.add(name, {}, { attempts: 5, backoff: { type: 'custom' } });
      await failed;
      states.push(await job.getState());
    }
    assert.deepEqual(states, ['delayed', 'failed']);
  });

  it('leaves a parent waiting for its failed child, until a retry', async ({ queue, make }) => {
    let isBroken = true;
    const worker = make.worker(async (job) => {
      if (job.name === 'parent') return job.getChildrenValues();
      if (isBroken) throw new Error('broken');
      return 7;
    });
    const failed = heard(worker, 'failed');
    const children = [{ name: 'child', queueName: 'jobs' }];
    const { job } = await make.flows().add({ name: 'parent', queueName: 'jobs', children });
    const [child] = await failed;
    assert.equal(await job.getState(), 'waiting-children');
    isBroken = false;
    await child.retry();
    assert.deepEqual(await job.waitUntilFinished(), { [queue.toKey(child.id)]: 7 });
  });

  it('lets a processor add children and wait for them', async ({ queue, make, library }) => {
    make.worker(async (job, token) => {
      if (job.name === 'child') return 'part';
      if (job.data.hasAdded) return Object.values(await job.getChildrenValues());
      await queue.add('child', {}, { parent: { id: job.id, queue: job.queueQualifiedName } });
      await job.updateData({ hasAdded: true });
      if (await job.moveToWaitingChildren(token)) throw new library.WaitingChildrenError();
    });
    assert.deepEqual(await (await queue.add('parent', {})).waitUntilFinished(), ['part']);
  });

  it('puts a rate-limited job back, without ending a pause', async ({ queue, make, library }) => {
    const worker = make.worker(async () => {
      await queue.pause();
      await queue.rateLimit(1);
      throw new library.RateLimitError();
    });
    const job = await queue.add('job', {});
    await heard(queue, 'paused');
    await worker.pause();
    const stored = await queue.getJob(job.id);
    assert.deepEqual(
      [await stored.getState(), stored.attemptsMade, await queue.isPaused()],
      ['waiting', 0, true],
    );
  });

  it('waits for its jobs when it is closed', async ({ queue, make }) => {
    const [started, finish] = [deferred(), deferred()];
    const worker = make.worker(() => {
      started.resolve();
      return finish.promise;
    });
    const job = await queue.add('job', {});
    await started.promise;
    const closed = worker.close();
    finish.resolve();
    await closed;
    assert.equal(await job.getState(), 'completed');
  });

  it('counts a processor that has ended its own job and goes on', async ({ queue, make }) => {
    const [ended, finish, order] = [deferred(), deferred(), []];
    const worker = make.worker(async (job, token) => {
      order.push(`${job.name} starts`);
      if (job.name === 'first') {
        await job.moveToFailed(new Error('early'), token);
        ended.resolve();
        await finish.promise;
      }
      order.push(`${job.name} ends`);
    });
    const [, second] = await queue.addBulk(['first', 'second'].map((name) => ({ name, data: {} })));
    await ended.promise;
    await until(() => second.isActive());
    const closed = worker.close().then(() => order.push('closed'));
    finish.resolve();
    await closed;
    assert.deepEqual(order, ['first starts', 'first ends', 'second starts', 'second ends', 'closed']);
  });

  it('gives a parent the result of a child that existed already, and was removed', async ({
    queue,
    make,
  }) => {
    const child = { name: 'child', queueName: 'jobs', opts: { jobId: 'kid', removeOnComplete: true } };
    await queue.add('child', {}, child.opts);
    const { job } = await make.flows().add({ name: 'parent', queueName: 'jobs', children: [child] });
    make.worker(async (each) => (each.name === 'child' ? 7 : each.getChildrenValues()));
    assert.deepEqual(await job.waitUntilFinished(), { [queue.toKey('kid')]: 7 });
  });

  it('still reports completions after removeAllListeners', async ({ queue, make }) => {
    const completed = heard(make.worker(async () => 1).removeAllListeners(), 'completed');
    await queue.add('job', {});
    assert.equal((await completed)[1], 1);
  });

  it('ends a job that another worker took by hand, given the token', async ({ queue, make }) => {
    await queue.add('job', {});
    const taken = await make.worker(null).getNextJob('mine');
    await make.close();
    const job = await make.queue().getJob(taken.id);
    assert.deepEqual([await job.extendLock('other', HOUR), await job.extendLock('mine', HOUR)], [0, 1]);
    await assert.rejects(job.moveToCompleted('wrong', 'other'), { code: -6 });
    await job.moveToCompleted('right', 'mine');
    assert.equal(await job.waitUntilFinished(), 'right');
  });

  it('runs a processor file in a child process', async ({ queue, make }) => {
    const worker = make.worker(SANDBOXED);
    const [progress, errors] = [heard(worker, 'progress'), []];
    worker.on('error', (error) => errors.push(error));
    const job = await queue.add('double', { n: 21 });
    const { pid, doubled } = await job.waitUntilFinished();
    assert.deepEqual([pid === process.pid, doubled, (await progress)[1]], [false, 42, { half: true }]);
    assert.deepEqual(await queue.getJobLogs(job.id), { logs: ['working'], count: 1 });
    await assert.rejects((await queue.add('refuse', {}, { attempts: 9 })).waitUntilFinished(), /refused/);
    await assert.rejects((await queue.add('exit', {})).waitUntilFinished(), /3/);
    const later = await queue.add('later', {});
    await until(() => later.isDelayed());
    await worker.close();
    assert.deepEqual(errors, []);
  });
});

onEveryStore('BullMQ jobs as ordinary jobs', (it) => {
  it("a cancel from elsewhere aborts the processor's signal", async ({ queue, make, store }) => {
    const signals = channel();
    const worker = make.worker((_job, _token, signal) => {
      signals.put(signal);
      return aborted(signal);
    });
    const failed = heard(worker, 'failed');
    const { id } = await queue.add('job', {}, { attempts: 3 });
    const signal = await signals.take();
    await new NativeQueue('jobs', { store }).observe(id).cancel();
    await Promise.all([aborted(signal), failed]);
    assert.equal(await queue.getJobState(id), 'failed');
  });

  it('a processor takes steps, waits and writes output', async ({ queue, make }) => {
    let charges = 0;
    make.worker(async ({ conveyor }) => {
      await conveyor.step('charge', () => ++charges);
      await conveyor.write('charged');
      return conveyor.waitFor('approval');
    });
    const job = await queue.add('order', {});
    for await (const { value } of job.conveyor.observe().output())
      if (value === 'charged') await job.conveyor.send('approval', 'yes');
    assert.deepEqual([await job.waitUntilFinished(), charges], ['yes', 1]);
  });

  it('each kind of worker runs the jobs of the other', async ({ queue, make, store }) => {
    const native = new NativeWorker('jobs', (job) => job.attemptsMade || Promise.reject(new Error('no')), {
      store,
    });
    assert.equal(await (await queue.add('job', {}, { attempts: 2 })).waitUntilFinished(), 1);
    await native.close();
    make.worker(async (job) => job.attemptsMade || Promise.reject(new Error('no')));
    assert.equal(await (await queue.conveyor.add('job', {}, { attempts: 2 })).waitUntilFinished(), 1);
  });
});

onEveryStore('QueueEvents', (it) => {
  it('gives a result that is too large for the log', async ({ queue, make }) => {
    const completed = heard(await make.events(), 'completed');
    make.worker(async () => 'x'.repeat(100_000));
    await queue.add('job', {}, { removeOnComplete: true });
    assert.equal((await completed)[0].returnvalue.length, 100_000);
  });

  it('goes on from lastEventId', async ({ queue, make }) => {
    const added = heard(await make.events(), 'added');
    await queue.addBulk(['first', 'second'].map((name) => ({ name, data: {} })));
    const [, lastEventId] = await added;
    const later = await make.events('jobs', { lastEventId, autorun: false });
    void later.run();
    assert.equal((await heard(later, 'added'))[0].name, 'second');
  });
});
