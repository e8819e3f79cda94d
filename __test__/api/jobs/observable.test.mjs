import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { assertFields, ended, onEveryStoreAndClient, record, throwing } from '../../support/harness.mjs';
import { deferred } from '../../support/signals.mjs';

onEveryStoreAndClient('JobObservable: subscribing', (it) => {
  it.inProcess('each callback gets plain JobData and its value', async ({ queue, work, stored }) => {
    work((job) => job.updateProgress(50, 'half').then(() => ({ ok: true })));
    const job = await queue.add('a', { input: 1 });
    const calls = [];
    const done = deferred();
    queue.observe(job.id).subscribe({
      onActive: (...args) => calls.push(args),
      onProgress: (...args) => calls.push(args),
      onCompleted: (...args) => done.resolve(args),
    });
    assert.deepEqual(await done.promise, [await stored(job), { ok: true }]);
    const [[active], [progressed, progress]] = calls;
    assertFields(active, {
      constructor: Object,
      id: job.id,
      state: 'active',
      data: { input: 1 },
      progress: 0,
    });
    assertFields(progressed, { constructor: Object, state: 'active', progress: 50, progressMessage: 'half' });
    assert.equal(progress, 50);
  });

  it('an observer may be an instance of a class, or empty', async ({ jobIn }) => {
    class Observer {
      #done = deferred();
      result = this.#done.promise;
      onCompleted(_, result) {
        this.#done.resolve(result);
      }
    }
    const observable = (await jobIn('completed')).observe();
    const observer = new Observer();
    observable.subscribe({});
    observable.subscribe(observer);
    assert.equal(await observer.result, 'result');
  });

  it.inProcess('it is lazy: what happened before subscribe is not replayed', async ({ queue, work }) => {
    const job = await queue.add('a', {});
    const observable = job.observe();
    work((running) => running.updateProgress(50));
    await ended(job);
    const late = record(observable);
    await late.outcome;
    assert.deepEqual(late.seen, ['completed']);
  });

  it.inProcess('unsubscribe removes that observer alone, and may be called twice', async ({ running }) => {
    const { added, resolve } = await running();
    const observable = added.observe();
    const [leaver, stayer] = [record(observable), record(observable)];
    await leaver.sees('active');
    leaver.unsubscribe();
    leaver.unsubscribe();
    resolve();
    await stayer.outcome;
    assert.deepEqual([leaver.seen, stayer.seen], [['active'], ['active', 'completed']]);
  });

  // A client's observers have a stream each, and those answer in any order.
  it.inProcess('an observer removed at once, or by another, hears nothing', async ({ jobIn }) => {
    const observable = (await jobIn('completed')).observe();
    const atOnce = record(observable);
    atOnce.unsubscribe();
    observable.subscribe({ onCompleted: () => byAnother.unsubscribe() });
    const byAnother = record(observable);
    await record(observable).outcome;
    assert.deepEqual([atOnce.seen, byAnother.seen], [[], []]);
  });

  it.inProcess('dispose clears all observers, and no other observable', async ({ running }) => {
    const { added, resolve } = await running();
    const observable = added.observe();
    const cleared = [record(observable), record(observable)];
    const other = record(added.observe());
    await cleared[1].sees('active');
    observable.dispose();
    observable.dispose();
    resolve();
    await other.outcome;
    await record(observable).outcome;
    assert.deepEqual(
      cleared.map(({ seen }) => seen),
      [['active'], ['active']],
    );
  });

  it.inProcess('subscribing works again after the last observer left', async ({ running }) => {
    const { added, resolve } = await running();
    const observable = added.observe();
    const first = record(observable);
    first.unsubscribe();
    const second = record(observable);
    await second.sees('active');
    first.unsubscribe();
    resolve();
    assert.equal((await second.outcome).type, 'completed');
  });

  for (const [type, detail] of [
    ['completed', 'result'],
    ['failed', 'boom'],
    ['cancelled', undefined],
  ]) {
    it(`every late subscriber to a ${type} job is told, once`, async ({ jobIn, stored }) => {
      const job = await jobIn(type);
      const observable = job.observe();
      const together = [record(observable), record(observable)];
      await together[1].outcome;
      for (const late of [...together, record(observable)]) {
        assert.deepEqual(await late.outcome, { type, detail, job: await stored(job) });
        assert.deepEqual(late.seen, [type]);
      }
    });
  }

  it.inProcess('an observer that subscribes from a final callback is told too', async ({ running }) => {
    const { added, resolve } = await running();
    const observable = added.observe();
    const nested = new Promise((done) =>
      observable.subscribe({ onCompleted: () => done(record(observable).outcome) }),
    );
    resolve();
    assert.equal((await nested).type, 'completed');
  });

  it.inProcess('the outcome ends the subscription: a retry is for new observers', async ({ running }) => {
    const { added, reject, next } = await running();
    const observable = added.observe();
    const first = record(observable);
    await first.sees('active');
    reject(new Error('boom'));
    await first.outcome;
    await added.retry();
    const second = record(observable);
    (await next()).resolve();
    assert.equal((await second.outcome).type, 'completed');
    assert.deepEqual(first.seen, ['active', 'failed']);
  });

  it.inProcess(
    'a callback that throws or rejects is logged, and harms no observer',
    async ({ queue, work, log }) => {
      work((job) => job.updateProgress(1));
      const observable = (await queue.add('a', {})).observe();
      observable.subscribe({
        onActive: throwing(new Error('thrown')),
        onProgress: throwing(undefined),
        onCompleted: () => Promise.reject(new Error('rejected')),
      });
      const bystander = record(observable);
      await bystander.outcome;
      assert.deepEqual(bystander.seen, ['active', '1%', 'completed']);
      await Promise.all([log.sees(/^error.*thrown/s), log.sees(/^error.*rejected/s)]);
    },
  );

  it(
    'a logger that throws harms no observer either',
    async ({ jobIn }) => {
      const observable = (await jobIn('completed')).observe();
      observable.subscribe({ onCompleted: throwing(new Error('observer')) });
      assert.equal((await record(observable).outcome).type, 'completed');
    },
    { logger: { error: throwing(new Error('logger')) } },
  );

  it.inProcess('callbacks run in the async context of their subscribe call', async ({ running }) => {
    const context = new AsyncLocalStorage();
    const { added, resolve } = await running();
    const observable = context.run('observe', () => added.observe());
    const contextOf = (name) =>
      new Promise((done) =>
        context.run(name, () => observable.subscribe({ onCompleted: () => done(context.getStore()) })),
      );
    const early = [contextOf('first'), contextOf('second')];
    resolve();
    assert.deepEqual(await Promise.all(early), ['first', 'second']);
    assert.equal(await contextOf('late'), 'late');
  });
});
