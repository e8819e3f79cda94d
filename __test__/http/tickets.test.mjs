import assert from 'node:assert/strict';
import { test } from 'node:test';
import { adminHandler, MemoryStore, Queue, TestClock } from '@conveyor/core';
import { Client } from '@conveyor/core/client';
import { BOUNDED } from '../support/harness.mjs';
import { eachStore, openAt } from '../support/stores.mjs';
import { MARK, serveWithTokens, TICKET_SECRET } from './security.mjs';

async function setUp(t, url = 'memory:', options) {
  const store = await openAt(t, url, { logger: {}, ticketSecret: TICKET_SECRET, ...options });
  const queue = new Queue('mine', { store });
  const job = await queue.add('job', MARK, { jobId: 'one', meta: { customer: MARK } });
  return { store, queue, job, ...(await serveWithTokens(t, store)) };
}

const ONE = '/v1/queues/mine/jobs/one';

eachStore('a ticket', ({ place }) => {
  test("shows a job's progress, output and result, and nothing else of it", BOUNDED, async (t) => {
    const { queue, job, call, url } = await setUp(t, await place());
    const ticket = job.observe().ticket();
    const [lease] = await queue.claim();
    await call('root', `POST /v1/leases/${lease.token}/renew`, {
      output: ['page 1'],
      logs: [MARK],
      progress: 50,
    });
    await lease.complete('the result');

    const [watched, output] = [
      await call(null, `GET ${ONE}/watch?ticket=${ticket}`),
      await call(ticket, `GET ${ONE}/output`),
    ];
    assert.match(watched.text, /the result/);
    assert.match(output.text, /page 1.*the result/s);
    assert.doesNotMatch(watched.text + output.text, RegExp(MARK));
    const updates = [];
    for await (const { result } of new Client({ url, token: ticket }).queue('mine').observe('one'))
      updates.push(result);
    assert.deepEqual(updates, ['the result']);
  });

  test('is no good for a later job with the same id', BOUNDED, async (t) => {
    const { queue, job, call } = await setUp(t, await place());
    const tickets = [job.observe(), queue.observe('one')].map((it) => it.ticket({ allow: ['cancel'] }));
    const { createdAt: issuedBy } = await queue.add('clock', null);
    let later;
    do {
      await (later ?? job).remove();
      later = await queue.add('job', null, { jobId: 'one' });
    } while (later.createdAt <= issuedBy);
    for (const ticket of tickets)
      for (const route of [`GET ${ONE}/watch`, `GET ${ONE}/output`, `POST ${ONE}/cancel`])
        assert.equal((await call(ticket, route)).status, 404, route);
    assert.equal((await queue.getJob('one')).state, 'waiting');
  });
});

test('a ticket is no good on a store that has started afresh', BOUNDED, async (t) => {
  const clock = new TestClock();
  async function start() {
    const store = new MemoryStore({ clock, ticketSecret: TICKET_SECRET });
    t.after(() => store.disconnect());
    return { store, job: await new Queue('mine', { store }).add('job', MARK, { jobId: 'one' }) };
  }
  const ticket = (await start()).job.observe().ticket({ allow: ['cancel'] });
  await clock.advance(60_000);
  const { call } = await serveWithTokens(t, (await start()).store);
  assert.equal((await call(ticket, `POST ${ONE}/cancel`)).status, 404);
});

test("a ticket hides a failure's text, also from the JavaScript client", BOUNDED, async (t) => {
  const { job, url } = await setUp(t);
  await job.moveToFailed(new Error(MARK));
  const observable = new Client({ url, token: job.observe().ticket() }).queue('mine').observe('one');
  await assert.rejects(observable.output().next(), { code: 'job_failed', message: 'The error is hidden' });
  for await (const { error } of observable) assert.equal(error, 'The error is hidden');
});

