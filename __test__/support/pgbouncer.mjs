import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { freePort, postgresSkip, unprivilegedUser } from './postgres.mjs';
import { optionalProgram } from './programs.mjs';
import { until } from './signals.mjs';

const pgbouncer = optionalProgram('pgbouncer');

export const pgbouncerSkip = postgresSkip || pgbouncer.skip;

// Ends when its input closes: on stop(), or when the test process ends, even by SIGKILL.
const SUPERVISOR = '"$1" "$2" & read _; kill -KILL $!; wait';

/**
 * Starts PgBouncer in transaction mode in front of `server`, a result of `startPostgres()`.
 * With an `authType` that asks for one, it lets in only `postgres` with `password`.
 */
export async function startPgBouncer(server, { authType = 'any', password = '' } = {}) {
  const port = await freePort();
  const config = join(server.dir, `pgbouncer-${port}.ini`);
  const users = join(server.dir, `pgbouncer-${port}.users`);
  await writeFile(users, `"postgres" "${password}"\n`);
  await writeFile(
    config,
    `[databases]
* = host=127.0.0.1 port=${server.port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = ${authType}
auth_file = ${users}
pool_mode = transaction
default_pool_size = 3
; Hand each transaction another connection, wiped, so that any reliance on session state shows.
server_round_robin = 1
server_reset_query_always = 1
`,
  );
  const supervisor = spawn('sh', ['-c', SUPERVISOR, 'supervisor', pgbouncer.path, config], {
    ...(await unprivilegedUser()),
    cwd: server.dir,
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  let log = '';
  supervisor.stderr.on('data', (text) => {
    log += text;
  });
  await until(() => {
    if (log.includes('FATAL')) throw new Error(`PgBouncer did not start:\n${log}`);
    return log.includes('process up');
  });

  return {
    /** The pooled URL of a database's direct one. */
    pooled: (url) => Object.assign(new URL(url), { port }).href,
    async stop() {
      supervisor.stdin.end();
      await once(supervisor, 'exit');
    },
  };
}
