// What Conveyor costs a Redis server. Each trial has a server to itself.
import { setTimeout as sleep } from 'node:timers/promises';
import { command, info } from '../../__test__/support/resp.mjs';
import { openConveyor } from '../conveyor.mjs';
import { fill, scaled } from '../measures.mjs';
import { systems } from '../systems.mjs';

export const redisBytes = async ({ url }) => Number((await info(url, 'memory')).used_memory);

async function bytesPerJob(place, name) {
  const system = await systems[`redis/${name}`].open(place);
  // So that the scripts and the connections' buffers are there before.
  await fill(system, 1000);
  const count = scaled(place, 100_000);
  const before = await redisBytes(place);
  await fill(system, count);
  return ((await redisBytes(place)) - before) / count;
}

export const memory = {
  about: "The server's memory for each of 100,000 waiting jobs, with payloads of about 100 bytes.",
  stores: ['redis'],
  trials: [
    async (place) => ({ 'Conveyor, bytes': await bytesPerJob(place, 'conveyor') }),
    async (place) => ({ 'BullMQ, bytes': await bytesPerJob(place, 'bullmq') }),
  ],
};

/** SLOWLOG counts the time for which the server was off the processor too, so one long call may be chance. */
async function slowCalls(place, label, action) {
  await command(place.url, 'SLOWLOG', 'RESET');
  await action();
  const times = (await command(place.url, 'SLOWLOG', 'GET', -1)).map(
    ([, , microseconds]) => microseconds / 1000,
  );
  return {
    [`${label}, longest ms`]: times.reduce((longest, ms) => Math.max(longest, ms), 0),
    [`${label}, calls over 5 ms`]: times.filter((ms) => ms > 5).length,
  };
}

export const scripts = {
  about:
    'The longest that a call holds the server, by SLOWLOG, around a backlog of 300,000. Under 1 ms shows as 0.',
  stores: ['redis'],
  trials: [
    async (place) => {
      const system = await openConveyor(place, { removeOnComplete: false });
      const { queue } = system;
      const count = scaled(place, 300_000);
      await command(place.url, 'CONFIG', 'SET', 'slowlog-log-slower-than', 1000, 'slowlog-max-len', 1e6);
      async function workAThird() {
        let ran = 0;
        const stop = await system.work(100, () => void ran++);
        while (ran < count / 3) await sleep(5);
        await stop();
      }
      const figures = {
        ...(await slowCalls(place, 'addBulk', () => fill(system, count))),
        ...(await slowCalls(place, 'a worker', workAThird)),
        ...(await slowCalls(place, 'clean', () => queue.clean('completed', 0))),
        ...(await slowCalls(place, 'drain', () => queue.drain())),
      };
      const left = Object.values(await queue.getJobCounts()).reduce((sum, each) => sum + each);
      if (left > 0) throw new Error(`clean and drain left ${left} jobs`);
      await fill(system, count);
      return { ...figures, ...(await slowCalls(place, 'obliterate', () => queue.obliterate())) };
    },
  ],
};
