import { setTimeout as sleep } from 'node:timers/promises';
import { TestClock } from '@conveyor/core';
import { openConveyor } from '../conveyor.mjs';
import {
  fill,
  fillAndDrain,
  median,
  milliseconds,
  pickups,
  range,
  residentMegabytes,
  scaled,
} from '../measures.mjs';

export const lateSteps = {
  about: 'The median time of a step among the first 500 of a run of 10,000, and among the last 500.',
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      system.startWorker(async (job) => {
        const times = [];
        for (const nth of range(0, job.data))
          times.push(await milliseconds(() => job.step('next', () => nth)));
        return times;
      });
      // Or V8's warm-up would flatter the late steps.
      await system.call(scaled(place, 2000));
      const times = await system.call(scaled(place, 10_000));
      const some = scaled(place, 500);
      return { 'first, ms': median(times.slice(0, some)), 'last, ms': median(times.slice(-some)) };
    },
  ],
  compare: (figures) => ({ 'last, % of first': (figures['last, ms'] / figures['first, ms']) * 100 }),
};

const SHAPES = {
  'open waits': {
    handler: (job) => Promise.all(range(0, job.data).map((nth) => job.waitFor(`reply ${nth}`))),
    async drive(job, count) {
      for (const nth of range(0, count)) await job.send(`reply ${nth}`, nth);
    },
  },
  'parallel steps': {
    handler: (job) => Promise.all(range(0, job.data).map((nth) => job.step('part', () => job.write(nth)))),
  },
  'sleeps in a loop': {
    async handler(job) {
      for (const _ of range(0, job.data)) await job.sleep('nap', 2);
    },
  },
};
const SIZES = { '1,000': 1000, '10,000': 10_000 };

const growthTrial = (shape, size) => async (place) => {
  const { handler, drive } = SHAPES[shape];
  const { queue, startWorker } = await openConveyor(place);
  startWorker(async (job) => void (await handler(job)));
  async function runJob(count) {
    const job = await queue.add('job', count);
    await Promise.all([job.waitUntilFinished(), drive?.(job, count)]);
  }
  // Or V8's warm-up would make the small size look dear, and so flatter the growth.
  await runJob(scaled(place, 200));
  const before = residentMegabytes();
  const took = await milliseconds(() => runJob(scaled(place, SIZES[size])));
  const peak = (process.resourceUsage().maxRSS * 1024) / 1e6;
  return { [`${size} ${shape}, ms`]: took, [`${size} ${shape}, MB`]: peak - before };
};

const growths = Object.keys(SHAPES).flatMap((shape) => ['ms', 'MB'].map((unit) => `${shape}, ${unit}`));

export const growth = {
  about: 'The time and the peak memory of one job with 1,000 waits, steps or sleeps, and of one with 10,000.',
  trials: Object.keys(SHAPES).flatMap((shape) => Object.keys(SIZES).map((size) => growthTrial(shape, size))),
  compare: (figures) =>
    Object.fromEntries(
      growths.map((what) => [`growth of ${what}`, figures[`10,000 ${what}`] / figures[`1,000 ${what}`]]),
    ),
  targets: Object.fromEntries(growths.map((what) => [`growth of ${what}`, { most: 12 }])),
};

async function claimSpeed(place, system, label) {
  return {
    [`pickup ${label}, ms`]: median(await pickups(system, scaled(place, 200))),
    [`drain ${label}, jobs/s`]: await fillAndDrain(system, scaled(place, 20_000)),
  };
}

const QUIET_PERIOD_MS = 10_000;

export const sleeping = {
  about: "A worker's memory as it puts 100,000 jobs to sleep, and the speed of other jobs beside them.",
  stores: ['sqlite', 'postgres', 'redis'],
  trials: [
    async (place) => claimSpeed(place, await openConveyor(place), 'beside none'),
    async (place) => {
      const system = await openConveyor(place);
      const worker = system.startWorker((job) => job.sleep('nap', '1 day'), { concurrency: 100 });
      const [resident, heap] = [{}, {}];
      let asleep = 0;
      for (const nominal of [10_000, 50_000, 100_000]) {
        await fill(system, scaled(place, nominal) - asleep);
        asleep = scaled(place, nominal);
        while ((await system.queue.count('delayed')) < asleep) await sleep(200);
        const label = `with ${nominal.toLocaleString('en')} asleep, MB`;
        resident[`resident ${label}`] = residentMegabytes();
        heap[`JavaScript heap ${label}`] = process.memoryUsage().heapUsed / 1e6;
      }
      // A worker that closes within a job's quiet period has that job replayed, which would disturb the other jobs.
      await sleep(QUIET_PERIOD_MS + 2000);
      await worker.close();
      return { ...(await claimSpeed(place, system, 'beside 100,000')), ...resident, ...heap };
    },
  ],
};

export const testClock = {
  about: 'A week of a schedule that ticks every minute, under TestClock.',
  stores: ['memory'],
  trials: [
    async (place) => {
      const clock = new TestClock(new Date('2030-01-01T00:00:30Z'));
      const { queue, startWorker } = await openConveyor(place, { clock });
      const minutes = scaled(place, 7 * 1440);
      let ticks = 0;
      startWorker(() => void ticks++);
      await queue.cron('* * * * *', 'tick', null);
      const took = await milliseconds(() => clock.advance(minutes * 60_000));
      if (ticks !== minutes) throw new Error(`${ticks} ticks ran in ${minutes} minutes`);
      return { 'a week, ms': took };
    },
  ],
};
