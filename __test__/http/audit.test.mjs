import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { MemoryStore, Queue, TestClock } from '@conveyor/core';
import { jsonLines, run, startServer } from '../support/cli.mjs';
import { BOUNDED } from '../support/harness.mjs';
import { eachStore, openAt, temporaryFolder } from '../support/stores.mjs';
import { MARK, serveWithTokens } from './security.mjs';

const brief = ({ actor, action, queueName, jobId, filter, count }) => [
  actor,
  action,
  queueName,
  jobId,
  filter,
  count,
];

async function setUp(t, url = 'memory:', options) {
  const store = await openAt(t, url, options);
  return { store, queue: new Queue('mine', { store }), ...(await serveWithTokens(t, store)) };
}

eachStore('the audit log', ({ place }) => {
  test('has each change with no content, but no add, lease, read or refusal', BOUNDED, async (t) => {
    const { store, queue, call } = await setUp(t, await place());
    const Q = '/v1/queues/mine';
    await call('add', `POST ${Q}/jobs`, { name: 'job', data: MARK, opts: { jobId: 'one' } });
    const [lease] = (await call('work', `POST ${Q}/leases`)).body.leases;
    await call('work', `POST /v1/leases/${lease.token}/release`);
    await call('read', `GET ${Q}/jobs/one`);
    await call('read', `POST ${Q}/pause`);
    await call('change', `POST ${Q}/jobs/none/cancel`);
    await queue.pause();

    await call('change', `PUT ${Q}/jobs/one/data`, MARK);
    await call('add', `POST ${Q}/jobs/one/messages`, { name: 'approval', value: MARK });
    await call('all', `POST ${Q}/bulk/cancel?state=waiting&text=${MARK}`);
    await call('root', 'PATCH /v1/settings', { retention: { failed: { count: 5 } } });
    await call('change-mine', `POST ${Q}/obliterate`);
    const { entries, cursor } = await store.getAuditLog();
    assert.deepEqual(entries.map(brief).reverse(), [
      ['change', 'UpdateData', 'mine', 'one', null, null],
      ['add', 'SendMessage', 'mine', 'one', null, null],
      ['all', 'CancelJobs', 'mine', null, { states: ['waiting'], text: '(hidden)' }, 1],
      ['token 1', 'ConfigureStore', null, null, null, null],
      ['change-mine', 'ObliterateQueue', 'mine', null, null, null],
    ]);
    assert.deepEqual([cursor, entries[0].at instanceof Date], [null, true]);
    assert.equal((await call('read-mine', 'GET /v1/audit')).body.entries.length, 4);
  });

  test('is read in pages, newest first', BOUNDED, async (t) => {
    const { store, call } = await setUp(t, await place());
    for (const group of 'abcde') await call('change', `POST /v1/queues/mine/pause?group=${group}`);
    const pages = [];
    for (let cursor; cursor !== null; ) {
      const page = await store.getAuditLog({ limit: 2, cursor });
      pages.push(page.entries.map(({ filter }) => filter.group).join(''));
      cursor = page.cursor;
    }
    assert.deepEqual(pages, ['ed', 'cb', 'a']);
    await assert.rejects(store.getAuditLog({ cursor: 'made up' }), /cursor/);
  });
});

test('entries are kept for 90 days, or for auditRetention', async (t) => {
  for (const [options, days] of [
    [{}, 90],
    [{ auditRetention: '2d' }, 2],
  ]) {
    const clock = new TestClock();
    const { store, call } = await setUp(t, 'memory:', { clock, ...options });
    await call('change', 'POST /v1/queues/mine/pause');
    const countSince = async (since) => (await store.getAuditLog({ since })).entries.length;
    await clock.advance(`${days - 1}d`);
    assert.deepEqual([await countSince(), await countSince('1h'), await countSince(`${days}d`)], [1, 0, 1]);
    await clock.advance('1d');
    assert.equal(await countSince(), 0);
  }
  assert.throws(() => new MemoryStore({ auditRetention: 90 }), /auditRetention.*at least a day/);
});

test(
  'the command is audited, both through a server with tokens from a file and directly',
  BOUNDED,
  async (t) => {
    const folder = temporaryFolder();
    const [config, url] = [join(folder, 'conveyor.yaml'), `sqlite:${join(folder, 'jobs.db')}`];
    const lines = [
      'api:',
      '  auth_tokens:',
      '    - token: hush',
      '      name: ops',
      '      allow: [Read, CHANGE]',
    ];
    writeFileSync(config, `\ufeff${lines.join('\r\n')}`);
    const server = await startServer(t, ['--config', config, '--store', url]);
    await run(t, ['pause', 'mail', '--addr', server.url, '--token', 'hush']);
    await run(t, ['resume', 'mail', '--store', url]);
    const listed = jsonLines((await run(t, ['audit', '--store', url, '--json', '--since', '1h'])).stdout);
    assert.deepEqual(
      listed.map(({ actor, action }) => [actor, action]),
      [
        [`cli:${userInfo().username}`, 'ResumeQueue'],
        ['ops', 'PauseQueue'],
      ],
    );
    assert.match(
      (await run(t, ['audit', '--store', url, '--limit', '1'])).stdout,
      /^AT +ACTOR.*\n.*ResumeQueue +mail.*\n$/,
    );
  },
);
