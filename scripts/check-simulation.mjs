// Shows that the simulation has teeth: with a guard taken out of a copy of the crate, it must fail, and for that reason.
// It tries the first guard on the test's own seeds, or with --all each in turn on many more. --in FILE picks that file's guards.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { fail, root } from './commands.mjs';

// A file, the guard, what replaces it, and the promise that then breaks.
const GUARDS = [
  [
    'src/job/reservation.rs',
    'self.is_leased_under(held.token) && self.holder() == held.holder()',
    'self.state == State::Active && held.holder().is_some()',
    'only the valid lease changes a job',
  ],
  // The token alone decides only when a worker takes back a job that it has lost, which few seeds lead to.
  [
    'src/job/mod.rs',
    'self.state == State::Active && self.token == token',
    'self.state == State::Active && token > 0',
    'only the valid lease changes a job',
  ],
  [
    'src/job/steps/opening.rs',
    'if known.runs_afresh_in(self.epoch)',
    'if known.kind == StepKind::Step || known.runs_afresh_in(self.epoch)',
    'a recorded step ran again',
  ],
  ['src/job/steps/inbox.rs', 'id: id.map(|id| id.0)', 'id: id.and(None)', 'one clean run'],
  ['src/job/moves.rs', 'if !self.has_steps_to_undo() {', 'if true {', 'a step that is not undone'],
  [
    'src/engine/add/replacing.rs',
    'if !holder.has_started()',
    'if holder.state != crate::job::State::Active',
    'new data goes to a job that will see it',
  ],
  [
    'src/engine/claim/mod.rs',
    'policy.group.is_some_and(|group| group.order.is_some())',
    'false',
    'an ordered group waits',
  ],
  ['src/job/mod.rs', 'self.opts.on_outcome.is_some()', 'false', 'tell the outcome'],
  [
    'src/job/output/mod.rs',
    '!details.output.provisional.is_empty())?',
    'details.retries > 99)?',
    'one clean run',
  ],
  [
    'src/job/settings.rs',
    ' && !parent.is_some_and(is_needed)',
    ' || parent.is_some_and(is_needed)',
    'retention leaves a job',
  ],
  [
    'src/job/edit/mod.rs',
    'job.is_reserved() && (self.ends_the_run()',
    'job.is_reserved() && (matches!(self, Self::Worker(WorkerEdit::HandBack))',
    'spends no stall',
  ],
  // These two matter only on the seeds whose store loses its last writes.
  ['src/job/lineage.rs', 'now.saturating_mul(1_000)', 'now.min(0)', 'a job is stranded'],
  [
    'src/job/lineage.rs',
    'stored.entries.of(kind).next < held.entries.of(kind).next',
    'stored.entries.of(kind).next < 0',
    'a job is stranded',
  ],
];

const { values } = parseArgs({ options: { all: { type: 'boolean' }, in: { type: 'string' } } });
const copy = mkdtempSync(join(tmpdir(), 'conveyor-mutant-'));
process.on('exit', () => rmSync(copy, { recursive: true, force: true }));
for (const name of ['.cargo', 'Cargo.toml', 'Cargo.lock', 'build.rs', 'src', 'tests']) {
  cpSync(join(root, name), join(copy, name), { recursive: true });
}

/** Returns a function that undoes it. */
function edit(name, from, to) {
  const text = readFileSync(join(copy, name), 'utf8');
  if (text.replace(from, to) === text) fail(`${name} no longer has ${from}`);
  writeFileSync(join(copy, name), text.replace(from, to));
  return () => writeFileSync(join(copy, name), text);
}

// Under another version its build products cannot be mistaken for the real ones, though it shares their dependencies.
edit('Cargo.toml', /^version = "(.*)"/m, 'version = "$1-mutant"');
edit('Cargo.toml', /^crate-type = .*\n/m, '');

const isChosen = ([name], nth) => (values.in ? name === values.in : values.all || nth === 0);
const chosen = GUARDS.filter(isChosen);
if (chosen.length === 0) fail(`${values.in} has no guard`);
const env = {
  CARGO_TARGET_DIR: join(root, 'target'),
  ...(values.all && { SIM_RUNS: '300' }),
  ...process.env,
};
for (const [name, guard, replacement, promise] of chosen) {
  const undo = edit(name, guard, replacement);
  const args = ['test', '--offline', '--test', 'simulation', 'no_promise'];
  const { stdout, stderr } = spawnSync('cargo', args, { cwd: copy, env, encoding: 'utf8' });
  if (!stdout?.includes(promise)) fail(`the simulation did not miss ${guard}:\n${stdout}${stderr}`);
  console.log(`Without ${guard}, the simulation fails at ${stdout.match(/SIM_SEED=\d+/)}`);
  undo();
}
