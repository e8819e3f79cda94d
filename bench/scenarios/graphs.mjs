// One job with very many links: their cost must be in proportion, and must hold nobody else up for long.
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from '@conveyor/core';
import { openConveyor } from '../conveyor.mjs';
import { drain, fill, fillWith, scaled } from '../measures.mjs';
import { disturbance, stall } from './disturbance.mjs';

const [TENTH, FULL] = [10_000, 100_000];

const labelAt = (nominal, label) => `${nominal.toLocaleString('en')}: ${label}`;

/** Gives the function that times a phase. The bystander has its own connection, so it waits only for the database. */
async function phaseTimer(place) {
  if (place.store === 'memory') return stall;
  const bystander = await openConveyor(place);
  return (name, change) => disturbance(bystander, name, change);
}

/** A scenario that runs `measure` at both sizes, and compares what a link costs in each of its `phases`. */
function atBothSizes(about, phases, measure) {
  const growthOf = (figures, phase) =>
    figures[labelAt(FULL, `${phase}, ms`)] / figures[labelAt(TENTH, `${phase}, ms`)] / (FULL / TENTH);
  const growthLabel = (phase) => `${phase}: cost of a link, times that at a tenth`;
  return {
    about,
    trials: [TENTH, FULL].map((nominal) => async (place) => {
      const figures = await measure(
        await openConveyor(place),
        scaled(place, nominal),
        await phaseTimer(place),
      );
      return Object.fromEntries(
        Object.entries(figures).map(([label, value]) => [labelAt(nominal, label), value]),
      );
    }),
    compare: (figures) =>
      Object.fromEntries(phases.map((phase) => [growthLabel(phase), growthOf(figures, phase)])),
    // A cost that grew with the square of the size would give 10.
    targets: Object.fromEntries(phases.map((phase) => [growthLabel(phase), { most: 2 }])),
  };
}

export const dependants = atBothSizes(
  'Adding 100,000 dependants of one job, a thousand at a time, and releasing them as it completes.',
  ['linking', 'release'],
  async (system, count, time) => {
    const sources = new Queue('sources', { store: system.store });
    const opts = { dependsOn: [await sources.add('source', null)] };
    let last;
    const linking = await time('linking', async () => {
      await fillWith(system, count - 1, opts);
      last = await system.queue.add('job', null, opts);
    });
    const [lease] = await sources.claim({ lockDuration: '1h' });
    const release = await time('release', async () => {
      await lease.complete('result');
      // Dependants are told in order, and to read the last is far cheaper than to count them all.
      while ((await system.queue.getJob(last.id)).state !== 'waiting') await sleep(2);
    });
    if ((await system.queue.count('waiting')) !== count) throw new Error('a dependant was not released');
    return { ...linking, ...release };
  },
);

export const dependencies = atBothSizes(
  'Adding a job with 100,000 dependencies, draining those at concurrency 100, and reading their results.',
  ['linking', 'drain', 'reading'],
  async (system, count, time) => {
    const dependsOn = [];
    const addBulk = async (list) => {
      for (const { queueName, id } of await system.addBulk(list)) dependsOn.push({ queueName, id });
    };
    await fill({ addBulk }, count);
    const sums = new Queue('sums', { store: system.store });
    let [sum, values] = [];
    const linking = await time('linking', async () => {
      sum = await sums.add('sum', null, { dependsOn });
    });
    const draining = await time('drain', async () => {
      await drain(system, count, 100);
      while ((await sums.count('waiting')) === 0) await sleep(2);
    });
    const reading = await time('reading', async () => {
      values = await sum.getChildrenValues();
    });
    if (Object.keys(values).length !== count) throw new Error('a result is missing');
    return { ...linking, ...draining, ...reading };
  },
);
