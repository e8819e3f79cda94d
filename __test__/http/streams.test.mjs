import assert from 'node:assert/strict';
import { on, once } from 'node:events';
import { describe, test } from 'node:test';
import { Queue } from '@conveyor/core';
import { EventSource } from 'eventsource';
import { drops, EVENT_TYPES, eventsOn, fail, jobs, label, reader, watch, work } from '../support/events.mjs';
import { assertRefusal, serve, TOKEN } from '../support/http.mjs';
import { until } from '../support/signals.mjs';
import { eachStore, openAt } from '../support/stores.mjs';

eachStore('streams over HTTP', ({ open }) => {
  test('WatchEvents gives the events of a watcher in process', async (t) => {
    const { api, store, queue } = await serve(t, { store: await open(t, eventsOn()) });
    const { data } = await api.stream('/v1/events');
    const events = watch(t, store);
    work('mail', store, () => fail('two\n\ndata: lines'));
    await queue.add('job', null, { attempts: 2 });
    assert.deepEqual(await data.take(5), await events.take(5));
  });

  test("a job's watch follows it to its outcome and ends, with events off", async (t) => {
    const { api, store } = await serve(t, { store: await open(t) });
    const { id } = (await api.post('/v1/queues/mail/jobs', '{"name":"job","data":{\n"a":\r\n1\n}}')).body;
    const path = `/v1/queues/mail/jobs/${id}/watch`;
    const { data } = await api.stream(path);
    const progress = data.find(({ type }) => type === 'progress');
    work('mail', store, async (job) => {
      await job.updateProgress(50);
      await progress;
      return 'sent';
    });
    assert.deepEqual([(await progress).job.progress, (await progress).job.data], [50, { a: 1 }]);
    const outcome = ({ type, job }) => [type, job.returnvalue];
    assert.deepEqual((await data.rest()).map(outcome), [['completed', 'sent']]);
    const late = await api.stream(path);
    assert.deepEqual((await late.data.rest()).map(outcome), [['completed', 'sent']]);
  });
});

describe('WatchEvents', () => {
  test('opens with a comment, then sends one data line for each event', async (t) => {
    const { api, queue } = await serve(t);
    const { response, lines } = await api.stream('/v1/events');
    assert.match(response.headers['content-type'], /^text\/event-stream/);
    assert.match(response.headers['cache-control'], /no-(cache|store)/);
    assert.deepEqual(await lines.take(2), [': subscribed', '']);
    await queue.add('job', null, { jobId: 'one' });
    assert.match((await lines.take(2)).join('\n'), /^data: \{"id":"one",.*\}\n$/);
  });

  test('is read by a standard EventSource client', async (t) => {
    const { admin, queue } = await serve(t);
    const source = new EventSource(`${admin.url}/v1/events`, {
      fetch: (url, init) =>
        fetch(url, { ...init, headers: { ...init.headers, authorization: `Bearer ${TOKEN}` } }),
    });
    t.after(() => source.close());
    const messages = reader(on(source, 'message'));
    await once(source, 'open');
    await (await queue.add('job', null, { jobId: 'one' })).cancel();
    assert.deepEqual(
      (await messages.take(2)).map(([{ data }]) => label(JSON.parse(data))),
      ['one enqueued', 'one canceled'],
    );
  });

  test('filters on the server, with both filters repeated and any spelling', async (t) => {
    const { api, store } = await serve(t);
    const query = 'queue=a,b&queue=c%26d&type=TASK_EVENT_TYPE_SCHEDULED&type=cancelled';
    const { data } = await api.stream(`/v1/events?${query}`);
    for (const name of ['a', 'a,b', 'c&d']) {
      const job = await new Queue(name, { store }).add('job', null, { jobId: name, delay: '1h' });
      await job.promote();
      await job.cancel();
    }
    const expected = ['a,b scheduled', 'a,b canceled', 'c&d scheduled', 'c&d canceled'];
    assert.deepEqual((await data.take(4)).map(label), expected);
  });

  test('refuses an unknown type, listing the eight', async (t) => {
    const { api } = await serve(t);
    const answer = await api.get('/v1/events?type=finished');
    assertRefusal(answer, 400, 'invalid_argument', new RegExp(['finished', ...EVENT_TYPES].join('.*')));
  });

  test('is 503 with events off, and names the switch', async (t) => {
    const { api } = await serve(t, { store: await openAt(t, 'memory:') });
    assertRefusal(await api.get('/v1/events'), 503, 'unavailable', /events\.enabled/);
  });

  test('tells a client how many events it lost', async (t) => {
    const { api, store, queue } = await serve(t, {
      store: await openAt(t, 'memory:', eventsOn({ bufferSize: 4 })),
    });
    const { lines } = await api.stream('/v1/events');
    let sent = 0;
    await until(async () => {
      sent += (await queue.addBulk(jobs(1000))).length;
      return drops(store, 'watcher');
    });
    let received = 0;
    let dropped = 0;
    while (received + dropped < sent) {
      const line = await lines.next();
      if (line === 'event: dropped') ({ dropped } = JSON.parse((await lines.next()).slice('data:'.length)));
      else if (line.startsWith('data:')) received++;
    }
    assert.deepEqual([received + dropped, dropped], [sent, drops(store, 'watcher')]);
  });

  test('takes maxStreams watchers, and another as soon as one leaves', async (t) => {
    const { api } = await serve(t, { maxStreams: 8 });
    const streams = await Promise.all(Array.from({ length: 8 }, () => api.stream('/v1/events')));
    assertRefusal(await api.get('/v1/events'), 429, 'too_many_watchers', /limit of 8/);
    assert.equal((await api.get('/v1/queues')).status, 200);
    streams[0].response.destroy();
    await until(async () => (await api.send('GET', '/v1/events')).resume().statusCode === 200);
  });
});
