// The work that Conveyor and its peers all do. Each gets a fresh system and a job count sized to its store.
// `-1` and `-100` are the calls in flight, or the worker's concurrency.
import {
  drain,
  drainBy,
  fill,
  fillAndDrain,
  fillWithFlows,
  fillWithGroups,
  median,
  payload,
  perSecond,
  pickups,
  range,
  roundTrips,
} from './measures.mjs';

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

async function flows(system, count) {
  await fillWithFlows(system, count);
  return drain(system, count, 100);
}

async function groups(system, count) {
  await fillWithGroups(system, count);
  return drainBy(count, (handle) => system.workGroups(100, handle));
}

/** Steps a second, over `runs` runs of `length` steps, a hundred runs at a time. */
async function steps(system, runs, length) {
  for (let n = 0; n < runs; n += 50)
    await Promise.all(range(n, Math.min(50, runs - n)).map((each) => system.addRun(payload(each))));
  const work = (handle) =>
    system.workSteps(100, async (data, step) => {
      for (let nth = 0; nth < length; nth++) await step(`step-${nth}`, async () => payload(nth));
      handle(data);
    });
  return length * (await drainBy(runs, work));
}

const shortRuns = (system, count) => steps(system, Math.ceil(count / 4), 4);
const longRun = (system, count) => steps(system, 1, count);

/** One job writes short chunks as fast as it may, and one reader gets them in order. */
function output(system, count) {
  const chunks = range(0, count).map((n) => `token ${n}`);
  return perSecond(count, async () => {
    let read = 0;
    for await (const chunk of system.stream(chunks)) {
      if (chunk !== chunks[read++]) throw new Error(`chunk ${read} is ${chunk}`);
    }
    if (read !== count) throw new Error(`only ${read} chunks came`);
  });
}

/** Only an adapter that has the method `needs` takes part. Redis gets SQLite's count. */
const workload = (needs, run, unit, memory, sqlite = memory, postgres = memory) => ({
  needs,
  run,
  unit,
  runsJobs: needs !== 'add' && needs !== 'addBulk',
  counts: { memory, sqlite, postgres, redis: sqlite },
});
const medianOf = (measure) => async (system, count) => median(await measure(system, count));

export const workloads = {
  'add-1': workload('add', addWith(1), 'jobs/s', 20_000, 20_000, 3_000),
  'add-100': workload('add', addWith(100), 'jobs/s', 50_000, 30_000, 10_000),
  bulk: workload('addBulk', bulk, 'jobs/s', 100_000, 100_000, 50_000),
  'drain-1': workload('work', drainWith(1), 'jobs/s', 20_000, 20_000, 2_000),
  'drain-100': workload('work', drainWith(100), 'jobs/s', 50_000, 30_000, 20_000),
  pickup: workload('work', medianOf(pickups), 'ms', 200),
  'round-trip': workload('call', medianOf(roundTrips), 'ms', 200),
  flows: workload('addFlow', flows, 'jobs/s', 20_000, 10_000, 5_000),
  groups: workload('addGrouped', groups, 'jobs/s', 20_000, 10_000, 10_000),
  steps: workload('addRun', shortRuns, 'steps/s', 40_000, 4_000, 4_000),
  'long-run': workload('addRun', longRun, 'steps/s', 900),
  output: workload('stream', output, 'chunks/s', 50_000, 20_000, 5_000),
};
