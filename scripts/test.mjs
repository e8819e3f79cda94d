// Runs the *.test.mjs files (with --slow, the *.slow.mjs files) of __test__, or the given files and folders.
// With --light, runs only the files that pass `isLight`. --quick also runs most of those on one store only.
// TEST_EXCEPT=stores/chaos,package leaves out those folders of __test__.
// It finds them itself because the test runner of Node 20 takes no patterns.
import { readdirSync } from 'node:fs';
import { join, relative, resolve, sep } from 'node:path';
import { parseArgs } from 'node:util';
import { fail, root, run } from './commands.mjs';

const { values, positionals } = parseArgs({
  options: { light: { type: 'boolean' }, quick: { type: 'boolean' }, slow: { type: 'boolean' } },
  allowPositionals: true,
});

/** A test is light unless its name says that it is heavy, or its folder says that it needs a browser or a server. */
function isLight(file) {
  const folders = relative(root, resolve(root, file)).split(sep);
  return (
    !file.endsWith('.heavy.test.mjs') &&
    !['browser', 'postgres', 'redis'].some((name) => folders.includes(name))
  );
}

// Before Node 24 the timeout covers a whole file, so it can only be a net for hangs. Under QEMU, a file that starts
// the command many times takes longer than the usual limit.
const { suffix, minutes } = values.slow
  ? { suffix: '.slow.mjs', minutes: 40 }
  : { suffix: '.test.mjs', minutes: process.env.TEST_EMULATOR ? 60 : 10 };

function testsIn(path) {
  if (path.endsWith('.mjs')) return [path];
  return readdirSync(resolve(root, path), { recursive: true })
    .filter((file) => file.endsWith(suffix))
    .map((file) => join(path, file));
}

const excepted = process.env.TEST_EXCEPT ? process.env.TEST_EXCEPT.split(',') : [];
const isWanted = (file) =>
  !excepted.some((folder) => resolve(root, file).startsWith(join(root, '__test__', folder, sep)));

const files = (positionals.length > 0 ? positionals : ['__test__'])
  .flatMap(testsIn)
  .filter(isWanted)
  .filter((file) => !(values.light || values.quick) || isLight(file));
if (files.length === 0) fail(`found no *${suffix} file`);

if (values.quick) Object.assign(process.env, { TEST_QUICK: 'true', TEST_STORES: 'memory,sqlite' });

if (process.env.TEST_EMULATOR === 'Wine') {
  const preload = JSON.stringify(join(root, '__test__/support/wine.cjs'));
  process.env.NODE_OPTIONS = `--require=${preload} ${process.env.NODE_OPTIONS ?? ''}`;
}

run(process.execPath, [
  '--test',
  '--test-reporter=spec',
  '--test-concurrency=2',
  `--test-timeout=${minutes * 60_000}`,
  ...files,
]);
