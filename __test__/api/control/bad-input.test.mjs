import assert from 'node:assert/strict';
import { inspect } from 'node:util';
import { badArgument, ended, NO_JOBS, onEveryStore, QUEUE } from '../../support/harness.mjs';

const keyed = (options, opts) => ({ deduplication: { key: 'doc', ...options }, ...opts });
const telling = (options) => ({ onOutcome: { queueName: 'outbox', ...options } });

const JOB_OPTIONS = [
  [keyed({ debounce: '5s', maxWait: '1s' }), /maxWait/],
  [keyed({ replace: true, maxWait: '1s' }), /maxWait/],
  [keyed({ debounce: -1 }), /debounce/],
  [keyed({ debounce: 'soon' }), /debounce/],
  [keyed({ replace: 'yes' }), /replace/],
  [{ deduplication: { replace: true } }, /key/],
  ...[{ replace: true }, { debounce: '5s' }].flatMap((newest) => [
    [keyed({ ...newest, ttl: '1m' }), /ttl/],
    [keyed(newest, { repeat: { every: '1h' } }), /repeat/],
  ]),
  [{ onOutcome: 'outbox' }, /onOutcome/],
  [{ onOutcome: {} }, /queueName/],
  [telling({ queueName: '' }), /queueName/],
  [telling({ queueName: QUEUE }), /onOutcome/],
  [telling({ opts: telling() }), /onOutcome/],
  [telling({ outcomes: ['stalled'] }), /outcomes/],
  [telling({ outcomes: 'failed' }), /outcomes/],
  [telling({ opts: { attempts: -1 } }), /attempts/],
  [telling({ opts: { jobId: 'one' } }), /jobId/],
  [telling({ opts: keyed() }), /deduplication/],
  [telling({ opts: { repeat: { every: '1h' } } }), /repeat/],
  [telling({ queue: 'outbox' }), /queue/],
];

const SETTINGS = [
  [{ maxGlobalConcurrency: 0 }, /maxGlobalConcurrency/],
  [{ maxGlobalConcurrency: 1.5 }, /maxGlobalConcurrency/],
  [{ maxGlobalConcurrency: Number.NaN }, /maxGlobalConcurrency/],
  [{ limiter: { max: 5 } }, /duration/],
  [{ limiter: { max: -5, duration: '1s' } }, /max/],
  [{ limiter: { max: 5, duration: 0 } }, /duration/],
  [{ group: { concurrency: '1' } }, /concurrency/],
  [{ group: { ordered: 'yes' } }, /ordered/],
  [{ group: { orderd: null } }, /orderd/],
  [{ retention: { completed: { count: -1 } } }, /count/],
  [{ retention: { completed: { age: '-1 day' } } }, /age/],
  [{ retention: { completed: 100 } }, /completed/],
  [{ retention: { waiting: { count: 1 } } }, /waiting/],
  [{ concurrency: 5 }, /concurrency/],
];

onEveryStore('bad input to the controls', (it) => {
  it('bad job options add nothing, and replace nothing', async ({ queue, stored }) => {
    const holder = await queue.add('index', 'kept', keyed({ replace: true }));
    const good = { name: 'index', data: 'lost', opts: keyed({ replace: true }) };
    for (const [opts, pattern] of JOB_OPTIONS) {
      await assert.rejects(queue.add('index', 'lost', opts), badArgument(pattern), inspect(opts));
      await assert.rejects(queue.addBulk([good, { ...good, opts }]), badArgument(pattern), inspect(opts));
    }
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 1 });
    assert.equal((await stored(holder)).data, 'kept');
  });

  it('an outcome that contains itself is refused', async ({ queue }) => {
    const opts = telling();
    opts.onOutcome.opts = { onOutcome: { queueName: 'other', opts } };
    await assert.rejects(queue.add('job', null, opts), badArgument(/circular|onOutcome/i));
  });

  it('flows, calls and transactions take no replace', async ({ queue, flows, work }) => {
    const job = { name: 'child', queueName: 'children', data: null, opts: keyed({ replace: true }) };
    await assert.rejects(flows.add({ ...job, opts: {}, children: [job] }), badArgument(/replace/));
    await assert.rejects(
      flows.add({ ...job, opts: telling({ queueName: 'children' }) }),
      badArgument(/onOutcome/),
    );
    // PostgreSQL is first asked for the transaction's id, which writes nothing.
    const tx = (text) => (/add_jobs/.test(text) ? assert.fail('a job was sent') : [{ result: '', xid: '1' }]);
    await assert.rejects(queue.add('job', null, { ...job.opts, tx }), badArgument(/tx/));
    work((caller) => caller.call('child', job));
    assert.match((await ended(await queue.add('caller', null))).failedReason, /replace/);
  });

  it('bad settings change nothing, not even their good parts', async ({ queue, store }) => {
    const settings = await queue.configure({ limiter: { max: 1, duration: 1000 } });
    for (const [change, pattern] of SETTINGS) {
      const withGoodPart = { maxGlobalConcurrency: 7, ...change };
      await assert.rejects(queue.configure(withGoodPart), badArgument(pattern), inspect(change));
    }
    for (const change of [undefined, null, 'fast', []]) {
      await assert.rejects(queue.configure(change), TypeError, inspect(change));
      await assert.rejects(store.configure(change), TypeError, inspect(change));
    }
    await assert.rejects(store.configure({ maxGlobalConcurrency: 1 }), badArgument(/maxGlobalConcurrency/));
    await assert.rejects(store.configure({ retention: { failed: { count: -1 } } }), RangeError);
    assert.deepEqual([await queue.getSettings(), await store.getSettings()], [settings, {}]);
  });

  it('a bad pause pauses nothing', async ({ queue }) => {
    for (const [options, pattern] of [
      [{ group: 'acme', jobName: 'send' }, /group/],
      [{ group: '' }, /group/],
      [{ group: 7 }, /group/],
      [{ group: { id: 'acme' } }, /group/],
      [{ group: 'acme', for: -1 }, /for/],
      [{ for: 'a while' }, /for/],
      [{ until: 5 }, /until/],
    ]) {
      await assert.rejects(queue.pause(options), badArgument(pattern), inspect(options));
    }
    await assert.rejects(queue.resume({ for: '1s' }), badArgument(/for/));
    for (const scope of [{}, { group: 'acme' }, { jobName: 'send' }])
      assert.equal(await queue.isPaused(scope), false);
  });

  it("the groupId of a job with no group does not pause everyone's jobs", async ({ queue }) => {
    const { groupId } = await queue.add('job', null);
    await assert.rejects(queue.pause({ group: groupId, for: '30s' }), badArgument(/group/));
    assert.equal(await queue.isPaused(), false);
  });

  it('a bad worker.concurrency leaves the old one', async ({ work }) => {
    const worker = work(() => {}, { concurrency: 3 });
    for (const concurrency of [0, -1, 1.5, Number.NaN, '2', null, undefined]) {
      assert.throws(
        () => Object.assign(worker, { concurrency }),
        badArgument(/concurrency/),
        String(concurrency),
      );
    }
    assert.equal(worker.concurrency, 3);
  });
});
