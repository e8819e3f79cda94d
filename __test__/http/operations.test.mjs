// HTTP and JavaScript offer the same operations, with the same answers and the same effects.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, Queue, serveAdmin, TestClock, Worker } from '@conveyor/core';
import { aborted, deferred } from '../support/signals.mjs';
import { eachStore, openAt } from '../support/stores.mjs';

const START = new Date('2030-01-01');
const LATER = new Date('2030-01-02');
const STATES = ['waiting', 'waiting-children', 'delayed', 'active', 'completed', 'failed'];
/** Generated ids of jobs and workers, the holders and tokens of leases, and the position in a cursor. */
const VARYING =
  /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|worker-[\da-f]{16}|lease-[\da-f]{24}|([\da-f]+-){3}[\da-f]{32}|\b\d{19}\b/g;

const expand = (path) => path.replace(/^J/, 'Q/jobs').replace(/^Q/, '/v1/queues/mail');
const node = (name, jobId, rest) => ({ queueName: 'mail', name, data: { jobId }, opts: { jobId }, ...rest });

/** Serves a memory store. `http('POST Q/pause', body?)` sends a body that is text as it is. */
async function serve(t) {
  const clock = new TestClock(START);
  const store = await openAt(t, 'memory:', { clock, logger: {} });
  const admin = await serveAdmin(store, { listen: '127.0.0.1:0', allowUnauthenticated: true });
  t.after(() => admin.close());
  async function http(route, content) {
    const [method, path] = route.split(' ');
    const body = typeof content === 'string' ? content : JSON.stringify(content);
    const response = await fetch(admin.url + expand(path), { method, body });
    const text = await response.text();
    const isJson = response.headers.get('content-type')?.startsWith('application/json');
    return { status: response.status, text, body: isJson ? JSON.parse(text) : text || undefined };
  }
  return { clock, store, http, queue: new Queue('mail', { store }), flows: new FlowProducer({ store }) };
}

/** A store with something of everything. `jobs` has its jobs by id. No worker takes a job named `send`. */
async function populated(t, { hasActiveJob, hasLease, hasAudit } = {}) {
  const served = await serve(t);
  const { clock, store, queue, flows } = served;
  await queue.configure({ eventLog: { count: 100 } });
  const started = deferred();
  const handlers = {
    sum: (job) => job.step('add', () => 3),
    ask: (job) => job.waitFor('answer'),
    fail: () => Promise.reject(Object.assign(new Error('No route'), { stack: 'at the gate' })),
    hold(_job, signal) {
      started.resolve();
      return aborted(signal);
    },
  };
  new Worker('mail', handlers, { store });
  const add = (name, jobId, opts) => queue.add(name, { jobId }, { jobId, ...opts });
  const children = [node('sum', 'done'), node('send', 'child')];
  await flows.add(node('send', 'parent', { children }));
  await add('ask', 'asking');
  await add('fail', 'broken');
  // The order of a listing must not depend on how soon the worker gets to these.
  await clock.settle();
  await (await add('send', 'ready', { group: { id: 'acme' } })).log('first');
  await add('send', 'other', { group: { id: 'zeta' }, deduplication: { key: 'once' } });
  await add('send', 'late', { delay: '1h' });
  await queue.cron('0 9 * * *', 'send', 'news', { repeat: { key: 'daily' } });
  await queue.cron('0 9 * * *', 'send', 'old news', { repeat: { key: 'halted' } });
  await queue.pauseSchedule('halted');
  await queue.configureGroup('zeta', { weight: 2 });
  await queue.pause({ group: 'acme', for: '1h' });
  await queue.configure({ retention: { failed: { count: 50 } } });
  await store.configure({ retention: { completed: { count: 70 } } });
  await new Queue('post', { store }).add('send', null, { jobId: 'all-ready' });
  const [lease] = hasLease ? await queue.claim({ lockDuration: '1h' }) : [];
  if (hasAudit) await served.http('POST Q/resume');
  await clock.advance('2m');
  if (hasActiveJob) await Promise.all([add('hold', 'running'), started.promise]);

  const listJobs = async (queue) => (await Promise.all(STATES.map((state) => queue.getJobs(state)))).flat();
  async function state() {
    // A handler that is still running would hold the clock up.
    if (!hasActiveJob) await clock.settle();
    const queues = (await store.listQueues()).map((name) => new Queue(name, { store }));
    const read = (queue) => [
      listJobs(queue),
      queue.getSchedules(),
      queue.getPauses(),
      queue.getSettings(),
      queue.getGroups(),
    ];
    return comparable(await Promise.all([store.getSettings(), ...queues.flatMap(read)]));
  }
  return {
    ...served,
    state,
    lease,
    jobs: Object.fromEntries((await listJobs(queue)).map((job) => [job.id, job])),
  };
}

