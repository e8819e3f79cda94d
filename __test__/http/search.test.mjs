import assert from 'node:assert/strict';
import { Queue } from '@conveyor/core';
import { inGroup } from '../support/control.mjs';
import {
  assertBetween,
  assertFields,
  CLOCK_SLACK,
  HOUR,
  numbered,
  onEveryStore,
  QUEUE,
} from '../support/harness.mjs';
import { asJson, assertRefusal } from '../support/http.mjs';
import { found, ids, inEveryState, overHttp, Q, STATES, sum } from '../support/operations.mjs';

const jobPath = ({ id, queueName }) => `/v1/queues/${queueName}/jobs/${encodeURIComponent(id)}`;

onEveryStore('operations over HTTP', (it) => {
  it('search, count and the bulk actions share one filter', async (f) => {
    const OWNER = 'a&b=c+d %é';
    await inEveryState(f, [OWNER, 'other']);
    const { ok, get, pages } = await overHttp(f);
    for (const key of ['name', 'group', 'text']) {
      const filter = new URLSearchParams({ [key]: OWNER, since: '1h', until: Date.now() + HOUR });
      const jobs = (await pages(`${Q}/search?${filter}&limit=3`)).flatMap((page) => page.jobs);
      assert.deepEqual(
        ids(jobs),
        STATES.map((state) => `${state}:0`),
      );
      assert.deepEqual(jobs.at(-1), asJson(await f.queue.getJob('completed:0')));
      assert.equal(sum(await pages(`${Q}/count?${filter}&state=failed&state=delayed`), 'count'), 2);
    }
    const outline = await get(`${Q}/search?state=failed&text=customer+other&payloads=false`);
    assertFields(outline.jobs[0], { id: 'failed:1', failedReason: 'boom', data: null });
    assert.deepEqual(await get('/v1/queues/unknown/search'), { jobs: [], nextCursor: null });

    const mine = new URLSearchParams({ name: OWNER });
    assert.deepEqual(await ok('POST', `${Q}/bulk/retry?${mine}`), { count: 1 });
    assert.deepEqual(await ok('POST', `${Q}/bulk/cancel?${mine}&state=waiting&limit=1`), { count: 1 });
    assert.deepEqual(await ok('POST', `${Q}/bulk/remove?${mine}&until=1h`), { count: 0 });
    assert.deepEqual(await ok('POST', `${Q}/bulk/remove?${mine}`), { count: STATES.length });
    assert.deepEqual(
      await found(f.queue, {}),
      STATES.map((state) => `${state}:1`),
    );
  });

  it('an id, or else the start or the end of one, is found in any queue', async (f) => {
    const add = (name, jobId) => new Queue(name, { store: f.store }).add('job', 'secret', { jobId });
    await Promise.all([
      add('a', 'order-7'),
      add('b', 'order-7'),
      add('b', 'old-order-7'),
      add('c', 'order-70'),
    ]);
    await (await add('c', '100%_7')).cancel();
    await (await add('c', 'removed-7')).remove();
    const { pages } = await overHttp(f);
    async function located(id) {
      const jobs = (await pages(`/v1/jobs?${new URLSearchParams({ id })}`)).flatMap((page) => page.jobs);
      assert.doesNotMatch(JSON.stringify(jobs), /secret/);
      return jobs.map((job) => `${job.queueName}/${job.id}`).sort();
    }
    assert.deepEqual(await located('order-7'), ['a/order-7', 'b/order-7']);
    assert.deepEqual(await located('-7'), ['a/order-7', 'b/old-order-7', 'b/order-7']);
    assert.deepEqual(await located('%_7'), ['c/100%_7']);
    assert.deepEqual(await located('ORDER'), ['a/order-7', 'b/order-7', 'c/order-70']);
    for (const id of ['rde', 'removed-7', '%']) assert.deepEqual(await located(id), [], id);
  });

  it('an action that was meant for another state changes nothing', async (f) => {
    await inEveryState(f);
    const { api, ok } = await overHttp(f);
    const path = (state) => jobPath({ id: `${state}:0`, queueName: QUEUE });
    const snapshot = async () =>
      (await f.queue.findJobs()).jobs.map((job) => ({ ...job.toJSON(), lockUntil: null }));
    const before = await snapshot();
    for (const [method, state, rest] of [
      ['POST', 'completed', '/cancel?ifState=active&ifState=waiting'],
      ['POST', 'active', '/cancel?ifState=waiting'],
      ['POST', 'completed', '/retry?ifState=failed'],
      ['POST', 'cancelled', '/retry?ifState=failed&fromStart=true'],
      ['POST', 'failed', '/retry?ifState=cancelled'],
      ['POST', 'delayed', '/promote?ifState=waiting'],
      ['DELETE', 'active', '?ifState=waiting'],
      ['PUT', 'active', '/data?ifState=waiting'],
      ['PUT', 'completed', '/data'],
    ]) {
      const answer = await api.call(method, path(state) + rest, method === 'PUT' ? { body: {} } : {});
      assertRefusal(
        answer,
        409,
        'invalid_job_state',
        state === 'cancelled' ? /cancelled|failed/ : new RegExp(state),
      );
    }
    assertRefusal(await api.post(`${Q}/jobs/unknown/cancel?ifState=waiting`), 404, 'job_not_found');
    assert.deepEqual(await snapshot(), before);

    for (const [state, rest, expected] of [
      ['cancelled', '/retry?ifState=cancelled', 'waiting'],
      ['failed', '/retry?ifState=completed&ifState=failed', 'waiting'],
      ['delayed', '/promote?ifState=delayed', 'waiting'],
      ['waiting', '/cancel?ifState=waiting', 'failed'],
    ]) {
      assert.equal((await ok('POST', path(state) + rest)).state, expected);
    }
    await ok('DELETE', `${path('completed')}?ifState=completed`);
    assert.equal(await f.queue.getJob('completed:0'), null);
  });

  it("a job's data is replaced by any JSON, to the digit", async (f) => {
    const job = await f.queue.add('job', { old: true });
    const { api, ok } = await overHttp(f);
    const path = `${jobPath(job)}/data?ifState=waiting`;
    for (const data of [{ to: 'é \0' }, 'text', null, [0]]) {
      assert.deepEqual((await ok('PUT', path, JSON.stringify(data))).data, data);
      assert.deepEqual((await f.stored(job)).data, data);
    }
    await ok('PUT', path, '{\n  "id": 9007199254740993\n}\n');
    for (const body of ['{', '', '1 2'])
      assertRefusal(await api.call('PUT', path, { body }), 400, 'invalid_argument');
    assert.deepEqual(await found(f.queue, { text: '9007199254740993' }), [job.id]);
    assert.deepEqual(Object.keys((await f.manual().next()).job.data), ['id']);
  });

  it("a queue's groups are listed by id, with their counts and pauses", async (f) => {
    const { queue } = f;
    await queue.add('job', null, inGroup('running'));
    await queue.add('job', null, inGroup('both'));
    const { next } = f.manual({ concurrency: 2 });
    await Promise.all([next(), next()]);
    await queue.addBulk([...numbered(2, inGroup('both')), ...numbered(3, inGroup('held')), ...numbered(1)]);
    await queue.add('job', null, inGroup('later', { delay: HOUR }));
    await (await queue.add('job', null, inGroup('over'))).cancel();
    await queue.pause({ jobName: 'parked' });
    await queue.add('parked', null, inGroup('é & %'));
    await queue.pause({ group: 'held' });
    await queue.pause({ group: 'empty', for: '1h' });

    const { pages } = await overHttp(f);
    for (const limit of [1, 2, 50]) {
      const groups = (await pages(`${Q}/groups?limit=${limit}`)).flatMap((page) => page.groups);
      const { pausedUntil } = groups[1];
      assertBetween(Date.parse(pausedUntil) - Date.now(), HOUR - CLOCK_SLACK, HOUR + CLOCK_SLACK);
      const IDLE = { waiting: 0, active: 0, paused: false, pausedUntil: null, settings: {} };
      assert.deepEqual(groups, [
        { ...IDLE, id: 'both', waiting: 2, active: 1 },
        { ...IDLE, id: 'empty', paused: true, pausedUntil },
        { ...IDLE, id: 'held', waiting: 3, paused: true },
        { ...IDLE, id: 'running', active: 1 },
        { ...IDLE, id: 'é & %', waiting: 1 },
      ]);
    }
  });

  it('a schedule is run now, and keeps its ticks', async (f) => {
    const { queue } = f;
    const opts = { attempts: 3, delay: HOUR, repeat: { key: 'a/b', limit: 1 } };
    const pending = await queue.cron('0 0 1 1 *', 'digest', { to: 'all' }, opts);
    const before = await queue.getSchedules();
    const { api } = await overHttp(f);
    const answers = [await api.post(`${Q}/schedules/a%2Fb/run`), await api.post(`${Q}/schedules/a%2Fb/run`)];
    for (const { status, body } of answers) {
      assert.deepEqual([status, body.opts.attempts], [201, 3]);
      assertFields(body, { name: 'digest', data: { to: 'all' }, state: 'waiting' });
    }
    assert.deepEqual(await f.runOrder(2), ['digest', 'digest']);
    assert.deepEqual(await queue.getSchedules(), before);
    assert.deepEqual(await found(queue, { states: ['delayed', 'waiting'] }), [pending.id]);
    assertRefusal(await api.post(`${Q}/schedules/unknown/run`), 404, 'not_found', /unknown/);
  });

  it("a flow's failed children are listed, and a child's parent is its true one", async (f) => {
    const children = numbered(30).map((job) => ({ ...job, queueName: 'parts' }));
    const opts = { jobId: 'whole', failParentOnChildFailure: 'ignore' };
    const flow = await f.flows.add({ name: 'whole', queueName: QUEUE, data: 'secret', opts, children });
    const parts = flow.children.map(({ job }) => job);
    for (const nth of [3, 17, 29]) await parts[nth].moveToFailed(new Error('boom'));
    await parts[3].remove();

    const { get } = await overHttp(f);
    const failed = await get(`${jobPath(flow.job)}/children?failed=true&limit=1&offset=1`);
    assert.deepEqual([ids(failed.jobs), failed.total], [[parts[29].id], 2]);
    assertFields((await get(`${jobPath(parts[0])}/parent`)).parent, {
      id: 'whole',
      name: 'whole',
      data: null,
    });
    assert.deepEqual(await get(`${jobPath(flow.job)}/parent`), { parent: null });
    await flow.job.remove();
    await f.queue.add('stranger', null, { jobId: 'whole' });
    assert.deepEqual(await get(`${jobPath(parts[0])}/parent`), { parent: null });
  });
});
