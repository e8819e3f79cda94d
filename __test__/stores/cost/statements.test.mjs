import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { FlowProducer, Worker } from '@conveyor/core';
import { openQueue } from '../../support/durable.mjs';
import { BOUNDED, numbered } from '../../support/harness.mjs';
import { serve } from '../../support/http.mjs';
import { costOf, meteredServer, meterOf, repeat } from '../../support/meters.mjs';
import { postgresSkip } from '../../support/postgres.mjs';
import { until } from '../../support/signals.mjs';
import { beginTransaction, lockWaiters, query, scalar } from '../../support/tables.mjs';

const times = (count, make) => Array.from({ length: count }, (_, nth) => make(nth));

function assertAtMost(t, actual, most, unit) {
  t.diagnostic(`${actual} ${unit}`);
  assert.ok(actual > 0 && actual <= most, `${actual} ${unit}, not 1 to ${most}`);
}

describe('the work that PostgreSQL is given', { skip: postgresSkip }, () => {
  const server = meteredServer();

  async function open(t, options) {
    const url = await server.newDatabase();
    return { t, url, ...(await openQueue(t, url, options)), meter: await meterOf(url) };
  }
  const it = (name, body) => test(name, BOUNDED, async (t) => body(await open(t)));

  /** Makes `count` waiting jobs out of one, which is far quicker than adding them. */
  async function pileUp({ url, queue }, count) {
    await queue.add('piled', null);
    await query(
      url,
      `INSERT INTO jobs (seq, version, gone, lane, tier, place, token, created_at, queue, id, name, opts, data)
       SELECT nextval('jobs_seq'), 0, 0, lane, tier, place - n, 0, created_at, queue, n, name, opts, data
       FROM jobs, generate_series(2, ${count}) n`,
    );
  }

  it('2,000 counts at once share a few statements', async ({ t, url, queue, meter }) => {
    await queue.add('job', null);
    const { statements } = await costOf(meter, async () => {
      // The first count is still under way when the last is asked for, as it would be in a large table.
      const holder = await beginTransaction(t, url, 'LOCK jobs');
      const counts = Promise.all(times(2000, () => queue.getJobCounts()));
      await until(() => lockWaiters(url));
      await holder.query('COMMIT');
      for (const { waiting } of await counts) assert.equal(waiting, 1);
    });
    assertAtMost(t, statements, 100, 'statements');
  });

  for (const [what, queueOf] of [
    ['one queue', () => 'jobs'],
    ['a queue each', (nth) => `queue ${nth}`],
  ]) {
    test(`100 idle workers on ${what} cost little more than one`, BOUNDED, async (t) => {
      const [lone, crowd] = [await open(t, { listen: false }), await open(t, { listen: false })];
      const idle = (store, nth) => new Worker(queueOf(nth), () => {}, { store, stalledInterval: '1h' });
      idle(lone.store, 0);
      times(100, (nth) => idle(crowd.store, nth));
      await until(async () => (await crowd.store.listQueues()).length === new Set(times(100, queueOf)).size);

      // The lone worker's polls are the clock, so a slow machine slows both sides alike.
      const POLLS = 12;
      async function whileLonePolls() {
        const { statements } = await lone.meter();
        await until(async () => (await lone.meter()).statements >= statements + POLLS);
      }
      // The first rounds take in the end of the crowd's start.
      const costs = [];
      await repeat(3, async () => {
        if (!(costs.at(-1) <= 4 * POLLS)) costs.push((await costOf(crowd.meter, whileLonePolls)).statements);
      });
      assertAtMost(t, costs.at(-1), 4 * POLLS, 'statements');
    });
  }

  const SCHEDULES = 300;
  for (const [how, register] of Object.entries({
    'at once': (queue) => Promise.all(times(SCHEDULES, (nth) => queue.every('1h', `schedule ${nth}`, null))),
    'in bulk': (queue) =>
      queue.addBulk(
        times(SCHEDULES, (nth) => ({
          name: `schedule ${nth}`,
          data: null,
          opts: { repeat: { every: '1h' } },
        })),
      ),
  })) {
    it(`schedules that are registered ${how} share statements, also at a restart`, async ({
      t,
      url,
      queue,
      meter,
    }) => {
      await repeat(2, async () => {
        const { statements } = await costOf(meter, async () => {
          // Otherwise the number of batches would depend on how quickly this process makes its calls.
          const holder = await beginTransaction(t, url, 'LOCK records');
          const registered = register(queue);
          await until(() => lockWaiters(url));
          await holder.query('COMMIT');
          await registered;
        });
        assertAtMost(t, statements, SCHEDULES / 2, 'statements');
      });
      assert.equal((await queue.getSchedules()).length, SCHEDULES);
    });
  }

  it('a name is paused and resumed a part of its backlog at a time', async (f) => {
    const BACKLOG = 15_000;
    await pileUp(f, BACKLOG);
    for (const [change, lane] of [
      ['pause', 2],
      ['resume', 0],
    ]) {
      await f.queue[change]({ jobName: 'piled' });
      await until(
        async () => (await scalar(f.url, `SELECT count(*) FROM jobs WHERE lane = ${lane}`)) === BACKLOG,
      );
      const largest = await scalar(
        f.url,
        'SELECT count(*) FROM jobs GROUP BY xmin::text ORDER BY 1 DESC LIMIT 1',
      );
      assertAtMost(f.t, largest, BACKLOG / 3, 'rows in one transaction');
    }
  });

  it("a page of a flow's children reads that page", async ({ t, store, meter }) => {
    const children = numbered(2000).map((job) => ({ ...job, queueName: 'children' }));
    const flow = await new FlowProducer({ store }).add({
      name: 'parent',
      queueName: 'jobs',
      data: null,
      children,
    });
    const { api } = await serve(t, { store });
    const { rows } = await costOf(meter, async () => {
      const { body } = await api.get(`/v1/queues/jobs/jobs/${flow.job.id}/children?limit=10&offset=1500`);
      assert.equal(body.total, 2000);
      assert.deepEqual(
        body.jobs.map(({ id }) => id),
        flow.children.slice(1500, 1510).map(({ job }) => job.id),
      );
    });
    assertAtMost(t, rows, 50, 'rows');
  });

  it('an open dashboard and a scraper reuse the counts of a large queue', async (f) => {
    const BACKLOG = 51_000;
    await pileUp(f, BACKLOG);
    const { api } = await serve(f.t, { store: f.store });
    const exact = await costOf(f.meter, () => f.queue.getJobCounts());
    const polled = await costOf(f.meter, () =>
      repeat(4, async () => {
        assert.equal((await api.get('/v1/queues/jobs')).body.counts.waiting, BACKLOG);
        assert.equal((await api.get('/v1/queues')).body.queues[0].counts.waiting, BACKLOG);
        assert.match((await api.get('/metrics')).body, new RegExp(`waiting.* ${BACKLOG}$`, 'm'));
      }),
    );
    assertAtMost(f.t, polled.pages, 4 * exact.pages, 'pages');

    await f.queue.add('one more', null);
    assert.equal((await f.queue.getJobCounts()).waiting, BACKLOG + 1);
  });
});
