// Serves a page that shows a slow job's words as they are written. Reload it in mid-run, or press Stop.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryStore, Queue, toNodeHandler, Worker } from '@conveyor/core';

const PAGE = readFileSync(new URL('output/page.html', import.meta.url));
const VERSES = 20;

const store = new MemoryStore();
const queue = new Queue('songs', { store });

/** Stands in for a model that streams tokens. */
async function* compose(bottles, signal) {
  const verse = `${bottles} bottles on the wall. One falls, which leaves ${bottles - 1}.\n`;
  for (const word of verse.split(/(?<= )/)) yield await sleep(100, word, { signal });
}

async function sing(job) {
  for (let verse = 0; verse < VERSES; verse++) {
    await job.step('verse', async (signal) => {
      for await (const word of compose(VERSES - verse, signal)) await job.write(word);
    });
    await job.updateProgress((100 * (verse + 1)) / VERSES);
  }
}
new Worker('songs', sing, { store, concurrency: 10 });

async function route(request) {
  const { pathname, searchParams } = new URL(request.url);
  // A real application checks here that the job is this user's.
  const song = () => queue.observe(searchParams.get('id') || 'none');
  switch (`${request.method} ${pathname}`) {
    case 'GET /':
      return new Response(PAGE, { headers: { 'content-type': 'text/html; charset=utf-8' } });
    case 'POST /start':
      return new Response((await queue.add('sing', null)).id);
    case 'GET /output':
      return song().toResponse(request);
    case 'POST /stop':
      await song().cancel();
      return new Response(null, { status: 204 });
    default:
      return new Response(null, { status: 404 });
  }
}

const server = createServer(toNodeHandler(route)).listen(process.env.PORT ?? 0, '127.0.0.1', () => {
  console.log(`Open http://127.0.0.1:${server.address().port}/`);
});
