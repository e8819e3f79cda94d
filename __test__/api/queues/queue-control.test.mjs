import assert from 'node:assert/strict';
import { ConveyorError, JobCancelledError, Queue } from '@conveyor/core';
import {
  ended,
  HOUR,
  NO_JOBS,
  named,
  names,
  numbered,
  onEveryStoreAndClient,
  QUEUE,
  throwing,
} from '../../support/harness.mjs';
import { aborted } from '../../support/signals.mjs';

onEveryStoreAndClient('Queue: pausing', (it) => {
  it('pause is stored, and holds jobs until resume', async ({ store, queue, work, stateOf }) => {
    const twin = new Queue(QUEUE, { store });
    assert.equal(await twin.isPaused(), false);
    await queue.pause();
    await queue.pause();
    assert.equal(await twin.isPaused(), true);
    work(() => 'ran');
    const job = await queue.add('held', {});

    work(() => {}, { queueName: 'other' });
    await ended(await new Queue('other', { store }).add('unaffected', {}));
    assert.equal(await stateOf(job), 'waiting');

    await twin.resume();
    assert.equal(await job.waitUntilFinished(), 'ran');
    assert.equal(await queue.isPaused(), false);
  });

  it('pause lets the running job finish', async ({ queue, running, stateOf }) => {
    const { added, resolve } = await running();
    const held = await queue.add('held', {});
    await queue.pause();
    resolve('done');
    assert.equal(await added.waitUntilFinished(), 'done');
    assert.equal(await stateOf(held), 'waiting');
  });

  it('pausing a name holds its jobs however they come to wait', async ({ queue, runOrder }) => {
    await queue.add('held', 'before');
    const delayed = await queue.add('held', 'promoted', { delay: HOUR });
    const retried = await queue.add('held', 'retried');
    await retried.moveToFailed(new Error('boom'));
    await queue.pause({ jobName: 'held' });
    await queue.add('held', 'after');
    await delayed.promote();
    await retried.retry();
    await queue.add('free', {});

    assert.deepEqual([await queue.isPaused(), await queue.isPaused({ jobName: 'held' })], [false, true]);
    assert.deepEqual(await runOrder(1), ['free']);
    assert.equal(await queue.count('waiting'), 4);
    assert.equal((await queue.getJobs('waiting')).length, 4);
  });

  it('resuming a name wakes an idle worker, and keeps the order', async ({ queue, work }) => {
    await queue.pause({ jobName: 'numbered' });
    const jobs = await queue.addBulk(numbered(3));
    const order = [];
    work((job) => order.push(job.data));
    await ended(await queue.add('free', 'free'));
    await queue.resume({ jobName: 'numbered' });
    await Promise.all(jobs.map(ended));
    assert.deepEqual(order, ['free', 0, 1, 2]);
  });

  it('a paused name stays paused when the queue resumes', async ({ queue, runOrder }) => {
    await queue.addBulk(named(['held', 'free']));
    await queue.pause({ jobName: 'held' });
    await queue.pause();
    await queue.resume();
    assert.deepEqual(await runOrder(1), ['free']);
  });

  it('a job that fails while its name is paused is not retried yet', async ({ queue, running }) => {
    const { reject, next } = await running({ attempts: 2 });
    await queue.pause({ jobName: 'running' });
    await queue.add('free', {}, { priority: 1 });
    reject(new Error('boom'));
    assert.equal((await next()).job.name, 'free');
  });
});

