import { join } from 'node:path';
import { startPostgres } from '../support/postgres.mjs';
import { startProxy } from '../support/proxy.mjs';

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
