// What the HTTP API costs a server and its remote workers. The other side is a process of its own (remote-process.mjs).
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { serveAdmin } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { openConveyor } from '../conveyor.mjs';
import {
  fill,
  fillAndDrain,
  payload,
  perSecond,
  range,
  residentMegabytes,
  sample,
  scaled,
  sharedNow,
  spread,
} from '../measures.mjs';

async function serve(place) {
  const system = await openConveyor(place);
  const { url } = await serveAdmin(system.store, { listen: '127.0.0.1:0', allowUnauthenticated: true });
  const child = fork(new URL('remote-process.mjs', import.meta.url), [url]);
  const heard = async () => (await once(child, 'message'))[0];
  await heard();
  return { system, url, heard, ask: (...task) => child.send(task) && heard() };
}

const STREAMS = 'memory for the streams, MB';

export const idleStreams = {
  about: "The server's memory for 10,000 idle streams, each on a job of its own: of updates, and of output.",
  trials: ['watch', 'output'].map((route) => async (place) => {
    const { system, ask } = await serve(place);
    const jobs = await system.addBulk(range(0, scaled(place, 10_000)).map(payload));
    const paths = jobs.map(({ id }) => `/v1/queues/bench/jobs/${id}/${route}`);
    const before = residentMegabytes();
    await ask('hold', paths);
    return { [`${route}, ${STREAMS}`]: residentMegabytes() - before };
  }),
  targets: { [`watch, ${STREAMS}`]: { most: 200 }, [`output, ${STREAMS}`]: { most: 200 } },
};

const JOBS = 30_000;

const drainOverHttp = (way, label) => async (place) => {
  const [{ system, ask }, count] = [await serve(place), scaled(place, JOBS)];
  await fill(system, count);
  const rate = await perSecond(count, () => ask('drain', way));
  if ((await system.queue.count('waiting')) + (await system.queue.count('active')) > 0)
    throw new Error('jobs are left');
  return { [`${label}, jobs/s`]: rate };
};

export const httpWorker = {
  about:
    'A worker over HTTP that claims 100 jobs at a time, beside a native one at concurrency 100, and how soon an idle one starts a job.',
  trials: [
    async (place) => ({
      'native, jobs/s': await fillAndDrain(await openConveyor(place), scaled(place, JOBS)),
    }),
    drainOverHttp('together', 'completing 100 in a call'),
    drainOverHttp('singly', 'completing each in a call'),
    async (place) => {
      const { system, ask, heard } = await serve(place);
      await ask('idle');
      const pickups = await sample(scaled(place, 200), async (n) => {
        const [start, started] = [sharedNow(), heard()];
        await system.add(payload(n));
        return (await started) - start;
      });
      return spread('pickup', pickups);
    },
  ],
  compare: (figures) => ({
    'share of native, %': (100 * figures['completing 100 in a call, jobs/s']) / figures['native, jobs/s'],
  }),
  targets: { 'share of native, %': { least: 100 / 3 }, 'pickup median, ms': { most: 20 } },
};

export const clientAdds = {
  about: 'Adds through the client, each with its idempotency key, 20 at a time.',
  trials: [
    async (place) => {
      const [{ url }, each] = [await serve(place), scaled(place, 150)];
      const queue = new Client({ url }).queue('bench');
      async function addMany() {
        for (let n = 0; n < each; n++) await queue.add('job', payload(n));
      }
      return { 'adds/s': await perSecond(20 * each, () => Promise.all(range(0, 20).map(addMany))) };
    },
  ],
};
