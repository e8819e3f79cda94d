import { randomUUID } from 'node:crypto';

export async function platformatic() {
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
}

export async function plainjob({ file }) {
  const { better, defineQueue, defineWorker } = await import('plainjob');
  const { default: Database } = await import('better-sqlite3');
  const logger = { error() {}, warn() {}, info() {}, debug() {} };
  const queue = defineQueue({ connection: better(new Database(file)), logger });
  return {
    add: async (data) => queue.add('job', data),
    addBulk: async (list) => queue.addMany('job', list),
    // It is synchronous, so one worker is its fastest set-up at any concurrency.
    async work(_concurrency, handle) {
      const options = { queue, logger, pollIntervall: 1 };
      const worker = defineWorker('job', async (job) => handle(JSON.parse(job.data)), options);
      worker.start();
      return () => worker.stop();
    },
  };
}

export async function graphile({ url }) {
  const { Logger, makeWorkerUtils, run } = await import('graphile-worker');
  const logger = new Logger(() => () => {});
  const utils = await makeWorkerUtils({ connectionString: url, logger });
  await utils.migrate();
  async function work(concurrency, handle) {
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
  }
  return {
    add: (data) => utils.addJob('job', data),
    addBulk: (list) => utils.addJobs(list.map((payload) => ({ identifier: 'job', payload }))),
    work,
    addGrouped: (list) =>
      utils.addJobs(list.map((payload) => ({ identifier: 'job', payload, queueName: payload.group }))),
    workGroups: work,
  };
}

export async function pgBoss({ url }) {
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
}

export async function groupmq({ url }) {
  const { Queue, Worker } = await import('groupmq');
  const { default: Redis } = await import('ioredis');
  const queue = new Queue({ redis: new Redis(url), namespace: 'bench' });
  return {
    addGrouped: (list) => Promise.all(list.map((data) => queue.add({ groupId: data.group, data }))),
    async workGroups(concurrency, handle) {
      new Worker({ queue, concurrency, handler: async (job) => handle(job.data) }).run();
      // Its close() sits out a blocking read, which is not work.
      return async () => {};
    },
  };
}
