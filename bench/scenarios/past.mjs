// Gives a queue a history, through the store's own writes: for each minute of the past, a node that believes
// it is then runs some jobs and disconnects.
import { execFileSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { sql } from '../../__test__/support/sql.mjs';
import { openConveyor } from '../conveyor.mjs';
import { drainBy, fill, range } from '../measures.mjs';

const JOBS_A_MINUTE = 20;

async function runSomeJobs(place) {
  const system = await openConveyor(place);
  await fill(system, JOBS_A_MINUTE);
  // They take different times, so that there are percentiles to work out.
  await drainBy(JOBS_A_MINUTE, (handle) =>
    system.work(JOBS_A_MINUTE, (data) => sleep(data.n % 5).then(() => handle(data))),
  );
  await system.store.disconnect();
}

/** Calls `live` with how many seconds ago each of the last `minutes` began. */
async function relive(minutes, live) {
  const thisMinute = Math.floor(Date.now() / 60_000);
  const [started, uptime] = [Date.now(), performance.now()];
  for (const minute of range(thisMinute - minutes, minutes)) {
    // Not Date.now(), which faketime moves.
    await live(Math.floor((started + performance.now() - uptime) / 1000) - minute * 60);
  }
}

/** A node takes its time from the server's clock_timestamp(), so its sessions get one that runs behind. */
async function onPostgres(place, minutes) {
  await sql(
    place.url,
    `CREATE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql AS
     $$ SELECT pg_catalog.clock_timestamp() - current_setting('bench.behind')::interval $$`,
  );
  await relive(minutes, (seconds) => {
    const options = encodeURIComponent(`-c search_path=public,pg_catalog -c bench.behind=${seconds}s`);
    return runSomeJobs({ ...place, url: `${place.url}?options=${options}` });
  });
}

/** SQLite goes by the host's clock, so this file runs again under faketime. */
function onSqlite(place, minutes) {
  const args = ['-m', '-f', '+0', process.execPath, import.meta.filename, JSON.stringify([place, minutes])];
  const env = { ...process.env, FAKETIME_NO_CACHE: '1', FAKETIME_DONT_FAKE_MONOTONIC: '1' };
  execFileSync('faketime', args, { env });
}

export const writeHistory = (place, minutes) =>
  (place.store === 'sqlite' ? onSqlite : onPostgres)(place, minutes);

if (process.argv[1] === import.meta.filename) {
  const [place, minutes] = JSON.parse(process.argv[2]);
  await relive(minutes, (seconds) => {
    process.env.FAKETIME = `-${seconds}`;
    return runSomeJobs(place);
  });
}
