import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { cp, readFile, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { CANCELLED_OUTPUT, emptyFolder, newProject, root, run } from './project.mjs';

/**
 * A repository of the working tree, not of HEAD: the install shares the checkout's target folder, to save
 * compiling the dependencies again, and must not leave a library built from other sources in it.
 */
async function snapshot(t) {
  const repository = await emptyFolder(t);
  const { stdout } = await run(root, 'git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  const files = stdout.split('\0').filter((file) => file && existsSync(join(root, file)));
  await Promise.all(files.map((file) => cp(join(root, file), join(repository, file))));

  // The tuned build differs only in Cargo's profile, and would take minutes to link a second time.
  const manifest = join(repository, 'package.json');
  const { scripts, ...rest } = JSON.parse(await readFile(manifest, 'utf8'));
  assert.match(scripts.prepare, /scripts\/build-addon\.mjs$/);
  await writeFile(
    manifest,
    JSON.stringify({ ...rest, scripts: { ...scripts, prepare: `${scripts.prepare} --quick` } }),
  );

  const identity = [
    '-c',
    'user.name=test',
    '-c',
    'user.email=test@example.com',
    '-c',
    'commit.gpgsign=false',
  ];
  for (const args of [['init'], ['add', '.'], [...identity, 'commit', '--message=Snapshot']]) {
    await run(repository, 'git', args);
  }
  return `git+${pathToFileURL(repository)}`;
}

test('an install from a git URL builds from source, and observes and cancels a job', async (t) => {
  const project = await newProject(t);
  const env = { CARGO_TARGET_DIR: resolve(root, process.env.CARGO_TARGET_DIR ?? 'target') };
  await run(project, 'npm', ['install', await snapshot(t)], { rust: true, env });

  const { stdout } = await run(project, 'node', ['observe-and-cancel.mjs']);
  assert.equal(stdout, CANCELLED_OUTPUT);
});
