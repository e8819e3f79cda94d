import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { get } from 'node:http';
import { createServer } from 'node:net';
import { serveAdmin } from '@conveyor/core';
import { openConveyor } from '../conveyor.mjs';
import { drain, fill, fillAndDrain, percentSlower, perSecond, range, scaled } from '../measures.mjs';

const JOBS = { memory: 200_000, sqlite: 100_000, postgres: 50_000, redis: 100_000 };

async function drainRate(place, options) {
  return fillAndDrain(await openConveyor(place, options), scaled(place, JOBS[place.store]));
}

export const kept = {
  about: 'A drain at concurrency 100 that keeps its finished jobs, as is the default.',
  trials: [async (place) => ({ 'drain, jobs/s': await drainRate(place, { removeOnComplete: false }) })],
};

export const largePayloads = {
  about: '20,000 jobs of 10 kB each, of text that hardly compresses.',
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const count = scaled(place, 20_000);
      const bodies = range(0, 100).map(() => crypto.getRandomValues(Buffer.alloc(7500)).toString('base64'));
      const large = (n) => ({ n, body: bodies[n % bodies.length] });
      return {
        'bulk add, jobs/s': await perSecond(count, () => fill(system, count, large)),
        'drain, jobs/s': await drain(system, count, 100),
      };
    },
  ],
};

async function drainBehindStuckConsumers(place) {
  const silent = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(silent, 'listening');
  const webhook = { url: `http://127.0.0.1:${silent.address().port}/` };
  const system = await openConveyor(place, { events: { enabled: true, webhook } });
  const admin = await serveAdmin(system.store, { listen: '127.0.0.1:0', allowUnauthenticated: true });
  const [watcher] = await once(get(`${admin.url}/v1/events`), 'response');
  if (watcher.pause().statusCode !== 200) throw new Error(`the watcher got ${watcher.statusCode}`);

  const rate = await fillAndDrain(system, scaled(place, JOBS[place.store]));
  const drops = system.store.metrics().matchAll(/^conveyor_events_dropped_total\{consumer="(\w+)"\} (\d+)/gm);
  return {
    'events on, jobs/s': rate,
    ...Object.fromEntries(drops.map(([, consumer, count]) => [`${consumer} drops`, Number(count)])),
  };
}

const percentChange = (from, to) => (to / from - 1) * 100;

export const events = {
  about: 'A drain with events off, and with a webhook that never answers and a watcher that never reads.',
  runs: 3,
  trials: [async (place) => ({ 'events off, jobs/s': await drainRate(place) }), drainBehindStuckConsumers],
  compare: (figures) => ({
    'change in throughput, %': percentChange(figures['events off, jobs/s'], figures['events on, jobs/s']),
  }),
};

async function drainWithLog(place) {
  const system = await openConveyor(place);
  // The log is shorter than the drain, so that trimming it counts too.
  await system.queue.configure({ eventLog: { count: scaled(place, 10_000) } });
  return { 'with the log, jobs/s': await fillAndDrain(system, scaled(place, JOBS[place.store])) };
}

export const eventLog = {
  about: 'A drain at concurrency 100 with no event log, and with one that keeps 10,000 events.',
  runs: 3,
  trials: [async (place) => ({ 'with no log, jobs/s': await drainRate(place) }), drainWithLog],
  compare: (figures) => ({
    'throughput kept, %': (100 * figures['with the log, jobs/s']) / figures['with no log, jobs/s'],
  }),
  targets: { 'throughput kept, %': { least: 70 } },
};

async function addAndDrain(place, label, options) {
  const system = await openConveyor(place, options);
  const count = scaled(place, JOBS[place.store]);
  return {
    [`${label} bulk add, jobs/s`]: await perSecond(count, () => fill(system, count)),
    [`${label} drain, jobs/s`]: await drain(system, count, 100),
  };
}

const withNewKey = () => ({ encryption: { keys: [{ id: 'k1', key: randomBytes(32).toString('base64') }] } });

const costOfEncryption = (figures, work) =>
  percentSlower(figures[`encrypted ${work}, jobs/s`], figures[`plain ${work}, jobs/s`]);

export const encryption = {
  about: 'A bulk add and a drain at concurrency 100, on a store without encryption and on a store with it.',
  stores: ['sqlite', 'postgres', 'redis'],
  runs: 5,
  trials: [(place) => addAndDrain(place, 'plain'), (place) => addAndDrain(place, 'encrypted', withNewKey())],
  compare: (figures) => ({
    'cost to a bulk add, %': costOfEncryption(figures, 'bulk add'),
    'cost to a drain, %': costOfEncryption(figures, 'drain'),
  }),
  targets: { 'cost to a drain, %': { most: 15 } },
};

const costAt = (count) => `${count.toLocaleString('en')} jobs, µs each`;

export const backlog = {
  about: 'What a job costs to drain from a backlog, and from one ten times as long.',
  trials: [100_000, 1_000_000].map((count) => async (place) => ({
    [costAt(count)]: 1e6 / (await fillAndDrain(await openConveyor(place), scaled(place, count))),
  })),
  compare: (figures) => ({
    'change in cost, %': percentChange(figures[costAt(100_000)], figures[costAt(1_000_000)]),
  }),
};