test('a ticket can do only what it says, and only to its job', BOUNDED, async (t) => {
  const { queue, job, call } = await setUp(t);
  await queue.add('job', null, { jobId: 'two' });
  const [plain, full] = [job.observe().ticket(), job.observe().ticket({ allow: ['cancel', 'send'] })];
  const { paths } = (await call(null, 'GET /openapi.json')).body;
  const routes = Object.entries(paths).flatMap(([path, all]) =>
    Object.keys(all).map((it) => `${it.toUpperCase()} ${path}`),
  );
  const bodyOf = (route) =>
    route.endsWith('messages') ? { name: 'word' } : route.startsWith('GET') ? undefined : {};
  const allowed = [];
  for (const [ticket, id] of [
    [plain, 'one'],
    [full, 'two'],
    [full, 'one'],
  ])
    for (const route of routes.filter(
      (it) => !it.endsWith('healthz') && (id === 'two' || !/watch|output/.test(it)),
    )) {
      const filled = route
        .replace('{queue}', 'mine')
        .replace('{id}', id)
        .replace(/\{\w+\}/g, 'x');
      const { status, text } = await call(ticket, filled, bodyOf(route));
      if (status !== 403) allowed.push([ticket === full, filled]);
      assert.doesNotMatch(text, RegExp(MARK));
    }
  assert.deepEqual(allowed.sort(), [
    [true, `POST ${ONE}/cancel`],
    [true, `POST ${ONE}/messages`],
  ]);
  assert.notEqual((await queue.getJob('one')).cancelledAt, null);
});

test('an altered, foreign or expired ticket lets nobody in, and its stream ends', BOUNDED, async (t) => {
  const clock = new TestClock();
  const { job, call, send } = await setUp(t, 'memory:', { clock });
  const ticket = job.observe().ticket({ expiresIn: '5m' });
  const [prefix, claims, signature] = ticket.split('.');
  const raised = Buffer.from(
    Buffer.from(claims, 'base64url').toString().replace('[]', '["cancel"]'),
  ).toString('base64url');
  const other = await setUp(t, 'memory:', { ticketSecret: TICKET_SECRET.toUpperCase() });
  for (const bad of [
    `${prefix}.${raised}.${signature}`,
    `${prefix}.${claims}.`,
    `${prefix}.${claims}`,
    other.job.observe().ticket(),
  ])
    assert.equal((await call(bad, `GET ${ONE}/watch`)).status, 401);

  const open = await send(ticket, `GET ${ONE}/watch`);
  assert.equal(open.status, 200);
  await clock.advance('5m');
  await open.text();
  assert.equal((await call(ticket, `GET ${ONE}/watch`)).status, 401);
});

test('adminHandler takes a ticket from someone whom authorize does not know', BOUNDED, async (t) => {
  const { store, job } = await setUp(t);
  const handler = adminHandler(store, { authorize: () => null });
  const headers = { authorization: `Bearer ${job.observe().ticket({ allow: ['cancel'] })}` };
  assert.equal(
    (await handler(new Request(`http://app.test${ONE}/cancel`, { method: 'POST', headers }))).status,
    200,
  );
  assert.equal((await handler(new Request(`http://app.test${ONE}`, { headers }))).status, 403);
  assert.equal((await store.getAuditLog()).entries[0].actor, 'ticket');
});

test('a short or missing secret, and bad options, are refused', async (t) => {
  assert.throws(
    () => new MemoryStore({ ticketSecret: 'hush' }),
    ({ message }) => /32 characters/.test(message) && !/hush/.test(message),
  );
  assert.throws(
    () => new Queue('mine', { store: new MemoryStore() }).observe('one').ticket(),
    /ticketSecret/,
  );
  const observable = (await setUp(t)).job.observe();
  assert.throws(() => observable.ticket({ expiresIn: '31d' }), /30 days/);
  assert.throws(() => observable.ticket({ allow: ['retry'] }), /allow/);
  assert.throws(() => observable.ticket({ expires: '1m' }), /expiresIn/);
});
