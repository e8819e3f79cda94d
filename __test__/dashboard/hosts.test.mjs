import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { adminHandler, MemoryStore, Queue, serveAdmin, toNodeHandler } from '@conveyor/core';
import express from 'express';
import { button, inChromium, link, refresh, sees, seesBadge, signIn, TOKEN, visit } from './browser.mjs';
import { nginx, startNginx } from './nginx.mjs';

function openStore(t) {
  const store = new MemoryStore({ events: { enabled: true } });
  t.after(() => store.disconnect({ timeout: 0 }));
  return store;
}

/** An application with a JSON parser, a login by cookie, and the dashboard at /ops. */
async function startApplication(t, store) {
  const app = express().use(express.json());
  app.get('/login', (_, response) => response.send('Log in'));
  const requireLogin = (request, response, next) =>
    request.headers.cookie === 'user=ada' ? next() : response.redirect('/login');
  app.use('/ops', requireLogin, toNodeHandler(adminHandler(store, { basePath: '/ops' })));
  const server = app.listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

async function logIn(t, origin) {
  const visitor = await visit(t, `${origin}/ops`);
  await visitor.page.context().addCookies([{ name: 'user', value: 'ada', url: origin }]);
  await visitor.page.goto(`${origin}/ops`);
  return visitor;
}

/** A body, a stream, and a change to a job whose id has characters that a proxy might decode. */
async function tryEachKindOfRequest(page, store) {
  await button(page, 'Add job').click();
  for (const [label, text] of Object.entries({ Queue: 'work', Name: 'typed', Data: '9007199254740993' })) {
    await page.getByLabel(label, { exact: true }).fill(text);
  }
  await button(page.getByRole('dialog'), 'Add job').click();
  await seesBadge(page, 'typed');

  await link(page.getByRole('banner'), 'Events').click();
  await sees(page, 'Streaming');
  await new Queue('work', { store }).add('streamed', {}, { delay: '1h', jobId: 'a/b c%2F?' });
  await link(page, 'streamed').click();
  await button(page, 'Promote').click();
  await seesBadge(page, 'Waiting');
}

inChromium('dashboard: inside an application and behind nginx', () => {
  test("works behind an application's login, with no token, and says when that login ends", async (t) => {
    const store = openStore(t);
    const { page, check } = await logIn(t, await startApplication(t, store));
    await tryEachKindOfRequest(page, store);
    assert.equal(await button(page, 'Sign out').count(), 0);
    check();

    await page.context().clearCookies();
    await refresh(page);
    await page.getByText('Your login seems to have ended.').first().waitFor();
  });

  test('works behind nginx, which strips a prefix', { skip: nginx.skip }, async (t) => {
    const store = openStore(t);
    const server = await serveAdmin(store, { listen: '127.0.0.1:0', authTokens: [TOKEN] });
    t.after(() => server.close());
    const origin = await startNginx(
      t,
      `location = /conveyor { return 308 /conveyor/; }
       location /conveyor/ {
         if ($request_uri ~ ^/conveyor(/.*)) { proxy_pass ${server.url}$1; }
       }`,
    );
    const { page, check } = await visit(t, `${origin}/conveyor`);
    await page.goto(`${origin}/conveyor`);
    await signIn(page);
    await tryEachKindOfRequest(page, store);
    check();
  });

  test('works in an application behind nginx', { skip: nginx.skip }, async (t) => {
    const store = openStore(t);
    const origin = await startNginx(t, `location / { proxy_pass ${await startApplication(t, store)}; }`);
    const { page, check } = await logIn(t, origin);
    await tryEachKindOfRequest(page, store);
    check();
  });
});
