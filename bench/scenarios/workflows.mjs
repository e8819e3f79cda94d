import { openConveyor } from '../conveyor.mjs';
import { fill, perSecond, range, scaled } from '../measures.mjs';

async function stepRate(place, runs, stepsPerRun) {
  const system = await openConveyor(place);
  await fill(system, runs);
  const { promise, resolve } = Promise.withResolvers();
  let left = runs;
  const handler = async (job) => {
    for (const nth of range(0, stepsPerRun)) await job.step('next', () => nth);
    if (--left === 0) resolve();
  };
  return perSecond(runs * stepsPerRun, async () => {
    const worker = system.startWorker(handler, { concurrency: 100 });
    await promise;
    await worker.close();
  });
}

export const steps = {
  about: 'Steps that do nothing: in runs of four, a hundred runs at a time, and in one long run.',
  runs: 3,
  trials: [
    async (place) => ({ 'runs of 4, steps/s': await stepRate(place, scaled(place, 5_000), 4) }),
    async (place) => ({ 'one run of 1,000, steps/s': await stepRate(place, 1, scaled(place, 1_000)) }),
    async (place) => ({ 'one run of 10,000, steps/s': await stepRate(place, 1, scaled(place, 10_000)) }),
  ],
};

export const output = {
  about: 'One job writes 200,000 short chunks, awaiting each, and one reader gets them in order.',
  runs: 3,
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const count = scaled(place, 200_000);
      system.startWorker(async (job) => {
        for (const nth of range(0, count)) await job.write(`token ${nth}`);
      });
      const relay = async () => {
        let read = 0;
        for await (const { value } of (await system.add(null)).observe().output()) {
          if (value !== `token ${read++}`) throw new Error(`chunk ${read} is ${value}`);
        }
        if (read !== count) throw new Error(`only ${read} chunks came`);
      };
      return { 'chunks/s': await perSecond(count, relay) };
    },
  ],
};
