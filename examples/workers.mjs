// Keeps two queues busy, so that there is something to watch:
//
//   node bin/conveyor.js serve --dev --workers examples/workers.mjs
//   node bin/conveyor.js events --queue payments --type archived     (in another terminal)
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue, Worker } from '@conveyor/core';

async function sendEmail(job, signal) {
  for (const percent of [25, 50, 75, 100]) {
    await sleep(100, undefined, { signal });
    await job.updateProgress(percent);
  }
}

async function charge(job, signal) {
  await sleep(100, undefined, { signal });
  if (job.data.customer % 3 === 0) throw new Error('card declined');
  return { receipt: `receipt-${job.data.customer}` };
}

export default function startWorkers(store) {
  new Worker('emails', sendEmail, { store, concurrency: 4 });
  new Worker('payments', charge, { store, concurrency: 4 });

  const defaultJobOptions = { removeOnComplete: '5 minutes', removeOnFail: '1h' };
  const emails = new Queue('emails', { store, defaultJobOptions });
  const payments = new Queue('payments', { store, defaultJobOptions });
  const retries = { attempts: 2, backoff: { type: 'fixed', delay: '500ms' } };

  let customers = 0;
  async function signUp() {
    const customer = ++customers;
    try {
      await emails.add('email:welcome', { customer });
      await payments.add('charge', { customer }, retries);
    } catch (error) {
      // The server closes the store when it shuts down.
      if (error.code !== 'closed') console.error(error.message);
    }
  }
  setInterval(signUp, 400).unref();
}
