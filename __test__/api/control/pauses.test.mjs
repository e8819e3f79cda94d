import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { Queue } from '@conveyor/core';
import { assertNothingStarts, inGroup, timed } from '../../support/control.mjs';
import { HOUR, onEveryStoreAndClient } from '../../support/harness.mjs';
import { collect } from '../../support/signals.mjs';

const ACME = { group: 'acme' };

onEveryStoreAndClient('pausing a group', (it) => {
  for (const [kind, options] of Object.entries({
    plain: {},
    grouping: { group: {} },
    lifo: { lifo: true },
  })) {
    it(`a ${kind} worker passes over its jobs until it is resumed`, async ({ queue, manual, stateOf }) => {
      const before = await queue.add('job', 'before', inGroup('acme'));
      await queue.pause(ACME);
      const after = await queue.add('job', 'after', inGroup('acme'));
      await queue.add('job', 'other', inGroup('bolt'));
      const { next } = manual({ concurrency: 5, ...options });
      assert.equal((await next()).job.data, 'other');
      await assertNothingStarts(queue, next);
      assert.deepEqual([await stateOf(before), await stateOf(after)], ['waiting', 'waiting']);
      assert.equal(await queue.count('waiting'), 2);

      await queue.resume(ACME);
      assert.deepEqual([(await next()).job.data, (await next()).job.data].sort(), ['after', 'before']);
    });
  }

  it('its jobs keep their order', async ({ queue, runOrder }) => {
    await queue.add('first', null, inGroup('acme'));
    await queue.pause(ACME);
    await queue.add('second', null, inGroup('acme'));
    await queue.add('urgent', null, inGroup('acme', { lifo: true }));
    await queue.resume(ACME);
    assert.deepEqual(await runOrder(3, { group: {} }), ['urgent', 'first', 'second']);
  });

  it('a running job goes on, and its retry is held', async ({ queue, running }) => {
    const { job, signal, reject, next } = await running(inGroup('acme', { attempts: 2 }));
    await queue.pause({ group: job.groupId, for: '1h' });
    assert.equal(signal.aborted, false);
    reject(new Error('429'));
    await assertNothingStarts(queue, next);
    await queue.resume(ACME);
    assert.equal((await next()).job.id, job.id);
  });

  it('it is apart from the pauses of the queue, of a name and of other queues', async ({ queue, store }) => {
    const paused = () => Promise.all([ACME, { jobName: 'acme' }, {}].map((each) => queue.isPaused(each)));
    await queue.pause(ACME);
    assert.deepEqual(await paused(), [true, false, false]);
    assert.equal(await new Queue('other', { store }).isPaused(ACME), false);
    await queue.pause();
    await queue.resume();
    await queue.resume({ jobName: 'acme' });
    assert.deepEqual(await paused(), [true, false, false]);
    await queue.obliterate();
    assert.deepEqual(await paused(), [false, false, false]);
  });

  for (const order of [
    [ACME, { jobName: 'send' }],
    [{ jobName: 'send' }, ACME],
  ]) {
    it(`a job paused twice needs both resumes, the ${Object.keys(order[0])}'s first`, async (fixture) => {
      const { queue } = fixture;
      await queue.add('send', null, inGroup('acme'));
      for (const each of order) await queue.pause(each);
      const { next } = fixture.manual();
      await queue.resume(order[0]);
      await assertNothingStarts(queue, next);
      await queue.resume(order[1]);
      assert.equal((await next()).job.name, 'send');
    });
  }

  it.inProcess('the events name a group only if there is one', async ({ queue }) => {
    const heard = ['paused', 'resumed'].map((name) => collect(queue, name, 2));
    for (const options of [ACME, { jobName: 'send' }]) {
      await queue.pause(options);
      await queue.resume(options);
    }
    for (const events of heard)
      assert.deepEqual(await events, [{ jobName: null, group: 'acme' }, { jobName: 'send' }]);
  });

  for (const scope of [{}, { jobName: 'send' }, ACME]) {
    it(`a pause of ${JSON.stringify(scope)} for a time ends by itself`, async ({ queue, work, stored }) => {
      const job = await queue.add('send', null, inGroup('acme'));
      await queue.pause({ ...scope, for: 200 });
      work(() => {});
      await job.waitUntilFinished();
      assert.ok((await stored(job)).processedAt - job.createdAt >= 200);
      assert.equal(await queue.isPaused(scope), false);
    });
  }
});

for (const scope of [{}, { jobName: 'send' }, ACME]) {
  describe(`pausing ${JSON.stringify(scope)} for a time`, () => {
    for (const [name, spans, start] of [
      ['it ends on time', ['30s'], 30_000],
      ['a longer pause extends it', ['30s', '1m'], 60_000],
      ['a shorter pause does not cut it short', ['1m', '30s'], 60_000],
      ['a pause with no end outlasts it', ['30s', undefined], HOUR],
      ['it does not end a pause that has no end', [undefined, '30s'], HOUR],
    ]) {
      timed(name, async ({ clock, queue, record }) => {
        for (const span of spans) await queue.pause(span ? { ...scope, for: span } : scope);
        await queue.add('send', 'held', inGroup('acme'));
        const runs = record();
        await clock.advance('1h');
        await queue.resume(scope);
        await clock.settle();
        assert.deepEqual(runs, [['held', start]]);
      });
    }

    timed('isPaused follows it with no worker, and one that comes later runs the job', async (fixture) => {
      const { clock, queue } = fixture;
      await queue.pause({ ...scope, for: '30s' });
      await queue.add('send', 'held', inGroup('acme'));
      await clock.advance(29_999);
      assert.equal(await queue.isPaused(scope), true);
      await clock.advance(1);
      assert.equal(await queue.isPaused(scope), false);
      const runs = fixture.record();
      await clock.settle();
      assert.deepEqual(runs, [['held', 30_000]]);
    });

    timed('after a resume, its old end does not end a new pause', async ({ clock, queue, record }) => {
      const runs = record();
      await queue.pause({ ...scope, for: '30s' });
      await queue.resume(scope);
      await queue.pause({ ...scope, for: '1m' });
      await queue.add('send', 'held', inGroup('acme'));
      await clock.advance('1h');
      assert.deepEqual(runs, [['held', 60_000]]);
    });
  });
}
