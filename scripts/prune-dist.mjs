// Deletes the files in each dist/ whose source in js/ has been moved or deleted. tsc leaves them behind, and a tarball
// takes all of dist/. The folder is not simply emptied, because a test or a demo may be running from it.
import { existsSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { root } from './commands.mjs';

const COMPILED = /\.(?:(m?)js|d\.(m?)ts)$/;
const SOURCES = { dist: 'js', 'npm/bullmq/dist': 'js/bullmq', 'npm/bullmq-5/dist': 'js/bullmq' };

for (const [folder, sources] of Object.entries(SOURCES)) {
  const dist = join(root, folder);
  for (const path of existsSync(dist) ? readdirSync(dist, { recursive: true }) : []) {
    // The bundles are the only shipped files that tsc does not write.
    if (path === 'dashboard.json' || path === 'client.web.mjs') continue;
    if (!existsSync(join(root, sources, path.replace(COMPILED, '.$1$2ts'))))
      rmSync(join(dist, path), { recursive: true, force: true });
  }
}
