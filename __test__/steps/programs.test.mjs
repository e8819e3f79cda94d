import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';

const RUN = fileURLToPath(new URL('programs/run.mjs', import.meta.url));
const PROGRAMS = 150;

test('generated programs do the same whether or not they are replayed, or else are stopped in time', async () => {
  // It has a process of its own, since it takes over the timers.
  const printed = await new Promise((resolve) =>
    execFile(process.execPath, [RUN, '--programs', PROGRAMS], (_, stdout, stderr) =>
      resolve(stdout || stderr),
    ),
  );
  assert.match(printed, /^\{/);
  const { faults, stopped, replays } = JSON.parse(printed);
  assert.deepEqual(faults, {}, `See one with: node ${RUN} --programs 1 --show --from SEED\n${printed}`);
  assert.ok(stopped > 0 && stopped < PROGRAMS / 5 && replays > 5 * PROGRAMS, printed);
});
