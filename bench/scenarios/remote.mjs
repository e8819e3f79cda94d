// What the HTTP API costs a server and its remote workers. The other side is a process of its own (remote-process.mjs).
import { execFileSync, fork, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { serveAdmin } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { openConveyor } from '../conveyor.mjs';
import {
  fill,
  fillAndDrain,
  payload,
  perSecond,
  range,
  sample,
  scaled,
  sharedNow,
  spread,
} from '../measures.mjs';

async function startPeer(url) {
  const child = fork(new URL('remote-process.mjs', import.meta.url), [url]);
  const heard = async () => (await once(child, 'message'))[0];
  await heard();
  function ask(...task) {
    child.send(task);
    return heard();
  }
  return { url, heard, ask };
}

async function serve(place) {
  const system = await openConveyor(place);
  const { url } = await serveAdmin(system.store, { listen: '127.0.0.1:0', allowUnauthenticated: true });
  return { system, ...(await startPeer(url)) };
}

async function startCommand() {
  const args = [
    join(import.meta.dirname, '../../bin/conveyor.js'),
    'serve',
    '--dev',
    '--listen',
    '127.0.0.1:0',
  ];
  const server = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'ignore'] });
  process.on('exit', () => server.kill());
  const [url] = String(await once(server.stdout, 'data')).match(/http:\/\/[\d.]+:\d+/);
  return { pid: server.pid, ...(await startPeer(url)) };
}

const SERVERS = {
  'conveyor serve': startCommand,
  serveAdmin: async (place) => ({ pid: process.pid, ...(await serve(place)) }),
};

const megabytesOf = (pid) => (1024 * Number(execFileSync('ps', ['-o', 'rss=', '-p', pid]))) / 1e6;

const holdStreams = (server, route) => async (place) => {
  const { pid, url, ask } = await SERVERS[server](place);
  const list = range(0, scaled(place, 10_000)).map((n) => ({ name: 'job', data: payload(n) }));
  const jobs = await new Client({ url }).queue('bench').addBulk(list);
  const before = megabytesOf(pid);
  await ask(
    'hold',
    jobs.map(({ id }) => `/v1/queues/bench/jobs/${id}/${route}`),
  );
  return { [`${server}, ${route}, MB`]: megabytesOf(pid) - before };
};

const STREAM_TRIALS = Object.keys(SERVERS).flatMap((server) =>
  ['watch', 'output'].map((route) => [server, route]),
);

export const idleStreams = {
  about:
    "How much a server's memory grows for 10,000 idle streams of updates or of output, each on a job of its own.",
  stores: ['memory'],
  trials: STREAM_TRIALS.map((trial) => holdStreams(...trial)),
  targets: Object.fromEntries(
    STREAM_TRIALS.map(([server, route]) => [`${server}, ${route}, MB`, { most: 200 }]),
  ),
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
  targets: { 'share of native, %': { least: 33.3 }, 'pickup median, ms': { most: 20 } },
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
