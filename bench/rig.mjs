// Gives each trial a process, a fresh database and, on loopback, the servers that it needs.

import { execFile, execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, postgresSkip, startPostgres } from '../__test__/support/postgres.mjs';
import { sql } from '../__test__/support/sql.mjs';

// The tests' server trades durability for speed. These are PostgreSQL's own defaults.
const DEFAULT_SETTINGS = { fsync: 'on', full_page_writes: 'on', shared_buffers: '128MB' };
const TRIAL_TIMEOUT = 10 * 60_000;

export function installPeers() {
  const cwd = import.meta.dirname;
  if (existsSync(join(cwd, 'node_modules', '.package-lock.json'))) return;
  console.error('Installing the peers into bench/node_modules');
  // Their native parts come prebuilt, so no script needs to run.
  execFileSync('npm', ['ci', '--ignore-scripts'], { cwd, stdio: ['ignore', 2, 2] });
}

export async function startRedis() {
  const port = await freePort();
  const child = spawn('redis-server', ['--port', String(port), '--bind', '127.0.0.1', '--save', '']);
  process.once('exit', () => child.kill());
  await new Promise((resolve, reject) => {
    child.on('error', () => reject(new Error('Install redis-server, or leave it out with --systems')));
    child.on('exit', (code) => reject(new Error(`redis-server ended with ${code}`)));
    child.stdout.on('data', (text) => String(text).includes('Ready to accept') && resolve());
  });
  return { port, stop: () => child.kill() };
}

/** So that the vacuuming and the checkpoint of one trial's rows do not fall into the next. */
const dropDatabase = (postgres, url) =>
  sql(postgres.url, `DROP DATABASE ${new URL(url).pathname.slice(1)} WITH (FORCE)`);

export async function startRig(systems, scale) {
  const needsPostgres = systems.some((name) => name.startsWith('postgres/'));
  if (needsPostgres && postgresSkip) throw new Error('Install PostgreSQL, or leave it out with --systems');
  if (systems.some((name) => !name.endsWith('/conveyor'))) installPeers();
  const postgres = needsPostgres ? await startPostgres({ settings: DEFAULT_SETTINGS }) : null;
  const redis = systems.some((name) => name.endsWith('-redis')) ? await startRedis() : null;
  const failures = [];

  /** Resolves with what trial.mjs makes of `task`; with `null` if it fails. */
  async function measure(system, task) {
    const title = `${task.workload ?? task.scenario} on ${system}`;
    const [store] = system.split('/');
    const dir = mkdtempSync(join(tmpdir(), 'conveyor-bench-'));
    const url = store === 'postgres' ? await postgres.newDatabase() : undefined;
    const place = { store, scale, url, file: join(dir, 'jobs.db'), redisPort: redis?.port };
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
      if (url) await dropDatabase(postgres, url);
    }
  }

  return { measure, failures, stop: () => Promise.all([postgres?.stop(), redis?.stop()]) };
}
