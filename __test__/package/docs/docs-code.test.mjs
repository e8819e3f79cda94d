// Every script in the manual must parse, and the fragments that need no server or framework must run.
// The whole programs are run by programs.test.mjs.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { test } from 'node:test';
import * as conveyor from '@conveyor/core';
import { transformSync } from 'esbuild';
import { blocksOf, isScript, pagesIn } from './pages.mjs';

const AsyncFunction = (async () => {}).constructor;

const blocks = pagesIn('docs').flatMap(blocksOf).filter(isScript);

/** These pages open stores and servers of their own. */
const SETUP_PAGES = /stores|configuration|installation|dashboard|security|architecture|performance/;
/** A module, another runtime's or library's objects, a handler's inside, a mistake, or a loop that has no end. */
const NEEDS_MORE =
  /^(import|export) |\bapp\.|EventSource|PgStore|RedisStore|import\.meta|\breports\.|^(const .*)?await .*job\.(step|call|map)|^\/\/ Wrong|\bclient\.|^for (await )?\((;;|.* of (watch|queue\.(observe|readEvents)))/m;

/** What the fragments take for granted. */
async function surroundings(t) {
  const clock = new conveyor.TestClock();
  const store = new conveyor.MemoryStore({ clock, logger: { warn() {}, error() {} } });
  t.after(() => store.disconnect({ timeout: 0 }));
  const queue = new conveyor.Queue('manual', { store });
  const handler = () => {};
  return {
    // Node 24 adds a name that no variable can have.
    ...Object.fromEntries(
      Object.entries(conveyor).filter(([name]) => /^\w+$/.test(name) && name !== 'default'),
    ),
    ...{ assert, AsyncLocalStorage, clock, store, queue, handler, sendWelcome: handler, sendDigest: handler },
    ...{ document: { id: 'a' }, order: {}, secret: `whsec_${'c2VjcmV0'.repeat(4)}`, console: { log() {} } },
    makeThumbnail: async () => 'small.png',
    id: (await queue.add('existing', {})).id,
    process: new EventEmitter(),
    worker: new conveyor.Worker('idle', handler, { store, autoStart: false }),
  };
}

test('every block parses, and imports only what the package exports', () => {
  assert.ok(blocks.length > 0);
  for (const { text: code, kind: loader, title } of blocks) {
    // A fragment may be the inside of a handler.
    const isModule = /^(import|export) /m.test(code);
    transformSync(isModule ? code : `async () => {${code}}`, { loader, sourcefile: title });
    const imported = code.match(/^import \{ (.*) \} from '@conveyor\/core';/m)?.[1].split(', ') ?? [];
    for (const name of imported) assert.ok(name in conveyor, `${title} imports ${name}`);
  }
});

for (const { text: code, title } of blocks) {
  if (SETUP_PAGES.test(title) || NEEDS_MORE.test(code)) continue;
  test(`${title} runs`, { timeout: 60_000 }, async (t) => {
    const given = await surroundings(t);
    await new AsyncFunction(...Object.keys(given), `{${code}}`)(...Object.values(given));
  });
}
