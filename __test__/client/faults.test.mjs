import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { serveAdmin, UnavailableError } from '@conveyor/core';
import { BOUNDED, HOUR, named, record } from '../support/harness.mjs';
import { assertRefusal, LOOPBACK, TOKEN } from '../support/http.mjs';
import { channel, deferred, until } from '../support/signals.mjs';
import { eachDurableStore, eachStore, openAt, storeClockPasses } from '../support/stores.mjs';
import { connect, throughRelay } from './support.mjs';

const ADD = /^POST \S+\/(jobs|add|bulk) /;
const total = async (queue) => Object.values(await queue.getJobCounts()).reduce((sum, count) => sum + count);

eachStore('an add whose reply is lost', ({ open }) => {
  const kinds = {
    plain: {},
    'with an id': { jobId: 'one' },
    'with a window': { deduplication: { key: 'key', window: HOUR } },
    'that replaces': { deduplication: { key: 'key', replace: true } },
    'of a schedule': { repeat: { every: HOUR } },
  };
  for (const [kind, opts] of Object.entries(kinds)) {
    test(`makes one job: ${kind}`, BOUNDED, async (t) => {
      const { relay, remote, queue } = await throughRelay(t, { store: await open(t) });
      const lost = relay.loseReplyTo(ADD);
      const job = await remote.add('job', { n: 1 }, opts);
      await lost;
      assert.deepEqual([job.deduplicated, job.data, await total(queue)], [false, { n: 1 }, 1]);
    });
  }

  test('makes one of each job of a list and of a flow', BOUNDED, async (t) => {
    const { relay, client, remote, queue } = await throughRelay(t, { store: await open(t) });
    await queue.add('earlier', {}, { jobId: 'taken' });
    relay.loseReplyTo(ADD);
    const jobs = await remote.addBulk([...named(['a', 'b']), ...named(['c'], { jobId: 'taken' })]);
    assert.deepEqual(
      jobs.map((job) => [job.name, job.deduplicated]),
      [
        ['a', false],
        ['b', false],
        ['earlier', true],
      ],
    );
    relay.loseReplyTo(ADD);
    const entry = (name, children) => ({ queueName: 'mail', name, data: {}, children });
    const tree = await client.flows.add(entry('root', [entry('left', [entry('leaf')]), entry('right')]));
    assert.equal(tree.children[0].children[0].job.name, 'leaf');
    assert.equal(await total(queue), 7);
  });

  test('does not run again a job that has run and been removed, and gives its result', BOUNDED, async (t) => {
    const [runs, ended] = [[], deferred()];
    let isFirst = true;
    async function losingFirstReply(url, init) {
      const response = await fetch(url, init);
      if (!isFirst) return response;
      isFirst = false;
      await ended.promise;
      throw new TypeError('fetch failed');
    }
    const { remote, work } = await throughRelay(t, { store: await open(t) }, { fetch: losingFirstReply });
    work((job) => runs.push(job.id)).on('completed', ended.resolve);
    const job = await remote.add('job', {}, { removeOnComplete: true });
    assert.equal(await job.waitUntilFinished(), 1);
    assert.deepEqual(runs, [job.id]);
  });

  test("is not answered with a later job that has taken its job's id", BOUNDED, async (t) => {
    const { api, queue, store } = await throughRelay(t, { store: await open(t) });
    const request = { body: { name: 'own', opts: { jobId: 'one' } }, headers: { 'idempotency-key': 'k' } };
    const { body } = await api.call('POST', '/v1/queues/mail/jobs', request);
    await storeClockPasses(store, new Date(body.createdAt));
    await (await queue.getJob('one')).remove();
    await queue.add('later', {}, { jobId: 'one' });
    assertRefusal(await api.call('POST', '/v1/queues/mail/jobs', request), 410, 'gone');
  });

  test('is recognised when the repeats race, and a key serves for one request only', BOUNDED, async (t) => {
    const { api, queue } = await throughRelay(t, { store: await open(t) });
    const add = (name) =>
      api.call('POST', '/v1/queues/mail/jobs', { body: { name }, headers: { 'idempotency-key': 'k' } });
    const replies = await Promise.all(Array.from({ length: 8 }, () => add('job')));
    assert.equal(new Set(replies.map(({ status, body }) => `${status} ${body.id}`)).size, 1);
    assertRefusal(await add('another'), 409, 'conflict', /another request/);
    assert.equal(await total(queue), 1);
  });
});

eachDurableStore('across a restart of the server', ({ place }) => {
  test('no job is doubled, the outcome is heard once, and output is exact', BOUNDED, async (t) => {
    const url = await place();
    const { relay, remote, queue, work } = await throughRelay(t, { store: await openAt(t, url) });
    async function restart() {
      const store = await openAt(t, url);
      relay.retarget((await serveAdmin(store, { listen: LOOPBACK, authTokens: [TOKEN] })).url);
      return store;
    }
    const first = await restart();
    const lost = relay.loseReplyTo(ADD);
    const adding = remote.add('job', {}, { removeOnComplete: true });
    await lost;
    await until(async () => (await total(queue)) === 1);
    const second = await restart();
    await first.disconnect();
    const job = await adding;
    assert.equal(await total(queue), 1);

    const [observer, values, gate] = [record(job.observe()), [], deferred()];
    const reading = (async () => {
      for await (const { value } of job.observe().output()) values.push(value);
    })();
    const worker = work(async (own) => {
      await Promise.all([own.updateProgress(50), own.write('before')]);
      await gate.promise;
      await own.write('after');
    });
    await Promise.all([observer.sees('50%'), until(() => values.length === 1)]);
    await second.disconnect();
    gate.resolve();
    await worker.close();
    await restart();
    await Promise.all([reading, observer.outcome]);
    assert.deepEqual(
      [observer.seen, values],
      [
        ['active', '50%', 'completed'],
        ['before', 'after'],
      ],
    );
  });
});

