import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe } from 'node:test';
import { openStore, Queue } from '@conveyor/core';
import { postgresSkip, startPostgres } from './postgres.mjs';
import { until } from './signals.mjs';

let server;
let scratch;

/** A fresh folder. It goes at exit, since a test's own hooks may still be closing files in it. */
export function temporaryFolder() {
  if (!scratch) {
    scratch = mkdtempSync(join(tmpdir(), 'conveyor-test-'));
    process.once('exit', () => rmSync(scratch, { recursive: true, force: true }));
  }
  return mkdtempSync(join(scratch, 'case-'));
}

const places = {
  memory: async () => 'memory:',
  sqlite: async () => `sqlite:${join(temporaryFolder(), 'jobs.db')}`,
  async postgres() {
    server ??= startPostgres();
    return (await server).newDatabase();
  },
};

/** Opens the store at `url` until test `t` ends. */
export async function openAt(t, url, options) {
  const store = await openStore(url, options);
  t.after(() => store.disconnect({ timeout: 0 }));
  return store;
}

/** Resolves once the store's clock is past `time`. A new job, on the queue `clock`, is the way to read it. */
export function storeClockPasses(store, time) {
  const clock = new Queue('clock', { store });
  return until(async () => (await clock.add('now', {})).createdAt > time);
}

function suitePerStore(kinds) {
  // TEST_STORES=memory,sqlite narrows a run while debugging.
  const chosen = process.env.TEST_STORES?.split(',') ?? kinds;
  return (title, define) => {
    for (const kind of kinds.filter((each) => chosen.includes(each))) {
      const place = places[kind];
      const open = async (t, options) => openAt(t, await place(), options);
      describe(`${title} (${kind})`, { skip: kind === 'postgres' && postgresSkip }, () => {
        define({ kind, open, place });
      });
    }
  };
}

/**
 * Defines one suite per store. `open(t, options?)` gives a connected store on a fresh database, closed
 * after the test; `place()` gives the URL of a fresh database. A test file shares one PostgreSQL server.
 */
export const eachStore = suitePerStore(['memory', 'sqlite', 'postgres']);

/** As `eachStore`, for the stores that several processes can share. */
export const eachDurableStore = suitePerStore(['sqlite', 'postgres']);
