import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { describe, test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { Queue, serveAdmin, Worker } from '@conveyor/core';
import { assertFields, BOUNDED, badArgument, HOUR, numbered, record } from '../support/harness.mjs';
import { assertRefusal, LOOPBACK, serve, TOKEN } from '../support/http.mjs';
import { optionalProgram } from '../support/programs.mjs';
import { startProxy } from '../support/proxy.mjs';
import { until } from '../support/signals.mjs';
import { eachDurableStore, eachStore, openAt } from '../support/stores.mjs';

const claimAll = async (api, body) => (await api.post('/v1/queues/mail/leases', body)).body.leases;
const claim = async (api, body) => `/v1/leases/${(await claimAll(api, body))[0].token}`;

/** The job's output as a reader has it in the end. */
async function outputOf(job, onChunk = () => {}) {
  const values = [];
  for await (const { type, value } of job.observe().output()) {
    if (type === 'reset') values.length = 0;
    else await onChunk(values.push(value));
  }
  return values;
}

eachStore('a worker over HTTP', ({ open }) => {
  test('reports progress, logs and output, and a numbered report only once', BOUNDED, async (t) => {
    const { api, queue } = await serve(t, { store: await open(t) });
    const job = await queue.add('job', {});
    const lease = await claim(api);
    const report = { progress: 40, message: 'busy', logs: ['one'], output: ['a', { b: 2 }], sequence: 1 };
    for (const _ of [1, 2]) assert.equal((await api.post(`${lease}/renew`, report)).body.cancelled, false);
    await api.post(`${lease}/renew`, '{"message": "still busy", "output": [{\r\n"c": 3}]}');
    assertFields(await queue.getJob(job.id), { progress: 40, progressMessage: 'still busy', logs: ['one'] });
    assert.equal((await api.post(`${lease}/complete`)).status, 204);
    assert.deepEqual(await outputOf(job), ['a', { b: 2 }, { c: 3 }]);
  });

  test("withdraws a failed attempt's output, whether or not the next attempt reports", BOUNDED, async (t) => {
    const { api, queue } = await serve(t, { store: await open(t) });
    for (const output of [['new'], []]) {
      const job = await queue.add('job', {}, { attempts: 2 });
      const first = await claim(api);
      await api.post(`${first}/renew`, { output: ['old'], sequence: 5 });
      await api.post(`${first}/fail`, { message: 'boom' });
      const second = await claim(api);
      assertRefusal(await api.post(`${first}/renew`, { output: ['late'] }), 409, 'lock_lost');
      if (output.length > 0) await api.post(`${second}/renew`, { output, sequence: 1 });
      await api.post(`${second}/complete`);
      assert.deepEqual(await outputOf(job), output);
    }
  });

  test('completes many leases in one call, and names those that are gone', BOUNDED, async (t) => {
    const { api, queue } = await serve(t, { store: await open(t) });
    const jobs = await queue.addBulk(numbered(3));
    const leases = (await claimAll(api, { max: 3 })).map(({ token, job }) => ({
      token,
      result: job.data * 2,
    }));
    await jobs[0].remove();
    for (const _ of [1, 2])
      assert.deepEqual((await api.post('/v1/leases/complete', { leases })).body, { lost: [leases[0].token] });
    assert.deepEqual(await Promise.all(jobs.slice(1).map((job) => job.waitUntilFinished())), [2, 4]);
  });

  test('changes nothing for a bad report, or with the secret of another lease', BOUNDED, async (t) => {
    const { api, queue } = await serve(t, { store: await open(t) });
    const [job] = await queue.addBulk(numbered(2));
    const [lease, other] = [await claim(api), await claim(api)];
    const bad = [
      { progress: 101 },
      { output: 'text' },
      { output: ['x'.repeat(2 ** 20)] },
      { sequence: 0 },
      { wait: '2h' },
    ];
    for (const fields of bad)
      assertRefusal(await api.post(`${lease}/renew`, { logs: ['no'], ...fields }), 400, 'invalid_argument');
    const forged = lease.replace(/\w+$/, other.match(/\w+$/)[0]);
    assertRefusal(await api.post(`${forged}/renew`, { logs: ['no'] }), 409, 'lock_lost');
    assertFields(await queue.getJob(job.id), { state: 'active', logs: [] });
  });
});

eachDurableStore('a worker over HTTP, seen from another node', ({ place }) => {
  test('is listed, and its waiting renewal hears of a cancel', BOUNDED, async (t) => {
    const url = await place();
    const [{ api }, other] = [await serve(t, { store: await openAt(t, url) }), await openAt(t, url)];
    const job = await new Queue('mail', { store: other }).add('job', {});
    const lease = await claim(api, { worker: 'snake', names: ['job'], max: 4, lockDuration: HOUR });
    await until(async () => (await other.listWorkers())[0]?.active === 1);
    assertFields((await other.listWorkers())[0], {
      id: 'snake',
      queueName: 'mail',
      names: ['job'],
      concurrency: 4,
    });
    const renewing = api.post(`${lease}/renew`, { progress: 1, wait: HOUR });
    await record(job.observe()).sees('1%');
    await job.cancel();
    assert.equal((await renewing).body.cancelled, true);
  });
});

describe('the HTTP API for other languages', () => {
  test('lists a worker only while it is alive', BOUNDED, async (t) => {
    const { api, store } = await serve(t);
    const hangUp = new AbortController();
    const waiting = new Queue('mail', { store }).claim({
      worker: 'w',
      wait: HOUR,
      lockDuration: 20,
      signal: hangUp.signal,
    });
    await claimAll(api, { lockDuration: 20 });
    await until(async () => (await store.listWorkers()).map((worker) => worker.id).join() === 'w');
    hangUp.abort();
    await assert.rejects(waiting, { name: 'AbortError' });
    await until(async () => (await store.listWorkers()).length === 0);
  });

  test('drops old updates for a client that does not read, but never the outcome', BOUNDED, async (t) => {
    const { api, queue } = await serve(t);
    // The updates are far more than the sockets' buffers hold.
    const [job, sent] = [await queue.add('job', 'x'.repeat(100_000)), 1_000];
    const response = await api.send('GET', `/v1/queues/mail/jobs/${job.id}/watch`);
    const [lease] = await queue.claim({ lockDuration: HOUR });
    for (let nth = 0; nth < sent; nth++) await job.updateProgress(nth / 10);
    await lease.complete();
    const types = (await text(response)).match(/(?<=^data: \{"type":")\w+/gm);
    assert.ok(types.length < sent, `${types.length} updates were kept`);
    assert.equal(types.at(-1), 'completed');
  });

  test('cuts a long wait short, so that the lease does not run out', BOUNDED, async (t) => {
    const { api, queue } = await serve(t);
    await queue.add('job', {});
    const { status, body } = await api.post(`${await claim(api, { lockDuration: 300 })}/renew`, {
      wait: HOUR,
    });
    assert.deepEqual([status, body.cancelled], [200, false]);
  });

  test('hashes one JSON value to one key, however it is spelled', async (t) => {
    const { api, queue } = await serve(t);
    const add = async (data) =>
      (
        await api.post(
          '/v1/queues/mail/jobs',
          `{"name":"job","data":${data},"opts":{"deduplication":{"hash":true}}}`,
        )
      ).body.id;
    const job = await queue.add('job', { é: [100, 1e-7, '😀/'], n: 0 }, { deduplication: { hash: true } });
    assert.equal(await add(String.raw`{"n": -0.0, "\u00e9": [1.0E2, 1e-07, "\ud83d\ude00\/"]}`), job.id);
    assert.notEqual(await add('9007199254740993'), await add('9007199254740992'));
  });

  test('still matches a stored key that was hashed as it was spelled', async (t) => {
    const { api, queue } = await serve(t);
    const sha = (...parts) =>
      createHash('sha256')
        .update(Buffer.concat(parts.map((part) => Buffer.from(part))))
        .digest();
    const stored = await queue.add('job', 1, {
      deduplication: { key: sha(sha('job'), sha('1.0')).toString('hex') },
    });
    const { body } = await api.post(
      '/v1/queues/mail/jobs',
      '{"name":"job","data":1.0,"opts":{"deduplication":{"hash":true}}}',
    );
    assert.equal(body.id, stored.id);
  });

  test('lets only the named origins in, and refuses a name that is no origin', async (t) => {
    const { api, store } = await serve(t, {
      authTokens: [],
      allowUnauthenticated: true,
      corsOrigins: ['HTTPS://App.example.com/'],
    });
    const allowed = await api.get('/v1/queues', { origin: 'https://app.example.com' });
    assert.deepEqual(
      [allowed.status, allowed.headers['access-control-allow-origin']],
      [200, 'https://app.example.com'],
    );
    assertRefusal(await api.get('/v1/queues', { origin: 'https://example.com' }), 403, 'forbidden');
    for (const origin of ['*', 'null', 'example.com', 'https://*.example.com', 'https://example.com/app'])
      await assert.rejects(
        serveAdmin(store, { listen: LOOPBACK, authTokens: [TOKEN], corsOrigins: [origin] }),
        badArgument(/corsOrigins.*not an origin/),
      );
  });
});

const python = optionalProgram('python3');

describe('examples/python/worker.py', { skip: python.skip }, () => {
  const script = fileURLToPath(new URL('../../examples/python/worker.py', import.meta.url));
  const lines = ['one', 'two twö', 'three three three'];
  const expected = lines.map((line, nth) => ({ line, total: [1, 3, 6][nth] }));

  function startWorker(t, url, lockDuration = '30s') {
    const env = { ...process.env, CONVEYOR_URL: url, CONVEYOR_TOKEN: TOKEN, no_proxy: '*' };
    const child = spawn(python.path, [script, 'mail', lockDuration], { env, stdio: 'ignore' });
    t.after(() => child.kill('SIGKILL'));
    return child;
  }

  async function calledByWorkflow(t, data) {
    const { admin, store, queue } = await serve(t);
    const child = { queueName: 'mail', name: 'count', data, opts: { jobId: 'count' } };
    new Worker('flows', (job) => job.call('count', child), { store });
    const workflow = await new Queue('flows', { store }).add('workflow', {});
    await until(() => queue.getJob('count'));
    return { admin, queue, workflow, child: await queue.getJob('count') };
  }

  test('is called by a workflow, and its output is exact although a reply is lost', BOUNDED, async (t) => {
    const { admin, workflow, child } = await calledByWorkflow(t, { lines });
    const [relay, observer] = [await startProxy(admin.url), record(child.observe())];
    t.after(() => relay.close());
    const lost = relay.loseReplyTo(/"sequence": 2/);
    startWorker(t, relay.url);
    assert.equal(await workflow.waitUntilFinished(), 6);
    await lost;
    assert.deepEqual(await outputOf(child), expected);
    assert.deepEqual(observer.seen.slice(-2), ['100%', 'completed']);
  });

  test('stops when the workflow is cancelled, and goes on to fail a bad job', BOUNDED, async (t) => {
    const { admin, queue, workflow, child } = await calledByWorkflow(t, { lines, pause: 3600 });
    startWorker(t, admin.url, '1h');
    await assert.rejects(
      outputOf(child, () => workflow.cancel()),
      { code: 'job_cancelled' },
    );
    await assert.rejects((await queue.add('count', {})).waitUntilFinished(), /KeyError/);
  });

  test('is killed, and the job runs again', BOUNDED, async (t) => {
    const { admin, workflow, child } = await calledByWorkflow(t, { lines, pause: 3600 });
    const first = startWorker(t, admin.url, '2s');
    let isKilled = false;
    const output = await outputOf(child, async () => {
      if (isKilled) return;
      isKilled = first.kill('SIGKILL');
      await Promise.all([once(first, 'exit'), child.updateData({ lines })]);
      startWorker(t, admin.url);
    });
    assert.deepEqual([output, await workflow.waitUntilFinished()], [expected, 6]);
  });
});
