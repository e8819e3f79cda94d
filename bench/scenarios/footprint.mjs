import { statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { openConveyor } from '../conveyor.mjs';
import { drain, fill, median, pickups, residentMegabytes, scaled } from '../measures.mjs';
import { redisBytes } from './redis.mjs';

const databaseBytes = {
  memory: () => null,
  sqlite: ({ file }) => statSync(file).size + statSync(`${file}-wal`).size,
  async postgres({ url }) {
    // Imported here, so that it adds nothing to the memory figures of the other stores.
    const { default: pg } = await import('pg');
    const client = new pg.Client(url);
    await client.connect();
    const { rows } = await client.query('SELECT pg_database_size(current_database())::float8 AS bytes');
    await client.end();
    return rows[0].bytes;
  },
  redis: redisBytes,
};

/** Starts a worker, and returns a function that feeds it until `isOver(jobs run so far)`. */
async function startStream(system) {
  const MAX_BACKLOG = 5000;
  let added = 0;
  let ran = 0;
  let room;
  await system.work(100, () => {
    if (added - ++ran < MAX_BACKLOG) room?.resolve();
  });
  return async (isOver) => {
    const before = ran;
    while (!isOver(ran)) {
      await fill(system, 1000);
      added += 1000;
      room = added - ran >= MAX_BACKLOG ? Promise.withResolvers() : null;
      await room?.promise;
    }
    return ran - before;
  };
}

export const memory = {
  about:
    'Resident memory with a million jobs waiting, and while a million pass through with removeOnComplete.',
  stores: ['memory'],
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const count = scaled(place, 1e6);
      const before = residentMegabytes();
      await fill(system, count);
      const after = residentMegabytes();
      // Also keeps the store from being collected before it is measured.
      if ((await system.queue.count('waiting')) !== count) throw new Error('jobs are missing');
      return { 'a million waiting, MB': after, 'per waiting job, bytes': ((after - before) * 1e6) / count };
    },
    async (place) => {
      const feed = await startStream(await openConveyor(place));
      const figures = {};
      for (const count of [250_000, 500_000, 750_000, 1_000_000]) {
        await feed((ran) => ran >= scaled(place, count));
        figures[`after ${count.toLocaleString('en')} have run, MB`] = residentMegabytes();
      }
      return figures;
    },
  ],
};

export const steady = {
  about: 'Two minutes of adding and running at full speed. Removed jobs are purged from 30 s on.',
  trials: [
    async (place) => {
      const feed = await startStream(await openConveyor(place));
      const [rates, resident, stored] = [{}, {}, {}];
      for (const second of [30, 60, 90, 120]) {
        const start = performance.now();
        const ran = await feed(() => performance.now() - start >= scaled(place, 30_000));
        rates[`${second - 30} to ${second} s, jobs/s`] = (ran * 1000) / (performance.now() - start);
        resident[`memory at ${second} s, MB`] = residentMegabytes();
        const bytes = await databaseBytes[place.store](place);
        stored[`database at ${second} s, MB`] = bytes && bytes / 1e6;
      }
      return { ...rates, ...resident, ...stored };
    },
  ],
};

export const drained = {
  about:
    'The size of the database and the median pickup, around a backlog of a million with removeOnComplete.',
  stores: ['sqlite', 'postgres', 'redis'],
  trials: [
    async (place) => {
      const system = await openConveyor(place);
      const [pickup, stored] = [{}, {}];
      async function look(when, { isIdle = true } = {}) {
        if (isIdle) pickup[`pickup ${when}, ms`] = median(await pickups(system, scaled(place, 200)));
        stored[`database ${when}, MB`] = (await databaseBytes[place.store](place)) / 1e6;
      }
      await look('before');
      const count = scaled(place, 1e6);
      await fill(system, count);
      await look('when full', { isIdle: false });
      await drain(system, count, 1000);
      await look('once drained');
      // Removed jobs are purged from 30 s on, whatever the scale.
      await sleep(35_000 + scaled(place, 55_000));
      await look('90 s later');
      return { ...pickup, ...stored };
    },
  ],
};
