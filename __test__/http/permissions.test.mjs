import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { adminHandler, Queue, serveAdmin, TestClock } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { BOUNDED } from '../support/harness.mjs';
import { recordingLogger } from '../support/logger.mjs';
import { eachStore, openAt } from '../support/stores.mjs';
import { FOREIGN, MARK, markedStore, PERMISSIONS, serveWithTokens } from './security.mjs';

const JOB_IDS = ['done', 'failed', 'waiting', 'middle'];
const STATES = ['waiting', 'waiting-children', 'delayed', 'completed', 'failed'];
const twin = { name: 'rich', data: 0, opts: { jobId: 'done' } };

/** Bodies and queries with which an operation gets far enough to answer with a job. */
const BODIES = {
  AddJob: twin,
  AddJobs: { jobs: [twin] },
  AddFlow: { ...twin, queueName: 'mine' },
  AddFlows: { flows: [{ ...twin, queueName: 'mine' }] },
  UpdateData: 0,
  UpdateOptions: { attempts: 3 },
  ChangePriority: { priority: 1 },
  MoveToFailed: { message: 'by hand' },
};
const QUERIES = {
  ListJobs: STATES.map((state) => `state=${state}`),
  PeekJobs: STATES.map((state) => `state=${state}`),
  GetParent: ['payloads=true'],
  ListDependencies: ['removed=true'],
  LocateJobs: ['id=done', 'id=one'],
  ReadEvents: ['after=oldest'],
};

async function setUp(t, url) {
  const parts = await markedStore(t, url);
  return { ...parts, ...(await serveWithTokens(t, parts.store)) };
}

/** Every operation that the server describes, so that a new one is tested without being listed here. */
async function operationsOf({ call }) {
  const { paths } = (await call(null, 'GET /openapi.json')).body;
  const all = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, it]) => ({
      ...{ name: it['x-operation'], permission: it['x-permission'] },
      route: `${method.toUpperCase()} ${path}`,
    })),
  );
  // Reads come first, while all the content is still there.
  return all.filter(({ name }) => name).sort((a, b) => b.route.startsWith('GET') - a.route.startsWith('GET'));
}

function requestsFor({ name, route }, queue) {
  const values = { queue, state: 'failed', key: 'yearly', group: 'group', token: 'token' };
  return (route.includes('{id}') ? JOB_IDS : ['']).flatMap((id) => {
    const filled = route.replace(/\{(\w+)\}/g, (_, part) => values[part] ?? id);
    return (QUERIES[name] ?? ['']).map((query) => [
      `${filled}?${query}`,
      BODIES[name] ?? (route.startsWith('GET') ? undefined : {}),
    ]);
  });
}

const isAllowed = ({ name, permission }, given) =>
  given === permission ||
  (given === 'payloads' && permission === 'read') ||
  (given === 'work' && name === 'GetLease');

eachStore('each operation', ({ place }) => {
  for (const given of PERMISSIONS)
    for (const token of [given, `${given}-mine`])
      test(`with the token ${token}`, BOUNDED, async (t) => {
        const server = await setUp(t, await place());
        const [operations, isLimited, seen] = [await operationsOf(server), token !== given, []];
        assert.ok(operations.length > 70);
        for (const queue of ['theirs', 'mine'])
          for (const operation of operations) {
            const isElsewhere = operation.route.includes('{queue}')
              ? queue === 'theirs'
              : ['ConfigureStore', 'EraseJobs'].includes(operation.name);
            const isRefused = !isAllowed(operation, given) || (isLimited && isElsewhere);
            // These would leave nothing for the others to show.
            if (!isRefused && /Obliterate|Drain|RemoveJob|Jobs$/.test(operation.name) && given === 'change')
              continue;
            for (const request of requestsFor(operation, queue)) {
              const { status, text } = await server.call(token, ...request, {
                headers: { 'conveyor-client': 'js' },
              });
              assert.equal(status === 403, isRefused, `${request[0]}: ${status} ${text}`);
              if (given !== 'payloads' && operation.name !== 'ClaimJobs')
                assert.ok(!text.includes(MARK), `${request[0]}: ${text}`);
              if (isLimited) assert.ok(!text.includes(FOREIGN), `${request[0]}: ${text}`);
              if (isLimited && !isRefused && !request[0].includes('{id}'))
                assert.doesNotMatch(text, /("name"|"queueName"|queue=):?"theirs"/);
              seen.push(text);
            }
          }
        // Without this, a store that had lost its marks would pass.
        assert.equal(seen.join().includes(MARK), given === 'payloads' || given === 'work');
      });
});

