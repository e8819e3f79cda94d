// The `conveyor` command. Rust runs every subcommand except `serve`, which needs a JavaScript store for the user's
// workers.
import { writeSync } from 'node:fs';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
// A module of workers may import nothing but a definition from the client's entry, which needs this one.
import '../api/definitions/define-queue.js';
import { type Config, openStore } from '../api/open-store.js';
import type { Store } from '../api/stores.js';
import { environment, shareNodeRoots } from '../bridge/addon.js';
import { describe } from '../bridge/describe-error.js';
import { pump } from '../bridge/pump.js';
import { serveAdmin } from './admin-server.js';

interface Serve {
  config: Config;
  workers: string | null;
  json: boolean;
}

const INTERRUPTED = 130;

export async function main(argv: string[]): Promise<void> {
  // Ctrl-C is the normal way to end `events`, so that exits with 0. For any other command, 0 would wrongly report
  // success.
  const onInterrupt = () => process.exit(argv.includes('events') && !argv.includes('jobs') ? 0 : INTERRUPTED);
  process.once('SIGINT', onInterrupt);
  try {
    shareNodeRoots();
    const outcome = await new Promise((resolve, reject) => {
      const ticket = pump.newHandle();
      pump.expect(ticket, { resolve, reject });
      pump.bridge.runCli(ticket, argv, { ...environment(), ...localZoneFor(argv) });
    });
    const { exit, serve: settings } = outcome as { exit?: number; serve?: Serve };
    if (settings === undefined) process.exit(exit);
    await serve(settings, () => process.off('SIGINT', onInterrupt));
    process.exit(0);
  } catch (error) {
    const line = describe(error).message.replace(/\p{Cc}/gu, (control) =>
      JSON.stringify(control)
        .slice(1, -1)
        .replace(/\p{Cc}/u, '?'),
    );
    writeSync(2, `error: ${line}\n`);
    process.exit(1);
  }
}

/** Only an import needs the zone, and the first use of `Intl` would slow the start of every other command. */
function localZoneFor(argv: string[]): { TZ?: string } {
  return argv.includes('import') ? { TZ: Intl.DateTimeFormat().resolvedOptions().timeZone ?? 'UTC' } : {};
}

async function serve({ config, workers, json }: Serve, onRunning: () => void): Promise<void> {
  const store = await openStore(config);
  try {
    const { url } = await serveAdmin(store, config.api);
    onRunning();
    const stopped = new Promise((resolve) => {
      // The listeners are removed after one signal, so that a second signal ends the process without waiting.
      process.once('SIGINT', resolve).once('SIGTERM', resolve);
    });
    // The module's default export is not awaited here, because it may never resolve.
    const started = workers === null ? undefined : (await loadWorkers(workers))(store);
    console.log(json ? JSON.stringify({ url }) : `Conveyor is listening on ${url}`);
    await Promise.race([stopped, Promise.resolve(started).then(() => stopped)]);
  } finally {
    await store.disconnect();
  }
}

async function loadWorkers(file: string): Promise<(store: Store) => unknown> {
  const loaded = await import(pathToFileURL(resolve(file)).href).catch((error) => {
    throw new Error(`Cannot load --workers ${file}: ${describe(error).message}`);
  });
  // A CommonJS file that was compiled from a module has its default one level down.
  const start = loaded.default?.default ?? loaded.default;
  if (typeof start !== 'function') {
    throw new Error(`Invalid --workers ${file}: its default export must be a function that takes the store`);
  }
  return start;
}
