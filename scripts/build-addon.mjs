// Compiles the Rust core into conveyor.<platform>.node.
// With --quick it builds in a fraction of the time, and runs slower. With --profiled it builds twice, and runs faster.
import { copyFileSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { root } from './commands.mjs';
import { ADDON_FILE, compile } from './compile.mjs';
import { recordProfile } from './record-profile.mjs';

const { values } = parseArgs({ options: { quick: { type: 'boolean' }, profiled: { type: 'boolean' } } });

console.error(
  values.quick
    ? 'Compiling the Rust core. The first time takes a few minutes.'
    : 'Compiling the tuned Rust core. Its last step, link-time optimisation, is silent for some minutes.',
);
const library = values.quick
  ? compile('dev')
  : compile('release', values.profiled ? [`-Cprofile-use=${recordProfile()}`] : []);

// Writing over the old file would crash every process that has it mapped.
const addon = join(root, ADDON_FILE);
copyFileSync(library, `${addon}.tmp`);
renameSync(`${addon}.tmp`, addon);
