import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { test } from 'node:test';
import { Queue } from '@conveyor/core';
import { fail, jobs, work } from '../support/events.mjs';
import { NO_JOBS } from '../support/harness.mjs';
import { asJson, assertRefusal, serve } from '../support/http.mjs';
import { collect, once, until } from '../support/signals.mjs';
import { eachDurableStore, eachStore, openAt } from '../support/stores.mjs';

const { version } = createRequire(import.meta.url)('@conveyor/core/package.json');
const MAIL = '/v1/queues/mail';

eachStore('queues over HTTP', ({ open, kind }) => {
  const setUp = async (t) => serve(t, { store: await open(t) });

  test('/v1/info describes the node', async (t) => {
    const { api } = await setUp(t);
    assert.deepEqual((await api.get('/v1/info')).body, {
      version,
      store: kind,
      readOnly: false,
      events: false,
      name: 'token 1',
      allow: ['add', 'read', 'payloads', 'work', 'change'],
      queues: null,
    });
  });

  test('queues are listed by name, with their counts', async (t) => {
    const { api, store, queue } = await setUp(t);
    assert.deepEqual((await api.get('/v1/queues')).body, { queues: [] });
    const [first] = await queue.addBulk(jobs(3));
    await first.cancel();
    await new Queue('audit', { store }).add('job', null, { delay: '1h' });
    const idle = { paused: false, pausedNames: [] };
    const { queues } = (await api.get('/v1/queues')).body;
    assert.deepEqual(queues, [
      { name: 'audit', ...idle, counts: { ...NO_JOBS, delayed: 1 }, totals: { completed: 0, failed: 0 } },
      {
        name: 'mail',
        ...idle,
        counts: { ...NO_JOBS, waiting: 2, failed: 1 },
        totals: { completed: 0, failed: 1 },
      },
    ]);
    assert.deepEqual((await api.get(MAIL)).body, queues[1]);
  });

  test('pause and resume, for a queue and for a job name', async (t) => {
    const { api, queue } = await setUp(t);
    async function after(action) {
      assert.equal((await api.post(`${MAIL}/${action}`)).status, 204);
      const { paused, pausedNames } = (await api.get(MAIL)).body;
      assert.equal(await queue.isPaused(), paused);
      return [paused, pausedNames];
    }
    assert.deepEqual(await after('pause?jobName=email%3Awelcome'), [false, ['email:welcome']]);
    assert.deepEqual(await after('pause'), [true, ['email:welcome']]);
    assert.deepEqual(await after('resume'), [false, ['email:welcome']]);
    assert.deepEqual(await after('resume?jobName=email%3Awelcome'), [false, []]);
  });

  test('a misspelt or empty jobName does not pause the whole queue', async (t) => {
    const { api, queue } = await setUp(t);
    assertRefusal(await api.post(`${MAIL}/pause?job_name=send`), 400, 'invalid_argument', /job_name/);
    assertRefusal(await api.post(`${MAIL}/pause?jobName=`), 400, 'invalid_argument', /job name/);
    assert.equal(await queue.isPaused(), false);
  });

  test('resuming wakes an idle worker', async (t) => {
    const { api, store, queue } = await setUp(t);
    await api.post(`${MAIL}/pause`);
    const job = await queue.add('job', null);
    work('mail', store, () => 'ran');
    await api.post(`${MAIL}/resume`);
    assert.equal(await job.waitUntilFinished(), 'ran');
  });

  test('retrying a queue leaves cancelled jobs alone', async (t) => {
    const { api, queue } = await setUp(t);
    const [cancelled, ...broken] = await queue.addBulk(jobs(3));
    await cancelled.cancel();
    for (const job of broken) await job.moveToFailed(new Error('no'));
    assert.deepEqual((await api.post(`${MAIL}/bulk/retry`)).body, { count: 2 });
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, waiting: 2, failed: 1 });
  });

  test('a change is refused if it has a parameter that it would ignore', async (t) => {
    const { api, queue } = await setUp(t);
    const job = await queue.add('job', null);
    await job.moveToFailed(new Error('no'));
    for (const route of [
      'drain',
      'bulk/promote',
      'obliterate',
      'jobs',
      ...['retry', 'cancel', 'promote'].map((verb) => `jobs/${job.id}/${verb}`),
    ]) {
      const answer = await api.post(`${MAIL}/${route}?state=completed`, { name: 'job' });
      assertRefusal(answer, 400, 'invalid_argument', /state/);
    }
    assert.deepEqual(await queue.getJobCounts(), { ...NO_JOBS, failed: 1 });
  });

  test('schedules are added, listed and removed', async (t) => {
    const { api, queue } = await setUp(t);
    const repeat = {
      cron: '0 9 29 2 *',
      tz: 'Europe/Paris',
      key: 'leap/day',
      startDate: '2020-01-01T00:00:00.000Z',
    };
    assert.equal((await api.post(`${MAIL}/jobs`, { name: 'leap', data: 1, opts: { repeat } })).status, 201);
    const { schedules } = (await api.get(`${MAIL}/schedules`)).body;
    assert.deepEqual(schedules, asJson(await queue.getSchedules()));
    assert.equal(schedules[0].key, 'leap/day');
    assert.equal((await api.delete(`${MAIL}/schedules/leap%2Fday`)).status, 204);
    assertRefusal(await api.delete(`${MAIL}/schedules/leap%2Fday`), 404, 'not_found', /leap\/day/);
    assert.equal(await queue.count('delayed'), 0);
  });
});

eachDurableStore('totals', ({ place }) => {
  test('count the jobs that ended on any node, with events off and jobs removed', async (t) => {
    const url = await place();
    const { api, store, queue } = await serve(t, { store: await openAt(t, url) });
    const remove = { removeOnComplete: true, removeOnFail: true };
    const local = work('mail', store, () => {});
    await Promise.all([once(local, 'completed'), queue.add('job', null)]);
    await local.close();
    const remote = work('mail', await openAt(t, url), (job) => job.data < 5 || fail('no'));
    await Promise.all([
      collect(remote, 'failed', 2),
      queue.addBulk(jobs(7).map((job) => ({ ...job, opts: remove }))),
    ]);
    const totals = async () => (await api.get(MAIL)).body.totals;
    await until(async () => (await totals()).failed >= 2);
    assert.deepEqual(await totals(), { completed: 6, failed: 2 });
  });
});
