import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { BOUNDED } from '../../support/harness.mjs';
import { isWindows } from '../../support/platform.mjs';
import { temporaryFolder } from '../../support/stores.mjs';

const FILES = {
  'definition.mjs': `import { defineQueue } from '@conveyor/core/client';
    export const sums = defineQueue('sums', { double: {} });`,
  'handlers.mjs': `import { sums } from './definition.mjs';
    export default sums.handlers({ double: (job) => job.data * 2 });`,
  'main.mjs': `import { MemoryStore, Worker } from '@conveyor/core';
    import { sums } from './definition.mjs';
    const store = new MemoryStore();
    const job = await sums.queue({ store }).add('double', 21);
    await new Worker('sums', new URL('handlers.mjs', import.meta.url), { store }).runUntilIdle();
    console.log(await job.waitUntilFinished(1000));`,
};

const options = { ...BOUNDED, skip: isWindows && 'A symlink needs a privilege on Windows' };

test(
  "a child whose output is a pipe loads a linked package, and the client's definition",
  options,
  async () => {
    const cwd = temporaryFolder();
    mkdirSync(join(cwd, 'node_modules/@conveyor'), { recursive: true });
    const core = dirname(fileURLToPath(import.meta.resolve('@conveyor/core')));
    symlinkSync(core, join(cwd, 'node_modules/@conveyor/core'));
    for (const [name, text] of Object.entries(FILES)) writeFileSync(join(cwd, name), text);
    assert.equal((await promisify(execFile)(process.execPath, ['main.mjs'], { cwd })).stdout, '42\n');
  },
);
