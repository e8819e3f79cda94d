// Deletes the files in dist/ whose source in js/ has been moved or deleted. tsc leaves them behind, and a tarball
// takes all of dist/. The folder is not simply emptied, because a test or a demo may be running from it.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './commands.mjs';

const COMPILED = /\.(js|d\.ts)$/;
const dist = join(root, 'dist');

for (const path of readdirSync(dist, { recursive: true })) {
  // The bundles are the only shipped files that tsc does not write.
  if (path === 'dashboard.json' || path === 'client.web.mjs') continue;
  if (!existsSync(join(root, 'js', path.replace(COMPILED, '.ts'))))
    rmSync(join(dist, path), { recursive: true, force: true });
}
