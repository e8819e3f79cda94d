import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Queue, Worker } from '@conveyor/core';
import { timed } from '../../support/control.mjs';
import { openQueue } from '../../support/durable.mjs';
import {
  assertBetween,
  assertFields,
  BOUNDED,
  HOUR,
  numbered,
  onEveryStoreAndClient,
} from '../../support/harness.mjs';
import { failAsTold, MINUTE, overHttp, Q, runAll, sum } from '../../support/operations.mjs';
import { startNode } from '../../support/processes.mjs';
import { collect, until } from '../../support/signals.mjs';
import { eachDurableStore } from '../../support/stores.mjs';
import { DAY, NEW_YEAR } from '../../support/workflows.mjs';

const NONE = { added: 0, completed: 0, failed: 0, cancelled: 0, retried: 0 };
const NO_TIMES = { p50: null, p95: null };

const totalOf = (steps) => Object.fromEntries(Object.keys(NONE).map((key) => [key, sum(steps, key)]));
const totals = async (queue, range) => totalOf(await queue.getHistory({ since: '1h', ...range }));
const afterStart = (milliseconds) => new Date(+NEW_YEAR + milliseconds);

onEveryStoreAndClient('getHistory', (it) => {
  it('counts each kind of event, although no job is kept', async (f) => {
    const queue = new Queue('jobs', {
      store: f.store,
      defaultJobOptions: { removeOnComplete: true, removeOnFail: true },
    });
    assert.deepEqual(await totals(queue), NONE);
    await (await queue.add('unwanted', null)).cancel();
    await queue.addBulk(numbered(4));
    for (const _ of ['first', 'duplicate'])
      await queue.add('doomed', { error: 'boom' }, { attempts: 3, jobId: 'doomed' });
    await new Queue('other', { store: f.store }).add('elsewhere', null);
    await runAll(f, 5, failAsTold);
    assert.deepEqual((await queue.findJobs()).jobs, []);

    const expected = { added: 6, completed: 4, failed: 1, cancelled: 1, retried: 2 };
    for (const step of [undefined, '5m', '1h', '1 day'])
      assert.deepEqual(await totals(queue, { step }), expected, step);
    assert.deepEqual(await totals(queue, { until: '30m' }), NONE);

    const { get } = await overHttp(f);
    const { steps } = await get(`${Q}/history?since=1h&step=10m`);
    assert.deepEqual(totalOf(steps), expected);
    assert.equal(Date.parse(steps[1].at) - Date.parse(steps[0].at), 10 * MINUTE);
    assert.deepEqual(steps[0], { at: steps[0].at, ...NONE, waitMs: NO_TIMES, runMs: NO_TIMES });
    assert.deepEqual((await get(`${Q}/overview`)).recent, expected);
  });

  it("counts a flow's jobs in their own queues, and a stopped run as cancelled", async (f) => {
    const { job, resolve } = await f.running();
    await (await f.queue.getJob(job.id)).cancel();
    resolve();
    await until(() => f.queue.count('cancelled'));
    const children = numbered(2).map((child) => ({ ...child, queueName: 'parts' }));
    const flow = await f.flows.add({ name: 'whole', queueName: 'wholes', data: null, children });
    await flow.children[0].job.moveToFailed(new Error('boom'));
    const of = (name) => totals(new Queue(name, { store: f.store }));
    assert.deepEqual(await of('jobs'), { ...NONE, added: 1, cancelled: 1 });
    assert.deepEqual(await of('parts'), { ...NONE, added: 2, failed: 1 });
    assert.deepEqual(await of('wholes'), { ...NONE, added: 1, failed: 1 });
  });

  it('goes with obliterate, written or not', async (f) => {
    const { queue, store } = f;
    const other = new Queue('other', { store });
    await Promise.all([queue.add('job', { error: 'boom' }), other.add('job', null)]);
    await runAll(f, 1, failAsTold);
    assert.equal((await totals(queue)).failed, 1);
    await queue.add('job', null);
    await queue.obliterate();
    assert.deepEqual([await totals(queue), await totals(queue, { step: '1h' })], [NONE, NONE]);
    assert.deepEqual(await queue.getFailures(), []);
    assert.equal((await totals(other)).added, 1);
  });
});

