import { createPostgresBackend, FlowProducer, Queue, QueueEvents, runMigrations, Worker } from 'bullmq';
import { flowOf } from '../measures.mjs';

async function open(connection, backend) {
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

export const onRedis = ({ url }) => open({ host: '127.0.0.1', port: Number(new URL(url).port) });

export async function onPostgres({ url }) {
  const { default: pg } = await import('pg');
  const client = new pg.Client(url);
  await client.connect();
  await runMigrations(client);
  await client.end();
  return open(url, createPostgresBackend);
}
