// Reads and changes a durable store behind its back, as an operator with a SQL prompt would.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import pg from 'pg';
import { optionalProgram } from './programs.mjs';
import { command } from './resp.mjs';

const shell = optionalProgram('sqlite3');
const SHELL_FLAGS = ['-bail', '-json', '-cmd', '.timeout 30000'];

/** The `skip` option of a test that runs SQL on this kind of store. */
export const tablesSkip = (kind) => kind === 'sqlite' && shell.skip;

export const isSqlite = (url) => url.startsWith('sqlite:');
export const fileOf = (url) => url.slice('sqlite:'.length);
export const quoted = (text) => `'${text.replaceAll("'", "''")}'`;

async function connect(url) {
  const client = new pg.Client({ connectionString: url, options: '-c search_path=conveyor' });
  client.setTypeParser(pg.types.builtins.INT8, Number);
  client.setTypeParser(pg.types.builtins.NUMERIC, Number);
  // A query that is under way rejects too.
  client.on('error', () => {});
  await client.connect();
  return client;
}

/** Runs statements on the store's tables, which need no schema name. Only the last may give rows. */
export async function query(url, ...statements) {
  if (isSqlite(url)) {
    const { stdout } = await promisify(execFile)(shell.path, [...SHELL_FLAGS, fileOf(url), ...statements], {
      maxBuffer: Infinity,
    });
    return JSON.parse(stdout.match(/^\[.*/ms)?.[0] ?? '[]');
  }
  const client = await connect(url);
  try {
    return [await client.query(statements.join(';'))].flat().at(-1).rows;
  } finally {
    await client.end();
  }
}

/** The first column of the first row. */
export const scalar = async (url, text) => Object.values((await query(url, text))[0])[0];

/** Begins a PostgreSQL transaction with `text`, and gives its client. It ends with test `t` at the latest. */
export async function beginTransaction(t, url, text = '') {
  const client = await connect(url);
  t.after(() => client.end());
  await client.query(`BEGIN; ${text}`);
  return client;
}

/** Keeps everyone else from writing jobs, until the function that it resolves with is called. */
export async function blockWrites(t, url) {
  if (url.startsWith('redis:')) {
    const unblock = () => command(url, 'CLIENT', 'UNPAUSE');
    t.after(unblock);
    await command(url, 'CLIENT', 'PAUSE', 600_000, 'WRITE');
    return unblock;
  }
  if (!isSqlite(url)) {
    const client = await beginTransaction(t, url, 'LOCK jobs IN EXCLUSIVE MODE');
    return () => client.query('COMMIT');
  }
  const holder = spawn(shell.path, [...SHELL_FLAGS, fileOf(url)]);
  t.after(() => holder.kill());
  holder.stdin.write('BEGIN IMMEDIATE; SELECT 1;\n');
  await once(holder.stdout, 'data');
  return () => holder.stdin.end();
}

/** How many connections to the PostgreSQL database at `url` are waiting for a lock. */
export const lockWaiters = (url) =>
  scalar(
    url,
    `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`,
  );

/** Makes the removed jobs look old enough to be purged. */
export const ageRemovedJobs = (url) => query(url, 'UPDATE jobs SET place = 1 WHERE lane = 9');

/** Creates a PostgreSQL role with the grants that docs/stores.md lists, and gives the URL that logs in as it. */
export async function applicationRole(url) {
  const login = new URL(url);
  const role = `app_${login.pathname.slice(1)}`;
  await query(
    url,
    `CREATE ROLE ${role} LOGIN`,
    `GRANT USAGE ON SCHEMA conveyor TO ${role}`,
    `GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA conveyor TO ${role}`,
    `GRANT USAGE ON ALL SEQUENCES IN SCHEMA conveyor TO ${role}`,
  );
  login.username = role;
  return login.href;
}
