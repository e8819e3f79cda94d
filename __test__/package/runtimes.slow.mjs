import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { test } from 'node:test';
import { skipUnless } from '../support/programs.mjs';
import { CANCELLED_OUTPUT, pack, projectWith, run } from './project.mjs';

const RUNTIMES = {
  bun: ['run', '--no-install'],
  deno: ['run', '--allow-ffi', '--allow-read', '--allow-env', '--allow-sys'],
};
const env = { DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };

const tarballs = await pack();

for (const [runtime, args] of Object.entries(RUNTIMES)) {
  const skip = skipUnless(!spawnSync(runtime, ['--version']).error, `Install ${runtime} to run this`);

  test(`${runtime} observes and cancels a job, and runs one on SQLite`, { skip }, async (t) => {
    const project = await projectWith(tarballs, t);
    const output = async (fixture) => (await run(project, runtime, [...args, fixture], { env })).stdout;
    assert.equal(await output('observe-and-cancel.mjs'), CANCELLED_OUTPUT);
    assert.equal(await output('sqlite-job.cjs'), 'sum: 5\n');
  });
}
