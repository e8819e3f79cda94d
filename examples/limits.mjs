// Two workers share one budget: two jobs at a time, and three starts in any 300 ms.
import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('api-calls', { store });
const jobs = await queue.addBulk(Array.from({ length: 9 }, (_, page) => ({ name: 'fetch', data: { page } })));

let firstStart;
let running = 0;
let mostAtOnce = 0;

async function callApi(job) {
  firstStart ??= job.processedAt;
  console.log(`Page ${job.data.page} started at ${job.processedAt - firstStart} ms`);
  mostAtOnce = Math.max(mostAtOnce, ++running);
  await sleep(20);
  running--;
}

// The store keeps the count, so these could as well be in different processes.
const options = { store, concurrency: 10, maxGlobalConcurrency: 2, limiter: { max: 3, duration: '300ms' } };
new Worker('api-calls', callApi, options);
new Worker('api-calls', callApi, options);

await Promise.all(jobs.map((job) => job.waitUntilFinished()));
console.log(`At most ${mostAtOnce} ran at once`);
await store.disconnect();
