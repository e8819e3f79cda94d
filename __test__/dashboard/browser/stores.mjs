import { test } from 'node:test';
import { openStore, Queue, serveAdmin, Worker } from '@conveyor/core';
import { openDashboard, visit } from '../../support/browser.mjs';
import { startPostgres } from '../../support/postgres.mjs';
import { startRedis } from '../../support/redis.mjs';
import { leftOut } from '../../support/selection.mjs';
import { storeSkip } from '../../support/stores.mjs';

const STARTS = { postgres: startPostgres, redis: startRedis };

/** A test file shares one server of each kind, which starts when a test first needs it. */
const servers = {};

/** As `openDashboard`, on a fresh database of a server. There is no test clock and no proxy. */
async function openOn(kind, t, { events = true, browser } = {}) {
  servers[kind] ??= STARTS[kind]();
  const url = await (await servers[kind]).newDatabase();
  const store = await openStore(url, { events: { enabled: events }, logger: {} });
  const server = await serveAdmin(store, { listen: '127.0.0.1:0', allowUnauthenticated: true });
  const base = new URL(server.url).href;
  const { page, check } = await visit(t, base, browser);
  t.after(async () => {
    await server.close();
    await store.disconnect({ timeout: 0 });
    check();
  });
  return {
    store,
    page,
    base,
    queue: new Queue('work', { store }),
    work: (handler, options) => new Worker('work', handler, { store, ...options }),
    go: (route = '') => page.goto(`${base}#/${route}`),
  };
}

/**
 * Defines a test in memory, on PostgreSQL and on Redis, for a page that depends on what the store answers. `run` is
 * given the test and the `openDashboard` of its store.
 */
export function testOnStores(title, run) {
  test(`${title} (memory)`, (t) => run(t, openDashboard));
  for (const kind of Object.keys(STARTS).filter((kind) => !leftOut(kind))) {
    test(`${title} (${kind})`, { skip: storeSkip(kind) }, (t) =>
      run(t, (...given) => openOn(kind, ...given)),
    );
  }
}
