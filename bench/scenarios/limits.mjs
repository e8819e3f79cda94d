// What shared throttles and the settings of single groups cost at scale.
import { openConveyor } from '../conveyor.mjs';
import { drain, fill, fillWithGroups, milliseconds, perSecond, range, scaled } from '../measures.mjs';

const EXTRA_RUNS = 'runs beyond the first, per job';

export const throttle = {
  about: '10,000 jobs that wait on one throttle of 500 a second, at concurrency 100.',
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const count = scaled(place, 10_000);
      // A smoke run keeps the number of windows, and these long enough for a line to form.
      const limit = { max: scaled(place, 500), duration: Math.max(200, scaled(place, 1000)) };
      await fill(system, count);
      const { promise: allPassed, resolve } = Promise.withResolvers();
      let [left, runs] = [count, 0];
      async function handler(job) {
        await job.throttle('api', limit);
        runs += job.attemptLogs.length;
        if (--left === 0) resolve();
      }
      const ms = await milliseconds(() => {
        system.startWorker(handler, { concurrency: 100 });
        return allPassed;
      });
      // The jobs of the first window pass at once.
      const ideal = (Math.ceil(count / limit.max) - 1) * limit.duration;
      return {
        [EXTRA_RUNS]: runs / count - 1,
        'until all have passed, ms': ms,
        'the ideal, ms': ideal,
        'times the ideal': ms / ideal,
      };
    },
  ],
  targets: { [EXTRA_RUNS]: { most: 1.1 } },
};

const GROUP = { concurrency: 10 };

/** The limits are the same either way, so that only their being stored for each group makes a difference. */
async function claimAmong(place, configured, label) {
  const system = await openConveyor(place);
  const { queue } = system;
  await queue.configure({ group: GROUP });
  for (let from = 0; from < configured; from += 100) {
    const some = range(from, Math.min(100, configured - from));
    await Promise.all(some.map((n) => queue.configureGroup(`tenant-${n}`, GROUP)));
  }
  const [drained, claimed] = [scaled(place, 20_000), scaled(place, 2000)];
  await fillWithGroups(system, drained);
  const drainRate = await drain(system, drained, 100);
  await fillWithGroups(system, claimed);
  const claimRate = await perSecond(claimed, async () => {
    for (let n = 0; n < claimed; n++) await (await queue.claim({ wait: '10s' }))[0].complete();
  });
  return { [`${label}, drain jobs/s`]: drainRate, [`${label}, claims by hand/s`]: claimRate };
}

const percentKept = (figures, rate) =>
  (100 * figures[`100,000 configured, ${rate}`]) / figures[`none configured, ${rate}`];

export const configuredGroups = {
  about:
    'Jobs of 1,000 groups, drained at concurrency 100 and claimed one by one, with and without settings for 100,000 groups.',
  trials: [
    (place) => claimAmong(place, 0, 'none configured'),
    (place) => claimAmong(place, scaled(place, 100_000), '100,000 configured'),
  ],
  compare: (figures) => ({
    'drain rate kept, %': percentKept(figures, 'drain jobs/s'),
    'claim rate kept, %': percentKept(figures, 'claims by hand/s'),
  }),
  targets: { 'drain rate kept, %': { least: 80 }, 'claim rate kept, %': { least: 80 } },
};
