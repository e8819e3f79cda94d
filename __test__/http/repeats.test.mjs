// A request that arrives twice, or late, must not act on something that its sender has not seen.
import assert from 'node:assert/strict';
import { onEveryStore } from '../support/harness.mjs';
import { overHttp, Q } from '../support/operations.mjs';
import { suspended } from '../support/workflows.mjs';

onEveryStore('a repeated request', (it) => {
  it('with ifStep answers one wait, and not the next of the same name', async (f) => {
    const { queue, work } = f;
    work(async (job) => [await job.waitFor('approval'), await job.waitFor('approval')]);
    const job = await queue.add('job', null, { jobId: 'one' });
    await suspended(queue, job);
    const { api } = await overHttp(f);
    const send = async (value, ifStep) =>
      (await api.post(`${Q}/jobs/one/messages`, { name: 'approval', value, ifStep })).status;
    const [first] = await job.getSteps();
    const statuses = await Promise.all([send('first', first.index), send('first', first.index)]);
    assert.deepEqual(statuses.sort(), [204, 409]);
    await suspended(queue, job, 2);
    assert.equal(await send('late', first.index), 409);
    assert.equal(await send('second', (await job.getSteps())[1].index), 204);
    assert.deepEqual(await job.waitUntilFinished(), ['first', 'second']);
  });

  it('with ifStep answers parallel waits newest first, each once', async (f) => {
    const worker = f.work((job) => Promise.all([job.waitFor('approval'), job.waitFor('approval')]));
    const job = await f.queue.add('job', null, { jobId: 'one' });
    await suspended(f.queue, job);
    await worker.pause();
    const { api } = await overHttp(f);
    const statuses = [];
    for (const ifStep of [0, 1, 1, 0, 0])
      statuses.push(
        (await api.post(`${Q}/jobs/one/messages`, { name: 'approval', value: ifStep, ifStep })).status,
      );
    assert.deepEqual(statuses, [409, 204, 409, 204, 409]);
    await worker.resume();
    assert.deepEqual(await job.waitUntilFinished(), [0, 1]);
  });

  it('with an Idempotency-Key runs a schedule once', async (f) => {
    await f.queue.cron('@yearly', 'report', {});
    const { api } = await overHttp(f);
    const run = async (key) =>
      (await api.call('POST', `${Q}/schedules/report/run`, { headers: { 'idempotency-key': key } })).body.id;
    const ids = [await run('a'), await run('a'), await run('b')];
    assert.deepEqual([ids[0] === ids[1], ids[0] === ids[2]], [true, false]);
    assert.equal(await f.queue.count('waiting'), 2);
  });
});
