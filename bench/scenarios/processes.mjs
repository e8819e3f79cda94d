import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { openConveyor } from '../conveyor.mjs';
import { fill, payload, perSecond, range, sample, scaled, sharedNow, spread } from '../measures.mjs';

const stores = ['sqlite', 'postgres', 'redis'];

/** Starts worker-process.mjs, and resolves once it has connected. */
async function forkWorker(place) {
  const child = fork(new URL('worker-process.mjs', import.meta.url), [JSON.stringify(place)]);
  child.on('exit', (code) => {
    throw new Error(`a worker process ended with ${code}`);
  });
  await once(child, 'message');
  return child;
}

async function drainTogether(place, processes) {
  const count = scaled(place, place.store === 'postgres' ? 60_000 : 100_000);
  await fill(await openConveyor(place), count);
  const children = await Promise.all(range(0, processes).map(() => forkWorker(place)));
  const shares = children.map(() => 0);
  const total = () => shares.reduce((sum, share) => sum + share);
  const { promise: allRecorded, resolve } = Promise.withResolvers();
  const rate = await perSecond(count, () => {
    for (const [index, child] of children.entries()) {
      child.on('message', (completed) => {
        shares[index] = completed;
        if (total() >= count) resolve();
      });
      child.send('drain');
    }
    return allRecorded;
  });
  if (total() !== count) throw new Error('a job did not complete exactly once');
  return {
    [`by ${processes}, jobs/s`]: rate,
    ...(processes === 4 && { 'smallest share of 4, %': (Math.min(...shares) / count) * 100 }),
  };
}

export const workers = {
  about: 'A drain by one to four processes, each at concurrency 100.',
  stores,
  trials: [1, 2, 3, 4].map((processes) => (place) => drainTogether(place, processes)),
};

export const cancel = {
  about: 'From cancel() in one process to the abort of the signal in another, for 500 jobs.',
  stores,
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const child = await forkWorker(place);
      const messages = on(child, 'message');
      const nextMessage = async () => (await messages.next()).value[0];
      child.send('awaitCancels');
      const samples = await sample(scaled(place, 500), async (n) => {
        const job = await system.add(payload(n));
        await nextMessage();
        const start = sharedNow();
        await job.cancel();
        return (await nextMessage()) - start;
      });
      return spread('cancel to abort', samples);
    },
  ],
};
