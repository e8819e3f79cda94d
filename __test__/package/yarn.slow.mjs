import assert from 'node:assert/strict';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { test } from 'node:test';
import { CANCELLED_OUTPUT, devTool, newProject, pack, run } from './project.mjs';

const tarballs = await pack();

for (const linker of ['pnp', 'node-modules']) {
  test(`Yarn installs the tarballs with no registry, and they run (${linker})`, async (t) => {
    const project = await newProject(t);
    // Plug'n'Play resolves an import only in a project of ES modules.
    await writeFile(join(project, 'package.json'), '{ "private": true, "type": "module" }');
    const env = {
      YARN_NODE_LINKER: linker,
      YARN_ENABLE_NETWORK: '0',
      YARN_ENABLE_TELEMETRY: '0',
      YARN_GLOBAL_FOLDER: join(project, '.global'),
    };
    const yarn = async (...args) => (await run(project, devTool('yarn'), args, { env })).stdout;
    await yarn('add', ...tarballs);
    assert.equal(await yarn('node', 'observe-and-cancel.mjs'), CANCELLED_OUTPUT);
    assert.match(await yarn('node', 'dashboard-page.cjs'), /^200 <!doctype html>/i);
    assert.match(await yarn('conveyor', '--help'), /Usage: conveyor/);
  });
}
