import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { startPostgres } from '../support/postgres.mjs';
import { startProxy } from '../support/proxy.mjs';
import { query } from '../support/tables.mjs';

const DAMAGE_TRIES = 300;

/** A throw-away database. The crew connects to `url`, where faults strike; the audit reads `directUrl`. */
export async function startDatabase(kind, folder) {
  if (kind === 'sqlite') {
    const url = `sqlite:${join(folder, 'jobs.db')}`;
    return { url, directUrl: url, stop() {} };
  }
  const server = await startPostgres();
  const proxy = await startProxy(server.url);
  return {
    url: proxy.url,
    directUrl: server.url,
    server,
    proxy,
    stop() {
      proxy.close();
      return server.stop();
    },
  };
}

/** Spoils a column of each of these delayed jobs and makes it waiting, as a careless operator might. */
export async function damageRows(url, damages) {
  const statements = damages.map(
    ({ id, column }) =>
      `UPDATE jobs SET ${column} = '{bad', version = version + 1, due_at = NULL,
         lane = CASE WHEN group_id IS NULL THEN 0 ELSE 1 END WHERE id = '${id}' AND lane = 5`,
  );
  // The database may be down right now.
  for (let tries = 1; ; tries++) {
    try {
      return await query(url, ...statements);
    } catch (error) {
      if (tries === DAMAGE_TRIES) throw error;
      await pause(100);
    }
  }
}
