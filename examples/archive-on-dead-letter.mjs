// Archives an invoice the moment that its job is dead-lettered.
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const invoices = new Map([
  ['inv-1', { card: 'valid', status: 'open' }],
  ['inv-2', { card: 'expired', status: 'open' }],
]);

const store = new MemoryStore({ events: { enabled: true } });
const queue = new Queue('payments', { store, defaultJobOptions: { attempts: 3 } });

// There is no replay, so subscribe before anything can fail.
const deadLetters = store.watchEvents({ queues: ['payments'], eventTypes: ['archived'] });

function charge(job) {
  const invoice = invoices.get(job.data.invoiceId);
  if (invoice.card === 'expired') throw new Error('card expired');
  invoice.status = 'paid';
}

// The failure is dealt with below, so the worker need not log it too.
new Worker('payments', charge, { store, logger: {} });
for (const invoiceId of invoices.keys()) await queue.add('charge', { invoiceId });

for await (const event of deadLetters) {
  // A job cancelled in mid-run is archived too, but somebody meant that.
  if (event.reason === 'cancelled') continue;
  // An event carries no payload: the job has it.
  const { data } = await queue.getJob(event.id);
  invoices.get(data.invoiceId).status = 'archived';
  console.log(`Archived ${data.invoiceId} after ${event.attempt} retries: ${event.last_error}`);
  break; // A service would keep watching.
}

await store.disconnect();
for (const [id, { status }] of invoices) console.log(`${id} is ${status}`);
