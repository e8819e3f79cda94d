import assert from 'node:assert/strict';
import { statuses } from '../../support/durable.mjs';
import { assertFields, onEveryStore } from '../../support/harness.mjs';
import { aborted, deferred } from '../../support/signals.mjs';
import { effects, history, range, replay, reread, shows, suspended } from '../../support/workflows.mjs';

onEveryStore('job.step', (it) => {
  it('runs its function with a signal, and commits the result before it resolves', async ({
    queue,
    running,
  }) => {
    const { job } = await running();
    assert.equal(await job.step('first', (signal) => signal instanceof AbortSignal && !signal.aborted), true);

    const [step, ...others] = await (await reread(queue, job)).getSteps();
    const { startedAt, endedAt, ...rest } = step;
    const expected = {
      name: 'first',
      kind: 'step',
      state: 'completed',
      attempts: 1,
      result: true,
      error: null,
      scope: [],
      key: null,
      child: null,
      timedOut: false,
      index: 0,
      scopes: [],
      hasUndo: false,
      undoes: null,
    };
    assert.deepEqual([rest, others], [expected, []]);
    assert.ok(startedAt instanceof Date && job.createdAt <= startedAt && startedAt <= endedAt);
  });

  it('is not run again by a replay, or by the next attempt', async ({ queue, work }) => {
    const { ran, does } = effects();
    work(async (job) => {
      const first = await job.step('first', does('first', 1));
      await job.waitFor('go');
      const second = await job.step('second', does('second', 2));
      if (job.attemptsMade === 0) throw new Error('once');
      return [first, second];
    });
    const job = await queue.add('job', null, { attempts: 2 });
    await replay(queue, job);

    assert.deepEqual(await job.waitUntilFinished(), [1, 2]);
    assert.deepEqual(ran, ['first', 'second']);
    assert.deepEqual(statuses(await reread(queue, job)), ['postponed', 'failed', 'completed']);
  });

  it('gives the same JSON value on the first run as on a replay', async ({ queue, work }) => {
    const odd = 'nul \0, lone \ud800, é 🚚';
    const given = [new Date(0), undefined, null, { a: undefined, b: NaN }, [undefined], 0, '', false, odd];
    const seen = [];
    work(async (job) => {
      const results = [];
      for (const value of given) results.push(await job.step('value', () => value));
      seen.push(results);
      await job.waitFor('go');
    });
    const job = await queue.add('job', null);
    await replay(queue, job);
    await job.waitUntilFinished();

    const expected = ['1970-01-01T00:00:00.000Z', undefined, null, { b: null }, [null], 0, '', false, odd];
    assert.deepEqual(seen, [expected, expected]);
    assert.equal((await job.getSteps())[1].result, null);
  });

  it('counts steps of one name, so a loop needs no counter', async ({ queue, work }) => {
    let calls = 0;
    work(async (job) => {
      const results = [];
      for (const index of range(6)) {
        results.push(await job.step('page', () => ++calls));
        if (index === 2) await job.waitFor('go');
      }
      return results;
    });
    const job = await queue.add('job', null);
    await replay(queue, job);
    assert.deepEqual(await job.waitUntilFinished(), [1, 2, 3, 4, 5, 6]);
  });

  it('tells apart kinds that share a name, and names that look alike', async ({ queue, work }) => {
    const names = ['go', 'go', 'go1', 'go:1', 'go#1', 'go 1', 'go/0', 'Go', '__proto__', '"é🚚\\'];
    let calls = 0;
    work(async (job) => {
      const results = [];
      for (const name of names) results.push(await job.step(name, () => calls++));
      await job.sleep('go', 0);
      return [results, await job.waitFor('go')];
    });
    const job = await queue.add('job', null);
    await replay(queue, job);
    assert.deepEqual(await job.waitUntilFinished(), [range(names.length), null]);
    assert.deepEqual(
      (await job.getSteps()).map(({ name }) => name),
      [...names, 'go', 'go'],
    );
  });

  it('keeps the steps of jobs apart', async ({ queue, work }) => {
    work(
      async (job) => {
        const own = await job.step('own', () => job.data);
        await job.waitFor('go');
        return own;
      },
      { concurrency: 10 },
    );
    const jobs = await queue.addBulk(range(20).map((data) => ({ name: 'job', data })));
    await Promise.all(jobs.map((job) => replay(queue, job)));
    assert.deepEqual(await Promise.all(jobs.map((job) => job.waitUntilFinished())), range(20));
  });

  it('lets a deploy add, remove and reorder steps under a sleeping job', async ({ queue, work }) => {
    const { ran, does } = effects();
    const before = work(async (job) => {
      for (const name of ['a', 'removed', 'b']) await job.step(name, does(name, `old ${name}`));
      await job.waitFor('go');
    });
    const job = await queue.add('job', null);
    await suspended(queue, job);
    await before.close();

    work(async (job) => {
      const results = [];
      for (const name of ['b', 'added', 'a']) results.push(await job.step(name, does(name, `new ${name}`)));
      await job.waitFor('go');
      return results;
    });
    await job.send('go');
    assert.deepEqual(await job.waitUntilFinished(), ['old b', 'new added', 'old a']);
    assert.deepEqual(ran, ['a', 'removed', 'b', 'added']);
  });

  it('lets a deploy replace the wait that a job is in', async ({ queue, work }) => {
    const before = work((job) => job.sleep('old', '1h'));
    const job = await queue.add('job', null);
    await suspended(queue, job);
    await before.close();

    work((job) => job.waitFor('new'));
    await job.promote();
    assert.deepEqual((await suspended(queue, job, 2)).waitingFor, ['new']);
    await job.send('new', 'done');
    assert.equal(await job.waitUntilFinished(), 'done');
  });

  it('is not recorded once the lease is gone', async ({ queue, running }) => {
    const first = await running();
    const [begun, result] = [deferred(), deferred()];
    first.job.step('only', () => {
      begun.resolve();
      return result.promise;
    });
    await begun.promise;
    await (await reread(queue, first.job)).postpone(1);
    result.resolve('stale');
    assert.equal((await aborted(first.signal)).code, 'lock_lost');
    first.resolve();

    const { job } = await first.next();
    assert.equal(await job.step('only', () => 'fresh'), 'fresh');
    assert.deepEqual(await history(job), ['step only completed']);
  });
});

