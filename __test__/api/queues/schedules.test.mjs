import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import {
  assertFields,
  badArgument,
  ended,
  HOUR,
  NO_JOBS,
  onEveryStoreAndClient,
  QUEUE,
} from '../../support/harness.mjs';
import { aborted, until } from '../../support/signals.mjs';

const YEARLY = '0 0 1 1 *';
const START = new Date('2090-06-15T00:00:30Z');

const usedUp = (queue) =>
  until(async () => !(await queue.getSchedules())[0].nextRunAt && !(await unfinished(queue)));

async function unfinished(queue) {
  const { waiting, delayed, active } = await queue.getJobCounts();
  return waiting + delayed + active;
}

onEveryStoreAndClient('Schedules: registering', (it) => {
  it('every first runs at once, or at startDate', async ({ queue }) => {
    assertFields(await queue.every('1h', 'now', { n: 1 }), {
      state: 'waiting',
      scheduleKey: 'now',
      data: { n: 1 },
    });
    const later = await queue.add('later', {}, { repeat: { every: '1h', startDate: START, key: 'custom' } });
    assertFields(later, { state: 'delayed', scheduleKey: 'custom', scheduledFor: START, delayUntil: START });
  });

  it('cron first runs at its next tick', async ({ queue }) => {
    const job = await queue.cron(YEARLY, 'yearly', {});
    const newYear = new Date(Date.UTC(job.createdAt.getUTCFullYear() + 1, 0, 1));
    assertFields(job, { state: 'delayed', scheduledFor: newYear, delayUntil: newYear });
  });

  it('cron has 5, 6 or 7 fields, in UTC or in tz', async ({ queue }) => {
    const firstTicks = [
      [{ cron: '30 9 * * *' }, '2090-06-15T09:30:00Z'],
      [{ cron: '15 30 9 * * *' }, '2090-06-15T09:30:15Z'],
      [{ cron: '15 30 9 1 2 * 2092' }, '2092-02-01T09:30:15Z'],
      [{ cron: '*/15 * * * *' }, '2090-06-15T00:15:00Z'],
      [{ cron: '0 0 * * SUN' }, '2090-06-18T00:00:00Z'],
      [{ cron: '0 0 * * 0' }, '2090-06-18T00:00:00Z'],
      [{ cron: '0 0 29 2 *' }, '2092-02-29T00:00:00Z'],
      [{ cron: '30 9 * * *', tz: 'Asia/Kolkata' }, '2090-06-15T04:00:00Z'],
      [{ cron: '30 9 * * *', tz: 'America/New_York' }, '2090-06-15T13:30:00Z'],
    ];
    for (const [index, [repeat, tick]] of firstTicks.entries()) {
      const job = await queue.add(`job ${index}`, {}, { repeat: { ...repeat, startDate: START } });
      assert.deepEqual(job.scheduledFor, new Date(tick), repeat.cron);
    }
  });

  it('a skipped time of day runs right after the gap, and a repeated one once', async ({ queue }) => {
    const firstTicks = [
      ['30 2 * * *', '2090-03-12T00:00Z', '2090-03-12T07:00Z'],
      ['30 2 * * *', '2090-03-12T07:01Z', '2090-03-13T06:30Z'],
      ['30 1 * * *', '2090-11-05T00:00Z', '2090-11-05T05:30Z'],
      ['30 1 * * *', '2090-11-05T05:31Z', '2090-11-06T06:30Z'],
    ];
    for (const [cron, from, tick] of firstTicks) {
      const repeat = { cron, tz: 'America/New_York', startDate: new Date(from) };
      assert.deepEqual((await queue.add(from, {}, { repeat })).scheduledFor, new Date(tick));
    }
  });

  it('getSchedules describes the stored records of its own queue', async ({ store, queue }) => {
    const endDate = new Date(+START + 9 * HOUR);
    await queue.every(
      '2h',
      'report',
      { n: 1 },
      { attempts: 3, repeat: { key: 'k', limit: 4, startDate: START, endDate } },
    );
    const [schedule, ...others] = await queue.getSchedules();
    assertFields(schedule, {
      key: 'k',
      name: 'report',
      queueName: QUEUE,
      data: { n: 1 },
      cron: null,
      every: 2 * HOUR,
      limit: 4,
      startDate: START,
      endDate,
      paused: false,
      nextRunAt: START,
    });
    assert.deepEqual([schedule.opts.attempts, others], [3, []]);
    assert.deepEqual(await new Queue('other', { store }).getSchedules(), []);
  });

  it('racing registrations make one schedule and one job', async ({ store, queue }) => {
    const jobs = await Promise.all(
      Array.from({ length: 8 }, () => new Queue(QUEUE, { store }).every('1h', 'tick', {})),
    );
    assert.equal(new Set(jobs.map((job) => job.id)).size, 1);
    assert.equal((await queue.getSchedules()).length, 1);
    assert.equal(await unfinished(queue), 1);
  });

  it('registering again unchanged fires nothing, and gives the next run', async ({ queue, work }) => {
    work(() => {});
    const first = await ended(await queue.every('1h', 'tick', { a: 1, b: 2 }));
    const next = await queue.every('1h', 'tick', { b: 2, a: 1 });
    assertFields(next, { state: 'delayed', scheduledFor: new Date(+first.scheduledFor + HOUR) });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1, delayed: 1 });
  });

  it('a changed definition replaces the schedule and its pending run', async ({ queue }) => {
    await queue.cron(YEARLY, 'report', {});
    const job = await queue.cron('0 0 1 7 *', 'report', {}, { priority: 3, repeat: { key: 'report' } });
    assert.deepEqual([job.scheduledFor.getUTCMonth(), job.opts.priority], [6, 3]);
    assert.deepEqual(
      (await queue.getSchedules()).map(({ cron }) => cron),
      ['0 0 1 7 *'],
    );
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, delayed: 1 });
  });

  it('different data needs an explicit key', async ({ queue }) => {
    await queue.cron(YEARLY, 'report', 'tenant a');
    await assert.rejects(queue.cron(YEARLY, 'report', 'tenant b'), /repeat\.key/);
    await queue.cron(YEARLY, 'report', 'tenant b', { repeat: { key: 'b' } });
    await queue.cron(YEARLY, 'report', 'tenant b, renamed', { repeat: { key: 'b' } });
    for (const list of [await queue.getSchedules(), await queue.getJobs('delayed')]) {
      assert.deepEqual(list.map(({ data }) => data).sort(), ['tenant a', 'tenant b, renamed']);
    }
  });

  it('removeSchedule removes the pending run too', async ({ queue }) => {
    await queue.cron(YEARLY, 'delayed', {});
    await queue.every('1h', 'waiting', {});
    for (const key of ['delayed', 'waiting']) assert.equal(await queue.removeSchedule(key), true);
    assert.equal(await queue.removeSchedule('delayed'), false);
    assert.deepEqual([await queue.getSchedules(), await queue.getJobCounts()], [[], NO_JOBS]);
  });

  it('a bad definition is refused, and nothing is stored', async ({ queue }) => {
    const refusals = [
      ...['', 'often', '* * * *', '61 * * * *', '*/0 * * * *', '* * * * * * * *', 5].map((cron) => [
        { cron },
        /^Invalid.*cron/,
      ]),
      [{ cron: '0 0 30 2 *' }, /never/],
      [{ cron: '0 0 0 1 1 * 2001' }, /never/],
      [{ cron: YEARLY, tz: 'Mars/Olympus' }, /^Invalid timezone/],
      [{ cron: YEARLY, every: '1h' }, /cron.*every|every.*cron/],
      [{}, /cron.*every|every.*cron/],
      ...[0, -1, 'often', Number.NaN].map((every) => [{ every }, /^Invalid.*every/]),
      ...[0, -1, 1.5, '3'].map((limit) => [{ every: '1h', limit }, /^Invalid.*limit/]),
      [{ every: '1h', key: '' }, /^Invalid.*key/],
      [{ every: '1h', startDate: new Date(Number.NaN) }, /^Invalid.*startDate/],
      [{ every: '1h', startDate: START, endDate: START }, /^endDate \(.+\) must be after startDate \(.+\)/],
      [{ every: '1h', endDate: new Date(0) }, /endDate|never/],
      [{ evry: '1h' }, /^Unknown option.*evry.*every/],
    ];
    for (const [repeat, message] of refusals) {
      await assert.rejects(queue.add('a', {}, { repeat }), badArgument(message), JSON.stringify(repeat));
    }
    await assert.rejects(queue.every('1h', 'a', {}, { jobId: 'fixed' }), badArgument(/jobId/));
    await assert.rejects(
      queue.every('1h', 'a', {}, { deduplication: { key: 'k' } }),
      badArgument(/deduplication/),
    );
    assert.deepEqual([await queue.getSchedules(), await queue.getJobCounts()], [[], NO_JOBS]);
  });
});

