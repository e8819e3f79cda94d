import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { Queue } from '@conveyor/core';
import { timed } from '../../support/control.mjs';
import { HOUR, numbered, onEveryStoreAndClient } from '../../support/harness.mjs';
import {
  BOUND,
  failAsTold,
  found,
  ids,
  inEveryState,
  overHttp,
  pagesOf,
  Q,
  runAll,
  STATES,
  sum,
} from '../../support/operations.mjs';

const withId = (jobId, data = null) => ({ name: 'job', data, opts: { jobId } });

onEveryStoreAndClient('findJobs', (it) => {
  it('goes through the states in order, and narrows by each part of a filter', async (f) => {
    const { queue } = f;
    assert.deepEqual(await queue.findJobs(), { jobs: [], cursor: null });
    await inEveryState(f, ['acme', 'acme 2']);
    await new Queue('other', { store: f.store }).add('acme', 'customer acme', { group: { id: 'acme' } });
    const ofOwner = (nth) => STATES.map((state) => `${state}:${nth}`);

    const all = await found(queue, {});
    assert.deepEqual(
      all.map((id) => id.split(':')[0]),
      STATES.flatMap((state) => [state, state]),
    );
    for (const limit of [1, 2, 3, 14]) assert.deepEqual(await found(queue, { limit }), all, `limit ${limit}`);
    assert.deepEqual(await found(queue, { text: '' }), all);
    for (const state of STATES) {
      assert.deepEqual((await found(queue, { states: [state] })).sort(), [`${state}:0`, `${state}:1`]);
    }
    assert.deepEqual(await found(queue, { name: 'acme' }), ofOwner(0));
    assert.deepEqual(await found(queue, { group: 'acme' }), ofOwner(0));
    assert.deepEqual(await found(queue, { text: 'acme 2' }), ofOwner(1));
    assert.deepEqual(await found(queue, { states: ['completed', 'waiting', 'completed'], name: 'acme' }), [
      'waiting:0',
      'completed:0',
    ]);
    for (const filter of [
      { name: 'ACME' },
      { name: 'acm%' },
      { group: 'acm_' },
      { name: 'acme', group: 'acme 2' },
    ]) {
      assert.deepEqual(await found(queue, filter), [], JSON.stringify(filter));
    }
  });

  it('gives whole jobs, that can be acted on', async (f) => {
    const { id } = await f.queue.add('job', { error: 'boom' });
    await runAll(f, 1, async (job) => {
      await job.log('trying');
      failAsTold(job);
    });
    const [job] = (await f.queue.findJobs({ text: 'boom' })).jobs;
    assert.deepEqual(job.toJSON(), (await f.queue.getJob(id)).toJSON());
    await job.retry();
    assert.equal(await f.stateOf(job), 'waiting');
  });

  it('lists waiting jobs oldest first, whether grouped, paused or urgent', async ({ queue, clockPasses }) => {
    await queue.pause({ jobName: 'held' });
    const added = [];
    for (const [name, opts] of [
      ['job', { priority: 5 }],
      ['held', {}],
      ['job', { group: { id: 'a' } }],
      ['job', { priority: 1 }],
      ['held', { priority: 9 }],
      ['job', {}],
    ]) {
      added.push(await queue.add(name, null, opts));
      await clockPasses(added.at(-1).createdAt);
    }
    for (const limit of [1, 4, 50])
      assert.deepEqual(await found(queue, { limit }), ids(added), `limit ${limit}`);
  });

  it('looks for text in the id, the data and the error, in any letter case', async (f) => {
    const { queue } = f;
    await queue.addBulk([withId('error', 0), withId('result', 1)]);
    await runAll(f, 2, async (job) => {
      await job.log('needle');
      if (job.id === 'error') throw new Error('First line\nNo NEEDLE for "Öl" in C:\\hay');
      return 'needle';
    });
    await queue.addBulk([
      withId('a-Needle-id'),
      withId('value', { deep: [{ text: 'haynEEdlehay' }] }),
      withId('key', { needle: 4711 }),
      withId('accents', 'ÉCOLE Привет 😀'),
      { name: 'needle', data: null, opts: { meta: { note: 'needle' } } },
    ]);
    for (const [text, expected] of [
      ['neeDLE', ['a-Needle-id', 'value', 'key', 'error']],
      ['"needle":4711', ['key']],
      ['école', ['accents']],
      ['пРИВЕТ 😀', ['accents']],
      ['"öl" in c:\\', ['error']],
      ['line\nno', ['error']],
    ]) {
      assert.deepEqual(await found(queue, { text }), expected, text);
    }
  });

  it('takes every character as itself', async ({ queue }) => {
    const texts = [
      'x%z',
      'x_z',
      'xyz',
      'x*z',
      'x?z',
      'x.z',
      'x[y]z',
      "x'z",
      'x"z',
      'x\\z',
      'x\\%z',
      'x\nz',
      'x\0z',
    ];
    texts.push("x' OR '1'='1", 'x$1z', 'x?1z', 'x:queue z', 'x^z', 'x(z', 'x z');
    await queue.addBulk(texts.map((text, nth) => withId(`data ${nth}`, { text })));
    const inIds = texts.filter((text) => !/[\0\n]/.test(text));
    await queue.addBulk(inIds.map((text) => withId(text)));
    for (const [nth, text] of texts.entries()) {
      const expected = [`data ${nth}`, ...(inIds.includes(text) ? [text] : [])];
      assert.deepEqual(await found(queue, { text }), expected, JSON.stringify(text));
    }
  });

  it('finds data however the JSON that added it was written', async (f) => {
    const { ok } = await overHttp(f);
    const data = String.raw`{ "customer": 4711, "city": "K\u00f6ln", "path": "a\/b" }`;
    const { id } = await ok('POST', `${Q}/jobs`, `{"name": "job", "data": ${data}}`);
    for (const text of ['"customer":4711', 'köln', 'a/b'])
      assert.deepEqual(await found(f.queue, { text }), [id], text);
  });

  it('finds what a job holds now', async ({ queue }) => {
    const [changed, removed] = await queue.addBulk([withId('changed', 'old'), withId('reused', 'old')]);
    await changed.updateData(`${'x'.repeat(10_000)} new`);
    await removed.remove();
    await queue.addBulk([withId('reused', 'new')]);
    assert.deepEqual(await found(queue, { text: 'old' }), []);
    assert.deepEqual(await found(queue, { text: 'new' }), ['changed', 'reused']);
  });

  it('bounds a time by the end of a finished job, and by the add of any other', async (f) => {
    const { queue, clockPasses } = f;
    const [finished, delayed] = await queue.addBulk([
      withId('finished'),
      { name: 'job', data: null, opts: { delay: HOUR } },
    ]);
    await clockPasses(delayed.createdAt);
    await runAll(f, 1, () => {});
    await delayed.promote();
    const { completedAt } = await f.stored(finished);

    for (const form of [(date) => date, Number, (date) => date.toISOString()]) {
      const [at, justAfter] = [form(completedAt), form(new Date(+completedAt + 1))];
      assert.deepEqual(await found(queue, { since: at }), ['finished']);
      assert.deepEqual(await found(queue, { until: at }), [delayed.id]);
      assert.deepEqual(await found(queue, { since: justAfter }), []);
      assert.deepEqual(await found(queue, { since: at, until: justAfter }), ['finished']);
    }
    assert.deepEqual(await found(queue, { since: delayed.createdAt, states: ['waiting'] }), [delayed.id]);
    assert.deepEqual(await found(queue, { until: delayed.createdAt }), []);
    assert.equal((await found(queue, { since: '1h' })).length, 2);
    assert.deepEqual(await found(queue, { until: '1h' }), []);
  });

  it('goes on from its cursor while the jobs around it come and go', async ({ queue }) => {
    const added = await queue.addBulk(numbered(12));
    const seen = [];
    let cursor;
    do {
      const page = await queue.findJobs({ states: ['waiting'], limit: 5, cursor });
      seen.push(...page.jobs);
      for (const job of page.jobs.slice(-3)) await job.remove();
      if (!cursor) added.push(await queue.add('late', null));
      cursor = page.cursor;
    } while (cursor !== null);
    assert.deepEqual(ids(seen).slice(0, 12), ids(added).slice(0, 12));
    assert.equal(new Set(ids(seen)).size, seen.length);
  });

  it('looks at a bounded number of jobs in a call, and misses none at the seams', async (f) => {
    const { queue } = f;
    const marked = [0, BOUND - 1, BOUND, BOUND + 1, 2 * BOUND + 9];
    const jobs = numbered(2 * BOUND + 10).map((job) =>
      marked.includes(job.data) ? withId(`${job.data}-marked`) : job,
    );
    await queue.addBulk(jobs);
    const expected = marked.map((nth) => `${nth}-marked`);

    for (const filter of [{ text: 'marked' }, { name: 'job' }]) {
      const pages = await pagesOf(queue, filter);
      assert.deepEqual(ids(pages.flat()), expected);
      if (filter.text) assert.ok(pages.length >= 3 && pages.length < 10, `${pages.length} pages`);
    }
    assert.equal((await queue.findJobs()).jobs.length, 50);
    assert.equal((await queue.findJobs({ limit: 1000 })).jobs.length, 1000);

    const { pages } = await overHttp(f);
    const counts = await pages(`${Q}/count?text=marked`);
    assert.deepEqual([sum(counts, 'count'), counts.length >= 3], [marked.length, true]);
    assert.equal(sum(await pages(`${Q}/count?state=waiting`), 'count'), jobs.length);
    assert.deepEqual(
      ids((await pages('/v1/jobs?id=-marked')).flatMap((page) => page.jobs)).sort(),
      expected.toSorted(),
    );
    assert.equal(await queue.removeJobs({ text: 'marked' }), marked.length);
    assert.equal(await queue.count('waiting'), jobs.length - marked.length);
  });

  it.inProcess(
    'looks at a bounded number of bytes in a call, and to the end of a large payload',
    async ({ queue }) => {
      const filler = '.'.repeat(1 << 20);
      // Small jobs come first, since they tempt a search to read many at once.
      await queue.addBulk(numbered(340));
      for (let nth = 0; nth < 80; nth++) await queue.add('large', filler);
      const last = await queue.add('large', `${filler}NEEDLE`);
      const pages = await pagesOf(queue, { text: 'needle' });
      assert.deepEqual(pages[0].length, 0);
      assert.deepEqual(ids(pages.flat()), [last.id]);
    },
  );
});

describe('findJobs, as time passes', () => {
  timed("reads a duration by the store's clock, and lists finished jobs newest first", async (f) => {
    const { clock, queue } = f;
    f.record();
    for (const id of ['3h', '2h', '1h']) {
      await queue.add('job', null, { jobId: id });
      await clock.advance('1h');
    }
    assert.deepEqual(await found(queue, { limit: 2 }), ['1h', '2h', '3h']);
    assert.deepEqual(await found(queue, { since: '2h' }), ['1h', '2h']);
    assert.deepEqual(await found(queue, { until: '2 hours' }), ['3h']);
    assert.deepEqual(await found(queue, { since: '150m', until: '90m' }), ['2h']);
    assert.deepEqual(await found(queue, { since: '2030-01-01T03:00:00+02:00' }), ['1h', '2h']);
  });
});