onEveryStore('job.getSteps', (it) => {
  it('is empty for a job without steps, as is waitingFor', async ({ jobIn }) => {
    for (const state of ['waiting', 'delayed', 'active', 'completed']) {
      const job = await jobIn(state);
      assert.deepEqual([await job.getSteps(), job.waitingFor, job.toJSON().waitingFor], [[], [], []]);
    }
  });

  it('lists steps in the order begun, not the order ended', async ({ running }) => {
    const { job } = await running();
    const slow = deferred();
    const first = job.step('slow', () => slow.promise);
    await job.step('quick', () => {});
    slow.resolve();
    await first;
    assert.deepEqual(await history(job), ['step slow completed', 'step quick completed']);
  });

  it('shows a step that is running', async ({ running }) => {
    const { job, added } = await running();
    const slow = deferred();
    const step = job.step('slow', () => slow.promise);
    await shows(added, 'step slow running');
    assertFields((await added.getSteps())[0], { endedAt: null, result: null, error: null });
    slow.resolve();
    await step;
  });

  it('shows each kind of wait', async ({ queue, work }) => {
    work((job) =>
      Promise.all([
        job.sleep('nap', '1h'),
        job.waitFor('word'),
        job.call('help', { queueName: 'other', name: 'child', data: null }),
      ]),
    );
    const job = await queue.add('job', null);
    await suspended(queue, job);
    assert.deepEqual(await history(job), ['sleep nap waiting', 'waitFor word waiting', 'call help waiting']);
    for (const step of await job.getSteps()) assertFields(step, { endedAt: null, result: null, error: null });
  });
});