eachDurableStore('the history of several nodes', ({ place }) => {
  test('adds up, when they write at once and after they have gone', BOUNDED, async (t) => {
    const url = await place();
    const nodes = [await openQueue(t, url), await openQueue(t, url), await openQueue(t, url)];
    for (const { store, queue } of nodes) {
      await queue.addBulk([...numbered(5), { name: 'job', data: { error: 'boom' } }]);
      await runAll({ work: (handler) => new Worker('jobs', handler, { store }) }, 6, failAsTold);
    }
    await Promise.all(nodes.map(({ store }) => store.disconnect()));

    const { queue } = await openQueue(t, url);
    const expected = { ...NONE, added: 18, completed: 15, failed: 3 };
    assert.deepEqual([await totals(queue), await totals(queue, { step: '1h' })], [expected, expected]);
    const [failure, ...rest] = await queue.getFailures();
    assert.deepEqual([failure.error, failure.count, rest], ['boom', 3, []]);
  });

  test('is written unasked, and outlives a SIGKILL', BOUNDED, async (t) => {
    const url = await place();
    const [{ queue }, node] = await Promise.all([openQueue(t, url), startNode(t, url)]);
    await node.run(async ({ queue }) => void (await queue.add('job', null)));
    await until(async () => (await totals(queue)).added === 1);
    await node.kill();
    assert.deepEqual(await totals(queue), { ...NONE, added: 1 });
  });
});

describe('history, as time passes', () => {
  timed(
    'puts each event in its own minute, with the empty ones between',
    async ({ clock, queue, record }) => {
      record();
      await queue.add('job', null, { delay: 3 * MINUTE });
      await clock.advance(MINUTE - 1);
      await queue.add('job', null);
      await clock.advance(1);
      await queue.addBulk(numbered(2));
      await clock.advance(3.5 * MINUTE);

      const rows = async (range) =>
        (await queue.getHistory(range)).map(({ at, added, completed }) => [
          (at - NEW_YEAR) / MINUTE,
          added,
          completed,
        ]);
      assert.deepEqual(await rows({ since: NEW_YEAR }), [
        [0, 2, 1],
        [1, 2, 2],
        [2, 0, 0],
        [3, 0, 1],
        [4, 0, 0],
      ]);
      assert.deepEqual(await rows({ since: afterStart(MINUTE), until: afterStart(2 * MINUTE) }), [[1, 2, 2]]);
      assert.deepEqual(await rows({ since: afterStart(MINUTE), until: afterStart(DAY), step: '2m' }), [
        [0, 4, 3],
        [2, 0, 1],
        [4, 0, 0],
      ]);
      assert.deepEqual(await rows({ since: afterStart(DAY) }), []);
    },
  );

  timed('keeps minutes for two days and hours for thirty', async ({ clock, queue }) => {
    const stepOf = async (since) => {
      const [first, second] = await queue.getHistory({ since });
      return second.at - first.at;
    };
    const added = async (step) => (await totals(queue, { since: 0, step })).added;
    await queue.add('job', null);
    await clock.advance(2 * DAY - HOUR);
    assert.deepEqual([await added('1m'), await added('90m'), await added('1h')], [1, 1, 1]);
    assert.deepEqual([await stepOf('47h'), await stepOf('49h')], [MINUTE, HOUR]);
    await clock.advance(3 * HOUR);
    assert.deepEqual([await added('1m'), await added('1h')], [0, 1]);
    await clock.advance(27 * DAY);
    assert.deepEqual([await added('1h'), await added('1 day')], [1, 1]);
    await clock.advance(2 * DAY);
    assert.deepEqual([await added('1h'), await added('1 day')], [0, 0]);
    assertBetween((await queue.getHistory({ since: 0 })).length, 30 * 24, 30 * 24 + 2);
  });

  timed('gives the percentiles of waits and runs, over all of a step', async ({ clock, queue, work }) => {
    // Job n waits from 0, and the one before it runs for 10 s. So the waits are 0, 10, … 990 s.
    await queue.addBulk(numbered(100));
    let finish;
    const worker = work(() => new Promise((resolve) => (finish = resolve)));
    for (let nth = 0; nth < 100; nth++) {
      await until(() => finish);
      await clock.advance(10_000, { patience: 0 });
      const [completed, end] = [collect(worker, 'completed', 1), finish];
      finish = null;
      end();
      await completed;
    }
    for (const step of ['30m', '1h']) {
      const [{ waitMs, runMs, completed }] = await queue.getHistory({ since: NEW_YEAR, step });
      assert.equal(completed, 100);
      for (const [actual, exact] of [
        [waitMs.p50, 495_000],
        [waitMs.p95, 945_000],
        [runMs.p50, 10_000],
        [runMs.p95, 10_000],
      ]) {
        assertBetween(actual, 0.92 * exact, 1.08 * exact);
      }
    }
  });

  timed('counts neither a delay as a wait, nor a sleep as a retry', async ({ clock, queue, work }) => {
    work((job) => job.sleep('nap', '10m'));
    await queue.add('job', null, { delay: '10m' });
    await clock.advance('30m');
    const [step] = await queue.getHistory({ since: NEW_YEAR, step: '1h' });
    assertFields(step, { ...NONE, added: 1, completed: 1, waitMs: { p50: 0, p95: 0 } });
  });

  timed("counts a schedule's runs", async ({ clock, queue, record }) => {
    const runs = record();
    await queue.every('10m', 'tick', null);
    await clock.advance('55m');
    // The next run has been added already.
    assert.deepEqual(await totals(queue), { ...NONE, added: runs.length + 1, completed: 6 });
  });
});
