import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { describe, test } from 'node:test';
import * as core from '@conveyor/core';
import * as edge from '@conveyor/core/client';
import { EdgeRuntime } from 'edge-runtime';
import { transformSync } from 'esbuild';
import { z } from 'zod';
import { BOUNDED, badArgument, named } from '../support/harness.mjs';
import { serve, TOKEN } from '../support/http.mjs';
import { deferred } from '../support/signals.mjs';
import { connect, throughRelay } from './support.mjs';

const bundle = readFileSync(new URL('dist/client.web.mjs', import.meta.resolve('@conveyor/core')), 'utf8');
const methodsOf = (object) => Object.getOwnPropertyNames(Object.getPrototypeOf(object));

describe('the entry', () => {
  test('is under 20 kB minified, and imports nothing', () => {
    const { code } = transformSync(bundle, { minify: true, format: 'esm' });
    assert.ok(Buffer.byteLength(code) < 20_000, `It takes ${Buffer.byteLength(code)} bytes`);
    assert.doesNotMatch(code, /\b(import|require|process|Buffer)\b/);
  });

  test("has the main entry's error classes, for import and require", () => {
    const required = createRequire(import.meta.url)('@conveyor/core/client');
    const errorsOf = (entry) =>
      Object.entries(entry)
        .filter(([name]) => /(?<!Retry)Error$/.test(name))
        .sort();
    assert.equal(errorsOf(core).length, 9);
    for (const entry of [edge, required]) assert.deepEqual(errorsOf(entry), errorsOf(core));
  });

  test('lacks only the methods that the manual names', async (t) => {
    const { queue, remote } = await throughRelay(t);
    const [job, remoteJob] = [await queue.add('job', {}), await remote.add('job', {})];
    const missing = (from, own) =>
      methodsOf(own)
        .filter((name) => !(name in from))
        .sort()
        .join(' ');
    assert.equal(
      missing(remote, queue),
      'checkMessagesWith checkReplay claim close getEventCursor getKeyHolder getLimiterUse lease peek publishEvent takeNumbers',
    );
    assert.equal(missing(remoteJob.observe(), job.observe()), 'ticket toResponse');
    assert.equal(
      missing(remoteJob, job),
      'beginHandler call discard map moveToDelayed once patched postpone race release restart scope sleep step throttle updateOptions waitFor waitForChildren write',
    );
    assert.deepEqual((await remote.getJob(job.id)).toJSON(), job.toJSON());
  });

  test('runs in an edge runtime', BOUNDED, async (t) => {
    const { admin, work } = await throughRelay(t);
    work((job) => job.write(job.data).then(() => 'sent'));
    const runtime = new EdgeRuntime();
    runtime.evaluate(transformSync(bundle, { format: 'iife', globalName: 'conveyor' }).code);
    const seen = await runtime.evaluate(`(async () => {
      const client = new conveyor.Client(${JSON.stringify({ url: admin.url, token: TOKEN })});
      const job = await client.queue(conveyor.defineQueue('mail', { welcome: {} })).add('welcome', 'hello');
      const seen = [typeof process];
      for await (const part of job.observe().output()) seen.push(part.value);
      return JSON.stringify([...seen, await job.waitUntilFinished('1m')]);
    })()`);
    assert.deepEqual(JSON.parse(seen), ['undefined', 'hello', 'sent']);
  });
});

describe('a definition', () => {
  const jobs = {
    welcome: { input: z.object({ to: z.string() }), messages: { go: z.number() }, options: { attempts: 4 } },
    slow: { input: z.string().refine(async (text) => text !== 'bad') },
  };

  for (const [entry, { defineQueue }] of Object.entries({ core, client: edge })) {
    test(`from the ${entry} entry checks data and messages, and applies its options`, BOUNDED, async (t) => {
      const { client, store, queue } = await throughRelay(t);
      const mail = defineQueue('mail', jobs);
      const remote = client.queue(mail, { defaultJobOptions: { attempts: 2, priority: 5 } });
      await assert.rejects(remote.add('welcome', { to: 1 }), badArgument(/data\.to/));
      await assert.rejects(remote.add('welcom', {}), badArgument(/has no "welcom"/));
      await assert.rejects(
        remote.addBulk([
          { name: 'slow', data: 'good' },
          { name: 'slow', data: 'bad' },
        ]),
        TypeError,
      );
      await assert.rejects(client.flows.add(mail.job('slow', 'bad')), TypeError);
      assert.equal(await queue.count('waiting'), 0);

      const job = await remote.add('welcome', { to: 'a' });
      assert.deepEqual(job.opts, { attempts: 4, priority: 5 });
      await assert.rejects(job.send('go', 'text'), TypeError);
      await assert.rejects(remote.observe(job.id).send('stop'), badArgument(/has no "stop"/));
      await job.send('go', 7);
      mail.worker({ welcome: (own) => own.waitFor('go') }, { store });
      assert.equal(await job.waitUntilFinished(), 7);
    });
  }
});

