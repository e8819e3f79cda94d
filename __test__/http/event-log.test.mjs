import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertFailure, cells, run, served, start } from '../support/cli.mjs';
import { jobs } from '../support/events.mjs';
import { assertRefusal, serve } from '../support/http.mjs';

const EVENTS = '/v1/queues/mail/events';
const LOG = { eventLog: { count: 5 } };

test('the stream of an event log opens with a cursor, and resumes after Last-Event-ID', async (t) => {
  const { api, queue } = await serve(t);
  assertRefusal(await api.get(EVENTS), 409, 'conflict', /no event log/);
  await queue.configure(LOG);
  await queue.add('before', null);
  const { lines } = await api.stream(EVENTS);
  const nextId = async () => (await lines.find((line) => line.startsWith('id:'))).slice(4);
  const opening = await nextId();
  await queue.add('first', null);
  const first = await nextId();
  await queue.add('second', null);

  for (const [id, name] of [
    [opening, 'first'],
    [first, 'second'],
  ]) {
    const { data } = await api.stream(`${EVENTS}?after=oldest`, { 'last-event-id': id });
    assert.equal((await data.next()).type, name);
  }
  await queue.addBulk(jobs(5));
  assertRefusal(await api.get(EVENTS, { 'last-event-id': first }), 410, 'gone');
  assertRefusal(await api.get(`${EVENTS}?after=soon`), 400, 'invalid_argument', /cursor/);
});

test('a page of an event log waits for its first event', async (t) => {
  const { api, queue } = await serve(t);
  await queue.configure(LOG);
  const { events, cursor } = (await api.get('/v1/queues/mail/event-log')).body;
  const waiting = api.get(`/v1/queues/mail/event-log?after=${cursor}&wait=50s`);
  await queue.add('job', null);
  const page = (await waiting).body;
  assert.deepEqual([events, page.events.length, page.cursor], [[], 1, page.events[0].cursor]);
});

test('conveyor events --after prints cursors, and fails on one that is gone', async (t) => {
  const { queue, target } = await served(t);
  await queue.configure(LOG);
  const [first] = await queue.addBulk(['first', 'second'].map((name) => ({ name, data: null })));
  await first.cancel();
  const after = (cursor, ...more) => ['events', '--queue', 'mail', '--after', cursor, ...more, ...target];
  const [cursor] = cells(await start(t, after('oldest')).stdout.next());
  assert.equal(JSON.parse(await start(t, after(cursor, '--json')).stdout.next()).type, 'second');
  assert.match(await start(t, after(cursor, '--type', 'canceled')).stdout.next(), /canceled +mail +first/);

  await queue.addBulk(jobs(5));
  assertFailure(await run(t, after(cursor)), /cursor is gone/);
  assertFailure(await run(t, after('oldest', '--queue', 'other')), /one --queue/);
});
