import { fileURLToPath } from 'node:url';
import { openConveyor } from '../conveyor.mjs';
import { fill, payload, percentSlower, perSecond, range, scaled } from '../measures.mjs';
import { systems } from '../systems.mjs';

const JOBS = { memory: 200_000, sqlite: 100_000, postgres: 50_000, redis: 100_000 };
const NAMES = ['welcome', 'digest', 'receipt', 'reminder'];

/** The names take turns, which is the hardest order for a claim by name. */
async function drainNamed(place, handlersOf) {
  const { queue, startWorker } = await openConveyor(place);
  const count = scaled(place, JOBS[place.store]);
  const jobOf = (n) => ({ name: NAMES[n % NAMES.length], data: payload(n) });
  for (let n = 0; n < count; n += 1000) await queue.addBulk(range(n, Math.min(1000, count - n)).map(jobOf));
  const { promise: allRan, resolve } = Promise.withResolvers();
  let left = count;
  const handler = async () => {
    if (--left === 0) resolve();
  };
  return perSecond(count, async () => {
    const worker = startWorker(handlersOf(handler), { concurrency: 100 });
    await allRan;
    await worker.close();
  });
}

const mapOf = (handler) => Object.fromEntries(NAMES.map((name) => [name, handler]));

export const byName = {
  about: 'A drain of jobs of four names, by one handler and by a map.',
  runs: 5,
  trials: [
    async (place) => ({ 'one handler, jobs/s': await drainNamed(place, (handler) => handler) }),
    async (place) => ({ 'a map, jobs/s': await drainNamed(place, mapOf) }),
  ],
  compare: (figures) => ({
    'cost of the map, %': percentSlower(figures['a map, jobs/s'], figures['one handler, jobs/s']),
  }),
  targets: { 'cost of the map, %': { most: 15 } },
};

const EMPTY_HANDLER = new URL('empty-handler.mjs', import.meta.url);
const CHILDREN = 4;

/** Timed from before the first child starts until the last has ended. */
async function drainInChildren(place, system, handler) {
  const count = scaled(place, 20_000);
  await fill(system, count);
  const { promise: allRan, resolve, reject } = Promise.withResolvers();
  let left = count;
  return perSecond(count, async () => {
    const worker = system.startWorker(handler, { concurrency: CHILDREN });
    worker.on('completed', () => --left === 0 && resolve()).on('error', reject);
    await allRan;
    await worker.close();
  });
}

async function conveyorChildren(place) {
  return { 'Conveyor, jobs/s': await drainInChildren(place, await openConveyor(place), EMPTY_HANDLER) };
}

async function bullmqChildren(place) {
  if (place.store !== 'redis') return {};
  const system = await systems['redis/bullmq'].open(place);
  return { 'BullMQ, jobs/s': await drainInChildren(place, system, fileURLToPath(EMPTY_HANDLER)) };
}

export const children = {
  about:
    "Empty jobs in four child processes, beside BullMQ's sandboxed processors. The target is 2,000 a second.",
  stores: ['memory', 'redis'],
  runs: 3,
  trials: [conveyorChildren, bullmqChildren],
};
