// One adapter per queue, each in the fastest set-up that its own docs recommend.
// An adapter offers add, addBulk, work (which returns a graceful stop) and, where the
// system has them, call (add a job and wait for its result). Finished jobs are removed
// where the system can do that, since graphile-worker always does.
import { randomUUID } from 'node:crypto';

// Every system is imported on use, so that a trial loads only its own.
const conveyor = async (place) => (await import('./conveyor.mjs')).openConveyor(place);

const silent = { error() {}, warn() {}, info() {}, debug() {} };

async function bullmq(connection, backend) {
  const { Queue, QueueEvents, Worker } = await import('bullmq');
  const name = `bench-${randomUUID()}`;
  const queue = new Queue(name, { connection, defaultJobOptions: { removeOnComplete: true } }, backend);
  await queue.waitUntilReady();
  let events;
  return {
    add: (data) => queue.add('job', data),
    addBulk: (list) => queue.addBulk(list.map((data) => ({ name: 'job', data }))),
    async call(data) {
      if (!events) {
        events = new QueueEvents(name, { connection }, backend);
        await events.waitUntilReady();
      }
      // BullMQ cannot wait for a job that is removed on completion.
      return (await queue.add('job', data, { removeOnComplete: false })).waitUntilFinished(events);
    },
    async work(concurrency, handle) {
      const worker = new Worker(name, async (job) => handle(job.data), { connection, concurrency }, backend);
      return () => worker.close();
    },
  };
}

export const systems = {
  'memory/conveyor': conveyor,

  async 'memory/platformatic'() {
    const { MemoryStorage, Queue } = await import('@platformatic/job-queue');
    const storage = new MemoryStorage();
    const producer = new Queue({ storage });
    await producer.start();
    const add = (data) => producer.enqueue(randomUUID(), data);
    return {
      add,
      addBulk: (list) => Promise.all(list.map(add)),
      call: (data) => producer.enqueueAndWait(randomUUID(), data),
      async work(concurrency, handle) {
        const consumer = new Queue({ storage, concurrency, blockTimeout: 1 });
        consumer.execute(async (job) => handle(job.payload) ?? true);
        await consumer.start();
        // Its stop() sits out the block timeout, which is not work.
        return async () => {};
      },
    };
  },

  'memory/bullmq-redis': ({ redisPort }) => bullmq({ host: '127.0.0.1', port: redisPort }),

  'sqlite/conveyor': conveyor,

  async 'sqlite/plainjob'({ file }) {
    const { better, defineQueue, defineWorker } = await import('plainjob');
    const { default: Database } = await import('better-sqlite3');
    const queue = defineQueue({ connection: better(new Database(file)), logger: silent });
    return {
      add: async (data) => queue.add('job', data),
      addBulk: async (list) => queue.addMany('job', list),
      // It is synchronous, so one worker is its fastest set-up at any concurrency.
      async work(_concurrency, handle) {
        const options = { queue, logger: silent, pollIntervall: 1 };
        const worker = defineWorker('job', async (job) => handle(JSON.parse(job.data)), options);
        worker.start();
        return () => worker.stop();
      },
    };
  },

  'postgres/conveyor': conveyor,

  async 'postgres/bullmq'({ url }) {
    const { createPostgresBackend, runMigrations } = await import('bullmq');
    const { default: pg } = await import('pg');
    const client = new pg.Client(url);
    await client.connect();
    await runMigrations(client);
    await client.end();
    return bullmq(url, createPostgresBackend);
  },

  async 'postgres/graphile'({ url }) {
    const { Logger, makeWorkerUtils, run } = await import('graphile-worker');
    const logger = new Logger(() => () => {});
    const utils = await makeWorkerUtils({ connectionString: url, logger });
    await utils.migrate();
    return {
      add: (data) => utils.addJob('job', data),
      addBulk: (list) => utils.addJobs(list.map((payload) => ({ identifier: 'job', payload }))),
      async work(concurrency, handle) {
        // Batching on, holding about as many jobs as it runs, as its docs advise.
        const batching = {
          localQueue: { size: concurrency + 1 },
          completeJobBatchDelay: 0,
          failJobBatchDelay: 0,
        };
        const runner = await run({
          logger,
          noHandleSignals: true,
          taskList: { job: async (data) => void handle(data) },
          preset: {
            worker: { connectionString: url, concurrentJobs: concurrency, maxPoolSize: 10, ...batching },
          },
        });
        return () => runner.stop();
      },
    };
  },

  async 'postgres/pg-boss'({ url }) {
    const { PgBoss } = await import('pg-boss');
    const boss = new PgBoss({ connectionString: url, useListenNotify: true });
    await boss.start();
    await boss.createQueue('bench', { notify: true });
    return {
      add: (data) => boss.send('bench', data),
      addBulk: (list) =>
        boss.insert(
          'bench',
          list.map((data) => ({ data })),
        ),
      async work(concurrency, handle) {
        const options = {
          batchSize: Math.max(2, concurrency),
          burstWhenBatchFull: true,
          pollingIntervalSeconds: 0.5,
        };
        await boss.work('bench', options, async (jobs) => {
          for (const job of jobs) handle(job.data);
        });
        return () => boss.offWork('bench', { wait: true });
      },
    };
  },
};