const omitHttpOnly = (key, value) =>
  ['hasSteps', 'stepsToUndo', 'undoing'].includes(key) ? undefined : value;
/** A value as JSON has it, without what varies between twin stores. */
const comparable = (value) =>
  JSON.parse(JSON.stringify(value ?? null, omitHttpOnly).replace(VARYING, 'varies'));

const outline = (job) => ({ ...job.toJSON(), data: null, childrenIds: [] });
const page = ({ nextCursor, ...rest }) => ({ ...rest, cursor: nextCursor });
const added = (jobs) => ({ jobs: jobs.map(outline), deduplicated: jobs.map((job) => job.deduplicated) });
/** The lines that do not depend on real time. */
const jobGauges = (text) => text.match(/^conveyor_jobs.*/gm).sort();

/** `pick` is the key of the HTTP answer that JavaScript gives, or a function that takes it out. */
const row = (route, js, pick = (answer) => answer) => ({
  route: [route].flat()[0],
  body: [route].flat()[1],
  js,
  pick: typeof pick === 'string' ? (answer) => answer[pick] : pick,
});
/** HTTP answers with the changed job, and JavaScript changes the job object. */
const edit = (route, id, change) => ({
  ...row(route, ({ jobs }) => change(jobs[id]).then(() => jobs[id])),
  hasActiveJob: id === 'running',
});

/** `TOKEN` in the route stands for the token of `lease`. */
const leased = (route, js, pick) => ({
  ...row(`${[route].flat()[0]}`.replace(' ', ' /v1/leases/TOKEN'), js, pick),
  body: [route].flat()[1],
  hasLease: true,
});
const shown = ({ token, until, job }) => ({ token, until, job });

const NEW = { name: 'send', data: { to: 'ann' }, opts: { jobId: 'new', priority: 2, delay: '5m' } };
const BULK = [NEW, { name: 'send', data: 1, opts: { jobId: 'late' } }];
const FLOW = node('send', 'root', { children: [node('send', 'leaf', { queueName: 'post' })] });
const CLAIM = { max: 5, names: ['send'], worker: 'snake' };
const uncursored = ({ cursor: _, ...event }) => event;
const lastEventOf = async ({ http }) => {
  const event = (await http('GET Q/event-log?after=oldest')).body.events.at(-1);
  assert.equal(event.event_type, 'published');
  return uncursored(event);
};
const KEEP = { retention: { completed: { age: '1h' } } };

