import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { startPostgres } from '../support/postgres.mjs';
import { startProxy } from '../support/proxy.mjs';
import { DURABLE, startRedis } from '../support/redis.mjs';
import { query } from '../support/tables.mjs';

const DAMAGE_PATIENCE_MS = 120_000;

const SERVERS = { postgres: startPostgres, redis: () => startRedis({ settings: DURABLE }) };

/** A throw-away database. The crew connects to `url`, where faults strike; the audit reads `directUrl`. */
export async function startDatabase(kind, folder) {
  if (kind === 'sqlite') {
    const url = `sqlite:${join(folder, 'jobs.db')}`;
    return { kind, url, directUrl: url, stop() {} };
  }
  const server = await SERVERS[kind]();
  const proxy = await startProxy(server.url);
  return {
    kind,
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

function damageSqlRows(url, damages) {
  const statements = damages.map(
    ({ queueName, id, column }) =>
      `UPDATE jobs SET ${column} = '{bad', version = version + 1, due_at = NULL,
         lane = CASE WHEN group_id IS NULL THEN 0 ELSE 1 END
       WHERE queue = '${queueName}' AND id = '${id}' AND lane = 5`,
  );
  return query(url, ...statements);
}

/** Spoils a column of each of these delayed jobs and makes it waiting, as a careless operator might. */
export async function damageRows({ directUrl }, damages) {
  // The database may be down right now.
  for (const deadline = performance.now() + DAMAGE_PATIENCE_MS; ; await pause(100)) {
    try {
      return await damageSqlRows(directUrl, damages);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
  }
}
