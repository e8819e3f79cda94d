// Runs the shell commands that open the pages on the CLI and the HTTP API, against servers on free ports.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { temporaryFolder } from '../../support/folders.mjs';
import { optionalProgram } from '../../support/programs.mjs';
import { root, run } from '../project.mjs';
import { blocksOf, cleanEnvironment } from './pages.mjs';
import { shellSkip, Terminal } from './terminal.mjs';

const curl = optionalProgram('curl');

/** A page's blocks of commands. They call this checkout's script, since `npx` would build or download the package. */
const commandsOf = (page) =>
  blocksOf(page)
    .filter(({ kind }) => kind === 'sh')
    .map(({ text }) => text.replaceAll('npx conveyor', `node "${join(root, 'bin/conveyor.js')}"`));

const start = (t, command, env) =>
  new Terminal(t, command, { cwd: root, env: { ...cleanEnvironment(), ...env } });

const FREE_PORT = { CONVEYOR_API__LISTEN: '127.0.0.1:0' };

test("the CLI page's first commands add a job and show it", { skip: shellSkip }, async () => {
  const { stdout } = await run(temporaryFolder(), 'sh', ['-ec', commandsOf('docs/cli.md')[0]]);
  assert.match(stdout, /"customer": ?7/);
});

test("the CLI page's commands start a server and show its events", { skip: shellSkip }, async (t) => {
  const [serve, events] = commandsOf('docs/cli.md')[1].split('\n');
  const server = start(t, serve, FREE_PORT);
  const watcher = start(t, events, { CONVEYOR_ADDR: await server.address() });
  assert.match(await watcher.read(/card declined/), /archived +payments/);
});

test("the HTTP page's requests add a job and count it", { skip: shellSkip || curl.skip }, async (t) => {
  const [serve, requests] = commandsOf('docs/http-api.md');
  const url = await start(t, serve, FREE_PORT).address();
  const script = requests.replaceAll(/https?:\/\/[^/\s]+/g, url);
  const { stdout } = await run(root, 'sh', ['-ec', script], { env: { no_proxy: '*' } });
  assert.match(stdout, /"name":"welcome".*\{"count":1\}$/);
});
