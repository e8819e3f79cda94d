import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const root = fileURLToPath(new URL('..', import.meta.url));

export function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** Spawns a program in the checkout and waits for it. */
export function spawn(program, args, options = {}) {
  const settings = { cwd: root, stdio: 'inherit', encoding: 'utf8', maxBuffer: Infinity, ...options };
  if (program !== 'npm' || process.platform !== 'win32') return spawnSync(program, args, settings);
  // On Windows npm is a batch file, which only a shell can start.
  return spawnSync(['npm', ...args.map((arg) => `"${arg}"`)].join(' '), { ...settings, shell: true });
}

/** Like `spawn`, but a failure ends this process too. Returns the output, if that was piped. */
export function run(program, args, options) {
  const { error, status, stdout } = spawn(program, args, options);
  if (error) fail(`cannot run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
  return stdout;
}

/** Like `run`, but returns the standard output instead of showing it. */
export function capture(program, args, options) {
  return run(program, args, { ...options, stdio: ['ignore', 'pipe', 'inherit'] });
}
