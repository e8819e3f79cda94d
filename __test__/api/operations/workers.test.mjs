import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { describe, test } from 'node:test';
import { timed } from '../../support/control.mjs';
import { openQueue } from '../../support/durable.mjs';
import {
  assertBetween,
  assertFields,
  BOUNDED,
  CLOCK_SLACK,
  numbered,
  onEveryStore,
} from '../../support/harness.mjs';
import { asJson } from '../../support/http.mjs';
import { overHttp, Q } from '../../support/operations.mjs';
import { startNode } from '../../support/processes.mjs';
import { until } from '../../support/signals.mjs';
import { eachDurableStore } from '../../support/stores.mjs';
import { NEW_YEAR } from '../../support/workflows.mjs';

const { version } = JSON.parse(
  readFileSync(new URL(import.meta.resolve('@conveyor/core/package.json')), 'utf8'),
);

/** Resolves with the list once it has `count` workers. */
const listed = (store, count) =>
  until(async () => {
    const workers = await store.listWorkers();
    return workers.length === count && workers;
  });

onEveryStore('listWorkers', (it) => {
  it("follows this store's own workers as they change", async (f) => {
    const { store, queue, manual, work } = f;
    assert.deepEqual(await store.listWorkers(), []);
    await queue.addBulk(numbered(2));
    const { worker, next } = manual({ concurrency: 3 });
    const runs = [await next(), await next()];

    const [{ startedAt, seenAt, ...rest }] = await store.listWorkers();
    assert.deepEqual(rest, {
      id: runs[0].job.lockedBy,
      queueName: 'jobs',
      names: null,
      host: hostname(),
      pid: process.pid,
      version,
      concurrency: 3,
      active: 2,
      paused: false,
    });
    assertBetween(startedAt.getTime(), Date.now() - CLOCK_SLACK, seenAt.getTime());

    worker.concurrency = 7;
    for (const { resolve } of runs) resolve();
    await until(async () => (await store.listWorkers())[0].active === 0);
    const { workers } = await (await overHttp(f)).get('/v1/workers');
    assert.deepEqual(workers, [
      asJson({ ...rest, concurrency: 7, active: 0, startedAt, seenAt: workers[0].seenAt }),
    ]);

    work({ send() {}, bill() {} }, { queueName: 'mail' });
    await worker.close();
    const [{ queueName, names }] = await listed(store, 1);
    assert.deepEqual([queueName, names.toSorted()], ['mail', ['bill', 'send']]);
  });

  it('leaves out a worker that has not been started, and keeps one through obliterate', async (f) => {
    f.work(() => {}, { autoStart: false });
    const { worker } = f.manual();
    await listed(f.store, 1);
    await f.queue.obliterate();
    assert.equal((await f.store.listWorkers()).length, 1);
    await worker.close();
    assert.deepEqual(await f.store.listWorkers(), []);
  });
});

eachDurableStore('the workers of other processes', ({ place }) => {
  const hold = (_job, _signal, { told }) => told('finish');

  test('are listed from their start to their close, with what they run', BOUNDED, async (t) => {
    const url = await place();
    const [{ store, queue }, node] = await Promise.all([openQueue(t, url), startNode(t, url)]);
    // No renewal comes in time to tell of a change.
    await node.work(hold, { concurrency: 2, lockDuration: '1h' });
    const [worker] = await listed(store, 1);
    assertFields(worker, { pid: await node.run(() => process.pid), concurrency: 2, active: 0 });

    await queue.add('job', null);
    await until(async () => (await store.listWorkers())[0].active === 1);
    node.tell('finish');
    await node.run(({ worker }) => worker.close());
    assert.deepEqual(await store.listWorkers(), []);
  });

  test('stay while idle, and go after a SIGKILL, which leaves their queue unserved', BOUNDED, async (t) => {
    const url = await place();
    const [{ store, queue }, node] = await Promise.all([openQueue(t, url), startNode(t, url)]);
    const { get } = await overHttp({ t, store });
    const lockDuration = 900;
    await node.work(hold, { lockDuration });
    const [{ startedAt }] = await listed(store, 1);
    await until(async () => (await store.listWorkers())[0]?.seenAt - startedAt > lockDuration);

    await node.kill();
    await listed(store, 0);
    await queue.add('job', null);
    assertFields(await get(`${Q}/overview`), { workers: 0, unserved: true });
  });
});

describe('a worker, as time passes', () => {
  timed('is still listed after a week', async ({ clock, store, record }) => {
    record();
    await clock.settle();
    await clock.advance('1 week');
    const [{ startedAt }] = await store.listWorkers();
    assert.deepEqual(startedAt, NEW_YEAR);
  });
});
