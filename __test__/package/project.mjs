import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { cp, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { after } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { programFile } from '../support/programs.mjs';

export const root = fileURLToPath(new URL('../..', import.meta.url));

/** What fixtures/observe-and-cancel.mjs prints. */
export const CANCELLED_OUTPUT = 'active\n25%\n50%\nCancelled!\nthe handler saw: cancelled\n';

/** A program among the checkout's development dependencies. */
export const devTool = (name) => join(root, 'node_modules/.bin', name);

/** An empty folder outside the checkout, deleted when the test (or else the file) ends. */
export async function emptyFolder(t = { after }) {
  const folder = await mkdtemp(join(tmpdir(), 'conveyor-package-'));
  t.after(() => rm(folder, { recursive: true }));
  return folder;
}

/** A user's environment: nothing of the npm script and the test runner that started this process. */
function userEnv({ rust }) {
  // Windows spells PATH as Path, and a child must not get both.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(npm_|NODE_TEST_|INIT_CWD|Path$)/.test(name),
  );
  const path = process.env.PATH.split(delimiter).filter(
    (folder) =>
      !folder.startsWith(join(root, 'node_modules')) &&
      (rust || !existsSync(join(folder, programFile('cargo')))),
  );
  // Node's own folder stays, even where a system package has put cargo in it too.
  const PATH = [dirname(process.execPath), ...path].join(delimiter);
  return { ...Object.fromEntries(inherited), PATH, NO_COLOR: '1' };
}

/** Runs a program as a user would, by default one without Rust, and resolves with what it printed. */
export async function run(cwd, program, args, { rust = false, env } = {}) {
  try {
    return await promisify(execFile)(program, args, { cwd, env: { ...userEnv({ rust }), ...env } });
  } catch (error) {
    error.message += error.stdout ?? '';
    throw error;
  }
}

/** A project that holds the fixtures and depends on nothing yet. */
export async function newProject(t) {
  const project = await emptyFolder(t);
  await cp(new URL('fixtures', import.meta.url), project, { recursive: true });
  await writeFile(join(project, 'package.json'), '{ "private": true }');
  return project;
}

/** Packs the checkout as it is built now, and resolves with the paths of the tarballs. */
export async function packAll(...flags) {
  const { stdout } = await run(root, 'node', ['scripts/pack.mjs', ...flags, await emptyFolder()]);
  return stdout.trim().split('\n');
}

export const isOfBullMq = (tarball) => tarball.includes('conveyor-bullmq-');

/** The tarballs that one project can install together, which the two versions of the BullMQ package are not. */
export async function pack(...flags) {
  return (await packAll(...flags)).filter((tarball) => !isOfBullMq(tarball));
}

/** A project with these tarballs installed. Its cache is empty, so nothing else can get in. */
export async function projectWith(tarballs, t) {
  const project = await newProject(t);
  await run(project, 'npm', ['install', '--ignore-scripts', '--offline', '--cache=.cache', ...tarballs]);
  return project;
}
