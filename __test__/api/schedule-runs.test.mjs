import assert from 'node:assert/strict';
import { until } from '../support/signals.mjs';
import { NO_JOBS, onEveryStore } from './harness.mjs';

const newYear = (year) => new Date(Date.UTC(year, 0, 1));
const registerYearly = (queue) =>
  queue.cron('@yearly', 'report', {}, { repeat: { startDate: newYear(2090) } });
const nextRunAt = async (queue) => (await queue.getSchedules())[0].nextRunAt;

onEveryStore("A schedule's runs", (it) => {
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
