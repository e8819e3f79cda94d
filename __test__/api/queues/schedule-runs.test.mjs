import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { timed } from '../../support/control.mjs';
import { assertFields, ended, HOUR, NO_JOBS, onEveryStoreAndClient } from '../../support/harness.mjs';
import { until } from '../../support/signals.mjs';

const newYear = (year) => new Date(Date.UTC(year, 0, 1));
const registerYearly = (queue) =>
  queue.cron('@yearly', 'report', {}, { repeat: { startDate: newYear(2090) } });
const nextRunAt = async (queue) => (await queue.getSchedules())[0].nextRunAt;

onEveryStoreAndClient("A schedule's runs", (it) => {
  it('one that waits in a backlog goes with the schedule', async ({ queue, running }) => {
    await running();
    await queue.every(20, 'tick', {});
    await until(async () => (await queue.count('waiting')) === 1 && (await queue.count('delayed')) === 1);
    assert.equal(await queue.removeSchedule('tick'), true);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, active: 1 });
  });

  it('one that has started outlives the schedule', async ({ queue, manual }) => {
    const first = await queue.every(20, 'tick', {});
    const { resolve } = await manual().next();
    await until(() => queue.count('delayed'));
    await queue.removeSchedule('tick');
    resolve('finished');
    assert.equal(await first.waitUntilFinished(), 'finished');
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1 });
  });

  for (const [title, act] of Object.entries({
    cancelled: (run) => run.cancel(),
    removed: (run) => run.remove(),
    promoted: (run) => run.promote(),
    drained: (_, queue) => queue.drain(),
  })) {
    it(`nextRunAt is the tick after, once the pending one is ${title}`, async ({ queue }) => {
      const run = await registerYearly(queue);
      assert.deepEqual(await nextRunAt(queue), newYear(2090));
      await act(run, queue);
      assert.deepEqual(await nextRunAt(queue), newYear(2091));
    });
  }

  it('nextRunAt is null once the last one is cancelled', async ({ queue }) => {
    const repeat = { startDate: newYear(2090), endDate: new Date('2090-06-01') };
    await (await queue.cron('@yearly', 'report', {}, { repeat })).cancel();
    assert.equal(await nextRunAt(queue), null);
  });
});

const hourly = (queue, data, repeat) => queue.every('1h', 'tick', data, { repeat: { key: 'k', ...repeat } });

onEveryStoreAndClient('A schedule that is registered again with new data and the same timing', (it) => {
  it('does not run at once, and its next run has the data', async ({ queue, work }) => {
    work(() => {});
    const first = await ended(await hourly(queue, 1));
    const scheduledFor = new Date(+first.scheduledFor + HOUR);
    for (const data of [2, 3])
      assertFields(await hourly(queue, data), { state: 'delayed', scheduledFor, data });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1, delayed: 1 });
    assertFields((await queue.getSchedules())[0], { data: 3, nextRunAt: scheduledFor });
  });

  it('does not loop when its own handler does that', async ({ queue, work }) => {
    work(async ({ data }) => (await hourly(queue, data + 1)).id);
    const first = await ended(await hourly(queue, 1));
    const next = await until(async () => (await queue.getJobs('delayed'))[0]);
    assertFields(next, { data: 2, scheduledFor: new Date(+first.scheduledFor + HOUR) });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1, delayed: 1 });
  });

  it('keeps a run that is waiting', async ({ queue }) => {
    const { scheduledFor } = await hourly(queue, 1);
    assertFields(await hourly(queue, 2), { state: 'waiting', scheduledFor, data: 2 });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 1 });
  });

  it('keeps a tick that fell due with no worker', async ({ queue, manual, clockPasses }) => {
    const register = (data) => queue.cron('* * * * * *', 'tick', data, { repeat: { key: 'k' } });
    const { scheduledFor } = await register(1);
    await clockPasses(scheduledFor);
    await register(2);
    assertFields((await manual().next()).job, { scheduledFor, data: 2 });
  });

  const yearly = (queue, data) =>
    queue.cron('@yearly', 'report', data, { repeat: { key: 'k', startDate: newYear(2090) } });

  it('keeps a run that was promoted', async ({ queue }) => {
    await (await yearly(queue, 1)).promote();
    assertFields(await yearly(queue, 2), { state: 'waiting', scheduledFor: newYear(2090), data: 2 });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 1 });
    assert.deepEqual(await nextRunAt(queue), newYear(2091));
  });

  it('does not bring back a run that was cancelled', async ({ queue }) => {
    await (await yearly(queue, 1)).cancel();
    assertFields(await yearly(queue, 2), { state: 'delayed', scheduledFor: newYear(2091), data: 2 });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, failed: 1, delayed: 1 });
  });

  it('starts afresh if the timing differs after all', async ({ queue, work }) => {
    const worker = work(() => {});
    await ended(await hourly(queue, 1));
    await worker.close();
    assertFields(await queue.every('2h', 'tick', 2, { repeat: { key: 'k' } }), { state: 'waiting', data: 2 });
  });
});

describe('A schedule whose handler registers it again with new data', () => {
  for (const [title, repeat, hours] of [
    ['runs once a tick', {}, [0, 1, 2, 3, 4]],
    ['stops at its limit', { limit: 2 }, [0, 1, 2]],
    ['runs as many times as it says', { times: 2 }, [0, 1]],
  ]) {
    timed(title, async ({ clock, queue, record }) => {
      // The bound on the data ends a loop, which would otherwise keep the clock from moving.
      const runs = record({}, ({ data }) => data < 20 && hourly(queue, data + 1, repeat).then(() => {}));
      await hourly(queue, 0, repeat);
      await clock.advance('270m');
      assert.deepEqual(
        runs,
        hours.map((hour) => [hour, hour * HOUR]),
      );
    });
  }
});

timed('a schedule that is registered again keeps its last run', async ({ clock, queue, record }) => {
  const runs = record();
  await hourly(queue, 1, { limit: 1 });
  await clock.advance('1m');
  await queue.pause();
  await clock.advance('59m');
  assert.equal(await queue.count('waiting'), 1);
  await hourly(queue, 2, { limit: 1 });
  await queue.resume();
  await clock.advance('3h');
  assert.deepEqual(runs, [
    [1, 0],
    [2, HOUR],
  ]);
});
