import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertFailure, run, start } from '../../support/cli.mjs';
import { BOUNDED, HOUR } from '../../support/harness.mjs';
import { startProxy } from '../../support/proxy.mjs';
import { redisSkip, startRedis } from '../../support/redis.mjs';
import { command } from '../../support/resp.mjs';
import { until } from '../../support/signals.mjs';
import { eachDurableStore, openAt } from '../../support/stores.mjs';
import { connectionOf, OURS, objectsOf, real } from '../support.mjs';
import { OPTIONS, viewOf, writeEveryState } from './every-state.mjs';

process.env.TZ = 'America/New_York';

async function digestOf(url) {
  const keys = (await command(url, 'KEYS', '*')).sort();
  return [keys, await command(url, 'DEBUG', 'DIGEST')];
}

eachDurableStore('conveyor import bullmq', ({ kind, place }) => {
  /** Each test has a server of its own, because the importer looks at all of a server's clients. */
  function it(name, body, { version = 6, prefix, only } = {}) {
    if (only !== undefined && only !== kind) return;
    test(name, { ...BOUNDED, skip: redisSkip }, async (t) => {
      const server = await startRedis({ settings: { 'enable-debug-command': 'local' } });
      const [from, url] = [await server.newDatabase(), await place()];
      const store = await openAt(t, url, { logger: {} });
      const old = objectsOf(await real(version), {
        connection: connectionOf(from),
        ...(prefix && { prefix }),
      });
      const ours = objectsOf(OURS[version], { connection: store, prefix });
      const args = [
        'import',
        'bullmq',
        '--from',
        from,
        '--store',
        url,
        ...(prefix ? ['--bull-prefix', prefix] : []),
      ];
      async function importAll(...more) {
        const { code, stdout, stderr } = await run(t, [...args, '--yes', '--json', ...more]);
        assert.equal(code, 0, stderr);
        return JSON.parse(stdout).queues;
      }
      try {
        await body({ t, from, args, store, old, ours, importAll });
      } finally {
        await Promise.all([old.close(), ours.close()]);
        await server.stop();
      }
    });
  }

  for (const version of [5, 6])
    describe(`from version ${version}`, () => {
      const options = { version, prefix: version === 5 ? '{app}' : undefined };

      it(
        'shows the same jobs afterwards, and leaves the source as it was',
        async ({ from, old, ours, importAll }) => {
          await writeEveryState(old);
          const before = await digestOf(from);
          await importAll();
          assert.deepEqual(await digestOf(from), before);
          for (const name of ['jobs', 'parts'])
            assert.deepEqual(await viewOf(ours.queue(name)), await viewOf(old.queue(name)));

          const retried = (await ours.queue().getDelayed()).find(({ name }) => name === 'retried');
          const score = await command(from, 'ZSCORE', old.queue().toKey('delayed'), retried.id);
          assert.equal(retried.conveyor.delayUntil.getTime(), Math.floor(score / 4096));
          // A late producer's job must not meet one of Conveyor's with its id.
          const [, late] = [await ours.queue().add('new', {}), await old.queue().add('late', {})];
          await ours.queue().removeDeduplicationKey('throttled');
          await importAll();
          assert.equal((await ours.queue().getJob(late.id)).name, 'late');
          assert.equal(await ours.queue().getDeduplicationJobId('throttled'), null);
        },
        options,
      );

      it(
        'lets a half-done flow finish, and a job that was active run again',
        async ({ old, ours, importAll }) => {
          await writeEveryState(old);
          const worker = old.worker(null);
          const active = await worker.getNextJob('token');
          await worker.close();
          await importAll();
          assert.equal(await ours.queue().getJobState(active.id), 'waiting');
          const [parts, parent] = [ours.queue('parts'), await ours.queue().getJob('parent')];
          await (await parts.getJob('blocking')).retry();
          await parts.resume();
          ours.worker(async (job) => job.name, { queue: 'parts' });
          ours.worker(async (job) => Object.values(await job.getChildrenValues()).sort());
          assert.deepEqual(await parent.waitUntilFinished(), [1, 2, 'blocking', 'middle']);
        },
        options,
      );

      it(
        'gives jobs the options that our package would give them',
        async ({ old, ours, importAll }) => {
          await writeEveryState(old);
          await importAll();
          const read = ({ conveyor: { opts } }) => ({ ...opts, meta: JSON.parse(opts.meta.bullmq) });
          for (const [nth, given] of OPTIONS.entries()) {
            // BullMQ stores a backoff in its long form.
            const backoff = given.backoff > 0 ? { backoff: { type: 'fixed', delay: given.backoff } } : {};
            const added = await ours.queue('new').add('job', {}, { ...given, ...backoff, jobId: `o${nth}` });
            const [imported, expected] = [ours.queue(), ours.queue('new')].map((it) => it.getJob(added.id));
            assert.deepEqual(read(await imported), read(await expected));
          }
        },
        { ...options, only: 'sqlite' },
      );

      it(
        'keeps schedulers on time, and a program that registers them again changes nothing',
        async ({ old, ours, importAll }) => {
          const startDate = Date.now() + HOUR;
          async function register(queue) {
            const template = { name: 'report', data: { to: 'all' }, opts: { attempts: 2 } };
            await queue.upsertJobScheduler('local', { pattern: '0 0 9 1 1 *' }, template);
            await queue.upsertJobScheduler('zoned', { pattern: '0 9 2 1 *', tz: 'Asia/Tokyo', limit: 4 });
            await queue.upsertJobScheduler('interval', { every: 5 * HOUR, startDate });
            if (version === 5)
              await queue.add('old', { n: 1 }, { repeat: { pattern: '0 9 3 1 *' }, jobId: 'one' });
          }
          const read = async (queue) => [
            (await queue.getJobSchedulers()).map(({ key, name, next, pattern, every }) => [
              key,
              name,
              next,
              pattern,
              every,
            ]),
            (await queue.getDelayed()).map(({ id, data, opts }) => [id, data, opts.attempts]),
          ];
          await register(old.queue());
          await importAll();
          const expected = await read(old.queue());
          assert.deepEqual(await read(ours.queue()), expected);
          await register(ours.queue());
          assert.deepEqual(await read(ours.queue()), expected);
        },
        options,
      );
    });

  it('doubles nothing after a kill, and brings back no job that has run', async (fixture) => {
    const { t, from, args, old, ours, importAll } = fixture;
    const count = 3_000;
    const jobs = Array.from({ length: count }, (_, n) => ({
      name: 'job',
      data: n,
      opts: { removeOnComplete: true },
    }));
    await old.queue().addBulk(jobs);
    // The proxy keeps the last jobs from the first import, so that the import cannot end before the kill.
    const proxy = await startProxy(from);
    t.after(() => proxy.close());
    proxy.silenceAt(/bull:jobs:2500\r/);
    const throughProxy = args.map((arg) => (arg === from ? proxy.url : arg));
    const [importing, queue] = [start(t, [...throughProxy, '--yes']), ours.queue()];
    await until(() => queue.getWaitingCount());
    assert.equal((await importing.stop('SIGKILL')).code, 'SIGKILL');

    const runs = new Uint8Array(count);
    const worker = ours.worker(async (job) => runs[job.data]++, { concurrency: 50 });
    const rest = () => until(async () => (await queue.getJobCountByTypes('waiting', 'active')) === 0);
    await rest();
    const [{ imported, importedEarlier }] = await importAll();
    assert.ok(imported > 0 && importedEarlier > 0, `${imported} now and ${importedEarlier} earlier`);
    await rest();
    assert.equal((await importAll())[0].imported, 0);
    await worker.close();
    assert.deepEqual([new Set(runs), await queue.count()], [new Set([1]), 0]);
  });

  const once = { only: 'sqlite' };

  it(
    'only says what it would do, without --yes',
    async ({ t, args, store, old }) => {
      await old.queue().add('job', {});
      const { code, stdout } = await run(t, args);
      assert.match(stdout, /^jobs +1 +0 .*To import: 1\..*add --yes/ms);
      assert.deepEqual([code, await store.listQueues()], [0, []]);
    },
    once,
  );

  it(
    'refuses while a worker is connected to a queue that it is to import',
    async ({ t, args, store, old, importAll }) => {
      await Promise.all([old.queue().add('job', {}), old.queue('idle').add('job', {})]);
      await old.worker(async () => {}, { name: 'mailer' }).waitUntilReady();
      assertFailure(await run(t, [...args, '--yes']), /workers are connected to \["jobs"\]/);
      assert.deepEqual(await store.listQueues(), []);
      assert.equal((await importAll('--queue', 'idle'))[0].imported, 1);
    },
    once,
  );

  it(
    'lists what it cannot carry over, imports the rest, and exits with 1',
    async ({ t, from, args, old, ours }) => {
      await old
        .queue()
        .addBulk(['fine', 'damaged', 'taken'].map((name) => ({ name, data: {}, opts: { jobId: name } })));
      await old.queue().upsertJobScheduler('daily', { pattern: '0 9 * * *' });
      await command(from, 'HSET', 'bull:jobs:damaged', 'data', '{not JSON');
      await ours.queue().add('another', {}, { jobId: 'taken' });
      const { code, stdout, stderr } = await run(t, [...args, '--yes', '--tz', 'UTC']);
      assert.match(stderr, /scheduler "daily".*--tz/);
      assert.match(stderr, /job "damaged": its data is not JSON/);
      assert.match(stderr, /job "taken": another job/);
      assert.match(stdout, /Imported: 1\. .*Left behind: 3\./);
      assert.deepEqual([code, await ours.queue().getJobState('fine')], [1, 'waiting']);
    },
    once,
  );

  it(
    'fails if the source changes while it is read',
    async ({ t, from, args, old }) => {
      const [first] = await old
        .queue()
        .addBulk(Array.from({ length: 300 }, () => ({ name: 'job', data: {} })));
      const proxy = await startProxy(from);
      t.after(() => proxy.close());
      proxy.holdAt(/bull:jobs:250\r/, () => first.remove());
      const throughProxy = args.map((arg) => (arg === from ? proxy.url : arg));
      assertFailure(await run(t, [...throughProxy, '--yes']), /changed while they were read/);
    },
    once,
  );

  it(
    'neither drops nor doubles a child that joins or leaves a flow between two imports',
    async ({ t, args, old, ours, importAll }) => {
      const children = ['leaver', 'stayer'].map((jobId) => ({
        name: 'child',
        queueName: 'jobs',
        opts: { jobId },
      }));
      const { job } = await old.flows().add({ name: 'parent', queueName: 'jobs', children });
      await importAll();
      await ours.queue().remove('leaver');
      await (await old.queue().getJob('leaver')).removeChildDependency();
      await old
        .queue()
        .add('child', {}, { jobId: 'joiner', parent: { id: job.id, queue: job.queueQualifiedName } });
      const { code, stderr } = await run(t, [...args, '--yes']);
      assert.match(stderr, /job "joiner" of queue "jobs" has joined the flow/);
      assert.deepEqual([code, await ours.queue().getJobState('leaver')], [1, 'unknown']);
    },
    once,
  );

  it(
    'names a queue or a prefix that the source does not have',
    async ({ t, args, old }) => {
      await old.queue().add('job', {});
      assertFailure(await run(t, [...args, '--prefix', 'app']), /--bull-prefix/);
      assertFailure(await run(t, [...args, '--queue', 'jbos']), /no queue "jbos"/);
      assertFailure(await run(t, [...args, '--bull-prefix', '*']), /no queue under the prefix "\*"/);
    },
    once,
  );
});
