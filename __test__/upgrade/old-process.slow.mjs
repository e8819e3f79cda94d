// A deploy: a process of the release that wrote format 1 is still connected when the store is upgraded.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FlowProducer, Worker } from '@conveyor/core';
import { BOUNDED, ended, numbered } from '../api/harness.mjs';
import { openQueue, runUntilAborted, statuses } from '../durable/helpers.mjs';
import { once, until } from '../support/signals.mjs';
import { eachSqlStore } from '../support/stores.mjs';
import { query, scalar, tablesSkip } from '../support/tables.mjs';
import { versionOf } from './format-1.mjs';
import { loadReleased } from './released.mjs';

const released = await loadReleased();

eachSqlStore('a format 1 process', ({ kind, place }) => {
  const it = (name, body) =>
    test(name, { ...BOUNDED, skip: tablesSkip(kind) }, async (t) => {
      const url = await place();
      const old = await released.startNode(t, url);
      assert.equal(await versionOf(url), 1);
      async function upgrade() {
        const opened = await openQueue(t, url);
        assert.equal(await versionOf(url), 2);
        return opened;
      }
      await body({ t, url, old, upgrade });
    });

  it('goes on adding and running plain jobs, through the upgrade and beside a new worker', async ({
    old,
    upgrade,
  }) => {
    await old.work(({ data }) => data, { concurrency: 5 });
    const adding = old.run(async ({ queue, told }) => {
      let [count, isOver] = [0, false];
      told('stop').then(() => (isOver = true));
      while (!isOver) await queue.add('old', count++);
      return count;
    });
    await old.take('completed', 20);
    const { store, queue } = await upgrade();
    await old.take('completed', old.all('completed').length + 20);

    const worker = new Worker('jobs', ({ data }) => data, { store, concurrency: 5 });
    await queue.addBulk(numbered(200));
    await once(worker, 'completed');
    old.tell('stop');
    const total = (await adding) + 200;
    await until(async () => (await queue.count('completed')) === total);
    for (const job of await queue.getJobs('completed', 0, total)) {
      assert.deepEqual([job.returnvalue, statuses(job)], [job.data, ['completed']]);
    }
    assert.equal(old.output, '');
  });

  it('runs a plain job that a new process added and waits for', async ({ old, upgrade }) => {
    const { queue } = await upgrade();
    await old.work(({ data }) => data * 2);
    assert.equal(await (await queue.add('double', 21)).waitUntilFinished(), 42);
  });

  it('adds in bulk, by id, as a flow and on a schedule', async ({ old, upgrade }) => {
    const { store, queue } = await upgrade();
    await old.run(async ({ store, queue, FlowProducer }) => {
      const job = (jobId) => ({ name: jobId, queueName: 'jobs', data: null, opts: { jobId } });
      await queue.addBulk(
        ['one', 'one', 'two'].map((jobId) => ({ name: jobId, data: null, opts: { jobId } })),
      );
      await new FlowProducer({ store }).add({ ...job('parent'), children: [job('child')] });
      await queue.every('1h', 'hourly', null);
    });
    new Worker('jobs', (job) => job.getChildrenValues(), { store });
    await until(async () => (await queue.count('completed')) === 5);
    assert.deepEqual((await queue.getJob('parent')).returnvalue, { child: {} });
  });

  /** Resolves once `old` is on its second run of the job `held`, which it finishes when it is told to. */
  async function holdJob(old) {
    await old.run(async ({ queue }) => void (await queue.add('held', null, { jobId: 'held', attempts: 2 })));
    await old.work(async (job, _signal, { report, told }) => {
      await job.log(`run ${job.attemptsMade}`);
      if (job.attemptsMade === 0) throw new Error('boom');
      report('holding');
      const result = await told('finish');
      await job.log('upgraded');
      return result;
    });
    await old.next('holding');
  }

  function assertFinishedWhole(job) {
    assert.deepEqual(job.logs, ['run 0', 'run 1', 'upgraded']);
    assert.deepEqual([job.returnvalue, statuses(job)], ['done', ['failed', 'completed']]);
  }

  it('finishes the job that it held, with its logs and attempts', async ({ old, upgrade }) => {
    await holdJob(old);
    const { queue } = await upgrade();
    old.tell('finish', 'done');
    await old.next('completed');
    assertFinishedWhole(await queue.getJob('held'));
  });

  it('finishes it also while a new process observes it', async ({ url, old, upgrade }) => {
    await holdJob(old);
    const { queue } = await upgrade();
    const outcome = ended(await queue.getJob('held'));
    // An observer writes to the row, which must not take it from its holder.
    await until(() => scalar(url, `SELECT count(*) FROM jobs WHERE details LIKE '%"watched"%'`));
    old.tell('finish', 'done');
    assertFinishedWhole(await outcome);
  });

  it('hears a cancel from a new process', async ({ old, upgrade }) => {
    const { queue } = await upgrade();
    await old.work(runUntilAborted);
    const job = await queue.add('unwanted', null);
    await old.next('active');
    await job.cancel();
    assert.equal(await old.next('aborted'), 'cancelled');
    assert.equal((await ended(job)).failedCode, 'cancelled');
  });

  it('shares the children of a flow with a new worker', async ({ old, upgrade }) => {
    const { store } = await upgrade();
    const children = numbered(300).map((job) => ({ ...job, queueName: 'jobs' }));
    await old.work(() => 'old', { concurrency: 5 });
    const { job } = await new FlowProducer({ store }).add({
      name: 'sum',
      queueName: 'sums',
      data: null,
      children,
    });
    await old.next('completed');
    new Worker('jobs', () => 'new', { store, concurrency: 5 });
    new Worker('sums', async (sum) => Object.keys(await sum.getChildrenValues()).length, { store });
    assert.equal(await job.waitUntilFinished(), 300);
  });

  it('says so, and changes nothing, when it meets a job that only format 2 can keep', async ({
    url,
    old,
    upgrade,
  }) => {
    const { store, queue } = await upgrade();
    const job = await queue.add('storied', 'the data');
    await job.log('a line');
    const rows = () => query(url, `SELECT * FROM jobs WHERE id = '${job.id}'`);
    const before = await rows();

    const cancelling = old.run(({ queue }, id) => queue.observe(id).cancel(), job.id);
    await assert.rejects(cancelling, { code: 'store_error', message: /damaged/ });
    await old.work(() => 'old');
    if (kind === 'postgres') assert.equal(await (await queue.add('plain', null)).waitUntilFinished(), 'old');
    else await until(() => /damaged/.test(old.output));
    await old.kill();
    assert.deepEqual(await rows(), before);

    new Worker('jobs', ({ data, logs }) => [data, logs], { store });
    assert.deepEqual(await job.waitUntilFinished(), ['the data', ['a line']]);
  });

  it('never runs a large job on anything but its data', async ({ old, upgrade }) => {
    const { store, queue } = await upgrade();
    const data = 'x'.repeat(1_000_000);
    const job = await queue.add('large', data);
    await old.work(({ data }) => data?.length);
    await until(() => /damaged/.test(old.output) || old.all('completed').length > 0);
    await old.kill();
    new Worker('jobs', ({ data }) => data.length, { store });
    assert.equal(await job.waitUntilFinished(), data.length);
  });

  it('is refused when it connects anew', async ({ t, url, upgrade }) => {
    await upgrade();
    await assert.rejects(released.startNode(t, url), { code: 'store_error', message: /newer/ });
  });
});
