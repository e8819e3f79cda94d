import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { inspect } from 'node:util';
import { Queue, TestClock } from '@conveyor/core';
import { endpoint, eventsOn, fail, jobs, label, metric, watch, work } from '../../support/events.mjs';
import { recordingLogger } from '../../support/logger.mjs';
import { until } from '../../support/signals.mjs';
import { eachStore, openAt } from '../../support/stores.mjs';

const labels = (deliveries) => deliveries.map(({ event }) => label(event));
const answer = (status, headers) => (response) => response.writeHead(status, headers).end();

/** Misbehaves for the first `count` deliveries, then accepts. */
const atFirst = (count, misbehave) => (response, delivery) =>
  delivery.number <= count ? misbehave(response) : response.end();

eachStore('the webhook', ({ open }) => {
  test('POSTs, in order, the same events that a watcher gets', async (t) => {
    const hook = await endpoint(t);
    const store = await open(t, eventsOn({ webhook: { url: `${hook.url}?tenant=1`, secret: 's3cret' } }));
    const events = watch(t, store);
    work('mail', store, () => fail('déclinée'));
    await new Queue('mail', { store }).add('job', null, { attempts: 2 });
    const deliveries = await hook.take(5);
    assert.deepEqual(
      deliveries.map(({ event }) => event),
      await events.take(5),
    );
    for (const { request } of deliveries) {
      assert.deepEqual([request.method, request.url], ['POST', '/conveyor/events?tenant=1']);
      assert.equal(request.headers.authorization, 'Bearer s3cret');
      assert.match(request.headers['content-type'], /^application\/json/);
    }
  });

  test('disconnect() lets its buffer empty', async (t) => {
    const hook = await endpoint(t);
    const store = await open(t, eventsOn({ webhook: { url: hook.url } }));
    await new Queue('mail', { store }).addBulk(jobs(50));
    await store.disconnect();
    assert.equal(new Set(labels(hook.received)).size, 50);
  });
});

// Opening a store with a webhook blocks the event loop for a moment, which under emulation adds up to a timeout.
// These run one at a time. Under an emulator, concurrent tests that poll the metrics hold up each other's endpoints.
describe('webhook deliveries', () => {
  async function setUp(t, respond, webhook, clock) {
    const hook = await endpoint(t, respond);
    const log = recordingLogger();
    const store = await openAt(t, 'memory:', {
      clock,
      logger: log.logger,
      ...eventsOn({ webhook: { url: hook.url, ...webhook } }),
    });
    const count = (result) => metric(store.metrics(), 'conveyor_webhook_deliveries_total', { result }) ?? 0;
    const add = (jobId, queue = 'mail') => new Queue(queue, { store }).add('job', null, { jobId });
    /** Sends one event, and resolves once it has been counted under `result`. */
    const deliver = (result) => add('one').then(() => until(() => count(result)));
    return { hook, store, log, count, add, deliver };
  }

  test('carry no Authorization without a secret', async (t) => {
    const { hook, deliver } = await setUp(t, answer(204));
    await deliver('delivered');
    assert.equal(hook.received[0].request.headers.authorization, undefined);
  });

  test('are filtered by queue and by type', async (t) => {
    const filter = { queues: ['payments'], eventTypes: ['TASK_EVENT_TYPE_CANCELED'] };
    const { hook, store, add } = await setUp(t, undefined, filter);
    await (await add('other', 'mail')).cancel();
    await (await add('wanted', 'payments')).cancel();
    await store.disconnect();
    assert.deepEqual(labels(hook.received), ['wanted canceled']);
  });

  test('are off when the URL is empty, with events on or off', async (t) => {
    for (const enabled of [true, false]) {
      const store = await openAt(t, 'memory:', { events: { enabled, webhook: { url: '' } } });
      await new Queue('mail', { store }).add('job', null);
      await store.disconnect();
      assert.ok(!metric(store.metrics(), 'conveyor_webhook_deliveries_total'));
    }
  });

  const passing = {
    500: answer(500),
    503: answer(503),
    429: answer(429),
    'a cut connection': (response) => response.socket.destroy(),
    'an answer that is not HTTP': (response) => response.socket.end('nonsense\r\n\r\n'),
  };
  for (const [fault, misbehave] of Object.entries(passing)) {
    test(`are retried after ${fault}`, async (t) => {
      const { hook, count, deliver } = await setUp(t, atFirst(1, misbehave));
      await deliver('delivered');
      assert.deepEqual(hook.received[1].event, hook.received[0].event);
      assert.deepEqual([hook.received.length, count('retried')], [2, 1]);
    });
  }

  test('are retried after a timeout, which is per attempt', async (t) => {
    const { hook, deliver } = await setUp(t, () => {}, { timeout: '1s', maxRetries: 1 });
    await deliver('failed');
    assert.deepEqual(labels(await hook.take(2)), ['one enqueued', 'one enqueued']);
  });

  for (const status of [400, 401, 404, 408, 422]) {
    test(`are not retried after ${status}, and the next event goes out`, async (t) => {
      const { hook, count, add, deliver } = await setUp(t, atFirst(1, answer(status)));
      await deliver('rejected');
      await add('two');
      assert.deepEqual(labels(await hook.take(2)), ['one enqueued', 'two enqueued']);
      assert.equal(count('retried'), 0);
    });
  }

  for (const [maxRetries, tries] of [
    [0, 1],
    [1, 2],
    [undefined, 4],
  ]) {
    test(`are tried ${tries} times with maxRetries: ${maxRetries}`, async (t) => {
      const { hook, count, deliver } = await setUp(t, answer(500), { maxRetries });
      await deliver('failed');
      assert.deepEqual([hook.received.length, count('retried'), count('failed')], [tries, tries - 1, 1]);
    });
  }

  test('wait as long as Retry-After asks', async (t) => {
    const clock = new TestClock();
    const { add, count } = await setUp(t, atFirst(1, answer(429, { 'retry-after': '2' })), {}, clock);
    const refusedAt = clock.now();
    await add('one');
    await until(() => count('retried'));
    await until(() => clock.advance(50).then(() => count('delivered')));
    assert.ok(clock.now() - refusedAt >= 2000, `retried after ${clock.now() - refusedAt} ms`);
  });

  test("keep a job's events in order through a retry", async (t) => {
    const { hook, add } = await setUp(t, atFirst(1, answer(500)));
    await (await add('one')).cancel();
    assert.deepEqual(labels(await hook.take(3)), ['one enqueued', 'one enqueued', 'one canceled']);
  });

  for (const status of [302, 307]) {
    test(`follow no ${status} redirect`, async (t) => {
      const elsewhere = await endpoint(t);
      const { hook, deliver } = await setUp(t, answer(status, { location: elsewhere.url }));
      await deliver('rejected');
      assert.deepEqual([hook.received.length, elsewhere.received.length], [1, 0]);
    });
  }

  test('that fail are logged without the secret', async (t) => {
    const echo = (response, { request }) => response.writeHead(401).end(request.headers.authorization);
    const { store, log, deliver } = await setUp(t, echo, { secret: 'hunter2' });
    await deliver('rejected');
    await log.sees(/webhook.*401/i);
    assert.doesNotMatch([log.lines, store.metrics(), inspect(store, { depth: 9 })].join(), /hunter2/);
  });

  test('that never end do not hold disconnect() for their whole timeout', { timeout: 60_000 }, async (t) => {
    const { hook, store, count, add } = await setUp(t, () => {}, { timeout: '1h' });
    await add('one');
    await hook.next();
    await store.disconnect();
    assert.equal(count('delivered'), 0);
  });
});
