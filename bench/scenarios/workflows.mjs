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

async function claimSpeed(place, system, label) {
  return {
    [`pickup ${label}, ms`]: median(await pickups(system, scaled(place, 200))),
    [`drain ${label}, jobs/s`]: await fillAndDrain(system, scaled(place, 20_000)),
  };
}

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
