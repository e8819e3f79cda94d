// Gives each trial a process, a fresh database and, on loopback, the servers that it needs.

import { execFile, execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { postgresSkip, startPostgres } from '../__test__/support/postgres.mjs';
import { redisSkip, startRedis } from '../__test__/support/redis.mjs';
import { sql } from '../__test__/support/sql.mjs';
import { isPeer } from './systems.mjs';

// The tests' server trades durability for speed. These are PostgreSQL's own defaults.
const DEFAULT_SETTINGS = { fsync: 'on', full_page_writes: 'on', shared_buffers: '128MB' };
// Every system on Redis has an append-only file that is flushed every second, as a queue in production would.
const REDIS_SETTINGS = { databases: 16, appendonly: 'yes', appendfsync: 'everysec' };
const TRIAL_TIMEOUT = 10 * 60_000;

function installPeers() {
  const cwd = import.meta.dirname;
  const { dependencies } = JSON.parse(readFileSync(join(cwd, 'package.json'), 'utf8'));
  if (Object.keys(dependencies).every((name) => existsSync(join(cwd, 'node_modules', name)))) return;
  console.error('Installing the peers into bench/node_modules');
  // Their native parts come prebuilt, so no script needs to run.
  execFileSync('npm', ['ci', '--ignore-scripts'], { cwd, stdio: ['ignore', 2, 2] });
}

/** So that the vacuuming and the checkpoint of one trial's rows do not fall into the next. */
const dropDatabase = (postgres, url) =>
  sql(postgres.url, `DROP DATABASE ${new URL(url).pathname.slice(1)} WITH (FORCE)`);

export async function startRig(systems, scale) {
  const needsPostgres = systems.some((name) => name.startsWith('postgres/'));
  if (needsPostgres && postgresSkip) throw new Error('Install PostgreSQL, or leave it out with --stores');
  const needsRedis = systems.some((name) => name.startsWith('redis/'));
  if (needsRedis && redisSkip) throw new Error(`${redisSkip}; leave it out with --stores`);
  // Some scenarios on Redis have BullMQ beside them.
  if (needsRedis || systems.some(isPeer)) installPeers();
  const postgres = needsPostgres ? await startPostgres({ settings: DEFAULT_SETTINGS }) : null;
  const failures = [];

  /** Resolves with what trial.mjs makes of `task`; with `null` if it fails. */
  async function measure(system, task) {
    const title = `${task.workload ?? task.scenario} on ${system}`;
    const [store] = system.split('/');
    const dir = mkdtempSync(join(tmpdir(), 'conveyor-bench-'));
    const redis = store === 'redis' ? await startRedis({ settings: REDIS_SETTINGS }) : null;
    const url = store === 'postgres' ? await postgres.newDatabase() : redis?.url;
    const place = { store, scale, url, file: join(dir, 'jobs.db') };
    const args = [
      '--expose-gc',
      join(import.meta.dirname, 'trial.mjs'),
      JSON.stringify({ ...task, system, place }),
    ];
    try {
      const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: TRIAL_TIMEOUT });
      return JSON.parse(stdout.trim().split('\n').at(-1));
    } catch (error) {
      failures.push(title);
      console.error(`${title} failed: ${error.killed ? 'timed out' : error.stderr || error.message}`);
      return null;
    } finally {
      rmSync(dir, { recursive: true, force: true });
      if (store === 'postgres') await dropDatabase(postgres, url);
      await redis?.stop();
    }
  }

  return { measure, failures, stop: () => postgres?.stop() };
}
