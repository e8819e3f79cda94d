// The dashboard over a made-up shop's busy queues: progress, retries, failures, flows and schedules.
// Usage: node examples/dashboard.mjs [HOST:PORT]
import { setTimeout as sleep } from 'node:timers/promises';
import { FlowProducer, MemoryStore, Queue, serveAdmin, UnrecoverableError, Worker } from '@conveyor/core';

const store = new MemoryStore({ events: { enabled: true } });

const between = (low, high) => Math.round(low + Math.random() * (high - low));
const chance = (probability) => Math.random() < probability;
const pick = (...choices) => choices[Math.floor(Math.random() * choices.length)];

// Finished jobs are swept, so that the demo can run all day.
const retention = { removeOnComplete: '10m', removeOnFail: '30m' };

function runQueue(name, { concurrency, ...jobOptions }, handler) {
  new Worker(name, handler, { store, concurrency });
  return new Queue(name, { store, defaultJobOptions: { ...retention, ...jobOptions } });
}

/** Works through named steps, reports progress, and stops when the job is cancelled. */
async function perform(job, signal, steps, duration) {
  for (let percent = 0; percent < 100; percent += 2) {
    const step = steps[Math.floor((percent / 100) * steps.length)];
    if (step !== job.progressMessage) await job.log(`${new Date().toISOString()} ${step}`);
    await job.updateProgress(percent, step);
    await sleep(duration / 50, null, { signal });
  }
  await job.updateProgress(100);
}

const emails = runQueue(
  'emails',
  { concurrency: 8, attempts: 3, backoff: { type: 'exponential', delay: '5s' } },
  async function sendEmail(job, signal) {
    await sleep(between(100, 400), null, { signal });
    if (chance(0.01)) throw new UnrecoverableError(`550 No such mailbox: ${job.data.to}`);
    if (chance(0.04)) throw new Error('421 Too many connections, try again later');
    return { messageId: crypto.randomUUID() };
  },
);

const payments = runQueue(
  'payments',
  { concurrency: 4, attempts: 2, backoff: { type: 'fixed', delay: '3s' } },
  async function charge(job, signal) {
    await job.log(`Charging ${job.data.cents / 100} EUR for order ${job.data.order}`);
    await sleep(between(300, 900), null, { signal });
    if (chance(0.25)) throw new Error(pick('Card declined: insufficient funds', 'Gateway timed out'));
    return { receipt: `R-${job.data.order}`, captured: true };
  },
);

const videos = runQueue('videos', { concurrency: 5 }, async function transcode(job, signal) {
  await perform(
    job,
    signal,
    ['Downloading', 'Encoding video', 'Encoding audio', 'Uploading'],
    between(15e3, 40e3),
  );
  return { file: job.data.file.replace('.mov', '.mp4'), megabytes: between(20, 400) };
});

const reports = runQueue('reports', { concurrency: 3 }, async function report(job, signal) {
  await perform(job, signal, ['Querying', 'Summing up'], between(4e3, 12e3));
  const parts = Object.values(await job.getChildrenValues());
  return { rows: parts.reduce((rows, part) => rows + part.rows, between(100, 900)) };
});

const flows = new FlowProducer({ store });
const part = (name, data, children) => ({ name, queueName: 'reports', data, opts: retention, children });

function addSalesReport() {
  const region = (name, countries) =>
    part(
      `region:${name}`,
      { name },
      countries.map((country) => part(`country:${country}`, { country })),
    );
  return flows.add(
    part('sales-report', { format: 'pdf' }, [
      region('europe', ['de', 'fr', 'pl']),
      region('americas', ['us', 'br']),
    ]),
  );
}

function addVideo() {
  const file = `${pick('unboxing', 'tutorial', 'review', 'teaser')}-${between(10, 99)}.mov`;
  return videos.add(`transcode:${pick('720p', '1080p', '4k')}`, {
    file,
    codec: 'h264',
    subtitles: chance(0.5),
  });
}

function addEmails() {
  const wave = 1.2 + Math.sin(Date.now() / 7000) * 0.6 + Math.sin(Date.now() / 2300) * 0.3;
  const email = () => ({
    name: `email:${pick('welcome', 'receipt', 'shipped', 'password-reset')}`,
    data: { to: `customer${between(1, 9999)}@example.com` },
  });
  return emails.addBulk(Array.from({ length: Math.ceil(wave * 4) }, email));
}

const addPayment = () =>
  payments.add('charge', { order: between(10_000, 99_999), cents: between(500, 25_000) });

// A paused queue with a backlog, to resume from the dashboard.
const imports = runQueue('imports', { concurrency: 10 }, (_job, signal) =>
  sleep(between(50, 300), null, { signal }),
);
await imports.pause();
await imports.addBulk(Array.from({ length: 1250 }, (_, row) => ({ name: 'import-product', data: { row } })));

await reports.every('1m', 'refresh-rankings', {});
await reports.cron('0 6 * * 1', 'weekly-summary', {});
await emails.cron('*/5 * * * *', 'email:digest', { to: 'team@example.com' });
await emails.schedule('in 2 hours', 'email:reminder', { to: 'customer7@example.com' });
await Promise.all([addSalesReport(), ...Array.from({ length: 8 }, addVideo)]);

setInterval(addEmails, 250);
setInterval(addPayment, 300);
setInterval(addVideo, 6000);
setInterval(addSalesReport, 30_000);

// No token, so keep this on loopback. Give `authTokens` anywhere else.
const admin = await serveAdmin(store, {
  listen: process.argv[2] ?? '127.0.0.1:0',
  allowUnauthenticated: true,
});
console.log(`Dashboard: ${admin.url}\nPress Ctrl-C to stop.`);
