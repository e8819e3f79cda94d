import assert from 'node:assert/strict';
import { timed } from '../../support/control.mjs';
import { assertFields, onEveryStoreAndClient } from '../../support/harness.mjs';

const minutes = (runs) => runs.map(([, time]) => time / 60_000);

timed(
  'a paused schedule skips its ticks, which do not count towards its limit',
  async ({ queue, clock, record }) => {
    const runs = record();
    await queue.every('10m', 'sync', null, { repeat: { limit: 3 } });
    await clock.advance('15m');
    await queue.pauseSchedule('sync');
    await clock.advance('30m');
    await queue.resumeSchedule('sync');
    await clock.advance('1h');
    assert.deepEqual(minutes(runs), [0, 10, 50, 60]);
  },
);

timed('a schedule stays paused however it is registered again', async ({ queue, clock, record }) => {
  const runs = record();
  const register = (interval, data) => queue.every(interval, 'sync', data, { repeat: { key: 'sync' } });
  await register('10m', 'first');
  await clock.settle();
  await queue.pauseSchedule('sync');
  for (const [interval, data] of [
    ['10m', 'first'],
    ['10m', 'second'],
    ['7m', 'third'],
  ]) {
    await register(interval, data);
    await clock.advance('20m');
  }
  await queue.resumeSchedule('sync');
  await clock.advance('2m');
  assert.deepEqual(runs, [
    ['first', 0],
    ['third', 61 * 60_000],
  ]);
});

timed('a schedule whose end comes during its pause does not run again', async ({ queue, clock, record }) => {
  const runs = record();
  await queue.every('10m', 'sync', null, { repeat: { endDate: new Date(+clock.now() + 25 * 60_000) } });
  await clock.settle();
  await queue.pauseSchedule('sync');
  await clock.advance('1h');
  await queue.resumeSchedule('sync');
  await clock.advance('1h');
  assert.deepEqual([minutes(runs), await queue.count('delayed')], [[0], 0]);
});

for (const [overlap, expected] of [
  [true, [0, 10, 20, 30]],
  [false, [0, 30]],
]) {
  timed(
    `with overlap: ${overlap}, slow runs start at ${expected}`,
    async ({ queue, clock, work, elapsed }) => {
      const starts = [];
      work(async (job) => {
        await job.step('begin', () => starts.push(elapsed() / 60_000));
        await job.sleep('work', '25m');
      });
      await queue.every('10m', 'sync', null, { repeat: { overlap } });
      await clock.advance('35m');
      assert.deepEqual(starts, expected);
    },
  );
}

onEveryStoreAndClient('the pause of a schedule', (it) => {
  it('is stored and listed, and holds back a tick that is due', async ({ queue, manual, clockPasses }) => {
    const startDate = new Date(Date.now() + 1);
    await queue.cron('0 0 1 1 *', 'tick', null, { repeat: { key: 'tick' } });
    assert.equal(await queue.pauseSchedule('tick'), true);
    const pending = await queue.every(20, 'tick', null, { repeat: { key: 'tick', startDate } });
    assertFields((await queue.getSchedules())[0], { paused: true, nextRunAt: null });
    await clockPasses(pending.scheduledFor);
    await queue.add('probe', null, { delay: 30 });
    const { next } = manual({ concurrency: 2 });
    assert.equal((await next()).job.name, 'probe');

    assert.equal(await queue.resumeSchedule('tick'), true);
    assert.ok((await next()).job.scheduledFor > pending.scheduledFor);
    assert.deepEqual([await queue.pauseSchedule('none'), await queue.resumeSchedule('none')], [false, false]);
  });
});

timed('overlapping runs do not pile up in a paused queue', async ({ queue, clock, record }) => {
  record();
  await queue.pause();
  await queue.every('10m', 'sync', null, { repeat: { overlap: true } });
  await clock.advance('1h');
  assert.equal(await queue.count('waiting'), 1);
  await queue.removeSchedule('sync');
  assert.equal(await queue.count('waiting'), 0);
});