onEveryStoreAndClient('Queue: bulk changes', (it) => {
  it('drain removes waiting and delayed jobs only', async ({ queue, jobIn, stateOf }) => {
    for (const state of ['completed', 'failed', 'active', 'waiting', 'delayed', 'waiting-children'])
      await jobIn(state, QUEUE);
    const elsewhere = await jobIn('waiting');
    await queue.pause({ jobName: 'waiting' });
    await queue.drain();
    assert.deepEqual(await queue.getJobCounts(), {
      ...NO_JOBS,
      completed: 1,
      failed: 1,
      active: 1,
      'waiting-children': 1,
    });
    assert.equal(await stateOf(elsewhere), 'waiting');
  });

  it('clean removes jobs of one state that are old enough', async ({ clockPasses, queue, jobIn, stored }) => {
    await jobIn('completed', QUEUE);
    await clockPasses((await stored(await jobIn('failed', QUEUE))).failedAt);
    assert.equal(await queue.clean('completed', '1h'), 0);
    assert.equal(await queue.clean('completed', 0), 1);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, failed: 1 });
    assert.equal(await queue.clean('failed', 0), 1);

    await clockPasses((await queue.add('waiting', {})).createdAt);
    assert.equal(await queue.clean('waiting', '1h'), 0);
    assert.equal(await queue.clean('waiting', 0), 1);
  });

  it('retryJobs retries failed jobs, but not cancelled ones', async ({ queue, jobIn }) => {
    for (const state of ['completed', 'failed', 'cancelled']) await jobIn(state, QUEUE);
    assert.equal(await queue.retryJobs(), 1);
    assert.deepEqual(names(await queue.getJobs('waiting')), ['failed']);
    assert.equal(await queue.retryJobs({ state: 'completed' }), 1);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 2, failed: 1 });
  });

  it.inProcess(
    'retryJobs retries each job once, though a worker keeps failing them',
    async ({ queue, work }) => {
      const jobs = await queue.addBulk(numbered(1500));
      work(throwing(new Error('boom')), { concurrency: 200 });
      await Promise.all(jobs.map(ended));
      assert.equal(await queue.retryJobs(), 1500);
    },
  );

  it('promoteJobs makes every delayed job runnable', async ({ queue, work }) => {
    work(() => 'ran');
    const jobs = await queue.addBulk(numbered(2, { delay: HOUR }));
    assert.equal(await queue.promoteJobs(), 2);
    assert.deepEqual(await Promise.all(jobs.map((job) => job.waitUntilFinished())), ['ran', 'ran']);
    assert.equal(await queue.promoteJobs(), 0);
  });

  it('bulk changes reach every job of a long queue', async ({ queue }) => {
    await queue.addBulk(numbered(2500, { delay: HOUR }));
    assert.equal(await queue.promoteJobs(), 2500);
    await queue.drain();
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
  });

  it('obliterate removes jobs, schedules and pauses', async ({ queue, jobIn, stateOf }) => {
    for (const state of ['completed', 'failed', 'waiting', 'delayed', 'waiting-children'])
      await jobIn(state, QUEUE);
    const elsewhere = await jobIn('waiting');
    await queue.every('1h', 'tick', {});
    await queue.pause();
    await queue.obliterate();
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
    assert.deepEqual(await queue.getSchedules(), []);
    assert.equal(await queue.isPaused(), false);
    assert.equal(await stateOf(elsewhere), 'waiting');
  });

  it('obliterate refuses while a job is active, unless forced', async ({ queue, running }) => {
    const { worker, signal, resolve } = await running();
    await queue.add('waiting', {});
    await assert.rejects(
      queue.obliterate(),
      (error) => error instanceof ConveyorError && /active/.test(error.message),
    );
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, active: 1, waiting: 1 });

    await queue.obliterate({ force: true });
    await aborted(signal);
    resolve('too late');
    await worker.close();
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
  });

  const removals = {
    remove: (_, job) => job.remove(),
    drain: (queue) => queue.drain(),
    clean: (queue) => queue.clean('waiting', 0),
    obliterate: (queue) => queue.obliterate(),
  };
  for (const [name, remove] of Object.entries(removals)) {
    it(`${name} settles whoever waits for the job`, async ({ clockPasses, queue }) => {
      const job = await queue.add('a', {});
      const waiter = assert.rejects(job.waitUntilFinished(), JobCancelledError);
      await clockPasses(job.createdAt);
      await remove(queue, job);
      await waiter;
      assert.equal(await queue.getJob(job.id), null);
    });
  }
});