describe('a client', () => {
  test("works through adminHandler, under the application's own headers", BOUNDED, async (t) => {
    const { store } = await serve(t);
    const handler = core.adminHandler(store, { basePath: '/ops' });
    const fetch = (url, init) => {
      assert.equal(init.headers.get('cookie'), 'session=1');
      return handler(new Request(url, init));
    };
    const remote = connect(t, 'http://127.0.0.1/ops', { fetch, headers: { cookie: 'session=1' } }).queue(
      'mail',
    );
    const job = await remote.add('job', {});
    await assert.rejects(job.promote(), { currentState: 'waiting', expectedStates: ['delayed'] });
    await job.cancel();
    await assert.rejects(job.waitUntilFinished(), core.JobCancelledError);
  });

  test('never acts on a later job with the same id', async (t) => {
    const { remote, queue } = await throughRelay(t);
    const old = await remote.add('old', {}, { jobId: 'a/b ü?' });
    await old.remove();
    await queue.add('new', {}, { jobId: old.id });
    await old.cancel();
    await assert.rejects(old.waitUntilFinished(), core.JobCancelledError);
    assert.equal((await remote.getJob(old.id)).state, 'waiting');
  });

  test('refuses what a URL would turn into a wider call', async (t) => {
    const { remote, queue } = await throughRelay(t);
    const [dots] = await remote.addBulk([...named(['dots'], { jobId: '..' }), ...named(['other'])]);
    await assert.rejects(dots.remove(), badArgument(/URL cannot hold/));
    for (const filter of [
      undefined,
      { name: undefined },
      { name: null },
      { states: [] },
      { name: {} },
      new Map(),
    ])
      await assert.rejects(remote.removeJobs(filter), TypeError);
    await assert.rejects(remote.findJobs({ group: undefined }), TypeError);
    assert.equal(await queue.count('waiting'), 2);
  });

  test('names a wrong token, a read-only server and an oversized body', BOUNDED, async (t) => {
    const store = new core.MemoryStore({ maxPayloadBytes: 1024 });
    const [{ admin }, readOnly] = [await serve(t, { store }), await serve(t, { readOnly: true })];
    const stranger = connect(t, admin.url, { token: 'wrong' }).queue('mail');
    await assert.rejects(stranger.add('job', {}), { code: 'unauthenticated' });
    const refused = deferred();
    stranger.observe('id').subscribe({ onError: refused.resolve });
    assert.equal((await refused.promise).code, 'unauthenticated');
    await assert.rejects(connect(t, readOnly.admin.url).queue('mail').add('job', {}), { code: 'forbidden' });
    const remote = connect(t, admin.url).queue('mail');
    await assert.rejects(remote.add('job', 'x'.repeat(140_000)), badArgument(/larger than/));
    assert.throws(
      () => new edge.Client({ url: admin.url, token: 'se\ncret' }),
      ({ message }) => !message.includes('cret'),
    );
  });

  test('refuses a mistyped option, and a login in its URL', async (t) => {
    const url = 'http://127.0.0.1';
    assert.throws(() => new edge.Client({ url, tokn: 'x' }), /Unknown option "tokn"/);
    assert.throws(() => new edge.Client({ url: 'http://me:secret@127.0.0.1' }), /no login$/);
    assert.throws(() => connect(t, url).queue('mail', { defaultJobOption: {} }), /Unknown option/);
    await assert.rejects(
      connect(t, url).queue('mail').observe('id').output({ cursor: '' }).next(),
      /Unknown option/,
    );
  });

  test("ends the output that follows an outcome's cursor", BOUNDED, async (t) => {
    const { api, remote, work } = await throughRelay(t);
    work(() => {});
    const job = await remote.add('job', {});
    const [, after] = (await api.get(`/v1/queues/mail/jobs/${job.id}/output`)).body.match(/^id: (.*)/m);
    assert.equal((await job.observe().output({ after }).next()).done, true);
  });

  test('ends its waits when it is closed', BOUNDED, async (t) => {
    const { client, remote } = await throughRelay(t);
    const waiting = (await remote.add('job', {})).waitUntilFinished();
    client.close();
    await assert.rejects(waiting, { code: 'closed' });
    await assert.rejects(remote.getJobCounts(), { code: 'closed' });
  });
});
