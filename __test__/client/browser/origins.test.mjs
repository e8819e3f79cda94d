import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { test } from 'node:test';
import { Worker } from '@conveyor/core';
import { inChromium, visit } from '../../support/browser.mjs';
import { serve, TOKEN } from '../../support/http.mjs';

const bundle = readFileSync(new URL('dist/client.web.mjs', import.meta.resolve('@conveyor/core')));

/** A blank page at an origin of its own, which also serves the client. */
async function openSite(t) {
  const server = createServer(({ url }, response) => {
    const [type, body] =
      url === '/client.js' ? ['text/javascript', bundle] : ['text/html', '<title>Site</title>'];
    response.writeHead(200, { 'content-type': type }).end(body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  const { page } = await visit(t, origin);
  await page.goto(origin);
  return { origin, page };
}

async function addWatchAndCancel({ url, token }) {
  const { Client } = await import('/client.js');
  const job = await new Client({ url, token, maxRetries: 0 }).queue('mail').add('job', {});
  const seen = [];
  try {
    for await (const { value } of job.observe().output()) seen.push(value, await job.cancel());
  } catch (error) {
    seen.push(error.name);
  }
  return seen.filter(Boolean);
}

inChromium('the client in a page of another origin', () => {
  test('adds, reads and cancels if api.cors_origins names the origin, and not otherwise', async (t) => {
    const [allowed, other] = [await openSite(t), await openSite(t)];
    const { admin, store, queue } = await serve(t, { corsOrigins: [allowed.origin] });
    new Worker('mail', (job, signal) => job.write('hello').then(() => once(signal, 'abort')), { store });
    const target = { url: admin.url, token: TOKEN };
    assert.deepEqual(await allowed.page.evaluate(addWatchAndCancel, target), ['hello', 'JobCancelledError']);
    await assert.rejects(
      allowed.page.evaluate(addWatchAndCancel, { ...target, token: 'no' }),
      /token is missing or wrong/,
    );
    await assert.rejects(other.page.evaluate(addWatchAndCancel, target), /did not answer/);
    assert.deepEqual(
      [await queue.count('failed'), await queue.count('waiting'), await queue.count('active')],
      [1, 0, 0],
    );
  });
});
