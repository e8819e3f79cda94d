// Shows that the simulation has teeth: with the lease's token check taken out of a copy of the crate, it must fail.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fail, root } from './commands.mjs';

const CHECK = 'self.state == State::Active && self.token == token';
const EXPECTED = 'only the valid lease changes a job';

const copy = mkdtempSync(join(tmpdir(), 'conveyor-mutant-'));
process.on('exit', () => rmSync(copy, { recursive: true, force: true }));
for (const name of ['.cargo', 'Cargo.toml', 'Cargo.lock', 'build.rs', 'src', 'tests']) {
  cpSync(join(root, name), join(copy, name), { recursive: true });
}
// Under another version its build products cannot be mistaken for the real ones, though it shares their dependencies.
const edit = (name, from, to) => {
  const text = readFileSync(join(copy, name), 'utf8');
  if (text.replace(from, to) === text) fail(`${name} no longer has ${from}`);
  writeFileSync(join(copy, name), text.replace(from, to));
};
edit('Cargo.toml', /^version = "(.*)"/m, 'version = "$1-mutant"');
edit('Cargo.toml', /^crate-type = .*\n/m, '');
edit('src/job/mod.rs', CHECK, 'self.state == State::Active && token > 0');

const env = { CARGO_TARGET_DIR: join(root, 'target'), ...process.env };
const { stdout, stderr } = spawnSync('cargo', ['test', '--offline', '--test', 'simulation', 'no_promise'], {
  cwd: copy,
  env,
  encoding: 'utf8',
});
if (!stdout?.includes(EXPECTED))
  fail(`the simulation did not catch the missing token check:\n${stdout}${stderr}`);
console.log(`The simulation caught the missing token check, at ${stdout.match(/SIM_SEED=\d+/)}`);
