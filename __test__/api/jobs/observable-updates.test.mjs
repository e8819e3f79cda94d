import assert from 'node:assert/strict';
import { JobNotFoundError } from '@conveyor/core';
import {
  assertFields,
  ended,
  NO_JOBS,
  numbered,
  onEveryStoreAndClient,
  record,
  throwing,
} from '../../support/harness.mjs';

async function updatesOf(observable) {
  const updates = [];
  for await (const { job, ...update } of observable) updates.push({ ...update, state: job.state });
  return updates;
}

onEveryStoreAndClient('JobObservable: updates', (it) => {
  it.inProcess('an observer subscribed straight after add misses nothing', async ({ queue, work }) => {
    work(
      (job) => {
        for (const progress of [0, 10, 10, 100]) job.updateProgress(progress);
      },
      { concurrency: 5 },
    );
    const addAndObserve = async () => {
      const observer = record((await queue.add('instant', {}, { removeOnComplete: true })).observe());
      await observer.outcome;
      assert.deepEqual(observer.seen, ['active', '0%', '10%', '10%', '100%', 'completed']);
    };
    for (let round = 0; round < 30; round++) await addAndObserve();
    await Promise.all(Array.from({ length: 100 }, addAndObserve));
  });

  it.inProcess(
    'the code that awaits an add goes first, however deeply the call is wrapped',
    async ({ queue, work }) => {
      const known = new Set();
      work((job) => known.has(job.id));
      const wrapped = async (depth) => (depth === 0 ? queue.add('a', {}) : wrapped(depth - 1));
      for (let round = 0; round < 5; round++) {
        const job = await wrapped(300);
        known.add(job.id);
        assert.equal(await job.waitUntilFinished(), true);
      }
    },
  );

  it.inProcess('observers subscribed straight after addBulk miss nothing', async ({ queue, work }) => {
    work((job) => job.updateProgress(50), { concurrency: 50 });
    const observers = (await queue.addBulk(numbered(200))).map((job) => record(job.observe()));
    for (const { outcome, seen } of observers) {
      await outcome;
      assert.deepEqual(seen, ['active', '50%', 'completed']);
    }
  });

  for (const backoff of [undefined, { type: 'fixed', delay: 5 }]) {
    it.inProcess(
      `each attempt is announced, and only the last failure, ${backoff ? 'with' : 'without'} backoff`,
      async ({ queue, work }) => {
        work((job) => job.updateProgress(30).then(throwing(new Error(`attempt ${job.attemptsMade + 1}`))));
        const observer = record((await queue.add('a', {}, { attempts: 3, backoff })).observe());
        assert.equal((await observer.outcome).detail, 'attempt 3');
        assert.deepEqual(observer.seen, [
          'active',
          '30%',
          'waiting',
          'active',
          '30%',
          'waiting',
          'active',
          '30%',
          'failed',
        ]);
      },
    );
  }

  it.inProcess('a postponed job gives onWaiting', async ({ queue, work }) => {
    work((job) => (job.attemptLogs.length === 1 ? job.postpone(5) : 'done'));
    const observer = record((await queue.add('a', {})).observe());
    await observer.outcome;
    assert.deepEqual(observer.seen, ['active', 'waiting', 'active', 'completed']);
  });

  it('changes to a job that has not run announce nothing', async ({ queue }) => {
    const job = await queue.add('a', {}, { delay: '1h' });
    const observer = record(job.observe());
    await job.updateData('new');
    await job.log('line');
    await job.promote();
    await job.cancel();
    await observer.outcome;
    assert.deepEqual(observer.seen, ['cancelled']);
  });

  it.inProcess('whoever joins an active job gets onActive, then its progress so far', async ({ running }) => {
    const { added, job, resolve } = await running();
    const observable = added.observe();
    const early = record(observable);
    await early.sees('active');
    await job.updateProgress(10);
    await job.log('no update');
    await job.updateProgress(20);
    await early.sees('20%');
    const joiners = [record(observable), record(added.observe())];
    await Promise.all(joiners.map(({ sees }) => sees('20%')));
    resolve();
    await Promise.all([early, ...joiners].map(({ outcome }) => outcome));
    assert.deepEqual(early.seen, ['active', '10%', '20%', 'completed']);
    for (const { seen } of joiners) assert.deepEqual(seen, ['active', '20%', 'completed']);
  });

  it.inProcess('observers that join in mid-stream see progress in order', async ({ queue, work }) => {
    const observers = [];
    work(async (job) => {
      for (let progress = 1; progress <= 30; progress++) {
        observers.push(record(job.observe()));
        const written = job.updateProgress(progress);
        if (progress % 3 === 0) await written;
      }
    });
    await ended(await queue.add('a', {}));
    for (const { outcome, seen } of observers) {
      await outcome;
      const progress = seen.filter((entry) => entry.endsWith('%'));
      assert.deepEqual(
        progress,
        [...new Set(progress)].sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10)),
      );
      assert.match(seen.join(' '), /^(active (\d+% )+)?completed$/);
    }
  });

  it.inProcess('iteration yields each update until the end', async ({ queue, work }) => {
    work(async (job) => {
      if (job.attemptsMade === 0) throw new Error('once more');
      await job.updateProgress(60);
      return 'done';
    });
    assert.deepEqual(await updatesOf((await queue.add('a', {}, { attempts: 2 })).observe()), [
      { type: 'active', state: 'active' },
      { type: 'waiting', state: 'waiting' },
      { type: 'active', state: 'active' },
      { type: 'progress', state: 'active', progress: 60 },
      { type: 'completed', state: 'completed', result: 'done' },
    ]);
  });

  it('iteration yields a failure or a cancellation, and does not throw', async ({ jobIn }) => {
    assert.deepEqual(await updatesOf((await jobIn('failed')).observe()), [
      { type: 'failed', state: 'failed', error: 'boom' },
    ]);
    assert.deepEqual(await updatesOf((await jobIn('cancelled')).observe()), [
      { type: 'cancelled', state: 'failed' },
    ]);
  });

  it.inProcess('a slow iterator still gets the outcome, last', async ({ running }) => {
    const { added, job, resolve } = await running();
    const types = [];
    for await (const { type } of added.observe()) {
      if (types.push(type) > 1) continue;
      for (let step = 1; step <= 5000; step++) job.updateProgress(step / 50);
      resolve();
      await ended(added);
    }
    assert.match(types.join(' '), /^active (progress )+completed$/);
  });

  it.inProcess('leaving a loop harms no other observer, and dispose ends a loop', async ({ running }) => {
    const { added, job } = await running();
    const observable = added.observe();
    const bystander = record(observable);
    for await (const _ of observable) break;
    const loop = updatesOf(observable);
    await job.updateProgress(10);
    await bystander.sees('10%');
    observable.dispose();
    assert.ok((await loop).every(({ state }) => state === 'active'));
  });
});

