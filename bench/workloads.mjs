// The work that Conveyor and its peers all do. Each gets a fresh system and a job count sized to its store.
// `-1` and `-100` are the calls in flight, or the worker's concurrency.
import { fill, fillAndDrain, median, payload, perSecond, pickups, range, roundTrips } from './measures.mjs';

const addWith = (lanes) => (system, count) =>
  perSecond(count, () => {
    let next = 0;
    const lane = async () => {
      while (next < count) await system.add(payload(next++));
    };
    return Promise.all(range(0, lanes).map(lane));
  });

const drainWith = (concurrency) => (system, count) => fillAndDrain(system, count, concurrency);
const bulk = (system, count) => perSecond(count, () => fill(system, count));

const rate = (run, memory, sqlite, postgres) => ({
  run,
  unit: 'jobs/s',
  counts: { memory, sqlite, postgres },
});
const delay = (run) => ({ run, unit: 'ms', counts: { memory: 200, sqlite: 200, postgres: 200 } });

export const workloads = {
  'add-1': rate(addWith(1), 20_000, 20_000, 3_000),
  'add-100': rate(addWith(100), 50_000, 30_000, 10_000),
  bulk: rate(bulk, 100_000, 100_000, 50_000),
  'drain-1': rate(drainWith(1), 20_000, 20_000, 2_000),
  'drain-100': rate(drainWith(100), 50_000, 30_000, 20_000),
  pickup: delay(async (system, count) => median(await pickups(system, count))),
  'round-trip': delay(async (system, count) =>
    system.call ? median(await roundTrips(system, count)) : null,
  ),
};
