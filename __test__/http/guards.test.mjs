import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { serveAdmin } from '@conveyor/core';
import { assertRefusal, client, LOOPBACK, operations, serve, TOKEN } from '../support/http.mjs';
import { openAt } from '../support/stores.mjs';

const PUBLIC = ['/healthz', '/openapi.json'];
const OPEN = { authTokens: [], allowUnauthenticated: true };

/** Sends each operation, expecting the same refusal from all and no change to the queue. */
async function assertAllRefused(queue, api, routes, status, code) {
  await queue.add('job', null, { jobId: 'one', delay: '1h' });
  const snapshot = () => Promise.all([queue.getJobCounts(), queue.isPaused()]);
  const before = await snapshot();
  assert.ok(routes.length >= 9);
  for (const [method, path] of routes) {
    const body = method === 'POST' ? { name: 'job', data: null } : undefined;
    assertRefusal(await api.call(method, path, { body }), status, code);
  }
  assert.deepEqual(await snapshot(), before);
}

describe('tokens', () => {
  test('every route but two needs one', async (t) => {
    const { admin, api, queue } = await serve(t);
    const stranger = client(admin.url, null);
    const guarded = (await operations(api)).filter(([, path]) => !PUBLIC.includes(path));
    await assertAllRefused(queue, stranger, [...guarded, ['GET', '/metrics']], 401, 'unauthenticated');
    for (const path of PUBLIC) assert.equal((await stranger.get(path)).status, 200);
  });

  test('any configured token works, with the scheme in any case', async (t) => {
    const { api } = await serve(t, { authTokens: ['old', 'new'] });
    for (const authorization of ['Bearer old', 'Bearer new', 'bearer new']) {
      assert.equal((await api.get('/v1/info', { authorization })).status, 200, authorization);
    }
  });

  test('a near miss is refused, and not echoed', async (t) => {
    const { api } = await serve(t);
    const wrong = [TOKEN.slice(0, -1), `${TOKEN}x`, TOKEN.toUpperCase(), '', 'é'].map(
      (text) => `Bearer ${text}`,
    );
    for (const authorization of [...wrong, TOKEN, `Basic ${TOKEN}`]) {
      const answer = await api.get('/v1/info', { authorization });
      assertRefusal(answer, 401, 'unauthenticated', /token/i);
      assert.match(answer.headers['www-authenticate'], /^Bearer/);
      assert.doesNotMatch(answer.body.message, /correct/i);
    }
  });

  test('a token in the URL counts for nothing', async (t) => {
    const { admin } = await serve(t);
    const answer = await client(admin.url, null).get(`/v1/events?token=${TOKEN}&access_token=${TOKEN}`);
    assertRefusal(answer, 401, 'unauthenticated');
  });

  test('configured tokens are still needed beside allowUnauthenticated', async (t) => {
    const { admin } = await serve(t, { allowUnauthenticated: true });
    assertRefusal(await client(admin.url, null).get('/v1/info'), 401, 'unauthenticated');
  });

  const unsafe = {
    'no tokens': [{}, /auth_?tokens/i],
    'an empty list': [{ authTokens: [] }, /auth_?tokens/i],
    'an empty token': [{ authTokens: [''] }, /auth_?tokens/i],
    'a token from an unset variable': [{ authTokens: [undefined] }, /auth_?tokens/i],
    'a misspelt readOnly': [{ authTokens: [TOKEN], readonly: true }, /readonly.*readOnly/],
  };
  for (const [fault, [options, message]] of Object.entries(unsafe)) {
    test(`the server refuses to start with ${fault}`, async (t) => {
      const store = await openAt(t, 'memory:');
      await assert.rejects(serveAdmin(store, { listen: LOOPBACK, ...options }), { message });
    });
  }
});

describe('readOnly', () => {
  test('refuses every write and allows every read', async (t) => {
    const { api, queue } = await serve(t, { readOnly: true });
    const routes = await operations(api);
    const isRead = ([method]) => method === 'GET';
    await assertAllRefused(
      queue,
      api,
      routes.filter((route) => !isRead(route)),
      403,
      'read_only',
    );
    await queue.configure({ eventLog: { count: 10 } });
    await queue.add('held', null);
    const [{ token }] = await queue.claim();
    for (const [, route] of routes.filter(isRead)) {
      const path = route.replace('/leases/one', `/leases/${token}`);
      assert.equal((await api.send('GET', path)).destroy().statusCode, 200, path);
    }
    assert.equal((await api.get('/v1/info')).body.readOnly, true);
  });
});

describe('with no token required', () => {
  test('a web page of another origin cannot drive the server', async (t) => {
    const { admin, queue } = await serve(t, OPEN);
    const api = client(admin.url, null);
    for (const origin of ['http://site.test', 'null', 'http://127.0.0.1:1', `${admin.url}.site.test`]) {
      const answer = await api.call('POST', '/v1/queues/mail/pause', { headers: { origin } });
      assertRefusal(answer, 403, 'forbidden', /origin/i);
      assert.equal(answer.headers['access-control-allow-origin'], undefined);
    }
    assert.equal(await queue.isPaused(), false);
    const own = await api.call('POST', '/v1/queues/mail/pause', { headers: { origin: admin.url } });
    assert.equal(own.status, 204);
  });

  test('a foreign name that resolves to loopback cannot read from it', async (t) => {
    const { admin } = await serve(t, OPEN);
    const api = client(admin.url, null);
    const { port } = new URL(admin.url);
    const as = (name) => api.get('/v1/queues', { host: `${name}:${port}`, origin: `http://${name}:${port}` });
    for (const name of ['site.test', 'localhost.site.test', '127.0.0.1.site.test']) {
      assertRefusal(await as(name), 403, 'forbidden', /host/i);
    }
    for (const name of ['localhost', '127.0.0.1', '[::1]']) assert.equal((await as(name)).status, 200, name);
  });
});

test('with a token, a proxy may forward its own Host and Origin', async (t) => {
  const { api } = await serve(t);
  assert.equal((await api.get('/v1/queues', { host: 'ops.test', origin: 'https://ops.test' })).status, 200);
});
