import assert from 'node:assert/strict';
import { test } from 'node:test';
import { run, served } from '../support/cli.mjs';
import { assertRefusal, serve } from '../support/http.mjs';

const JOBS = '/v1/queues/mail/jobs';
const at = (id) => ({ queueName: 'mail', id });

test('a job is added with dependencies, and its graph is read from either side', async (t) => {
  const { api } = await serve(t);
  const add = (jobId, opts) => api.post(JOBS, { name: 'job', data: 'secret', opts: { jobId, ...opts } });
  await add('source');
  await add('left', { dependsOn: [at('source')] });
  await add('right', { dependsOn: [at('source')] });
  await add('merge', { dependsOn: [at('left'), at('right')] });
  await add('helper', { parent: at('merge') });
  assertRefusal(await add('lost', { dependsOn: [at('none')] }), 404, 'job_not_found');

  async function linksOf(id) {
    const { jobs, links, partial } = (await api.get(`${JOBS}/${id}/graph`)).body;
    assert.deepEqual([jobs[0].id, jobs[0].data, partial], [id, null, false]);
    return links.map(({ from, to, kind }) => `${jobs[from].id} ${kind} ${jobs[to].id}`).sort();
  }
  const diamond = [
    'left dependency merge',
    'right dependency merge',
    'source dependency left',
    'source dependency right',
  ];
  assert.deepEqual(await linksOf('source'), diamond);
  assert.deepEqual(await linksOf('merge'), ['helper child merge', ...diamond]);
});

test('the graph of a job with many dependants is cut short', async (t) => {
  const { api, queue } = await serve(t);
  const dependsOn = [await queue.add('source', 1, { jobId: 'source' })];
  await queue.addBulk(Array(100).fill({ name: 'job', data: 1, opts: { dependsOn } }));
  const { jobs, partial } = (await api.get(`${JOBS}/source/graph`)).body;
  assert.deepEqual([jobs.length, partial], [13, true]);
});

test('flows are added in bulk, a child is detached, and a leased job waits for its children', async (t) => {
  const { api, target } = await served(t);
  const child = (jobId) => ({ queueName: 'parts', name: 'child', opts: { jobId } });
  const root = (jobId, children) => ({ queueName: 'mail', name: 'root', opts: { jobId }, children });
  const flows = [root('one', [child('a')]), root('one', [child('b')]), root('two', [child('c')])];
  const added = (await api.post('/v1/flows/bulk', { flows })).body.flows;
  assert.deepEqual(
    added.map((flow) => flow.deduplicated),
    [[false, false], [true], [false, false]],
  );
  assert.deepEqual((await api.post('/v1/flows/bulk', { flows: [] })).body, { flows: [] });

  assert.equal((await run(t, ['jobs', 'detach', 'parts', 'a', ...target])).code, 0);
  assert.equal((await api.post('/v1/queues/mail/leases', {})).body.leases[0].job.id, 'one');
  await api.post('/v1/queues/parts/jobs', { name: 'child', opts: { parent: at('one') } });
  assert.equal((await api.post(`${JOBS}/one/wait-for-children`)).body.state, 'waiting-children');
});