describe('content', () => {
  test('cannot be searched or counted without payloads', async (t) => {
    const { call } = await setUp(t);
    for (const [token, route] of [
      ['read', 'GET /v1/queues/mine/search'],
      ['read', 'GET /v1/queues/mine/count'],
      ...['retry', 'cancel', 'remove'].map((change) => ['change', `POST /v1/queues/mine/bulk/${change}`]),
    ]) {
      assert.equal((await call(token, `${route}?text=${MARK}`)).status, 403, route);
      assert.equal((await call(token, `${route}?data={"word":1}`)).status, 403, route);
      assert.equal((await call(token, `${route}?meta={"word":"1"}`)).status, 200, route);
      assert.equal((await call(token, `${route}?name=none`)).status, 200, route);
    }
    assert.equal((await call('change', 'POST /v1/erase', { data: { word: MARK } })).status, 403);
  });

  test('is marked as hidden, and so is a hash of it', async (t) => {
    const { call, mine } = await setUp(t);
    const { body } = await call('read', 'GET /v1/queues/mine/jobs/failed');
    assert.match((await mine.getJob('failed')).deduplicationKey, /\w{40}/);
    assert.deepEqual(
      [
        body.contentHidden,
        body.state,
        body.failedCode,
        body.data,
        body.deduplicationKey,
        body.attemptLogs.length,
      ],
      [true, 'failed', 'error', null, null, 1],
    );
  });

  test('cannot be guessed from a cursor of the event log', async (t) => {
    const cursors = [];
    for (const pin of [1111, 2222]) {
      const store = await openAt(t, 'memory:', { clock: new TestClock(new Date(0)) });
      const queue = new Queue('mine', { store });
      await queue.configure({ eventLog: { count: 10, details: true } });
      await queue.publishEvent('own', { pin });
      await (await queue.add('job', null, { jobId: 'one' })).moveToFailed(new Error(`${pin}`));
      const { call } = await serveWithTokens(t, store);
      const { events } = (await call('read', 'GET /v1/queues/mine/event-log?after=oldest')).body;
      cursors.push(events.map(({ cursor }) => cursor.split(/\W/).at(-1)));
    }
    assert.deepEqual(cursors[0], cursors[1]);
    assert.equal(new Set(cursors[0]).size, 3);
  });

  test('that a producer has just added comes back to it, but it cannot wait for a result', async (t) => {
    const client = new Client({ url: (await setUp(t)).url, token: 'add-mine' });
    const job = await client.queue('mine').add('job', { own: true });
    assert.deepEqual(job.data, { own: true });
    await assert.rejects(job.waitUntilFinished(), { code: 'forbidden' });
  });

  test('is in no stream of a caller who may only read', BOUNDED, async (t) => {
    const { send, call, mine, theirs } = await setUp(t);
    for (const path of ['jobs/done/watch', 'jobs/done/output']) {
      assert.equal((await call('read', `GET /v1/queues/mine/${path}`)).status, 403);
      assert.equal((await call('payloads-mine', `GET /v1/queues/theirs/${path}`)).status, 403);
      assert.match((await call('payloads-mine', `GET /v1/queues/mine/${path}`)).text, RegExp(MARK));
    }
    for (const path of ['/v1/events?queue=theirs', '/v1/queues/theirs/events'])
      assert.equal((await call('read-mine', `GET ${path}`)).status, 403);
    for (const path of ['/v1/events', '/v1/queues/mine/events'])
      assert.equal((await call('add', `GET ${path}`)).status, 403);

    const streams = ['/v1/events', '/v1/queues/mine/events?after=oldest'].map((path) =>
      send('read-mine', `GET ${path}`),
    );
    const responses = await Promise.all(streams);
    for (const queue of [theirs, mine]) await (await queue.getJob('waiting')).moveToFailed(new Error(MARK));
    await mine.add('last', null);
    for (const { body } of responses) {
      let text = '';
      for await (const piece of body.pipeThrough(new TextDecoderStream())) {
        text += piece;
        if (text.includes('"last"')) break;
      }
      assert.match(text, /"archived"/);
      assert.doesNotMatch(text, RegExp(`${MARK}|theirs`));
    }
  });
});

