import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { ended, HOUR, numbered, onEveryStoreAndClient, QUEUE, throwing } from '../../support/harness.mjs';
import { FINISHED, found, ids, inEveryState, runAll, STATES, UNFINISHED } from '../../support/operations.mjs';
import { aborted, until } from '../../support/signals.mjs';

const of = (nth, states) => states.map((state) => `${state}:${nth}`).sort();

onEveryStoreAndClient('a bulk action', (it) => {
  /** Owner 0 is the target. Owner 1 is what a wildcard or a prefix would also hit. */
  async function setUp(f) {
    await inEveryState(f, ['a_%', 'ab_%']);
    const twin = await new Queue('other', { store: f.store }).add('a_%', 'customer a_%', {
      group: { id: 'a_%' },
    });
    const bystanders = async () => {
      const { jobs } = await f.queue.findJobs({ name: 'ab_%' });
      // A lease is renewed meanwhile.
      return [...jobs.map((job) => ({ ...job.toJSON(), lockUntil: null })), await f.stored(twin)];
    };
    const before = await bystanders();
    assert.equal(before.length, STATES.length + 1);
    return {
      targets: async (state) => (await found(f.queue, { name: 'a_%', states: [state] })).sort(),
      assertOthersUntouched: async () => assert.deepEqual(await bystanders(), before),
    };
  }

  it('retryJobs takes the failed jobs, and the cancelled or completed only if told', async (f) => {
    const { queue } = f;
    const { targets, assertOthersUntouched } = await setUp(f);
    assert.equal(await queue.retryJobs({ name: 'a_%' }), 1);
    assert.deepEqual(await targets('waiting'), of(0, ['waiting', 'failed']));
    assert.equal(await queue.retryJobs({ group: 'a_%', states: ['cancelled'] }), 1);
    assert.equal(await queue.retryJobs({ text: 'customer a_%', states: FINISHED }), 1);
    assert.deepEqual(await targets('waiting'), of(0, ['waiting', ...FINISHED]));
    await assertOthersUntouched();
    assert.deepEqual([await queue.retryJobs({ state: 'completed' }), await queue.retryJobs()], [1, 1]);
    assert.deepEqual(await found(queue, { states: FINISHED }), ['cancelled:1']);
  });

  it('cancelJobs takes the unfinished jobs', async (f) => {
    const { queue } = f;
    const { targets, assertOthersUntouched } = await setUp(f);
    assert.equal(await queue.cancelJobs({ group: 'a_%', states: ['delayed'] }), 1);
    assert.equal(await queue.cancelJobs({ text: 'customer a_%' }), 3);
    await until(async () => (await targets('active')).length === 0);
    assert.deepEqual(await targets('cancelled'), of(0, ['cancelled', ...UNFINISHED]));
    assert.equal(await queue.cancelJobs({ name: 'a_%' }), 0);
    await assertOthersUntouched();
  });

  it('removeJobs takes jobs in any state', async (f) => {
    const { queue } = f;
    const { targets, assertOthersUntouched } = await setUp(f);
    for (const filter of [{ until: '1h' }, { since: Date.now() + HOUR }, { name: '%' }, { text: 'a%%' }]) {
      assert.equal(await queue.removeJobs(filter), 0, JSON.stringify(filter));
    }
    assert.equal(await queue.removeJobs({ name: 'a_%', states: ['failed'] }), 1);
    assert.deepEqual(await targets('cancelled'), ['cancelled:0']);
    assert.equal(await queue.removeJobs({ text: 'customer a_%' }), STATES.length - 1);
    assert.deepEqual(await found(queue, { name: 'a_%' }), []);
    await assertOthersUntouched();
  });

  it('goes past the size of a step, and stops at its limit', async ({ queue }) => {
    const added = await queue.addBulk(
      numbered(2200).map((job) => ({ ...job, name: job.data % 2 ? 'odd' : 'even' })),
    );
    const even = ids(added.filter(({ name }) => name === 'even'));
    assert.equal(await queue.cancelJobs({ name: 'even', limit: 1030 }), 1030);
    assert.deepEqual(await found(queue, { name: 'even', states: ['waiting'] }), even.slice(1030));
    assert.equal(await queue.retryJobs({ states: ['cancelled'], limit: 1 }), 1);
    assert.equal(await queue.removeJobs({ name: 'even', limit: 5000 }), 1100);
    assert.deepEqual([await queue.count('waiting'), await queue.count('failed')], [1100, 0]);
  });

  it('counts a job once, when two callers go for it or it fails again at once', async (f) => {
    const { queue } = f;
    await queue.addBulk(numbered(60));
    await runAll(f, 60, throwing(new Error('boom')));
    const worker = f.work(throwing(new Error('again')), { concurrency: 10 });
    assert.equal(await queue.retryJobs({ name: 'numbered' }), 60);
    await until(async () => (await queue.count('failed')) === 60);
    await worker.close();
    const [first, second] = await Promise.all([queue.removeJobs({}), queue.removeJobs({})]);
    assert.equal(first + second, 60);
  });

  it('leaves the jobs that came into its filter while it worked', async (f) => {
    const { queue, flows } = f;
    const children = [{ name: 'child', queueName: QUEUE, data: null }];
    const { job } = await flows.add({ name: 'parent', queueName: QUEUE, data: null, children });
    assert.equal(await queue.removeJobs({ states: ['waiting', 'failed'] }), 1);
    assert.equal(await f.stateOf(job), 'failed');
  });

  it('stops a running handler, and tells the observers', async ({ queue, running }) => {
    const { added, signal, resolve } = await running();
    const outcome = ended(added);
    assert.equal(await queue.cancelJobs({ states: ['active'] }), 1);
    await aborted(signal);
    resolve();
    assert.equal((await outcome).failedCode, 'cancelled');
  });

  it("skips a schedule's pending run, and leaves the schedule", async ({ queue }) => {
    await queue.cron('0 0 1 1 *', 'yearly', null);
    const nextYear = async () => (await queue.getSchedules())[0].nextRunAt.getUTCFullYear();
    const skipped = await nextYear();
    assert.equal(await queue.cancelJobs({ name: 'yearly' }), 1);
    assert.equal(await queue.removeJobs({ name: 'yearly' }), 1);
    assert.equal(await nextYear(), skipped + 1);
  });

  it('treats a flow as it does for a single job', async ({ queue, flows, store, stateOf }) => {
    const parts = new Queue('parts', { store });
    async function addFlow(name) {
      const children = ['first', 'second'].map((part) => ({
        name: `${name} ${part}`,
        queueName: 'parts',
        data: null,
      }));
      const tree = await flows.add({ name, queueName: QUEUE, data: null, children });
      return () => Promise.all([tree, ...tree.children].map(({ job }) => stateOf(job)));
    }
    const [target, other] = [await addFlow('target'), await addFlow('other')];
    const WHOLE = ['waiting-children', 'waiting', 'waiting'];

    assert.equal(await queue.cancelJobs({ name: 'target' }), 1);
    assert.deepEqual(await target(), ['failed', 'failed', 'failed']);
    assert.equal(await queue.retryJobs({ states: ['cancelled'] }), 1);
    assert.deepEqual(await target(), WHOLE);
    assert.equal(await parts.removeJobs({ name: 'target first' }), 1);
    assert.deepEqual(await target(), ['failed', 'gone', 'waiting']);
    assert.equal(await queue.removeJobs({ states: ['failed'] }), 1);
    assert.deepEqual([await target(), await other()], [['gone', 'gone', 'waiting'], WHOLE]);
  });

  it('ends a flow whose jobs all match', async ({ queue, flows }) => {
    const node = (children) => ({ name: 'job', queueName: QUEUE, data: null, children });
    await flows.add(node([node([node(), node()]), node()]));
    await queue.cancelJobs({});
    assert.equal(await queue.count('failed'), 5);
    await queue.retryJobs({ states: ['failed', 'cancelled'] });
    assert.deepEqual([await queue.count('waiting'), await queue.count('waiting-children')], [3, 2]);
    assert.equal(await queue.removeJobs({}), 5);
    assert.deepEqual(await found(queue, {}), []);
  });
});
