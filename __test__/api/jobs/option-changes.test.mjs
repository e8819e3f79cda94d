import assert from 'node:assert/strict';
import { badArgument, HOUR, named, names, onEveryStore } from '../../support/harness.mjs';

const hoursUntil = (date) => Math.round((date - Date.now()) / HOUR);
const node = (name, opts, children) => ({ name, queueName: 'jobs', data: {}, opts, children });

onEveryStore('changing a job', (it) => {
  it('updateOptions gives a running job more attempts', async ({ running }) => {
    const { job, reject, next } = await running();
    await job.updateOptions({ attempts: 2, meta: { by: 'ada' } });
    reject(new Error('once'));
    const { attemptsMade, meta } = (await next()).job;
    assert.deepEqual([attemptsMade, meta], [1, { by: 'ada' }]);
  });

  it('updateOptions moves a waiting job, and null removes an option', async ({ queue, runOrder }) => {
    const [low] = await queue.addBulk(named(['low'], { priority: 5 }));
    const [, last] = await queue.addBulk(named(['first', 'last']));
    await low.updateOptions({ priority: null });
    await last.updateOptions({ lifo: true });
    assert.deepEqual(await runOrder(3), ['last', 'first', 'low']);
  });

  it('updateOptions refuses bad values and fixed options, and changes nothing', async ({ queue, stored }) => {
    const job = await queue.add('job', {}, { attempts: 2 });
    await assert.rejects(
      job.updateOptions({ attempts: 3, jobId: 'x' }),
      badArgument(/jobId.*cannot be changed/),
    );
    await assert.rejects(job.updateOptions({ attempts: 3, priority: -1 }), badArgument(/priority/));
    await assert.rejects(job.updateOptions({ attempts: 3 }, { ifState: ['failed'] }), {
      code: 'invalid_job_state',
    });
    assert.equal((await stored(job)).opts.attempts, 2);
  });

  it('release returns a job to its place, with its attempts', async ({ queue, manual }) => {
    await queue.addBulk(named(['first', 'second']));
    const { next } = manual();
    const { job, resolve } = await next();
    await job.release();
    resolve();
    const again = (await next()).job;
    assert.deepEqual([again.name, again.attemptsMade], ['first', 0]);
  });

  it('clearLogs can keep the newest lines', async ({ queue, stored }) => {
    const job = await queue.add('job', {});
    for (const line of ['a', 'b', 'c']) await job.log(line);
    await job.clearLogs({ keep: 2 });
    assert.deepEqual((await stored(job)).logs, ['b', 'c']);
  });

  it('keepProgress carries progress into the next attempt', async ({ running }) => {
    const { job, reject, next } = await running({ attempts: 2, keepProgress: true });
    await job.updateProgress(40);
    reject(new Error('once'));
    assert.equal((await next()).job.progress, 40);
  });

  it('startAt delays a job until then, or for its delay if that is later', async ({ queue }) => {
    const startAt = new Date(Date.now() + 2 * HOUR);
    assert.deepEqual((await queue.add('job', {}, { startAt })).delayUntil, startAt);
    assert.equal(hoursUntil((await queue.add('job', {}, { startAt, delay: '5h' })).delayUntil), 5);
    assert.equal((await queue.add('job', {}, { startAt: new Date(0) })).state, 'waiting');
  });

  it('a lease can be renewed for another length of time', async ({ queue }) => {
    await queue.add('job', {});
    const [lease] = await queue.claim({ lockDuration: '1h' });
    await lease.renew('9h');
    assert.equal(hoursUntil(lease.until), 9);
  });
});

onEveryStore('options of flows', (it) => {
  it('delayAfterChildren counts the delay from the end of the last child', async (fixture) => {
    const { flows, queue, stored } = fixture;
    const { job } = await flows.add(
      node('parent', { delay: '1h', delayAfterChildren: true }, [node('child')]),
    );
    await fixture.clockPasses(job.createdAt);
    const [lease] = await queue.claim();
    await lease.complete();
    assert.ok((await stored(job)).delayUntil - (await stored(lease.job)).completedAt >= HOUR);
  });

  it("onFailure 'defer' lets a worker fail the parent, without running it", async ({ flows, work }) => {
    await flows.add(node('parent', { attempts: 3 }, [node('child', { onFailure: 'defer' })]));
    const [ran, failed] = [[], []];
    const worker = work((job) => {
      ran.push(job.name);
      throw new Error('no');
    });
    await new Promise((resolve) => worker.on('failed', ({ job }) => failed.push(job) === 2 && resolve()));
    assert.deepEqual(
      [ran, names(failed), failed[1].failedCode],
      [['child'], ['child', 'parent'], 'child_failed'],
    );
  });

  it('remove with detach lets the parent go on', async ({ flows, stateOf }) => {
    const { job, children } = await flows.add(node('parent', {}, [node('child')]));
    await children[0].job.remove({ detach: true });
    assert.equal(await stateOf(job), 'waiting');
  });

  it('remove with descendants takes all of them, or none if one is active', async ({ flows, queue }) => {
    const { job } = await flows.add(node('root', {}, [node('middle', {}, [node('leaf')]), node('other')]));
    const [lease] = await queue.claim();
    await assert.rejects(job.remove({ descendants: true }), { code: 'conflict' });
    assert.equal((await queue.countJobs()).count, 4);
    await lease.release();
    await job.remove({ descendants: true });
    assert.equal((await queue.countJobs()).count, 0);
  });

  it('getDependencies can include removed children', async ({ flows, queue }) => {
    const { job } = await flows.add(node('parent', {}, [node('child', { removeOnComplete: true })]));
    await (await queue.claim())[0].complete(7);
    assert.deepEqual(await job.getDependencies(), []);
    assert.equal((await job.getDependencies({ removed: true }))[0].returnvalue, 7);
  });
});
