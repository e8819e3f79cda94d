import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { serveAdmin } from '@conveyor/core';
import { eventsOn } from '../support/events.mjs';
import { assertRefusal, serve, TOKEN } from '../support/http.mjs';
import { ADDRESS_IN_USE } from '../support/platform.mjs';
import { postgresSkip, startPostgres } from '../support/postgres.mjs';
import { until } from '../support/signals.mjs';
import { eachStore, openAt } from '../support/stores.mjs';

eachStore('the server', ({ open }) => {
  test('answers, writes and streams while the event loop is blocked', async (t) => {
    const { admin } = await serve(t, { store: await open(t, eventsOn()) });
    const script = fileURLToPath(new URL('fixtures/visit.mjs', import.meta.url));
    const output = execFileSync(process.execPath, [script, admin.url, TOKEN], { timeout: 60_000 });
    assert.deepEqual(JSON.parse(output), { statuses: [201, 200, 200, 200, 200], streamed: true });
  });
});

describe('serveAdmin', () => {
  test('reports the port that it was given', async (t) => {
    const { admin } = await serve(t);
    assert.match(admin.url, /^http:\/\/127\.0\.0\.1:[1-9]\d*$/);
  });

  test('names an address that is in use, or is none', async (t) => {
    const { admin, store } = await serve(t);
    const start = (listen) => serveAdmin(store, { listen, authTokens: [TOKEN] });
    const { host } = new URL(admin.url);
    await assert.rejects(start(host), {
      message: new RegExp(`^(?=.*${host})(?=.*${ADDRESS_IN_USE})(?=.*listen).*$`),
    });
    await assert.rejects(start('127.0.0.1:99999'), { message: /listen/ });
  });

  test('close() ends streams, outlasts a stuck client, frees the port and may be called twice', async (t) => {
    const { admin, api, queue } = await serve(t);
    const { data } = await api.stream('/v1/events');
    const stuck = connect(new URL(admin.url).port, '127.0.0.1').on('error', () => {});
    t.after(() => stuck.destroy());
    await once(stuck, 'connect');
    stuck.write('GET /healthz HTTP/1.1\r\n');
    await Promise.all([admin.close(), admin.close()]);
    assert.deepEqual(await data.rest(), []);
    await assert.rejects(api.get('/healthz'), { code: 'ECONNREFUSED' });
    assert.equal((await queue.add('job', null)).state, 'waiting');
  });

  test('is 503 while the database is down, and recovers', { skip: postgresSkip }, async (t) => {
    const postgres = await startPostgres();
    const { api } = await serve(t, { store: await openAt(t, postgres.url, { logger: {} }) });
    t.after(postgres.stop);
    await postgres.crash();
    assertRefusal(await api.get('/v1/queues'), 503, 'unavailable');
    assert.equal((await api.get('/metrics')).status, 200, 'counters matter most during an outage');
    await postgres.start();
    await until(async () => (await api.get('/v1/queues')).status === 200);
  });
});

describe('the OpenAPI document', () => {
  const read = async (t) => (await (await serve(t)).api.get('/openapi.json')).body;

  test('describes every route', async (t) => {
    const { openapi, paths } = await read(t);
    assert.match(openapi, /^3\./);
    const described = Object.entries(paths).flatMap(([path, methods]) =>
      Object.keys(methods).map((method) => `${method} ${path}`),
    );
    const queue = '/v1/queues/{queue}';
    const job = `${queue}/jobs/{id}`;
    const routes = {
      get: ['/v1/info', '/v1/events', '/v1/queues', '/metrics', '/healthz', queue, `${queue}/jobs`].concat([
        `${queue}/schedules`,
        job,
        `${job}/children`,
        `${job}/watch`,
      ]),
      post: [
        'jobs',
        'pause',
        'resume',
        'bulk/retry',
        'jobs/{id}/cancel',
        'jobs/{id}/retry',
        'jobs/{id}/promote',
      ].map((action) => `${queue}/${action}`),
      delete: [job, `${queue}/schedules/{key}`],
    };
    for (const [method, list] of Object.entries(routes)) {
      for (const path of list) assert.ok(described.includes(`${method} ${path}`), `${method} ${path}`);
    }
  });

  test('has a bearer scheme, and no reference that leads nowhere', async (t) => {
    const document = await read(t);
    assert.ok(Object.values(document.components.securitySchemes).some(({ scheme }) => scheme === 'bearer'));
    const references = [...JSON.stringify(document).matchAll(/"\$ref":"#\/([^"]+)"/g)];
    assert.ok(references.length > 0);
    for (const [, path] of references) {
      assert.ok(
        path.split('/').reduce((part, key) => part?.[key], document),
        path,
      );
    }
  });

  test('gives the fields that a job really has', async (t) => {
    const { api, queue } = await serve(t);
    const { id } = await queue.add('job', null);
    const { paths, components } = (await api.get('/openapi.json')).body;
    function fieldsOf({ $ref, allOf = [], properties = {} }) {
      if ($ref) return fieldsOf(components.schemas[$ref.split('/').at(-1)]);
      return [...Object.keys(properties), ...allOf.flatMap(fieldsOf)];
    }
    const { content } = paths['/v1/queues/{queue}/jobs/{id}'].get.responses[200];
    assert.deepEqual(
      // A job has these fields only if it has steps, or if the caller may not see content.
      fieldsOf(content['application/json'].schema)
        .filter((name) => !['contentHidden', 'hasSteps', 'stepsToUndo', 'undoing'].includes(name))
        .sort(),
      Object.keys((await api.get(`/v1/queues/mail/jobs/${id}`)).body).sort(),
    );
  });
});
