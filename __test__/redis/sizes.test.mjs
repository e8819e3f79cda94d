import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, Worker } from '@conveyor/core';
import { BOUNDED } from '../api/harness.mjs';
import { jobsNamed, openQueue } from '../durable/helpers.mjs';
import { redisSkip } from '../support/redis.mjs';
import { ownRedis } from './support.mjs';

// Lua can hand a command about 8,000 arguments, and a script that fails half-way is not undone.
const MANY = 8200;
const many = (make) => Array.from({ length: MANY }, (_, nth) => make(nth));

describe('more at once than a Redis script can pass to a command', { skip: redisSkip }, () => {
  const server = ownRedis();
  const it = (title, body) =>
    test(title, { timeout: 3 * BOUNDED.timeout }, async (t) =>
      body(await openQueue(t, await server.newDatabase())),
    );

  it('jobs with ids and keys are added, and known when they come again', async ({ queue }) => {
    const jobs = jobsNamed('job', MANY, (nth) => ({ jobId: `${nth}`, deduplication: { key: `${nth}` } }));
    await queue.addBulk(jobs);
    assert.ok((await queue.addBulk(jobs)).every(({ deduplicated }) => deduplicated));
    assert.equal(await queue.count('waiting'), MANY);
  });

  it('children are added and cancelled with their parent', async ({ store, queue }) => {
    const job = { name: 'job', queueName: 'jobs', data: null };
    const flow = await new FlowProducer({ store }).add({ ...job, children: many(() => job) });
    await flow.job.cancel();
    assert.equal(await queue.count('cancelled'), MANY + 1);
  });

  it('steps are recorded and read back', async ({ store, queue }) => {
    const handler = (job) =>
      Promise.all(many((nth) => job.step('step', () => nth))).then(({ length }) => length);
    new Worker('jobs', handler, { store });
    const job = await queue.add('job', null);
    assert.equal(await job.waitUntilFinished(), MANY);
    assert.equal((await job.getSteps()).length, MANY);
  });
});