// biome-ignore format: one line for each operation
const OPERATIONS = {
  AddJob: row(['POST Q/jobs', NEW], ({ queue }) => queue.add(NEW.name, NEW.data, NEW.opts)),
  AddJobs: row(['POST Q/bulk/add', { jobs: BULK }], ({ queue }) => queue.addBulk(BULK).then(added)),
  AddFlow: row(['POST /v1/flows', FLOW], ({ flows }) => flows.add(FLOW).then(({ job, children }) => added([job, children[0].job]))),
  AddFlows: row(['POST /v1/flows/bulk', { flows: [FLOW] }], ({ flows }) => flows.addBulk([FLOW]).then(([{ job, children }]) => [added([job, children[0].job])]), 'flows'),
  SendMessage: row(['POST J/asking/messages', { name: 'answer', value: 42 }], ({ jobs }) => jobs.asking.send('answer', 42)),

  GetJob: row('GET J/broken', ({ queue }) => queue.getJob('broken')),
  ListJobs: row('GET Q/jobs?state=waiting&start=1&end=2', ({ queue }) => queue.getJobs('waiting', 1, 2), 'jobs'),
  PeekJobs: row('GET Q/peek?reverse=true&limit=2', ({ queue }) => queue.peek({ reverse: true, limit: 2 })),
  GetParent: row('GET J/child/parent?payloads=true', ({ jobs }) => jobs.child.getParent(), 'parent'),
  ListChildren: row('GET J/parent/children?limit=1&offset=1', ({ jobs }) => jobs.parent.getChildren({ limit: 1, offset: 1 })),
  ListDependencies: row('GET J/parent/dependencies', ({ jobs }) => jobs.parent.getDependencies(), 'jobs'),
  GetChildrenValues: row('GET J/parent/children/values', ({ jobs }) => jobs.parent.getChildrenValues(), 'values'),
  // Only HTTP gives a whole graph.
  GetGraph: row('GET J/parent/graph', async ({ jobs }) => ['parent', ...(await jobs.parent.getDependencies()).map((job) => job.id)], ({ jobs }) => jobs.map((job) => job.id)),
  ListSteps: row('GET J/asking/steps', ({ jobs }) => jobs.asking.getSteps(), 'steps'),

  CancelJob: edit('POST J/ready/cancel', 'ready', (job) => job.cancel()),
  RetryJob: edit('POST J/broken/retry?fromStart=true', 'broken', (job) => job.retry({ fromStart: true })),
  PromoteJob: edit('POST J/late/promote', 'late', (job) => job.promote()),
  RemoveJob: row('DELETE J/ready', ({ jobs }) => jobs.ready.remove()),
  UpdateData: edit(['PUT J/ready/data', { to: 'bo' }], 'ready', (job) => job.updateData({ to: 'bo' })),
  ChangePriority: edit(['PUT J/ready/priority', { priority: 7 }], 'ready', (job) => job.changePriority(7)),
  UpdateOptions: edit(['PATCH J/ready/options', { attempts: 4 }], 'ready', (job) => job.updateOptions({ attempts: 4 })),
  ChangeDelay: edit(['PUT J/late/delay', { delay: '3h' }], 'late', (job) => job.changeDelay('3h')),
  UpdateProgress: row(['PUT J/ready/progress', { progress: 40, message: 'so far', details: [1] }], ({ jobs }) => jobs.ready.updateProgress(40, 'so far', [1])),
  AddLog: row(['POST J/ready/logs', { line: 'second' }], ({ jobs }) => jobs.ready.log('second')),
  ClearLogs: row('DELETE J/ready/logs', ({ jobs }) => jobs.ready.clearLogs()),
  PostponeJob: edit(['POST J/running/postpone', { duration: '5m' }], 'running', (job) => job.postpone('5m')),
  ReleaseJob: { ...edit('POST J/other/release', 'other', (job) => job.release()), hasLease: true },
  MoveToDelayed: edit(['POST J/running/move-to-delayed', { timestamp: LATER }], 'running', (job) => job.moveToDelayed(LATER)),
  WaitForChildren: { ...edit('POST J/other/wait-for-children', 'other', (job) => job.waitForChildren()), hasLease: true },
  DetachJob: edit('POST J/child/detach', 'child', (job) => job.detach()),
  DiscardJob: edit('POST J/running/discard', 'running', (job) => job.discard()),
  MoveToFailed: edit(['POST J/ready/move-to-failed', { message: 'No', stack: 'here' }], 'ready', (job) => job.moveToFailed(Object.assign(new Error('No'), { stack: 'here' }))),

  FindJobs: row('GET Q/search?name=send&limit=2', ({ queue }) => queue.findJobs({ name: 'send', limit: 2 }), page),
  CountJobs: row('GET Q/count?state=waiting&state=failed', ({ queue }) => queue.countJobs({ states: ['waiting', 'failed'] }), page),
  LocateJobs: row('GET /v1/jobs?id=eady', ({ store }) => store.locateJobs('eady'), page),

  RetryJobs: row('POST Q/bulk/retry?text=route', ({ queue }) => queue.retryJobs({ text: 'route' }), 'count'),
  CancelJobs: row('POST Q/bulk/cancel?group=acme', ({ queue }) => queue.cancelJobs({ group: 'acme' }), 'count'),
  RemoveJobs: row('POST Q/bulk/remove?state=waiting&limit=2', ({ queue }) => queue.removeJobs({ states: ['waiting'], limit: 2 }), 'count'),
  EraseJobs: row(['POST /v1/erase', { group: 'acme' }], ({ store }) => store.erase({ group: 'acme' }), 'count'),
  PromoteJobs: row('POST Q/bulk/promote', ({ queue }) => queue.promoteJobs(), 'count'),
  // Only HTTP tells how many jobs were drained.
  DrainQueue: row('POST Q/drain', ({ queue }) => queue.drain(), ({ count }) => assert.equal(count, 6)),
  CleanQueue: row('POST Q/clean?state=failed&olderThan=1m', ({ queue }) => queue.clean('failed', '1m'), 'count'),
  ObliterateQueue: { ...row('POST Q/obliterate?force=true', ({ queue }) => queue.obliterate({ force: true })), hasActiveJob: true },

  ListQueues: row('GET /v1/queues', ({ store }) => store.getQueues(), 'queues'),
  ListQueueNames: row('GET /v1/queue-names', ({ store }) => store.listQueues(), 'names'),
  GetQueue: row('GET Q', ({ queue }) => queue.getInfo()),
  GetJobCounts: row('GET Q/counts', ({ queue }) => queue.getJobCounts()),
  CountInState: row('GET Q/counts/waiting', ({ queue }) => queue.count('waiting'), 'count'),
  ListSchedules: row('GET Q/schedules', ({ queue }) => queue.getSchedules(), 'schedules'),
  RunSchedule: row('POST Q/schedules/daily/run', ({ queue }) => queue.runSchedule('daily')),
  RemoveSchedule: row('DELETE Q/schedules/daily', async ({ queue }) => assert.ok(await queue.removeSchedule('daily'))),
  PauseSchedule: row('POST Q/schedules/daily/pause', async ({ queue }) => assert.ok(await queue.pauseSchedule('daily'))),
  ResumeSchedule: row('POST Q/schedules/halted/resume', async ({ queue }) => assert.ok(await queue.resumeSchedule('halted'))),
  GetKeyHolder: row('GET Q/keys/once', ({ queue }) => queue.getKeyHolder('once'), 'id'),
  GetLimiterUse: row('GET Q/limiter', ({ queue }) => queue.getLimiterUse()),
  TakeNumbers: { ...row('POST Q/numbers?count=3', async ({ queue }) => (await queue.takeNumbers(3)) === 1, ({ first }) => first === 1), isUnseen: true },
  PublishEvent: { ...row(['POST Q/event-log', { name: 'note', data: 1 }], ({ queue }) => queue.publishEvent('note', 1)), isInLog: true },
  // A job does not show whether it still holds its key, so the answer is all there is to compare.
  ReleaseKey: { ...row('DELETE Q/keys/once', ({ queue }) => queue.releaseKey('once'), 'released'), isUnseen: true },

  ReadEvents: row('GET Q/event-log?after=oldest', async ({ queue }) => uncursored((await queue.readEvents({ after: 'oldest' }).next()).value), ({ events }) => uncursored(events[0])),

  ClaimJobs: row(['POST Q/leases', CLAIM], async ({ queue }) => (await queue.claim(CLAIM)).map(shown), 'leases'),
  GetLease: leased('GET ', ({ queue, lease }) => queue.lease(lease.token).then(shown)),
  RenewLease: leased('POST /renew', async ({ lease }) => ({ ...(await lease.renew()), until: lease.until })),
  CompleteLease: leased(['POST /complete', { result: 42 }], ({ lease }) => lease.complete(42)),
  CompleteLeases: { ...row(['POST /v1/leases/complete', '{"leases": [{"token": "TOKEN", "result": 42}]}'], ({ lease }) => lease.complete(42).then(() => []), 'lost'), hasLease: true },
  FailLease: leased(['POST /fail', { message: 'No', stack: 'here' }], ({ lease }) => lease.fail({ message: 'No', stack: 'here' })),
  ReleaseLease: leased('POST /release', ({ lease }) => lease.release()),

  PauseQueue: row('POST Q/pause?jobName=send&for=5m', ({ queue }) => queue.pause({ jobName: 'send', for: '5m' })),
  ResumeQueue: row('POST Q/resume?group=acme', ({ queue }) => queue.resume({ group: 'acme' })),
  IsPaused: row('GET Q/paused?group=acme', ({ queue }) => queue.isPaused({ group: 'acme' }), 'paused'),
  ListPauses: row('GET Q/pauses', ({ queue }) => queue.getPauses(), 'pauses'),
  GetSettings: row('GET Q/settings', ({ queue }) => queue.getSettings()),
  ConfigureQueue: row(['PATCH Q/settings', KEEP], ({ queue }) => queue.configure(KEEP)),
  GetGroupSettings: row('GET Q/groups/zeta/settings', ({ queue }) => queue.getGroupSettings('zeta')),
  ConfigureGroup: row(['PATCH Q/groups/acme/settings', { weight: 3 }], ({ queue }) => queue.configureGroup('acme', { weight: 3 })),
  GetStoreSettings: row('GET /v1/settings', ({ store }) => store.getSettings()),
  ConfigureStore: row(['PATCH /v1/settings', KEEP], ({ store }) => store.configure(KEEP)),

  ListOverviews: row('GET /v1/overview', ({ store }) => store.getOverview()),
  GetOverview: row('GET Q/overview', ({ queue }) => queue.getOverview()),
  GetOldestWaitingAge: row('GET Q/oldest-waiting-age', ({ queue }) => queue.getOldestWaitingAge(), 'ms'),
  GetHistory: row('GET Q/history?since=5m&step=1m', ({ queue }) => queue.getHistory({ since: '5m', step: '1m' }), 'steps'),
  ListFailures: row('GET Q/failures?since=5m', ({ queue }) => queue.getFailures({ since: '5m' }), 'failures'),
  ListGroups: row('GET Q/groups?limit=1', ({ queue }) => queue.getGroups({ limit: 1 }), page),
  ListWorkers: row('GET /v1/workers', ({ store }) => store.listWorkers(), 'workers'),
  GetAuditLog: { ...row('GET /v1/audit', ({ store }) => store.getAuditLog(), page), hasAudit: true },
  CollectMetrics: row('GET /metrics', ({ store }) => store.collectMetrics().then(jobGauges), jobGauges),
};

