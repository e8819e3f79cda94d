import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request } from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { Queue, serveAdmin } from '@conveyor/core';
import { eventsOn, reader } from './events.mjs';
import { openAt } from './stores.mjs';

export const TOKEN = 'correct-horse';
export const LOOPBACK = '127.0.0.1:0';

/** A client on node:http, which unlike fetch lets a test set any header. A `null` header is left out. */
export function client(url, token = TOKEN) {
  async function send(method, path, { body, headers } = {}) {
    const all = {
      authorization: token && `Bearer ${token}`,
      'content-type': body === undefined ? null : 'application/json',
      ...headers,
    };
    const present = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== null));
    const call = request(url, { method, path, headers: present, agent: false });
    // A server that refuses a body may close before all of it is sent.
    call.on('error', () => {});
    call.end(typeof body === 'string' || body instanceof Buffer ? body : JSON.stringify(body));
    const [response] = await once(call, 'response');
    return response;
  }

  async function call(method, path, options) {
    const response = await send(method, path, options);
    const content = await text(response);
    const isJson = response.headers['content-type']?.startsWith('application/json');
    return {
      status: response.statusCode,
      headers: response.headers,
      body: isJson ? JSON.parse(content) : content,
    };
  }

  /** Server-sent events, as `lines` of text and as the parsed `data` of each. Read one or the other. */
  async function stream(path, headers) {
    const response = await send('GET', path, { headers });
    assert.equal(response.statusCode, 200);
    const input = createInterface({ input: response }).on('error', () => {});
    const lines = input[Symbol.asyncIterator]();
    async function* data() {
      for await (const line of lines) if (line.startsWith('data:')) yield JSON.parse(line.slice(5));
    }
    return { response, lines: reader(lines), data: reader(data()) };
  }

  return {
    send,
    call,
    stream,
    get: (path, headers) => call('GET', path, { headers }),
    post: (path, body) => call('POST', path, { body }),
    delete: (path) => call('DELETE', path),
  };
}

/** Serves `store`, by default a memory store with events on, until test `t` ends. */
export async function serve(t, { store, ...options } = {}) {
  store ??= await openAt(t, 'memory:', eventsOn());
  const admin = await serveAdmin(store, { listen: LOOPBACK, authTokens: [TOKEN], ...options });
  t.after(() => admin.close());
  return { store, admin, api: client(admin.url), queue: new Queue('mail', { store }) };
}

/** Checks the status and the `{ code, message }` of a refusal. */
export function assertRefusal({ status, body }, expectedStatus, code, message = /./) {
  assert.deepEqual([status, body.code], [expectedStatus, code], JSON.stringify(body));
  assert.deepEqual(Object.keys(body), ['code', 'message']);
  assert.match(body.message, message);
  assert.doesNotMatch(body.message, /\n/);
}

/** A value as it reads after a trip through JSON. */
export const asJson = (value) => JSON.parse(JSON.stringify(value));

/** Every `[method, path]` of the OpenAPI document, on queue `mail` and job or schedule `one`. */
export async function operations(api) {
  const { paths } = (await api.get('/openapi.json')).body;
  return Object.entries(paths).flatMap(([template, methods]) =>
    Object.keys(methods).map((method) => [
      method.toUpperCase(),
      template
        .replace('{queue}', 'mail')
        .replace('{state}', 'waiting')
        .replace(/\{\w+\}/, 'one'),
    ]),
  );
}
