// Builds the named platforms, or all seven, with the quick profile. Then, for each that can run here, installs the
// tarballs in a project and runs the tests there.
// Usage: node scripts/platforms/test.mjs [--no-build] [--tests PATH]… [platform…]
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { capture, fail, root, run, spawn } from '../commands.mjs';
import { EMULATORS } from './emulators.mjs';
import { platformsNamed } from './list.mjs';

const TESTS = ['api', 'workflows', 'cli', 'stores/sqlite', 'package/in-threads.test.mjs'].map(
  (path) => `__test__/${path}`,
);

const { values, positionals } = parseArgs({
  options: { 'no-build': { type: 'boolean' }, tests: { type: 'string', multiple: true } },
  allowPositionals: true,
});
const platforms = platformsNamed(positionals).map(({ name }) => name);

/** The project is inside the checkout, so that the tests find the development dependencies further up. */
function installProject(platform) {
  const project = join(root, 'target/platforms/projects', platform);
  rmSync(project, { recursive: true, force: true });
  mkdirSync(project, { recursive: true });
  writeFileSync(join(project, 'package.json'), '{ "private": true }');
  const tarballs = capture(process.execPath, ['scripts/pack.mjs', '--platform', platform, project]);
  // Without --force, npm refuses the package of another platform.
  const flags = ['--force', '--offline', '--ignore-scripts', '--loglevel=error'];
  const wanted = tarballs.split('\n').filter((path) => path && !path.includes('conveyor-bullmq'));
  run('npm', ['install', ...flags, ...wanted], { cwd: project });
  for (const path of ['__test__', 'examples', 'scripts'])
    cpSync(join(root, path), join(project, path), { recursive: true });
  return project;
}

function passes(platform) {
  console.error(`Testing ${platform}.`);
  const project = installProject(platform);
  const node = EMULATORS[platform](project);
  const env = { ...process.env, TEST_STORES: 'memory,sqlite', TEST_TIMEOUT: '240000' };
  // The servers are this machine's own programs, so the test that starts them runs outside the emulator.
  const servers = spawn(process.execPath, ['__test__/package/tls-job.test.mjs'], {
    cwd: project,
    // With CI set, a server that is not installed fails the test instead of skipping it.
    env: { ...process.env, CI: 'true', TEST_NODE: node },
  });
  const suite = spawn(node, ['scripts/test.mjs', '--light', ...(values.tests ?? TESTS)], {
    cwd: project,
    env,
  });
  return servers.status === 0 && suite.status === 0;
}

if (!values['no-build']) run(process.execPath, ['scripts/platforms/build.mjs', '--quick', ...platforms]);
const failed = platforms.filter((platform) => platform in EMULATORS && !passes(platform));
if (failed.length > 0) fail(`tests failed on ${failed.join(' and ')}`);