describe('JavaScript and HTTP', () => {
  test('every operation in /openapi.json has a row, which calls its route', async (t) => {
    const { paths } = (await (await serve(t)).http('GET /openapi.json')).body;
    const described = Object.entries(paths)
      .flatMap(([path, methods]) =>
        Object.entries(methods).map(([method, it]) => [it['x-operation'], method, path]),
      )
      .filter(([name]) => name !== undefined);
    assert.deepEqual(Object.keys(OPERATIONS).sort(), described.map(([name]) => name).sort());
    for (const [name, method, template] of described) {
      const [verb, path] = OPERATIONS[name].route.split(/[ ?]/);
      const pattern = new RegExp(`^${method} ${template.replace(/\{\w+\}/g, '[^/]+')}$`);
      assert.match(`${verb.toLowerCase()} ${expand(path)}`, pattern);
    }
  });

  for (const [name, { route, body, js, pick, isUnseen, isInLog, ...needs }] of Object.entries(OPERATIONS)) {
    test(`agree on ${name}`, async (t) => {
      const [local, remote] = [await populated(t, needs), await populated(t, needs)];
      const before = await local.state();
      assert.deepEqual(await remote.state(), before);

      const expected = comparable(await js(local));
      const answer = await remote.http(
        route.replace('TOKEN', remote.lease?.token),
        typeof body === 'string' ? body.replace('TOKEN', remote.lease.token) : body,
      );
      assert.ok(answer.status < 300, answer.text);
      assert.deepEqual(comparable(pick(answer.body)), expected);

      const after = await local.state();
      assert.deepEqual(await remote.state(), after);
      // Two calls that found nothing or changed nothing would agree too.
      if (route.startsWith('GET')) {
        assert.deepEqual(after, before);
        assert.doesNotMatch(JSON.stringify(expected), /^(null|false|0|\[\]|\{\})$|"(jobs|groups)":\[\]/);
      } else if (isUnseen) assert.equal(expected, true);
      else if (isInLog) assert.deepEqual(await lastEventOf(remote), await lastEventOf(local));
      else assert.notDeepEqual(after, before);
    });
  }
});

