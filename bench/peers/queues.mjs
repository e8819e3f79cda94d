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

export async function beeQueue({ url }) {
  const { default: Queue } = await import('bee-queue');
  // Events and the local copies of jobs cost time, so they are off unless a caller waits for a result.
  const fastest = { removeOnSuccess: true, getEvents: false, sendEvents: false, storeJobs: false };
  const open = (options) => new Queue('bench', { redis: { url }, ...fastest, ...options }).ready();
  const queue = await open({ isWorker: false });
  const callers = new Map();
  let calls = 0;
  return {
    add: (data) => queue.createJob(data).save(),
    async addBulk(list) {
      const errors = await queue.saveAll(list.map((data) => queue.createJob(data)));
      if (errors.size > 0) throw errors.values().next().value;
    },
    async call(data) {
      // The id is chosen here, because the job's event can arrive before the reply to save().
      const id = `call-${calls++}`;
      const result = new Promise((resolve) => callers.set(id, resolve));
      await queue.createJob(data).setId(id).save();
      return result;
    },
    async work(concurrency, handle, { hasCallers = false } = {}) {
      if (hasCallers) {
        const listener = await open({ isWorker: false, getEvents: true });
        listener.on('job succeeded', (id, result) => callers.get(id)(result));
      }
      const worker = await open({ sendEvents: hasCallers });
      worker.process(concurrency, async (job) => handle(job.data));
      return () => worker.close(30_000);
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
