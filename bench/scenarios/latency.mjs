import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { openConveyor } from '../conveyor.mjs';
import {
  drain,
  fill,
  fillAndDrain,
  fillWith,
  median,
  payload,
  pickups,
  roundTrips,
  sample,
  scaled,
  spread,
} from '../measures.mjs';

export const percentiles = {
  about: 'From add to handler, and from add to result, for 1,000 jobs on an idle queue.',
  trials: Object.entries({ pickup: pickups, 'round trip': roundTrips }).map(
    ([name, measure]) =>
      async (place) =>
        spread(name, await measure(await openConveyor(place), scaled(place, 1000))),
  ),
};

export const eventLoop = {
  about: 'The time between the ticks of a 1 ms timer, while the same process drains 100,000 jobs.',
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const count = scaled(place, 100_000);
      await fill(system, count);
      const delay = monitorEventLoopDelay({ resolution: 1 });
      delay.enable();
      // A stall is recorded only between two ticks, so there must be one on each side of the drain.
      await sleep(3);
      await drain(system, count, 100);
      await sleep(3);
      return {
        'median, ms': delay.percentile(50) / 1e6,
        'p99, ms': delay.percentile(99) / 1e6,
        'longest, ms': delay.max / 1e6,
      };
    },
  ],
};

export const quietGroup = {
  about: "From add to handler for one group's job, while 100,000 jobs of another keep every slot busy.",
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      await fillWith(system, scaled(place, 100_000), { group: { id: 'busy' } });
      let started;
      const handler = (job) => (job.groupId === 'busy' ? sleep(5) : started.resolve(performance.now()));
      system.startWorker(handler, { concurrency: 4, group: { concurrency: 4 } });
      const samples = await sample(scaled(place, 200), async (n) => {
        const start = performance.now();
        started = Promise.withResolvers();
        await system.queue.add('job', payload(n), { group: { id: 'quiet' } });
        return (await started.promise) - start;
      });
      if ((await system.queue.count('waiting')) === 0) throw new Error('the busy group ran dry');
      return spread('start', samples);
    },
  ],
};

const obstacles = {
  nothing: () => {},
  async '100,000 jobs of a paused name'(system, place) {
    await fillWith(system, scaled(place, 100_000), {}, 'paused');
    await system.queue.pause({ jobName: 'paused' });
  },
  'a million delayed jobs': (system, place) => fillWith(system, scaled(place, 1e6), { delay: '1d' }),
  'a million finished jobs': (system, place) => fillAndDrain(system, scaled(place, 1e6), 1000),
};

export const claim = {
  about: 'The median time from add to handler, behind jobs that cannot run.',
  trials: Object.entries(obstacles).map(([name, prepare]) => async (place) => {
    const system = await openConveyor(place, { removeOnComplete: false });
    await prepare(system, place);
    return { [`behind ${name}, ms`]: median(await pickups(system, scaled(place, 200))) };
  }),
};
