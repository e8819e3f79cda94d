// Builds the release that wrote format 1 from git history, for the upgrade tests, and prints its folder.
// The build is unoptimised, and is kept in target/ for the next time.
import { copyFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { currentPlatform } from '../dist/loader.js';
import { capture, fail, root, run, spawn } from './commands.mjs';

const COMMIT = '2cee4bb';

const target = resolve(root, process.env.CARGO_TARGET_DIR ?? 'target');
const folder = join(target, `released-${COMMIT}`);
const addon = join(folder, `conveyor.${currentPlatform()}.node`);

function unpack() {
  if (spawn('git', ['cat-file', '-e', `${COMMIT}^{commit}`], { stdio: 'ignore' }).status !== 0) {
    fail(`this checkout's history lacks commit ${COMMIT}. Run "git fetch --unshallow"`);
  }
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const archive = capture('git', ['archive', COMMIT], { encoding: 'buffer' });
  run('tar', ['-x', '-f', '-'], { cwd: folder, input: archive, stdio: ['pipe', 2, 2] });
}

const PROFILES = /^\[profile\.dev[\].][^[]*/gm;

/**
 * With the checkout's profile it shares the checkout's compiled dependencies. Under another name its own
 * build products cannot be mistaken for the real ones.
 */
function adaptManifest() {
  const manifestIn = (place) => readFileSync(join(place, 'Cargo.toml'), 'utf8');
  const own = manifestIn(folder)
    .replace(/^name = "conveyor"/m, 'name = "conveyor_released"')
    .replace(PROFILES, '');
  writeFileSync(join(folder, 'Cargo.toml'), [own, ...manifestIn(root).match(PROFILES)].join('\n'));
}

function compileAddon() {
  const env = { ...process.env, CARGO_TARGET_DIR: target };
  if (currentPlatform().endsWith('-musl'))
    env.RUSTFLAGS = `${env.RUSTFLAGS ?? ''} -C target-feature=-crt-static`;
  const flags = ['--features=node', '--crate-type=cdylib', '--message-format=json-render-diagnostics'];
  const library = capture('cargo', ['rustc', '--lib', ...flags], { cwd: folder, env })
    .split('\n')
    .filter((line) => line.startsWith('{'))
    .flatMap((line) => JSON.parse(line).filenames ?? [])
    .findLast((file) => /conveyor_released\.(so|dylib|dll)$/.test(file));
  return library ?? fail('cargo built no shared library');
}

function compileFacade() {
  const modules = join(root, 'node_modules');
  const flags = ['--project', folder, '--typeRoots', join(modules, '@types')];
  run(process.execPath, [join(modules, 'typescript/bin/tsc'), ...flags], { stdio: ['ignore', 2, 2] });
}

// The addon comes last, so a build that was cut short starts again.
if (!existsSync(addon)) {
  console.error(`Building commit ${COMMIT} in ${folder}`);
  unpack();
  compileFacade();
  adaptManifest();
  copyFileSync(compileAddon(), addon);
}
console.log(folder);
