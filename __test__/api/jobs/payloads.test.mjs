import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import {
  assertFields,
  badArgument,
  ended,
  NO_JOBS,
  names,
  numbered,
  onEveryStoreAndClient,
} from '../../support/harness.mjs';

const nest = (depth) => JSON.parse(`${'['.repeat(depth)}${']'.repeat(depth)}`);

const VALUES = [
  null,
  false,
  0,
  '',
  -1.5e-300,
  Number.MAX_VALUE,
  Number.MAX_SAFE_INTEGER,
  'nul \0 inside',
  { 'key \0': 'lone \ud800 and \udfff' },
  'é 日本語 🙂 \u2028 \\u0000 \n\t',
  `'); DROP TABLE jobs; -- $1 "quoted"`,
  '{"text":"that looks like JSON"}',
  { z: 1, a: 2, m: [{ y: 1, b: 2 }] },
  JSON.parse('{"__proto__":{"own":true}}'),
  nest(500),
  new Date(0),
  Buffer.from('hi'),
  new Map([[1, 2]]),
  [Number.NaN, Number.POSITIVE_INFINITY, -0, undefined],
  { skipped: undefined, method() {} },
  { toJSON: () => 'replaced' },
];

function circular() {
  const value = {};
  value.self = value;
  return value;
}

onEveryStoreAndClient('Payloads', (it) => {
  it('data and results read back as JSON.stringify wrote them', async ({ queue, work, stored }) => {
    const received = [];
    work((job) => {
      received.push(job.data);
      return VALUES[received.length - 1];
    });
    for (const value of VALUES) {
      const text = JSON.stringify(value);
      const job = await queue.add('echo', value);
      const result = await job.waitUntilFinished();
      const { data, returnvalue } = await stored(job);
      for (const copy of [job.data, received.at(-1), result, data, returnvalue]) {
        assert.deepEqual(copy, JSON.parse(text));
        assert.equal(JSON.stringify(copy), text);
      }
    }
  });

  it('no character is cut where a short text becomes a long one', async ({ queue, work }) => {
    work((job) => job.data);
    for (let length = 1012; length <= 1026; length++) {
      const text = `${'a'.repeat(length)}🙂`;
      assert.equal(await (await queue.add('echo', text)).waitUntilFinished(), text);
    }
  });

  it('undefined reads as null', async ({ queue, work, stored }) => {
    work(() => undefined);
    const job = await queue.add('empty', undefined);
    assert.equal(await job.waitUntilFinished(), null);
    assertFields(await stored(job), { data: null, returnvalue: null });
  });

  it('data is copied when add is called', async ({ queue, stored }) => {
    const data = { count: 1 };
    const adding = queue.add('a', data);
    data.count = 2;
    const job = await adding;
    (await stored(job)).data.count = 3;
    assert.deepEqual([job.data, (await stored(job)).data], [{ count: 1 }, { count: 1 }]);
  });

  it('a handler that mutates its data does not change the next attempt', async ({ running }) => {
    const { job, reject, next } = await running({ attempts: 2 });
    job.data.touched = true;
    reject(new Error('boom'));
    assert.deepEqual((await next()).job.data, {});
  });

  it('a NUL in a log line, a progress message or an error harms nothing', async ({ running }) => {
    const { added, job, reject } = await running();
    await job.log('log \0 line');
    await job.log('lone \ud800');
    await job.updateProgress(5, 'progress \0 message');
    reject(new Error('error \0 message'));
    const { logs, progressMessage, failedReason } = await ended(added);
    assert.deepEqual(
      [logs[0], progressMessage, failedReason],
      ['log \0 line', 'progress \0 message', 'error \0 message'],
    );
    assert.match(logs[1], /^lone .$/);
  });

  it('names, ids and keys stay text', async ({ store, work }) => {
    for (const text of [`it's "x"; -- $1 %_\\ {a,b}`, '__proto__', 'NULL', ' ', '日'.repeat(255)]) {
      const queue = new Queue(text, { store });
      const job = await queue.add(
        text,
        {},
        { jobId: text, deduplication: { key: text }, group: { id: text } },
      );
      await queue.pause({ jobName: text });
      await queue.resume({ jobName: text });
      work(() => {}, { queueName: text, group: { concurrency: 1 } });
      assertFields(await ended(job), {
        id: text,
        name: text,
        queueName: text,
        deduplicationKey: text,
        groupId: text,
        state: 'completed',
      });
      assert.deepEqual(names(await queue.getJobs('completed')), [text]);
    }
  });

  it('add rejects what JSON cannot hold, naming the cause', async ({ queue }) => {
    await assert.rejects(queue.add('a', { amount: 1n }), badArgument(/^Invalid.*data.*BigInt/s));
    await assert.rejects(queue.add('a', circular()), badArgument(/^Invalid.*data.*circular/is));
    await assert.rejects(queue.add('a', { toJSON: () => assert.fail('own cause') }), /own cause/);
    assert.deepEqual(await queue.getJobCounts(), NO_JOBS);
  });

  it('a result that JSON cannot hold fails the job once', async ({ queue, work }) => {
    const results = [
      [circular(), /circular/i],
      [1n, /BigInt/],
    ];
    work((job) => results[job.data][0]);
    for (const added of await queue.addBulk(numbered(2, { attempts: 3 }))) {
      const job = await ended(added);
      assertFields(job, { state: 'failed', attemptsMade: 1 });
      assert.match(job.failedReason, results[job.data][1]);
    }
  });

  it('5 MB of data and result arrive, and more than 16 MiB is refused', async ({ queue, work }) => {
    const text = 'x'.repeat(5_000_000);
    work((job) => `${job.data}!`);
    const job = await queue.add('big', text);
    assert.ok((await job.waitUntilFinished()) === `${text}!`);
    await assert.rejects(queue.add('too big', 'x'.repeat(16 * 2 ** 20)), badArgument(/maxPayloadBytes/));
  });

  it(
    'maxPayloadBytes counts the bytes of data, new data and results',
    async ({ queue, flows, work }) => {
      const tooBig = 'é'.repeat(50);
      const refusal = badArgument(/maxPayloadBytes/);
      const job = await queue.add('fits', 'é'.repeat(49), { attempts: 3 });
      await assert.rejects(queue.add('a', tooBig), refusal);
      await assert.rejects(queue.every('1h', 'a', tooBig), refusal);
      await assert.rejects(flows.add({ name: 'a', queueName: 'q', data: tooBig }), refusal);
      await assert.rejects(job.updateData(tooBig), refusal);

      work(() => tooBig);
      const failed = await ended(job);
      assertFields(failed, { state: 'failed', attemptsMade: 1 });
      assert.match(failed.failedReason, /maxPayloadBytes/);
    },
    { maxPayloadBytes: 100 },
  );
});
