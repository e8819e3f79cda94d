// Sends several emails in one call, while each job keeps an outcome of its own.
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('emails', { store });

const addresses = ['a@example.com', 'b@example.com', 'nowhere', 'd@example.com', 'e@example.com'];
const jobs = await queue.addBulk(addresses.map((to) => ({ name: 'welcome', data: { to } })));

function sendAll(batch) {
  console.log(`Sending a batch of ${batch.length}`);
  // One result for each job, in the same order.
  return batch.map(({ data }) =>
    data.to.includes('@')
      ? { status: 'completed', value: 'sent' }
      : { status: 'failed', error: new Error('not an address') },
  );
}

// The failure is printed below, so the worker need not log it too.
new Worker('emails', sendAll, { store, batch: { size: 3 }, logger: {} });

const outcomes = await Promise.all(
  jobs.map((job) => job.waitUntilFinished().catch((error) => error.message)),
);
for (const [index, to] of addresses.entries()) console.log(`${to}: ${outcomes[index]}`);
await store.disconnect();
