import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue, Worker } from '@conveyor/core';
import { assertFailure, run } from '../support/cli.mjs';
import { findStored } from '../support/dump.mjs';
import {
  assertFields,
  BOUNDED,
  badArgument,
  ended,
  HOUR,
  NO_JOBS,
  onEveryStore,
  QUEUE,
} from '../support/harness.mjs';
import { startProxy } from '../support/proxy.mjs';
import { aborted, deferred, once, until } from '../support/signals.mjs';
import { eachDurableStore, openAt } from '../support/stores.mjs';
import { tablesSkip } from '../support/tables.mjs';
import { assertResumes, assertWhole, CLEAR, fill, loggedEvents, OLD, withKeys } from './content.mjs';

const [WORD, OTHER] = ['aardwolf', 'pangolin'];
const meta = { customer: 'one' };
const ERASED = 'The error has been erased';

eachDurableStore('erasing a customer', ({ kind, place }) => {
  const it = (name, body) =>
    test(name, { ...BOUNDED, skip: tablesSkip(kind) }, async (t) => body(t, await place()));

  for (const [by, filter, remains] of [
    ['data', { data: { word: WORD } }, 0],
    // A published event has no meta.
    ['meta', { meta }, 1],
  ])
    it(`by ${by} leaves no word of theirs in the store, and all of another customer's`, async (t, url) => {
      const [store, watcher] = [await openAt(t, url, CLEAR), await openAt(t, url, CLEAR)];
      watcher.watchEvents();
      await fill(store, WORD);
      await fill(store, OTHER, 'two');
      assert.equal(await store.erase(filter), 9);
      const left = await findStored(url, WORD);
      assert.equal(left.join().split(WORD).length - 1, remains, left.join('\n'));
      await assertWhole(store, OTHER, 'two');
      await assertResumes(store, OTHER, 'two');
      assert.equal(await store.erase(filter), 0);
    });

  it('works on an encrypted store', async (t, url) => {
    const store = await openAt(t, url, withKeys(OLD));
    const queue = await fill(store, WORD);
    await fill(store, OTHER, 'two');
    assert.equal(await store.erase({ data: { word: WORD } }), 9);
    assert.doesNotMatch(JSON.stringify([await loggedEvents(queue), await queue.getFailures()]), RegExp(WORD));
    await assertWhole(store, OTHER, 'two');
  });

  it('covers a failure that another node has yet to write', async (t, url) => {
    const [store, other] = [await openAt(t, url, CLEAR), await openAt(t, url, CLEAR)];
    const queue = new Queue('orders', { store: other });
    for (const [word, opts] of [[WORD, { meta }], [OTHER]])
      await (await queue.add('pay', null, opts)).moveToFailed(new Error(word));
    await store.erase({ meta });
    assert.deepEqual(
      (await queue.getFailures()).map(({ error }) => error),
      [OTHER, null],
    );
    assert.deepEqual(await findStored(url, WORD), []);
  });

  if (kind !== 'sqlite')
    it('is finished by the next call if it is cut off, whatever that call is for', async (t, url) => {
      const store = await openAt(t, url, CLEAR);
      await fill(store, WORD);
      const proxy = await startProxy(url);
      t.after(() => proxy.close());
      const doomed = await openAt(t, proxy.url, CLEAR);
      // The first write of a batch of events comes after the jobs have been removed.
      proxy.loseReplyTo(/has been erased"]/).then(() => proxy.down());
      await assert.rejects(doomed.erase({ meta }), { code: 'unavailable' });
      assert.ok((await findStored(url, WORD)).length > 5);
      await store.erase({ data: { word: WORD, unrelated: true } });
      assert.equal((await findStored(url, WORD)).join().split(WORD).length - 1, 1);
    });

  if (kind === 'postgres')
    it('spares a job that stops matching after it has been found', async (t, url) => {
      const queue = new Queue('orders', { store: await openAt(t, url) });
      const job = await queue.add('pay', { word: WORD });
      const proxy = await startProxy(url);
      t.after(() => proxy.close());
      const store = await openAt(t, proxy.url);
      // A read of whole rows is answered with the old data.
      proxy.holdAt(/SELECT .*\bdata\b.* FROM /, () => job.updateData({ word: OTHER }));
      assert.equal(await store.erase({ data: { word: WORD } }), 0);
      assert.deepEqual((await queue.getJob(job.id)).data, { word: OTHER });
    });

  it('from the command line needs --yes, and is audited without the data', async (t, url) => {
    const store = await openAt(t, url);
    await new Queue('orders', { store }).add('pay', { word: WORD });
    const erase = (...more) => run(t, ['erase', '--store', url, ...more]);
    const filter = ['--data', JSON.stringify({ word: WORD })];
    assertFailure(await erase('--yes'), /empty/);
    assert.match((await erase(...filter)).stdout, /^1 job matches; pass --yes/);
    assert.equal((await erase(...filter, '--yes')).stdout.trim(), 'Erased 1 job');
    assertFields((await store.getAuditLog()).entries[0], {
      action: 'EraseJobs',
      count: 1,
      filter: { data: '(hidden)' },
    });
    assert.deepEqual(await findStored(url, WORD), []);
  });
});

onEveryStore('store.erase', (it) => {
  it('refuses a filter that is empty, or has lost a part', async ({ store, queue }) => {
    await queue.add('job', { id: 1 }, { meta });
    for (const filter of [
      ...[undefined, null, {}, new Map([['meta', meta]]), { text: '' }, { customer: 'one' }],
      ...[undefined, null, {}, [], 'one', { customer: undefined }, { customer: 1 }].map((it) => ({
        meta: it,
      })),
      ...[{}, { id: 1, other: undefined }, { id: Number.NaN }, { '': 1 }].map((data) => ({ data })),
    ])
      await assert.rejects(store.erase(filter), badArgument(/./), JSON.stringify(filter));
    assert.equal(await queue.count('waiting'), 1);
  });

  it('stops a running job, and neither undoes it nor reports it', async ({ store, queue, work }) => {
    const [charged, undone] = [deferred(), []];
    work(async (job, signal) => {
      await job.step('charge', () => 1, { undo: () => undone.push(job.id) });
      charged.resolve({ signal });
      await aborted(signal);
    });
    const job = await queue.add('pay', null, { meta, onOutcome: { queueName: 'reports' } });
    const { signal } = await charged.promise;
    assert.equal(await store.erase({ meta }), 1);
    await aborted(signal);
    await assert.rejects(job.waitUntilFinished(), { code: 'job_not_found' });
    assert.deepEqual(
      [await queue.getJobCounts(), await store.countJobs('reports', 'waiting'), undone],
      [NO_JOBS, 0, []],
    );
  });

  it('adds no outcome job for a match that fails because another match goes', async ({ store, queue }) => {
    const opts = { meta, onOutcome: { queueName: 'reports' } };
    const first = await queue.add('first', null, opts);
    await queue.addBulk(
      Array.from({ length: 150 }, () => ({
        name: 'next',
        data: null,
        opts: { ...opts, dependsOn: [first] },
      })),
    );
    assert.equal(await store.erase({ meta }), 151);
    assert.equal((await store.listQueues()).includes('reports'), false);
  });

  it('finds an outcome job by the data that it reports, or by its source', async ({ store, queue }) => {
    for (const name of ['by data', 'by name'])
      await (await queue.add(name, { name }, { onOutcome: { queueName: 'reports' } })).cancel();
    assert.equal(await store.erase({ name: 'by name' }), 2);
    assert.equal(await store.erase({ data: { name: 'by data' } }), 2);
  });

  it('leaves the outcome job of an earlier job with the same id', async ({ store, queue }) => {
    for (const customer of ['two', 'one']) {
      const opts = {
        jobId: 'seat',
        meta: { customer },
        onOutcome: { queueName: 'reports' },
        removeOnFail: true,
      };
      await (await queue.add('book', customer, opts)).cancel();
    }
    await store.erase({ meta });
    const left = await new Queue('reports', { store }).getJobs('waiting');
    assert.deepEqual(
      left.map(({ data }) => data.data),
      ['two'],
    );
  });

  it('takes an error out of the outcome jobs of a job that it has failed', async ({ store, flows }) => {
    const onOutcome = { queueName: 'reports', opts: { onOutcome: { queueName: 'receipts' } } };
    const child = { name: 'child', queueName: QUEUE, data: null, opts: { meta } };
    const { children } = await flows.add({
      name: 'parent',
      queueName: QUEUE,
      data: OTHER,
      opts: { onOutcome },
      children: [child],
    });
    await children[0].job.moveToFailed(new Error(WORD));
    await (await new Queue('reports', { store }).claim())[0].complete(null);
    const data = async (queue, state) => (await new Queue(queue, { store }).getJobs(state))[0].data;
    assert.match((await data('receipts', 'waiting')).data.error, RegExp(WORD));
    assert.equal(await store.erase({ meta }), 1);
    for (const report of [await data('reports', 'completed'), (await data('receipts', 'waiting')).data])
      assertFields(report, { name: 'parent', data: OTHER, error: ERASED, failedCode: 'child_failed' });
  });

  it("takes no schedule, and no outcome job, for its source's state or time", async ({ store, queue }) => {
    await queue.cron('@yearly', 'report', null, { meta });
    await (await queue.add('pay', { id: 1 }, { onOutcome: { queueName: 'reports' } })).cancel();
    assert.equal(await store.erase({ name: 'pay', data: { id: 1 }, states: ['waiting'] }), 0);
    for (const filter of [{ states: ['delayed'] }, { since: '1h' }]) await store.erase(filter);
    assert.equal((await queue.getSchedules()).length, 1);
    await store.erase({ meta });
    assert.deepEqual(await queue.getSchedules(), []);
  });

  it("frees the job's id and its key's window", async ({ store, queue }) => {
    const add = () =>
      queue.add('pay', null, { meta, jobId: 'one', deduplication: { key: 'key', window: HOUR } });
    await add();
    await store.erase({ meta });
    assert.equal((await add()).deduplicated, false);
  });

  it('takes an error out of the jobs that it has failed, however far up', async ({
    store,
    queue,
    flows,
    stored,
  }) => {
    await queue.configure({ eventLog: { count: 100, details: true } });
    const node = (name, opts, ...children) => ({ name, queueName: QUEUE, data: null, opts, children });
    const { job: top, children } = await flows.add(
      node('top', {}, node('middle', {}, node('leaf', { meta }))),
    );
    const dependant = await queue.add('dependant', null, { dependsOn: [top] });
    await children[0].children[0].job.moveToFailed(new Error(WORD));
    assert.match((await ended(dependant)).failedReason, RegExp(WORD));
    assert.equal(await store.erase({ meta }), 1);
    for (const job of [top, children[0].job, dependant])
      assert.equal((await stored(job)).failedReason, ERASED);
    assert.doesNotMatch(JSON.stringify([await loggedEvents(queue), await queue.getFailures()]), RegExp(WORD));
  });

  it('fails a job that would go on without a result that it was promised', async ({
    store,
    queue,
    stored,
  }) => {
    const source = await queue.add('source', null, { meta });
    await (await queue.claim())[0].complete(WORD);
    const add = (more) => queue.add('sum', null, { dependsOn: [source], ...more });
    const [strict, tolerant] = [await add(), await add({ failParentOnChildFailure: 'ignore' })];
    await store.erase({ meta });
    assertFields(await stored(strict), { state: 'failed', failedCode: 'child_failed' });
    assert.equal((await stored(tolerant)).state, 'waiting');
    for (const job of [strict, tolerant]) assert.deepEqual(await job.getChildrenValues(), {});
  });

  it('finds a caller that was given the result of a job which existed already', async ({
    store,
    queue,
    work,
  }) => {
    await queue.add('shared', null, { meta, jobId: 'shared' });
    await (await queue.claim())[0].complete(WORD);
    work(
      async (job) =>
        (await job.call('ask', { name: 'shared', data: null, opts: { jobId: 'shared' } })).length,
    );
    const caller = await queue.add('caller', null);
    assert.equal(await caller.waitUntilFinished(), WORD.length);
    await store.erase({ meta });
    assertFields((await caller.getSteps())[0], { state: 'failed', result: null });
  });

  it("takes a called job's result and error out of its caller", async ({ store, queue, stored }) => {
    const child = (name) => ({ name, data: null, opts: { meta } });
    const handlers = {
      gives: () => WORD,
      throws: () => Promise.reject(new Error(WORD)),
      async waits(job) {
        await job.call('ask', child('gives'));
        await job.waitFor('approval');
      },
      fails: (job) => job.call('ask', child('throws')),
    };
    const worker = new Worker(QUEUE, handlers, { store });
    const failing = once(worker, 'failed');
    const [waits, fails] = [await queue.add('waits', null), await queue.add('fails', null)];
    await Promise.all([
      failing,
      ended(fails),
      until(async () => (await stored(waits)).waitingFor.length > 0),
    ]);
    const everything = async () =>
      JSON.stringify(await Promise.all([waits, fails].flatMap((job) => [stored(job), job.getSteps()])));
    assert.ok((await everything()).split(WORD).length > 4);

    assert.equal(await store.erase({ meta }), 2);
    assert.doesNotMatch(await everything(), RegExp(WORD));
    assertFields(await stored(waits), { state: 'failed', failedCode: 'child_failed' });
    await waits.retry();
    await assert.rejects(waits.waitUntilFinished(), /has been erased/);
  });
});
