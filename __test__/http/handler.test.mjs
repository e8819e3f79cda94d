import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { adminHandler, MemoryStore, Queue, toNodeHandler, Worker } from '@conveyor/core';
import { getRequestListener } from '@hono/node-server';
import express from 'express';
import { Hono } from 'hono';
import { eventsOn, reader } from '../support/events.mjs';
import { BOUNDED, onEveryStore } from '../support/harness.mjs';
import { assertRefusal, client, operations } from '../support/http.mjs';
import { listen, listenWithFastify } from '../support/http-servers.mjs';
import { startNode } from '../support/processes.mjs';
import { deferred, until } from '../support/signals.mjs';
import { openAt } from '../support/stores.mjs';

const MAIL = '/v1/queues/mail';

const STRANGER = 'user=stranger';

/** Each mounts a handler at /ops as docs/operations.md says, behind a login and the usual body parsers. */
const FRAMEWORKS = {
  Express(t, handler) {
    const login = (req, res, next) => (req.headers.cookie === STRANGER ? res.sendStatus(401) : next());
    const app = express().use(express.json(), express.urlencoded());
    return listen(t, app.use('/ops', login, toNodeHandler(handler)));
  },
  Fastify(t, handler) {
    const login = (req, reply, done) => (req.headers.cookie === STRANGER ? reply.code(401).send() : done());
    return listenWithFastify(t, (app) => {
      for (const path of ['/ops', '/ops/*']) app.all(path, { onRequest: login }, toNodeHandler(handler));
    });
  },
  Hono(t, handler) {
    const login = (c, next) => (c.req.header('cookie') === STRANGER ? c.body(null, 401) : next());
    const app = new Hono().all('/ops/*', login, (c) => handler(c.req.raw));
    return listen(t, getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  },
};

for (const [name, mount] of Object.entries(FRAMEWORKS)) {
  describe(`adminHandler in ${name}`, () => {
    const it = (title, body, options) =>
      test(title, BOUNDED, async (t) => {
        const store = await openAt(t, 'memory:', eventsOn());
        const origin = await mount(t, adminHandler(store, { basePath: '/ops', ...options }));
        await body({ store, origin, api: client(origin, null), queue: new Queue('mail', { store }) });
      });

    it('serves the dashboard and its files under the base path, with no token', async ({ api, origin }) => {
      for (const path of ['/ops', '/ops/', '/ops?from=menu']) {
        const page = await api.get(path);
        assert.match(page.headers['content-security-policy'], /default-src/);
        const files = Array.from(page.body.matchAll(/(?:src|href)="(?!data:)([^"]+)"/g), ([, file]) => file);
        assert.ok(files.length > 0);
        for (const file of files) {
          // The links also hold behind a proxy that cuts a prefix off.
          const { pathname } = new URL(file, `${origin}/prefix${path}`);
          assert.match(pathname, /^\/prefix\/ops\//);
          assert.equal((await api.get(pathname.slice('/prefix'.length))).status, 200, file);
        }
      }
      assert.deepEqual((await api.get('/ops/v1/queues/mail/count/?state=failed')).body.count, 0);
      assert.equal((await api.get('/ops/v1/info')).body.store, 'memory');
      for (const path of ['/ops/', '/ops/v1/info'])
        assert.equal((await api.get(path, { cookie: STRANGER })).status, 401);
      assertRefusal(await api.get('/ops/v1/nothing'), 404, 'not_found');
    });

    it('reads bodies, parsed or not, and names that need escapes', async ({ api, store }) => {
      const queue = new Queue('a/b %é', { store });
      const path = `/ops/v1/queues/${encodeURIComponent(queue.name)}`;
      const added = await api.post(`${path}/jobs`, {
        name: 'send',
        data: { to: 'é😀' },
        opts: { jobId: 'x/y?' },
      });
      assert.equal(added.status, 201);
      assert.deepEqual((await queue.getJob('x/y?')).data, { to: 'é😀' });
      assert.equal(
        (await api.call('PATCH', `${path}/settings`, { body: { maxGlobalConcurrency: 2 } })).status,
        200,
      );

      const untouched = { body: '9007199254740993', headers: { 'content-type': 'text/plain' } };
      assert.equal((await api.call('PUT', `${path}/jobs/x%2Fy%3F/data`, untouched)).status, 200);
      assert.equal((await api.get(`${path}/search?text=9007199254740993`)).body.jobs.length, 1);
      assert.deepEqual((await api.post(`${path}/bulk/cancel?name=send`)).body, { count: 1 });
      assert.equal((await api.delete(`${path}/jobs/x%2Fy%3F`)).status, 204);
      assert.deepEqual(
        [await queue.getSettings(), await queue.getJob('x/y?')],
        [{ maxGlobalConcurrency: 2 }, null],
      );
    });

    it('streams events, updates and output as they happen', async ({ api, store, queue }) => {
      const events = await api.stream('/ops/v1/events?type=enqueued');
      const { id } = await queue.add('send', null);
      assert.equal((await events.data.next()).id, id);
      const watch = await api.stream(`/ops${MAIL}/jobs/${id}/watch`);
      const output = await api.stream(`/ops${MAIL}/jobs/${id}/output`);
      const heard = deferred();
      new Worker('mail', (job) => job.write('first words').then(() => heard.promise), { store });
      await output.lines.find((line) => line.includes('first words'));
      await watch.data.find(({ type }) => type === 'active');
      heard.resolve();
      assert.equal((await watch.data.rest()).at(-1).type, 'completed');
    });

    it(
      'frees the place of a stream whose client has gone',
      async ({ api }) => {
        const open = () => api.send('GET', '/ops/v1/events');
        const streams = await Promise.all(Array.from({ length: 8 }, open));
        assertRefusal(await api.get('/ops/v1/events'), 429, 'too_many_watchers');
        for (const stream of streams) stream.destroy();
        await until(async () => (await open()).destroy().statusCode === 200);
      },
      { maxStreams: 8 },
    );

    it('lets only its own pages and other programs change something', async ({ api, origin, queue }) => {
      const pause = (headers) => api.call('POST', `/ops${MAIL}/pause`, { headers });
      for (const headers of [
        { 'sec-fetch-site': 'cross-site' },
        { 'sec-fetch-site': 'same-site', origin },
        { origin: 'http://site.test' },
        { origin: 'null' },
        { origin: 'http://127.0.0.1:1' },
        { origin: `${origin}.site.test` },
      ]) {
        const answer = await pause(headers);
        assertRefusal(answer, 403, 'forbidden');
        assert.equal(answer.headers['access-control-allow-origin'], undefined);
        assert.equal((await api.get('/ops/', headers)).status, 200);
      }
      assert.equal(await queue.isPaused(), false);
      for (const headers of [
        {},
        { origin },
        { 'sec-fetch-site': 'none' },
        { 'sec-fetch-site': 'same-origin', origin: 'https://app.test' },
        { origin: 'https://app.test', 'x-forwarded-host': 'app.test' },
      ]) {
        assert.equal((await pause(headers)).status, 204, JSON.stringify(headers));
      }
    });

    for (const [code, title, headers, options] of [
      ['read_only', 'with readOnly, refuses every route that changes something', {}, { readOnly: true }],
      [
        'forbidden',
        'refuses another site on every route that changes something',
        { origin: 'http://site.test' },
      ],
    ]) {
      it(
        title,
        async ({ api, queue }) => {
          await queue.add('job', null, { jobId: 'one', delay: '1h' });
          await queue.cron('0 0 1 1 *', 'one', null);
          const state = async () => [
            await queue.findJobs(),
            await queue.getSchedules(),
            await queue.isPaused(),
          ];
          const before = JSON.stringify(await state());
          const routes = await operations({ get: (path) => api.get(`/ops${path}`) });
          const changing = routes.filter(([method]) => method !== 'GET');
          for (const end of ['bulk/cancel', 'bulk/remove', 'one/run', 'one/data']) {
            assert.ok(
              changing.some(([, path]) => path.endsWith(end)),
              `${end} is not described`,
            );
          }
          for (const [method, path] of changing) {
            assertRefusal(await api.call(method, `/ops${path}`, { headers }), 403, code);
          }
          assert.equal(JSON.stringify(await state()), before);
          assert.equal((await api.get('/ops/v1/info')).body.readOnly, code === 'read_only');
        },
        options,
      );
    }
  });
}

const ask = (handler, path, init) => handler(new Request(`http://app.test${path}`, init));

onEveryStore('adminHandler', (it) => {
  it('answers from the store, until that is closed', async ({ store, queue }) => {
    const handler = adminHandler(store);
    const body = JSON.stringify({ name: 'job' });
    const { id } = await (await ask(handler, '/v1/queues/jobs/jobs', { method: 'POST', body })).json();
    assert.equal((await queue.getJob(id)).name, 'job');
    const watch = await ask(handler, `/v1/queues/jobs/jobs/${id}/watch`);
    const pieces = reader(watch.body.pipeThrough(new TextDecoderStream()));
    assert.match(await pieces.next(), /subscribed/);
    await store.disconnect();
    await pieces.rest();
    const answer = await ask(handler, '/v1/overview');
    assert.deepEqual([answer.status, (await answer.json()).code], [503, 'closed']);
    await store.connect();
    assert.equal((await ask(handler, '/v1/overview')).status, 200);
  });
});

describe('adminHandler by itself', () => {
  test('answers only under its base path, on a store that has yet to connect', async (t) => {
    const store = new MemoryStore();
    t.after(() => store.disconnect());
    for (const basePath of ['/admin/ops', '/admin/ops/']) {
      const handler = adminHandler(store, { basePath });
      assert.equal((await ask(handler, '/admin/ops/v1/queues')).status, 200);
      assert.match(await (await ask(handler, '/admin/ops')).text(), /src="\.\/ops\/app\.js"/);
      for (const path of ['/v1/queues', '/admin/opsv1/queues', '/admin/ops2/v1/queues', '/admin/']) {
        assert.equal((await ask(handler, path)).status, 404, path);
      }
    }
  });

  test('stops reading a body that is too large', async (t) => {
    const handler = adminHandler(await openAt(t, 'memory:', { maxPayloadBytes: 1024 }));
    let pieces = 0;
    const body = new ReadableStream({
      pull: (controller) =>
        ++pieces > 1000 ? controller.close() : controller.enqueue(new Uint8Array(65_536)),
    });
    const answer = await ask(handler, `${MAIL}/jobs`, { method: 'POST', body, duplex: 'half' });
    assert.deepEqual([answer.status, (await answer.json()).code], [413, 'too_large']);
    assert.ok(pieces < 1000, 'it read the whole body');
  });

  test('does not keep Node alive', BOUNDED, async (t) => {
    const node = await startNode(t, 'memory:', eventsOn());
    await node.run(async ({ adminHandler, store }) => {
      const handler = adminHandler(store);
      await (await handler(new Request('http://app.test/v1/overview'))).json();
      await (await handler(new Request('http://app.test/v1/events'))).body.cancel();
    });
    assert.equal(await node.letGo(), 0);
  });
});
