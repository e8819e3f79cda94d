import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { BIN } from '../../__test__/support/cli.mjs';
import { drain, fill, payload, perSecond, scaled } from '../measures.mjs';
import { onRedis } from '../peers/bullmq.mjs';

const LIBRARIES = { BullMQ: 'bullmq', Conveyor: '@conveyor/bullmq' };
const TARGETS = { 'single adds': 1, 'bulk adds': 2, drain: 2 };

async function addOneByOne(place, system) {
  const count = scaled(place, 10_000);
  const addAll = async () => {
    for (let n = 0; n < count; n++) await system.add(payload(n));
  };
  return { 'single adds': await perSecond(count, addAll) };
}

async function addInBulkAndDrain(place, system) {
  const count = scaled(place, 100_000);
  return {
    'bulk adds': await perSecond(count, () => fill(system, count)),
    drain: await drain(system, count, 100),
  };
}

const trialOf = (measure, name) => async (place) => {
  const rates = await measure(place, await onRedis(place, LIBRARIES[name]));
  return Object.fromEntries(Object.entries(rates).map(([work, rate]) => [`${work}, ${name}, jobs/s`, rate]));
};

const perWork = (figureOf) =>
  Object.fromEntries(Object.keys(TARGETS).map((work) => [`${work}, times as fast`, figureOf(work)]));

export const dropIn = {
  about:
    'One BullMQ program on one Redis, with BullMQ and with @conveyor/bullmq. The drain has a concurrency of 100.',
  stores: ['redis'],
  runs: 3,
  trials: [addOneByOne, addInBulkAndDrain].flatMap((measure) =>
    Object.keys(LIBRARIES).map((name) => trialOf(measure, name)),
  ),
  compare: (rates) =>
    perWork((work) => rates[`${work}, Conveyor, jobs/s`] / rates[`${work}, BullMQ, jobs/s`]),
  targets: perWork((work) => ({ least: TARGETS[work] })),
};

/** The command prints its own peak memory as it exits. */
async function importJobs(place, full) {
  const count = scaled(place, full);
  await fill(await onRedis(place), count);
  const report = "data:text/javascript,process.on('exit', () => console.log(process.resourceUsage().maxRSS))";
  const command = ['import', 'bullmq', '--from', place.url, '--store', `${place.url}/1`, '--json', '--yes'];
  let output;
  const rate = await perSecond(count, async () => {
    output = await promisify(execFile)(process.execPath, ['--import', report, BIN, ...command]);
  });
  const [summary, kilobytes] = output.stdout.trim().split('\n').map(JSON.parse);
  if (summary.queues[0].store.waiting !== count) throw new Error('the store lacks some of the jobs');
  const label = full.toLocaleString('en');
  return { [`${label}, jobs/s`]: rate, [`${label}, peak MB`]: kilobytes / 1000 };
}

export const importing = {
  about:
    'conveyor import bullmq, of waiting jobs, to another database of the same Redis. Memory should not grow.',
  stores: ['redis'],
  trials: [100_000, 1_000_000].map((count) => (place) => importJobs(place, count)),
  compare: (figures) => ({ 'growth of memory': figures['1,000,000, peak MB'] / figures['100,000, peak MB'] }),
  targets: { 'growth of memory': { most: 1.2 } },
};
