// What paused groups and retention cost the jobs that go on running.
import { setTimeout as sleep } from 'node:timers/promises';
import { openConveyor } from '../conveyor.mjs';
import { drain, fill, fillWith, median, milliseconds, pickups, range, scaled } from '../measures.mjs';

const JOBS = { memory: 200_000, sqlite: 100_000, postgres: 50_000, redis: 100_000 };
const KEPT = 1000;

async function besidePaused(place, groups, label) {
  const system = await openConveyor(place);
  const { queue } = system;
  const inGroup = (id, data) => ({ name: 'job', data, opts: { group: { id } } });
  await fill({ addBulk: (jobs) => queue.addBulk(jobs) }, groups, (n) => inGroup(`${n}`, null));
  for (let from = 0; from < groups; from += 100) {
    const some = range(from, Math.min(100, groups - from));
    await Promise.all(some.map((n) => queue.pause({ group: `${n}`, for: '1h' })));
  }

  // The names fall all over the order in which groups take turns.
  const others = {
    add: (data) => queue.addBulk([inGroup(`${(data.n * 7919) % 50_000} free`, data)]),
    async work(concurrency, handle) {
      const worker = system.startWorker(async (job) => handle(job.data), { concurrency, group: {} });
      return () => worker.close();
    },
  };
  const pickup = median(await pickups(others, scaled(place, 100)));
  const count = scaled(place, 10_000);
  await fillWith(system, count, { group: { id: 'free' } });
  return { [`${label}, pickup ms`]: pickup, [`${label}, drain jobs/s`]: await drain(others, count, 100) };
}

export const pausedGroups = {
  about: "Other groups' jobs, beside paused groups that each have a job waiting.",
  trials: [
    (place) => besidePaused(place, 0, 'none paused'),
    (place) => besidePaused(place, scaled(place, 50_000), '50,000 paused'),
  ],
};

async function filled(place) {
  // A null leaves the option unset, and so leaves the jobs to retention.
  const system = await openConveyor(place, { removeOnComplete: null });
  const count = scaled(place, JOBS[place.store]);
  await fill(system, count);
  return { system, count };
}

export const retention = {
  about: 'A drain at concurrency 100 that keeps all its jobs, and one whose retention keeps 1,000.',
  trials: [
    async (place) => {
      const { system, count } = await filled(place);
      return { 'keeping all, jobs/s': await drain(system, count, 100) };
    },
    async (place) => {
      const { system, count } = await filled(place);
      await system.queue.configure({ retention: { completed: { count: KEPT } } });
      const rate = await drain(system, count, 100);
      const catchUp = async () => {
        while ((await system.queue.count('completed')) > KEPT) await sleep(50);
      };
      return { 'keeping 1,000, jobs/s': rate, 'down to 1,000 after, ms': await milliseconds(catchUp) };
    },
  ],
};
