// Compiles the Rust core into conveyor.<platform>.node. It needs dist/, for the platform's name.
// With --quick it builds in a fraction of the time, and runs slower.
import { copyFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { currentPlatform } from '../dist/loader.js';
import { capture, fail, root, spawn } from './commands.mjs';

if (spawn('cargo', ['--version'], { stdio: 'ignore' }).error) {
  fail('building Conveyor needs Rust, and cargo is not on PATH. Install it from https://rustup.rs');
}

const { values } = parseArgs({ options: { quick: { type: 'boolean' } } });
const platform = currentPlatform();
const env = { ...process.env };
// Rust links musl statically by default, and then cannot make a shared library.
if (platform.endsWith('-musl')) env.RUSTFLAGS = `${env.RUSTFLAGS ?? ''} -C target-feature=-crt-static`;

console.error(
  values.quick
    ? 'Compiling the Rust core. The first time takes a few minutes.'
    : 'Compiling the tuned Rust core. Its last step, link-time optimisation, is silent for some minutes.',
);

// Cargo says where it put the library, which depends on the system and on the user's settings.
const messages = capture(
  'cargo',
  [
    'rustc',
    `--profile=${values.quick ? 'dev' : 'release'}`,
    '--locked',
    '--features',
    'node',
    '--crate-type',
    'cdylib',
    '--message-format',
    'json-render-diagnostics',
  ],
  { env },
);
const library = messages
  .split('\n')
  .filter((line) => line.startsWith('{'))
  .flatMap((line) => JSON.parse(line).filenames ?? [])
  .findLast((file) => /conveyor\.(so|dylib|dll)$/.test(file));
if (!library) fail('cargo built no shared library');

// Writing over the old file would crash every process that has it mapped.
const addon = join(root, `conveyor.${platform}.node`);
copyFileSync(library, `${addon}.tmp`);
renameSync(`${addon}.tmp`, addon);
