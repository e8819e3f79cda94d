// Runs the manual's examples as a reader would: each is saved in a project of its own and started with Node.
// That covers the first script of every page, every script of the README, and every script whose output is shown.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { promisify } from 'node:util';
import { transformSync } from 'esbuild';
import { temporaryFolder } from '../../support/folders.mjs';
import { postgresSkip, startPostgres } from '../../support/postgres.mjs';
import { redisSkip, startRedis } from '../../support/redis.mjs';
import { root } from '../project.mjs';
import { blocksOf, cleanEnvironment, isScript, pagesIn } from './pages.mjs';

/** These pages have no script. Those on the CLI and the HTTP API open with commands, which commands.test.mjs runs. */
const WITHOUT_EXAMPLE = [
  'docs/architecture.md',
  'docs/cli.md',
  'docs/dashboard.md',
  'docs/guarantees.md',
  'docs/http-api.md',
  'docs/performance.md',
  'docs/production.md',
  'docs/reference/errors.md',
  'docs/reference/job.md',
  'docs/reference/stores.md',
];

/** These pages are for look-up, so they may open with a fragment. Any other must open with a whole program. */
const MAY_OPEN_WITH_FRAGMENT = /^docs\/reference\//;

/** The tutorial's files work only together, so tutorial.heavy.test.mjs runs them. */
const TUTORIAL = 'docs/tutorial.md';

const PACKAGES = {
  '@conveyor/core': '.',
  bullmq: 'npm/bullmq',
  pg: 'node_modules/pg',
  zod: 'node_modules/zod',
};

/** An example asks for a server by reading one of these variables. */
const SERVERS = [
  { variable: 'DATABASE_URL', skip: postgresSkip, start: startPostgres },
  { variable: 'REDIS_URL', skip: redisSkip, start: startRedis },
];

/** An example that names a server could reach a real one, such as a developer's own Redis, so it is never started. */
const FIXED_ADDRESS = /localhost|\b(5432|6379)\b|\w:\/\/\w/;

const isWhole = ({ text }) => /^import /m.test(text);

function examplesOf(page) {
  const scripts = blocksOf(page).filter(isScript);
  return scripts.filter(({ output }, nth) => nth === 0 || output !== undefined || page === 'README.md');
}

/** Gives a fragment the exports, a store and a queue. It exits at the end, since a fragment may leave a server open. */
const completed = (fragment) => `
  import * as conveyor from '@conveyor/core';
  Object.assign(globalThis, conveyor);
  globalThis.store = new MemoryStore();
  globalThis.queue = new Queue('manual', { store });
  await (async () => {${fragment}})();
  process.exit();
`;

/** A test must not take the port that a page suggests for a real server. */
const confined = (text) => text.replaceAll('127.0.0.1:8080', '127.0.0.1:0');

/** Makes a project with the packages that examples import, the files that the page names, and `example.mjs`. */
function projectFor(page, example) {
  const project = temporaryFolder();
  for (const [name, folder] of Object.entries(PACKAGES)) {
    const link = join(project, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(root, folder), link, 'junction');
  }
  for (const { file, text } of blocksOf(page)) if (file) writeFileSync(join(project, file), confined(text));
  const code = example.kind === 'ts' ? transformSync(example.text, { loader: 'ts' }).code : example.text;
  writeFileSync(join(project, 'example.mjs'), confined(isWhole(example) ? code : completed(code)));
  return project;
}

async function environmentFor(t, example, servers) {
  const env = cleanEnvironment();
  for (const [name] of example.text.matchAll(/(?<=process\.env\.)\w*(TOKEN|SECRET)\b/g))
    env[name] = name.padEnd(32, '-');
  for (const [name] of example.text.matchAll(/(?<=process\.env\.)\w*KEY\b/g))
    env[name] = Buffer.alloc(32).toString('base64');
  for (const { variable, start } of servers) {
    const server = await start();
    t.after(() => server.stop());
    env[variable] = server.url;
  }
  return env;
}

const pages = ['README.md', ...pagesIn('docs')].filter((page) => page !== TUTORIAL);

test('every page has an example, unless it is listed as having none', () => {
  const lacking = pages.filter((page) => examplesOf(page).length === 0 && !WITHOUT_EXAMPLE.includes(page));
  assert.deepEqual(lacking, []);
});

for (const page of pages) {
  for (const example of examplesOf(page)) {
    const servers = SERVERS.filter(({ variable }) => example.text.includes(`process.env.${variable}`));
    const skip = servers.find((server) => server.skip)?.skip ?? false;

    test(`${example.title} runs, and prints what the page says`, { skip }, async (t) => {
      assert.ok(isWhole(example) || MAY_OPEN_WITH_FRAGMENT.test(page), 'The example has no imports');
      assert.doesNotMatch(example.text, FIXED_ADDRESS);
      const { stdout, stderr } = await promisify(execFile)(
        process.execPath,
        ['--test-reporter=tap', 'example.mjs'],
        {
          cwd: projectFor(page, example),
          env: await environmentFor(t, example, servers),
          // An example that does not end by itself must fail, even if it would exit cleanly on SIGTERM.
          timeout: 30_000,
          killSignal: 'SIGKILL',
        },
      );
      assert.equal(stderr, '');
      if (example.output !== undefined) assert.equal(stdout, example.output);
      if (example.text.includes("'node:test'")) assert.match(stdout, /^# pass [1-9]/m);
    });
  }
}