onEveryStoreAndClient('JobObservable: jobs that are gone', (it) => {
  it('a job removed on completion gives its result at once and later', async ({
    clockPasses,
    queue,
    work,
  }) => {
    work(() => 'result');
    const job = await queue.add('instant', 'data', { removeOnComplete: true });
    assert.equal(await job.waitUntilFinished(), 'result');
    await clockPasses(+(await ended(job)).completedAt + 100);
    assert.equal(await job.waitUntilFinished(), 'result');
    assertFields(await ended(job), { state: 'completed', data: 'data', returnvalue: 'result' });
  });

  it('a job removed on failure gives its error or its cancellation', async ({ queue }) => {
    const [failed, cancelled] = await queue.addBulk(numbered(2, { removeOnFail: true }));
    await failed.moveToFailed(new Error('boom'));
    await cancelled.cancel();
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
    assertFields(await record(failed.observe()).outcome, { type: 'failed', detail: 'boom' });
    assert.equal((await record(cancelled.observe()).outcome).type, 'cancelled');
  });

  it('to everything else it is gone, and its id is free', async ({ queue, work }) => {
    const options = { jobId: 'reused', removeOnComplete: true };
    work((job) => job.data);
    for (const data of ['first', 'second', 'third']) {
      const job = await queue.add('a', data, options);
      assert.equal(job.deduplicated, false);
      assert.equal(await job.waitUntilFinished(), data);
      assert.equal(await queue.getJob('reused'), null);
      await assert.rejects(job.retry(), JobNotFoundError);
    }
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
    assert.deepEqual(await queue.getJobs('completed'), []);
    assert.equal(await queue.retryJobs({ state: 'completed' }), 0);
    assert.equal(await queue.clean('completed', 0), 0);
  });

  it('a job removed before it finished gives onCancelled', async ({ jobIn }) => {
    for (const state of ['waiting', 'delayed', 'waiting-children', 'active']) {
      const job = await jobIn(state);
      const { outcome } = record(job.observe());
      await job.remove();
      assert.equal((await outcome).type, 'cancelled', state);
    }
  });

  it('for an unknown id, cancel does nothing and iteration rejects', async ({ queue, work }) => {
    const observable = queue.observe('unknown');
    await observable.cancel();
    await assert.rejects(updatesOf(observable), { constructor: JobNotFoundError, code: 'job_not_found' });
    work(() => 'ran');
    assert.equal(await (await queue.add('a', {}, { jobId: 'unknown' })).waitUntilFinished(), 'ran');
  });

  it.inProcess('an observer of an unknown id is told so, and stays for the job', async ({ queue, work }) => {
    const observable = queue.observe('later');
    const first = record(observable);
    await first.sees('not found');
    const second = record(observable);
    await second.sees('not found');
    work(() => {});
    await queue.add('a', {}, { jobId: 'later' });
    await Promise.all([first.outcome, second.outcome]);
    for (const { seen } of [first, second]) assert.deepEqual(seen, ['not found', 'active', 'completed']);
  });
});