describe("a token's queues", () => {
  test('limit what an add can reach', async (t) => {
    const { call, store } = await setUp(t);
    const before = await store.getQueues();
    const theirs = { queueName: 'theirs', id: 'waiting' };
    const reaching = [{ onOutcome: { queueName: 'theirs' } }, { parent: theirs }, { dependsOn: [theirs] }];
    const node = (queueName, more) => ({ name: 'job', queueName, ...more });
    for (const [route, body] of [
      ...reaching.map((opts) => ['POST /v1/queues/mine/jobs', { name: 'job', opts }]),
      ...reaching.map((opts) => ['POST /v1/queues/mine/bulk/add', { jobs: [{ name: 'job', opts }] }]),
      [
        'POST /v1/queues/mine/jobs',
        { name: 'job', opts: { onOutcome: { queueName: 'mine', opts: reaching[0] } } },
      ],
      ['POST /v1/flows', node('mine', { children: [node('theirs')] })],
      ['POST /v1/flows/bulk', { flows: [node('mine'), node('theirs')] }],
      ['DELETE /v1/queues/mine/jobs/middle?descendants=true'],
    ])
      assert.equal((await call('all-mine', route, body)).status, 403, JSON.stringify(body));
    assert.deepEqual(await store.getQueues(), before);
  });

  test("limit leases, even with the lease's own token", async (t) => {
    const { call, theirs } = await setUp(t);
    const [{ token, job }] = await theirs.claim({ names: ['rich'] });
    for (const [route, body] of [
      [`GET /v1/leases/${token}`],
      ...['renew', 'complete', 'release'].map((verb) => [`POST /v1/leases/${token}/${verb}`]),
      [`POST /v1/leases/${token}/fail`, { message: 'no' }],
      ['POST /v1/leases/complete', { leases: [{ token }] }],
    ])
      assert.equal((await call('work-mine', route, body)).body.code, 'lock_lost', route);
    assert.equal(await job.isActive(), true);
    assert.equal((await call('work', `POST /v1/leases/${token}/complete`)).status, 204);
  });

  test('are reported with its permissions', async (t) => {
    const { name, allow, queues } = (await (await setUp(t)).call('payloads-mine', 'GET /v1/info')).body;
    assert.deepEqual([name, allow, queues], ['payloads-mine', ['read', 'payloads'], ['mine']]);
  });
});

test('a token that is unclear is refused, and the error does not quote it', async (t) => {
  const store = await openAt(t, 'memory:');
  const good = { token: 'hush', name: 'web', allow: ['read'] };
  for (const [authTokens, cause] of [
    [[{ ...good, allow: undefined }], /allow/],
    [[{ ...good, allow: [] }], /allow/],
    [[{ ...good, allow: ['admin'] }], /add, read, payloads, work or change/],
    [[{ ...good, name: undefined }], /name/],
    ...[undefined, null, [], ''].map((queues) => [[{ ...good, queues }], /queues/]),
    [[{ ...good, queue: ['mine'] }], /queue.*queues/],
    [['hush', good], /twice/],
  ]) {
    const error = await serveAdmin(store, { listen: '127.0.0.1:0', authTokens }).then(
      assert.fail,
      (it) => it,
    );
    assert.match(error.message, cause);
    assert.doesNotMatch(error.message, /hush/);
  }
});

describe('authorize', () => {
  const ask = (handler, path, init) => handler(new Request(`http://app.test${path}`, init));

  test('decides for each request', async (t) => {
    const { store } = await markedStore(t);
    // JSON would leave out what a grant inherits.
    const users = { ada: Object.create({ name: 'ada', allow: ['read'], queues: ['mine'] }) };
    const handler = adminHandler(store, {
      authorize: async ({ headers }) => users[headers.get('cookie')] ?? null,
    });
    const as = (cookie, path, method) => ask(handler, path, { method, headers: { cookie } });
    assert.deepEqual(await (await as('ada', '/v1/queue-names?ticket=ST-1')).json(), { names: ['mine'] });
    assert.equal((await as('ada', '/v1/queues/mine/pause', 'POST')).status, 403);
    for (const path of ['/', '/v1/info', '/v1/queues?ticket=', '/v1/queues?ticket=conveyor-ticket.made.up'])
      assert.equal((await as('eve', path)).status, 401, path);
    assert.equal(
      (await ask(handler, '/v1/queues/mine/pause?ticket=conveyor-ticket.x', { method: 'POST' })).status,
      401,
    );
  });

  test('guards the page at the base path, with and without its slash', async (t) => {
    const store = await openAt(t, 'memory:');
    const authorize = ({ headers }) => (headers.has('cookie') ? { name: 'ada', allow: ['read'] } : null);
    const handler = adminHandler(store, { basePath: '/ops', authorize });
    for (const path of ['/ops', '/ops/']) {
      assert.equal((await ask(handler, path)).status, 401, path);
      assert.equal((await ask(handler, path, { headers: { cookie: 'ada' } })).status, 200, path);
    }
  });

  test('lets nobody in if it throws, or gives something else than a grant', async (t) => {
    const log = recordingLogger();
    const store = await openAt(t, 'memory:', { logger: log.logger });
    const grant = { name: 'ada', allow: ['read'] };
    const failing = [
      () => Promise.reject(new Error('database password is hush')),
      ...[
        true,
        false,
        'ada',
        {},
        { ...grant, allow: ['all'] },
        { ...grant, queues: undefined },
        { ...grant, queues: null },
      ].map((it) => () => it),
    ];
    for (const authorize of failing) {
      const response = await ask(adminHandler(store, { authorize }), '/v1/queues');
      assert.equal(response.status, 500, String(authorize));
      assert.doesNotMatch(await response.text(), /hush/);
    }
    assert.equal(log.lines.length, failing.length);
    assert.equal((await ask(adminHandler(store, { authorize() {} }), '/v1/queues')).status, 401);
    assert.throws(() => adminHandler(store, { authorize: undefined }), /authorize/);
  });
});
