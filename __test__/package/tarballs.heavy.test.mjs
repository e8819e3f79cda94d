import assert from 'node:assert/strict';
import { readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { currentPlatform } from '../../dist/bridge/loader.js';
import { CANCELLED_OUTPUT, devTool, pack, projectWith, root, run } from './project.mjs';

const platform = currentPlatform();
const tarballs = await pack('--for-registry');
const project = await projectWith(tarballs);
const installed = join(project, 'node_modules/@conveyor/core');

const readManifest = async (folder) => JSON.parse(await readFile(join(folder, 'package.json'), 'utf8'));

async function assertLoadFails(folder, message, preamble = '') {
  const script = `${preamble}; new (require('@conveyor/core').MemoryStore)()`;
  await assert.rejects(run(folder, 'node', ['--eval', script]), { stderr: message });
}

test('observes and cancels a job', async () => {
  const { stdout } = await run(project, 'node', ['observe-and-cancel.mjs']);
  assert.equal(stdout, CANCELLED_OUTPUT);
});

test('runs a job on SQLite', async () => {
  const { stdout } = await run(project, 'node', ['sqlite-job.cjs']);
  assert.equal(stdout, 'sum: 5\n');
});

test('installs the conveyor command', async () => {
  const { stdout } = await run(project, 'npx', ['--offline', 'conveyor', 'events', '--help']);
  assert.match(stdout, /Usage: conveyor events.*--queue/s);
});

test('serves the dashboard', async () => {
  const { stdout } = await run(project, 'node', ['dashboard-page.cjs']);
  assert.match(stdout, /^200 <!doctype html>/i);
});

test('gives import, require and the store packages the same classes, and declares each', async () => {
  const { stdout } = await run(project, 'node', ['same-classes.mjs']);
  const declarations = await readFile(join(installed, 'index.d.ts'), 'utf8');
  const declared = declarations.matchAll(/^export declare (?:abstract )?(?:class|function|const) (\w+)/gm);
  assert.deepEqual(new Set(stdout.trim().split('\n')), new Set([...declared].map(([, name]) => name)));
});

test('has no script or binary in the main package, which depends only on the platform package', async () => {
  const { version, scripts, dependencies, optionalDependencies } = await readManifest(installed);
  assert.equal(scripts, undefined);
  assert.equal(dependencies, undefined);
  assert.deepEqual(optionalDependencies, { [`@conveyor/core-${platform}`]: version });
  assert.ok(!(await readdir(installed)).some((file) => file.endsWith('.node')));
});

test('leaves the user a lock file that npm ci accepts', async () => {
  await run(project, 'npm', ['ci', '--dry-run', '--offline', '--cache=.cache']);
});

test('has a package for each platform that the loader knows', async () => {
  const loader = await readFile(join(installed, 'dist/bridge/loader.js'), 'utf8');
  const known = [...loader.matchAll(/require\('@conveyor\/core-([\w-]+)'\)/g)].map(([, name]) => name);
  const packaged = (await readdir(join(root, 'npm'))).filter((name) => !/^(store-|bullmq)/.test(name));
  assert.deepEqual(new Set(known), new Set(packaged));
});

test('gives the crate and every package one version', async () => {
  const { version } = await readManifest(root);
  assert.equal((await readFile(join(root, 'Cargo.toml'), 'utf8')).match(/^version = "(.*)"/m)[1], version);
  for (const name of await readdir(join(root, 'npm'))) {
    const manifest = await readManifest(join(root, 'npm', name));
    // The BullMQ package has BullMQ's versions, which the packages that depend on BullMQ ask for.
    const isOfBullMq = name.startsWith('bullmq');
    assert.equal(isOfBullMq ? manifest.dependencies['@conveyor/core'] : manifest.version, version, name);
    if (name.startsWith('store-'))
      assert.deepEqual(manifest.peerDependencies, { '@conveyor/core': version }, name);
  }
});

test('passes publint', async () => {
  for (const tarball of tarballs) await run(project, devTool('publint'), ['run', '--strict', tarball]);
});

test('has types that resolve for import and require', async () => {
  for (const tarball of tarballs.filter((path) => !path.includes(platform))) {
    const { stdout } = await run(project, devTool('attw'), ['--no-definitely-typed', tarball]);
    assert.match(stdout, /No problems found/);
  }
});

test('names the platform and the fix when the platform package is missing', async (t) => {
  const withoutBinary = await projectWith(
    tarballs.filter((path) => !path.includes(platform)),
    t,
  );
  await assertLoadFails(
    withoutBinary,
    RegExp(`core-${platform} is not installed.*conveyor-core-${platform}.*npm install --include=optional`),
  );
  const command = run(withoutBinary, 'node', ['node_modules/@conveyor/core/bin/conveyor.js', '--help']);
  await assert.rejects(command, { stderr: /^error: Conveyor cannot load its binary.*\n$/ });
});

test('names the platform and the fix when none is prebuilt', async () => {
  const pretend = "Object.defineProperty(process, 'arch', { value: 'riscv64' })";
  await assertLoadFails(project, /binary for \w+-riscv64.*no prebuilt one.*git repository/, pretend);
});

test("passes on the system's reason when the binary is damaged", async (t) => {
  const damaged = await projectWith(tarballs, t);
  const binary = `node_modules/@conveyor/core-${platform}/conveyor.${platform}.node`;
  await writeFile(join(damaged, binary), 'not a library');
  await assertLoadFails(damaged, RegExp(`binary for ${platform}: .*${binary}.*Install it again`));
});
