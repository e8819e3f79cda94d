import assert from 'node:assert/strict';
import { describe } from 'node:test';
import { timed } from '../../support/control.mjs';
import { assertFields, onEveryStoreAndClient } from '../../support/harness.mjs';
import { asJson } from '../../support/http.mjs';
import { failAsTold, overHttp, Q, runAll, sum } from '../../support/operations.mjs';
import { NEW_YEAR, range } from '../../support/workflows.mjs';

const failing = (error, opts, name = 'job') => ({ name, data: { error }, opts });
const summary = (failures) => failures.map(({ error, count, retried }) => [error, count, retried]);

onEveryStoreAndClient('getFailures', (it) => {
  it('groups failed attempts by first line, with those that will be retried', async (f) => {
    const { queue } = f;
    assert.deepEqual(await queue.getFailures(), []);
    await (await queue.add('unwanted', null)).cancel();
    const [, , gone] = await queue.addBulk([
      failing('later', { attempts: 2, backoff: { type: 'fixed', delay: '1h' } }),
      failing('refused\nby host 1', { attempts: 3 }),
      failing('gone', { attempts: 2, removeOnFail: true }, 'cleanup'),
      failing('refused\r\nby host 2'),
      failing(undefined),
    ]);
    await runAll(f, 4, failAsTold);

    const failures = await queue.getFailures();
    assert.deepEqual(summary(failures), [
      ['refused', 4, 2],
      ['gone', 2, 1],
      ['later', 1, 1],
    ]);
    assertFields(failures[1], { jobId: gone.id, jobName: 'cleanup' });
    assert.ok(failures[1].lastAt instanceof Date && failures[1].lastAt >= gone.createdAt);
    const { get } = await overHttp(f);
    assert.deepEqual(await get(`${Q}/failures?since=1+day`), { failures: asJson(failures) });
  });

  it('keeps awkward messages, and cuts long ones between characters', async (f) => {
    const awkward = ['', `100% 'a' "b" \\ <i>`, 'nul \0 here', 'null', '__proto__'];
    await f.queue.addBulk([...awkward, `x${'😀'.repeat(500)}`, 'lone \ud800'].map((error) => failing(error)));
    await runAll(f, awkward.length + 2, failAsTold);
    const errors = (await f.queue.getFailures()).map(({ error }) => error);
    assert.equal(errors.length, awkward.length + 2);
    for (const error of awkward.slice(1)) assert.ok(errors.includes(error), JSON.stringify([error, errors]));
    assert.match(
      errors.find((error) => error.startsWith('x')),
      /^x(😀){48,49}…?$/u,
    );
  });
});

describe('getFailures, as time passes', () => {
  timed('looks back an hour unless told, and two days at most', async ({ clock, queue, record }) => {
    record({}, failAsTold);
    await queue.addBulk([failing('old'), failing('both', {}, 'earlier')]);
    await clock.advance('2h');
    const [latest] = await queue.addBulk([failing('both', {}, 'latest')]);
    await clock.advance('30m');

    assert.deepEqual(summary(await queue.getFailures()), [['both', 1, 0]]);
    assert.deepEqual(await queue.getFailures({ since: '10m' }), []);
    const [both, old] = await queue.getFailures({ since: NEW_YEAR });
    assertFields(both, { count: 2, jobId: latest.id, jobName: 'latest', lastAt: latest.createdAt });
    assertFields(old, { error: 'old', lastAt: NEW_YEAR });
    await clock.advance('47h');
    assert.deepEqual(summary(await queue.getFailures({ since: '1 week' })), [['both', 1, 0]]);
  });

  timed('counts the errors past twenty in a minute together', async ({ clock, queue, record }) => {
    record({}, failAsTold);
    // Each read writes a batch, so the bound must also hold where batches are merged.
    for (const batch of ['a', 'b']) {
      await queue.addBulk(range(15).map((nth) => failing(`order ${batch}${nth} is missing`)));
      await clock.settle();
      await queue.getFailures();
    }
    const failures = await queue.getFailures();
    assert.deepEqual([failures.length, sum(failures, 'count')], [21, 30]);
    assert.equal(failures.find(({ error }) => error === null).count, 10);
  });

  timed('counts timeouts and expiries', async ({ clock, queue, work }) => {
    work(() => new Promise(() => {}), { cancelTimeout: 0 });
    await queue.add('slow', null, { timeout: '1m' });
    await queue.add('stale', null, { delay: '5m', expiresIn: '2m' });
    await clock.advance('10m', { patience: '20ms' });
    const errors = (await queue.getFailures()).map(({ error }) => error);
    assert.deepEqual(errors.sort(), ['Job expired', 'Job timed out after 60000ms']);
  });
});
