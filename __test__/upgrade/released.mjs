import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const BUILD = fileURLToPath(new URL('../../scripts/build-released.mjs', import.meta.url));

/**
 * The release that wrote format 1: its exports, and a `startNode` whose process runs it.
 * CONVEYOR_RELEASED names a built checkout of it; without that, one is built.
 */
export async function loadReleased() {
  const folder =
    process.env.CONVEYOR_RELEASED ??
    execFileSync(process.execPath, [BUILD], {
      encoding: 'utf8',
      stdio: ['ignore', 'pipe', 'inherit'],
    }).trim();
  const load = (path) => import(pathToFileURL(join(folder, path)));
  const { startNode } = await load('__test__/support/processes.mjs');
  return { ...(await load('index.mjs')), startNode };
}
