// Runs the shell commands that open the pages on the CLI and the HTTP API, against servers on free ports.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { serveAdmin } from '@conveyor/core';
import { optionalProgram } from '../../support/programs.mjs';
import { openAt } from '../../support/stores.mjs';
import { root, run } from '../project.mjs';
import { blocksOf, cleanEnvironment } from './pages.mjs';
import { shellSkip, Terminal } from './terminal.mjs';

const curl = optionalProgram('curl');

const openingCommands = (page) => blocksOf(page).find(({ kind }) => kind === 'sh').text;

test("the CLI page's commands start a server and show its events", { skip: shellSkip }, async (t) => {
  const [serve, events] = openingCommands('docs/cli.md').split('\n');
  const start = (command, env) =>
    new Terminal(t, command, { cwd: root, env: { ...cleanEnvironment(), ...env } });
  const server = start(serve, { CONVEYOR_API__LISTEN: '127.0.0.1:0' });
  const watcher = start(events, { CONVEYOR_ADDR: await server.address() });
  assert.match(await watcher.read(/card declined/), /archived +payments/);
});

test("the HTTP page's request adds a job", { skip: shellSkip || curl.skip }, async (t) => {
  const store = await openAt(t, 'memory:');
  const { url } = await serveAdmin(store, { listen: '127.0.0.1:0', authTokens: ['secret'] });
  const request = openingCommands('docs/http-api.md').replaceAll(/https?:\/\/[^/\s]+/g, url);
  await run(root, 'sh', ['-ec', request], { env: { TOKEN: 'secret', no_proxy: '*' } });
  assert.equal(await store.countJobs('emails', 'waiting'), 1);
});