describe('bad input over HTTP', () => {
  const good = { name: 'send' };
  const flowOf = (child) => node('send', 'root', { children: [node('send', 'leaf'), child] });

  // Where a request has several jobs, the fault is in the last, so these also show that an add is all or nothing.
  const refusals = [
    ['POST Q/bulk/add', {}, /jobs/],
    ['POST Q/bulk/add', [good], /JSON body.*"jobs"/],
    ['POST Q/bulk/add', { jobs: good }, /jobs/],
    ['POST Q/bulk/add', { jobs: [good], tx: 1 }, /tx/],
    ['POST Q/bulk/add', { jobs: [good, null] }, /jobs/],
    ['POST Q/bulk/add', { jobs: [good, { data: 1 }] }, /name/],
    ['POST Q/bulk/add', { jobs: [good, { name: 7 }] }, /string/],
    ['POST Q/bulk/add', { jobs: [good, { name: '' }] }, /name/],
    ['POST Q/bulk/add', { jobs: [good, { ...good, options: {} }] }, /options.*opts/],
    ['POST Q/bulk/add', { jobs: [good, { ...good, opts: { atempts: 2 } }] }, /atempts.*attempts/],
    ['POST /v1/flows', good, /queueName/],
    ['POST /v1/flows', node('send', 'root', { child: [] }), /child.*children/],
    ['POST /v1/flows', node('send', 'root', { children: {} }), /children/],
    ['POST /v1/flows', flowOf(good), /queueName/],
    ['POST /v1/flows', flowOf(node('send', 'last', { queue: 'mail' })), /queue/],
    ['POST /v1/flows', flowOf(node('send', 'last', { opts: { delay: 'soon' } })), /delay/],
    ['POST Q/drain?state=delayed', undefined, /state/],
    ['POST Q/drain', { delayed: false }, /body/],
    ['POST Q/bulk/promote?name=send', undefined, /name/],
    ['POST Q/clean?state=failed', undefined, /olderThan/],
    ['POST Q/clean?olderThan=0', undefined, /state/],
    ['POST Q/clean?state=done&olderThan=0', undefined, /done/],
    ['POST Q/clean?state=failed&olderThan=', undefined, /olderThan/],
    ['POST Q/clean?state=failed&olderThan=0', { limit: 1 }, /body/],
    ['POST Q/obliterate?force=perhaps', undefined, /force/],
    ['POST Q/obliterate', { force: true }, /body/],
    ['GET Q/counts/done', undefined, /done/],
    ['GET Q/paused?group=', undefined, /group/],
    ['GET Q/paused?name=send', undefined, /name/],
    ['GET Q/jobs?start=-1', undefined, /start/],
    ['GET Q/jobs?end=2&limit=2', undefined, /limit or an end/],
    ['GET J/child/parent?payloads=perhaps', undefined, /payloads/],
    ['PUT J/ready/priority', {}, /priority/],
    ['PUT J/ready/priority', { priority: 'high' }, /priority/],
    ['PUT J/ready/priority', { priority: 1.5 }, /priority/],
    ['PUT J/ready/priority', { priority: 1, lifo: true }, /lifo/],
    ['PUT J/late/delay', { delay: 'soon' }, /delay/],
    ['PUT J/late/delay', { delay: null }, /delay/],
    ['PUT J/ready/progress', { progress: 101 }, /progress/],
    ['PUT J/ready/progress', { progress: true }, /progress/],
    ['PUT J/ready/progress', { progress: 1, message: {} }, /message/],
    ['POST J/ready/logs', { line: ['a'] }, /line/],
    ['POST J/ready/logs', { text: 'a' }, /text/],
    ['DELETE J/ready/logs?keep=-1', undefined, /keep/],
    ['POST J/running/postpone', { duration: [] }, /duration/],
    ['POST J/running/postpone', { duration: '120' }, /duration/],
    ['POST J/running/move-to-delayed', { timestamp: 'soon' }, /timestamp/],
    ['POST J/running/move-to-delayed', { timestamp: 2030 }, /timestamp/],
    ['POST J/running/discard', { reason: 'no' }, /body/],
    ['POST J/ready/move-to-failed', {}, /message/],
    ['POST J/ready/move-to-failed', { message: 'No', stack: [] }, /stack/],
    ['POST J/ready/promote', undefined, /waiting/, 409, 'invalid_job_state'],
    ['PUT J/ready/delay', { delay: '1h' }, /waiting/, 409, 'invalid_job_state'],
    ['POST J/ready/postpone', { duration: '1h' }, /waiting/, 409, 'invalid_job_state'],
    ['POST Q/obliterate', undefined, /active/, 409, 'conflict'],
    ['POST J/nobody/logs', { line: 'a' }, /nobody/, 404, 'job_not_found'],
    ['POST Q/leases', { max: 0 }, /max/],
    ['POST /v1/leases/running/complete', undefined, /token/],
    ['POST /v1/leases/1-1-1-1/fail', { message: 'No', retryAfter: '120' }, /retryAfter/],
    ['POST /v1/leases/1-1-1-1/release', undefined, /gone/, 409, 'lock_lost'],
    ['PATCH Q/groups/zeta/settings', { weight: 0 }, /weight/],
    ['POST Q/schedules/none/pause', undefined, /none/, 404, 'not_found'],
    ['POST Q/retry', undefined, /route/, 404, 'not_found'],
  ];
  for (const [route, body, message, status = 400, code = 'invalid_argument'] of refusals) {
    test(`${route} ${JSON.stringify(body) ?? 'with no body'} is ${status}, and changes nothing`, async (t) => {
      const { http, state } = await populated(t, { hasActiveJob: true });
      const before = await state();
      const answer = await http(route, body);
      assert.deepEqual([answer.status, answer.body?.code], [status, code], answer.text);
      assert.match(answer.body.message, message);
      assert.deepEqual(await state(), before);
    });
  }

  test('a bulk add whose last job finds its group full adds none', async (t) => {
    const { http, queue } = await serve(t);
    const job = { ...good, opts: { group: { id: 'acme', maxSize: 1 } } };
    const { status, body } = await http('POST Q/bulk/add', { jobs: [good, job, job] });
    assert.deepEqual([status, body.code, await queue.count('waiting')], [429, 'group_full', 0]);
  });

  test('a bulk add of no jobs adds none', async (t) => {
    const { http } = await serve(t);
    assert.deepEqual((await http('POST Q/bulk/add', { jobs: [] })).body, { jobs: [], deduplicated: [] });
  });

  test("a flow whose root's id is taken gives the job that has it, and adds nothing", async (t) => {
    const { http, state } = await populated(t);
    const before = await state();
    const { status, body } = await http(
      'POST /v1/flows',
      node('new', 'ready', { children: [node('new', 'leaf')] }),
    );
    assert.deepEqual([status, body.deduplicated], [200, [true]]);
    assert.deepEqual(
      body.jobs.map(({ id, name }) => [id, name]),
      [['ready', 'send']],
    );
    assert.deepEqual(await state(), before);
  });

  test('a flow may have 64 levels, and no more', async (t) => {
    const { http, store } = await serve(t);
    const open = '{"queueName":"mail","name":"send"';
    const chain = (levels) =>
      `${`${open},"children":[`.repeat(levels - 1)}${open}}${']}'.repeat(levels - 1)}`;
    for (const levels of [65, 50_000]) {
      const { status, body } = await http('POST /v1/flows', chain(levels));
      assert.deepEqual([status, body.code], [400, 'invalid_argument']);
      assert.match(body.message, /depth is at most 64 levels/);
    }
    assert.deepEqual(await store.listQueues(), []);
    assert.equal((await http('POST /v1/flows', chain(64))).body.jobs.length, 64);
  });

  test('big integers, lone surrogates and deep nesting in the data of bulk and flow adds survive', async (t) => {
    const { http } = await serve(t);
    const data = String.raw`{"id":9007199254740993,"\udc00":"a\ud800","deep":${'['.repeat(200)}${']'.repeat(200)}}`;
    const fields = (id) => `"name":"send","data":${data},"opts":{"jobId":"${id}"}`;
    await http('POST Q/bulk/add', `{"jobs":[{${fields('bulk')}}]}`);
    const leaf = `{"queueName":"mail",${fields('leaf')}}`;
    await http('POST /v1/flows', `{"queueName":"mail",${fields('root')},"children":[${leaf}]}`);
    for (const id of ['bulk', 'root', 'leaf']) {
      const { text } = await http(`GET J/${id}`);
      assert.ok(text.includes(`"data":${data}`), text);
    }
  });
});

eachStore('the methods that tell what the dashboard shows', ({ open }) => {
  async function setUp(t) {
    const store = await open(t);
    return { store, queue: new Queue('mail', { store }) };
  }
  const ids = ({ jobs }) => jobs.map((job) => job.id);

  test('a queue and its store give the same info and overview', async (t) => {
    const { store, queue } = await setUp(t);
    await queue.add('send', null);
    await (await queue.add('send', null)).cancel();
    await queue.pause({ jobName: 'print' });
    const info = await queue.getInfo();
    assert.deepEqual([info.name, info.paused, info.pausedNames], ['mail', false, ['print']]);
    assert.deepEqual(info.counts, await queue.getJobCounts());
    assert.deepEqual(
      (await store.getQueues()).map(({ counts }) => counts),
      [info.counts],
    );
    const { now, queues } = await store.getOverview();
    assert.ok(now instanceof Date);
    for (const { name, cancelled, workers, unserved } of [queues[0], await queue.getOverview()])
      assert.deepEqual([name, cancelled, workers, unserved], ['mail', 1, 0, true]);
  });

  test('getGroups pages by id, and it and getPauses give Dates', async (t) => {
    const { queue } = await setUp(t);
    for (const id of ['b', 'a', 'b']) await queue.add('send', null, { group: { id } });
    await queue.pause({ group: 'a', for: '1h' });
    const [{ until, ...pause }] = await queue.getPauses();
    assert.deepEqual([pause, until instanceof Date], [{ jobName: null, group: 'a' }, true]);
    const { groups, cursor } = await queue.getGroups({ limit: 1 });
    assert.deepEqual(groups, [
      { id: 'a', waiting: 1, active: 0, paused: true, pausedUntil: until, settings: {} },
    ]);
    assert.deepEqual(await queue.getGroups({ cursor }), {
      groups: [{ id: 'b', waiting: 2, active: 0, paused: false, pausedUntil: null, settings: {} }],
      cursor: null,
    });
  });

  test('countJobs takes a filter, and locateJobs prefers a whole id to the end of one', async (t) => {
    const { store, queue } = await setUp(t);
    for (const jobId of ['order-17', '17', 'order-18']) await queue.add('send', 'private', { jobId });
    assert.deepEqual(await queue.countJobs({ text: 'order' }), { count: 2, cursor: null });
    assert.deepEqual(ids(await store.locateJobs('17')), ['17']);
    const found = await store.locateJobs('-18');
    assert.deepEqual([ids(found), found.jobs[0].data, found.cursor], [['order-18'], null, null]);
  });

  test('runSchedule adds a job and keeps the ticks, or gives null', async (t) => {
    const { queue } = await setUp(t);
    await queue.cron('0 9 29 2 *', 'leap', { day: 29 }, { repeat: { key: 'leap' } });
    const schedules = await queue.getSchedules();
    const job = await queue.runSchedule('leap');
    assert.deepEqual([job.name, job.data, job.state], ['leap', { day: 29 }, 'waiting']);
    await job.remove();
    assert.deepEqual([await queue.count('waiting'), await queue.getSchedules()], [0, schedules]);
    assert.equal(await queue.runSchedule('none'), null);
  });

  test('getChildren pages, and tells failed children from cancelled ones', async (t) => {
    const { store } = await setUp(t);
    const { job, children } = await new FlowProducer({ store }).add({
      ...node('send', 'parent', { children: ['a', 'b', 'c'].map((id) => node('send', id)) }),
      opts: { failParentOnChildFailure: 'ignore' },
    });
    await children[0].job.cancel();
    await children[2].job.moveToFailed('No');
    const second = await job.getChildren({ offset: 1, limit: 1 });
    assert.deepEqual([ids(second), second.total, second.jobs[0].data], [['b'], 3, null]);
    const failed = await job.getChildren({ failed: true });
    assert.deepEqual([ids(failed), failed.total], [['c'], 1]);
  });

  test('bad arguments are refused', async (t) => {
    const { store, queue } = await setUp(t);
    const job = await queue.add('send', null);
    await assert.rejects(queue.getGroups({ limit: 0 }), /limit/);
    await assert.rejects(queue.countJobs({ limit: 1 }), /limit/);
    await assert.rejects(queue.runSchedule(7), /schedule key/);
    await assert.rejects(store.locateJobs(), /job id/);
    await assert.rejects(job.getChildren({ offset: -1 }), /offset/);
    await assert.rejects(job.getChildren({ failed: 'yes' }), /failed/);
  });
});

describe('over HTTP, what would otherwise be ignored or guessed', () => {
  const refusal = ({ status, body }) => `${status} ${body.message}`;

  test('a second timing does not replace a schedule, unless a key says so', async (t) => {
    const { http, queue } = await serve(t);
    const register = (repeat) => http('POST Q/jobs', { name: 'digest', opts: { repeat } });
    const timings = async () => (await queue.getSchedules()).map(({ cron }) => cron);
    await register({ cron: '0 9 * * *' });
    assert.equal((await register({ cron: '0 9 * * *' })).status, 200);
    assert.match(refusal(await register({ cron: '0 18 * * *' })), /^409 .*repeat\.key/);
    assert.deepEqual(await timings(), ['0 9 * * *']);
    await register({ cron: '0 18 * * *', key: 'digest' });
    assert.deepEqual(await timings(), ['0 18 * * *']);
    // The application has not registered the name itself, so this is its first start after a deploy.
    await queue.cron('0 7 * * *', 'digest', null);
    assert.deepEqual(await timings(), ['0 7 * * *']);
  });

  test('a cursor is refused beside start or end, which would skip jobs on every page', async (t) => {
    const { http, queue } = await serve(t);
    await queue.addBulk(['a', 'b', 'c', 'd'].map((name) => ({ name, data: null })));
    const { nextCursor } = (await http('GET Q/jobs?start=1&limit=1')).body;
    for (const bound of ['start=1', 'end=3'])
      assert.match(refusal(await http(`GET Q/jobs?${bound}&cursor=${nextCursor}`)), /^400 Invalid cursor/);
    assert.equal((await http(`GET Q/jobs?limit=1&cursor=${nextCursor}`)).body.jobs[0].name, 'c');
  });

  test('a count refuses a filter that it would not apply', async (t) => {
    const { http, queue } = await serve(t);
    assert.match(refusal(await http('GET Q/counts/waiting?group=a')), /^400 Invalid group.*no filter/);
    assert.equal((await http('GET Q/counts/waiting?_=17')).status, 200);
    await assert.rejects(queue.count('waiting', { group: 'a' }), /countJobs/);
  });

  test('an error names the job of a list that it is about', async (t) => {
    const { http } = await serve(t);
    const add = async (second) => refusal(await http('POST Q/bulk/add', { jobs: [{ name: 'a' }, second] }));
    assert.match(await add({ name: 'b', opts: { attempts: 0 } }), /^400 Invalid attempts.*in jobs\[1\]$/);
    assert.match(await add(null), /^400 Invalid jobs\[1\]: .*expected a job, as an object with a name$/);
    assert.equal((await http('POST /v1/flows', node('a', 'alone', { children: null }))).status, 200);
  });
});