onEveryStoreAndClient('Schedules: running', (it) => {
  it('goes on whether a run succeeds, fails, is cancelled or is removed', async ({ queue, manual }) => {
    await queue.every(20, 'tick', { n: 1 }, { priority: 4, removeOnComplete: true });
    const { next, started } = manual({ cancelTimeout: 1 });
    (await next()).resolve();
    (await next()).reject(new Error('boom'));
    await queue.observe((await next()).job.id).cancel();
    const removed = await next();
    await (await queue.getJob(removed.job.id)).remove();
    removed.resolve();
    const { job } = await next();
    assertFields(job, { name: 'tick', data: { n: 1 }, scheduleKey: 'tick', attemptsMade: 0 });
    assert.equal(job.opts.priority, 4);
    assert.equal(new Set(started.map(({ id }) => id)).size, 5);
  });

  it('limit counts the runs after the first, one job per tick among workers', async ({ queue, work }) => {
    const runs = [];
    for (const _ of [1, 2, 3]) work((job) => void runs.push(job), { concurrency: 2 });
    const register = () => queue.every(20, 'tick', {}, { repeat: { limit: 3 } });
    await register();
    await usedUp(queue);
    assert.equal(new Set(runs.map((job) => +job.scheduledFor)).size, 4);
    for (const job of runs) {
      assert.equal((job.scheduledFor - runs[0].scheduledFor) % 20, 0);
      assert.ok(job.processedAt >= job.scheduledFor);
    }
    await register();
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 4 });
  });

  it('a cron pattern with seconds runs on the second', async ({ queue, work }) => {
    work(() => {});
    const job = await ended(await queue.cron('* * * * * *', 'tick', {}));
    assert.equal(job.scheduledFor.getMilliseconds(), 0);
    assert.ok((await queue.getSchedules())[0].nextRunAt > job.scheduledFor);
  });

  it('nothing runs after endDate', async ({ queue, work }) => {
    work(() => {});
    await queue.add('tick', {}, { repeat: { every: '1h', endDate: new Date(Date.now() + HOUR / 2) } });
    await usedUp(queue);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1 });
  });

  it('ticks are skipped while the previous run is unfinished', async ({ queue, manual }) => {
    await queue.every(10, 'tick', {}, { attempts: 2 });
    const { next, started } = manual({ concurrency: 5 });
    (await next()).reject(new Error('retried, so still unfinished'));
    const slow = await next();
    const threeTicksOn = +slow.job.processedAt + 30;
    await until(async () => (await queue.getSchedules())[0].nextRunAt > threeTicksOn);
    assert.deepEqual(
      started.map(({ id }) => id),
      [slow.job.id, slow.job.id],
    );
    slow.resolve();
    assert.ok((await next()).job.scheduledFor > threeTicksOn);
  });

  it('ticks missed with no worker collapse into one run', async ({ clockPasses, queue, manual }) => {
    const first = await queue.every(10, 'tick', {});
    const restart = +first.scheduledFor + 80;
    await clockPasses(restart);
    assert.equal(await unfinished(queue), 1);
    const { next } = manual();
    (await next()).resolve();
    assert.ok((await next()).job.scheduledFor > restart);
  });

  const skips = {
    removing: (job) => job.remove(),
    cancelling: (job) => job.cancel(),
    draining: (_, queue) => queue.drain(),
  };
  for (const [action, skip] of Object.entries(skips)) {
    it(`${action} the pending run at every boot does not push the schedule out`, async ({ queue }) => {
      const register = () => queue.add('hourly', {}, { repeat: { every: '1h', startDate: START } });
      for (let boot = 0; boot < 4; boot++) await skip(await register(), queue);
      assert.ok((await register()).scheduledFor - START <= HOUR);
      assert.equal(await unfinished(queue), 1);
    });

    it(`${action} the pending run skips one tick`, async ({ queue, manual }) => {
      const skipped = await queue.every(20, 'frequent', {});
      await skip(skipped, queue);
      assert.ok((await manual().next()).job.scheduledFor > skipped.scheduledFor);
    });
  }

  it('removeSchedule lets an active run finish, and none follows', async ({ queue, running }) => {
    const { added, worker, resolve } = await running({ repeat: { every: 10 } });
    await queue.removeSchedule('running');
    resolve('last');
    assert.equal(await added.waitUntilFinished(), 'last');
    await worker.close();
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1 });
  });

  it('a definition changed during a run does not overlap that run', async ({ queue, running }) => {
    const { added, signal, resolve, next } = await running({ repeat: { every: '1h' } }, { concurrency: 2 });
    await queue.every(10, 'running', {}, { priority: 1, repeat: { key: 'running' } });
    await queue.add('marker', {}, { priority: 2, delay: 30 });
    assert.equal((await next()).job.name, 'marker');
    await added.cancel();
    await aborted(signal);
    resolve();
    assert.equal((await next()).job.opts.priority, 1);
  });

  it('idPrefix names each run by its tick', async ({ queue }) => {
    const run = await queue.cron('0 0 1 1 *', 'tick', {}, { repeat: { idPrefix: 'year:' } });
    assert.equal(run.id, `year:${run.delayUntil.getTime()}`);
    const both = { repeat: { limit: 1, times: 2 } };
    await assert.rejects(queue.every('1h', 'other', {}, both), /a limit or times, not both/);
  });

  it('retrying an old run by hand does not fork the schedule', async ({ queue, work }) => {
    work(() => {});
    const first = await queue.every('1h', 'tick', {});
    await ended(first);
    await until(() => queue.count('delayed'));
    await first.retry();
    await ended(first);
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, completed: 1, delayed: 1 });
  });
});
