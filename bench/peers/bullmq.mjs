import { flowOf } from '../measures.mjs';

async function open({ FlowProducer, Queue, QueueEvents, Worker }, connection, backend) {
  const queue = new Queue('bench', { connection, defaultJobOptions: { removeOnComplete: true } }, backend);
  await queue.waitUntilReady();
  const startWorker = (handler, options) => new Worker('bench', handler, { connection, ...options }, backend);
  let events;
  let flows;
  return {
    startWorker,
    add: (data) => queue.add('job', data),
    addBulk: (list) => queue.addBulk(list.map((data) => ({ name: 'job', data }))),
    addFlow(root, children) {
      flows ??= new FlowProducer({ connection }, backend);
      return flows.add(flowOf(root, children));
    },
    async call(data) {
      if (!events) {
        events = new QueueEvents('bench', { connection }, backend);
        await events.waitUntilReady();
      }
      // BullMQ cannot wait for a job that is removed on completion.
      return (await queue.add('job', data, { removeOnComplete: false })).waitUntilFinished(events);
    },
    async work(concurrency, handle) {
      const worker = startWorker(async (job) => handle(job.data), { concurrency });
      return () => worker.close();
    },
  };
}

/** `library` is BullMQ, or a package with its API. */
export async function onRedis({ url }, library = 'bullmq') {
  return open(await import(library), { host: '127.0.0.1', port: Number(new URL(url).port) });
}

export async function onPostgres({ url }) {
  const { default: pg } = await import('pg');
  const client = new pg.Client(url);
  await client.connect();
  const bullmq = await import('bullmq');
  await bullmq.runMigrations(client);
  await client.end();
  return open(bullmq, url, bullmq.createPostgresBackend);
}