describe('a stream that is cut', () => {
  test('gives each chunk once, and each update', BOUNDED, async (t) => {
    const { relay, remote, work } = await throughRelay(t);
    const [job, turns, values] = [await remote.add('job', {}), channel(), []];
    const observer = record(job.observe());
    work(async (own) => {
      await own.updateProgress(10);
      for (let nth = 0; nth < 20; nth++)
        await own.write(`line\n\u2028${nth}`).then(() => nth % 5 === 4 && turns.take());
    });
    await observer.sees('10%');
    for await (const { value } of job.observe().output()) {
      if (values.push(value) % 5 > 0) continue;
      relay.cut();
      await until(() => relay.open() > 0);
      turns.put();
    }
    await observer.outcome;
    assert.deepEqual(
      values,
      Array.from({ length: 20 }, (_, nth) => `line\n\u2028${nth}`),
    );
    assert.deepEqual(observer.seen, ['active', '10%', 'completed']);
  });

  test('stays with its job when another job has taken the id', BOUNDED, async (t) => {
    const { promise: opened, resolve: onOpen } = deferred();
    async function noting(url, init) {
      const [own, seen] = (await fetch(url, init)).body.tee();
      (async () => {
        for await (const part of seen.pipeThrough(new TextDecoderStream()))
          if (part.includes('id: ')) onOpen();
      })().catch(() => {});
      return new Response(own);
    }
    const { relay, remote, queue } = await throughRelay(t, {}, { fetch: noting });
    const add = () => queue.add('job', {}, { jobId: 'one', removeOnComplete: true });
    const observer = record(remote.observe((await add()).id));
    await opened.then(() => new Promise(setImmediate));
    relay.down();
    await (await queue.claim())[0].complete('first');
    await add();
    await (await queue.claim())[0].complete('second');
    relay.cut();
    assert.equal((await observer.outcome).detail, 'first');
  });

  test('tells of an attempt that ended meanwhile', BOUNDED, async (t) => {
    const { relay, remote, queue } = await throughRelay(t);
    const observer = record((await remote.add('job', {}, { attempts: 2 })).observe());
    const [lease] = await queue.claim();
    await observer.sees('active');
    relay.down();
    await lease.fail('boom');
    relay.cut();
    await observer.sees('waiting');
    await (await queue.claim())[0].complete();
    await observer.outcome;
    assert.deepEqual(observer.seen, ['active', 'waiting', 'active', 'completed']);
  });

  test("resumes a queue's event log", BOUNDED, async (t) => {
    const { relay, remote, queue } = await throughRelay(t);
    await queue.configure({ eventLog: { count: 100 } });
    await queue.add('first', {});
    const names = [];
    for await (const event of remote.readEvents({ after: 'oldest' })) {
      if (names.push(event.type) === 3) break;
      relay.cut();
      await queue.add(`after ${names.length}`, {});
    }
    assert.deepEqual(names, ['first', 'after 1', 'after 2']);
  });
});

describe('retries', () => {
  const replying = (t, replies, options) => {
    const sent = [];
    const fetch = async (url, { method }) => {
      sent.push(`${method} ${new URL(url).pathname}`);
      return replies.shift()();
    };
    return { sent, remote: connect(t, 'http://127.0.0.1/base/', { fetch, ...options }).queue('mail') };
  };
  const status = (code, headers) => () => new Response('<h1>No</h1>', { status: code, headers });
  const counted = () => Response.json({ count: 3 });

  test('wait as long as Retry-After asks', async (t) => {
    t.mock.timers.enable({ apis: ['setTimeout'] });
    const { sent, remote } = replying(t, [status(429, { 'retry-after': '20' }), counted]);
    const promoting = remote.promoteJobs();
    const settle = () => new Promise(setImmediate);
    await settle();
    t.mock.timers.tick(19_999);
    await settle();
    assert.equal(sent.length, 1);
    t.mock.timers.tick(1);
    assert.equal(await promoting, 3);
    assert.deepEqual(sent, Array(2).fill('POST /base/v1/queues/mail/bulk/promote'));
  });

  test('repeat a read, up to maxRetries, but not a change that may have been made', async (t) => {
    const { sent, remote } = replying(t, [status(502), counted, ...Array(3).fill(status(503))], {
      maxRetries: 1,
    });
    assert.equal(await remote.count('waiting'), 3);
    await assert.rejects(remote.count('waiting'), UnavailableError);
    await assert.rejects(remote.removeJobs(), UnavailableError);
    assert.equal(sent.length, 5);
  });

  test("take neither a redirect nor a login's page for an answer", async (t) => {
    const page = status(200, { 'content-type': 'text/html' });
    const { remote } = replying(t, [status(302, { location: '/login' }), page, status(404)]);
    await assert.rejects(remote.add('job', {}), { code: 'bad_reply' });
    await assert.rejects(remote.observe('id')[Symbol.asyncIterator]().next(), { code: 'bad_reply' });
    await assert.rejects(remote.removeSchedule('key'), { code: 'bad_reply' });
  });

  test('follow a silence, and send a message once', BOUNDED, async (t) => {
    const { relay, remote, queue } = await throughRelay(t, {}, { timeout: '1s' });
    const job = await remote.add('job', {});
    relay.forget({ resets: false });
    relay.loseReplyTo(/^POST \S+\/messages /);
    await job.send('go');
    assert.equal((await queue.getJob(job.id)).unreadMessages, 1);
  });
});
