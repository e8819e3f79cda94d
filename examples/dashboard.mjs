// The dashboard over a made-up shop's queues: progress, retries, flows, steps, output, groups and a week of history.
// Usage: node examples/dashboard.mjs [HOST:PORT]
import { setTimeout as sleep } from 'node:timers/promises';
import {
  FlowProducer,
  MemoryStore,
  Queue,
  serveAdmin,
  TestClock,
  UnrecoverableError,
  Worker,
} from '@conveyor/core';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;

// The store's clock starts a week ago and hurries to the present, so that the charts have a past.
const clock = new TestClock(new Date(Date.now() - 7 * 24 * HOUR));
const store = new MemoryStore({ clock, events: { enabled: true }, logger: {} });
const now = () => clock.now().getTime();
const sleepers = new Set();

/** Takes this long by the store's clock. */
async function spend(ms, signal) {
  await new Promise((wake) => sleepers.add({ until: now() + ms, wake }));
  signal.throwIfAborted();
}

/** Resolves with whether any handler is at work. */
async function advance(ms) {
  await clock.advance(Math.max(0, ms), { patience: 0 });
  const busy = sleepers.size > 0;
  for (const sleeper of sleepers) if (sleeper.until <= now() && sleepers.delete(sleeper)) sleeper.wake();
  return busy;
}

const between = (low, high) => Math.round(low + Math.random() * (high - low));
const chance = (probability) => Math.random() < probability;
const pick = (...choices) => choices[Math.floor(Math.random() * choices.length)];

function runQueue(name, { workers = 1, concurrency, ...jobOptions }, handler) {
  for (let count = 0; count < workers; count++) new Worker(name, handler, { store, concurrency });
  return new Queue(name, { store, defaultJobOptions: jobOptions });
}

/** Works through named steps, reports progress, and stops when the job is cancelled. */
async function perform(job, signal, steps, duration) {
  for (let percent = 0; percent < 100; percent += 2) {
    const step = steps[Math.floor((percent / 100) * steps.length)];
    if (step !== job.progressMessage) await job.log(`${clock.now().toISOString()} ${step}`);
    await job.updateProgress(percent, step);
    await spend(duration / 50, signal);
  }
  await job.updateProgress(100);
}

const emails = runQueue(
  'emails',
  { workers: 2, concurrency: 8, attempts: 3, backoff: { type: 'exponential', delay: '2s' } },
  async function sendEmail(_job, signal) {
    await spend(between(100, 400), signal);
    if (chance(0.01)) throw new UnrecoverableError('550 No such mailbox');
    if (chance(0.03)) throw new Error('421 Too many connections, try again later');
    return { messageId: crypto.randomUUID() };
  },
);

const payments = runQueue(
  'payments',
  { concurrency: 8, attempts: 2, backoff: { type: 'fixed', delay: '3s' } },
  async function charge(job, signal) {
    await job.log(`Charging ${job.data.cents / 100} EUR for order ${job.data.order}`);
    await spend(between(300, 900), signal);
    const gatewayIsIll = Date.now() - now() < 20 * MINUTE;
    if (chance(gatewayIsIll ? 0.3 : 0.02)) throw new Error('Gateway timed out after 800 ms');
    if (chance(0.03)) throw new UnrecoverableError('Card declined: insufficient funds');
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

// Durable steps. Each order waits for a message, which its page can send.
const orders = runQueue('orders', { concurrency: 4 }, async function fulfil(job, signal) {
  await job.step('reserve stock', () => spend(between(200, 600), signal).then(() => ({ shelf: 'B7' })));
  await job.step('charge', () => spend(between(400, 1200), signal).then(() => ({ paid: true })));
  await job.sleep('grace period', '5s');
  const parcel = await job.waitFor('packed', { timeout: '3m' });
  const data = { to: job.data.customer, parcel };
  return job.call('notify', { queueName: 'emails', name: 'email:shipped', data });
});

// Live output, a word at a time.
const ANSWER = `Thank you for writing. Your parcel left our warehouse this morning and should be with you in two days.
If it has not come by then, reply to this message and we will send another at no cost. `;
const answers = runQueue('support-answers', { concurrency: 3 }, async function answer(job, signal) {
  for (const word of ANSWER.repeat(2).split(/(?<= )/)) {
    job.write(word);
    await spend(between(100, 400), signal);
  }
  return { ticket: job.data.ticket };
});

const flows = new FlowProducer({ store });
const part = (name, data, children) => ({ name, queueName: 'reports', data, children });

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

const customer = () => `customer${between(1, 9999)}@example.com`;
const several = (count, make) => Array.from({ length: Math.floor(count + Math.random()) }, make);

const email = () => ({
  name: `email:${pick('welcome', 'receipt', 'shipped', 'password-reset')}`,
  data: { to: customer() },
});

const payment = () => ({
  name: 'charge',
  data: { order: between(10_000, 99_999), cents: between(500, 25_000) },
  opts: { group: { id: pick('shop-berlin', 'shop-lisbon', 'shop-oslo', 'shop-warsaw') } },
});

/** Adds what customers cause in about this many seconds. They come in waves. */
async function trade(seconds) {
  const wave = 1 + Math.sin(now() / (4 * MINUTE)) * 0.2 + Math.sin((now() / (12 * HOUR)) * Math.PI) * 0.4;
  await emails.addBulk(several(seconds * wave * 0.3, email));
  const charges = await payments.addBulk(several(seconds * wave * 0.2, payment));
  if (chance(seconds / 200)) await charges.at(-1)?.cancel();
}

const addOrder = () => orders.add('fulfil', { customer: customer(), items: between(1, 5) });
const addTicket = () => answers.add('answer', { ticket: between(1000, 9999) });

const awaitsRetry = async () => (await emails.count('delayed')) + (await payments.count('delayed')) > 0;

/** One burst of trade for each bar of the charts. */
async function liveThroughThePast() {
  const present = Date.now();
  while (now() < present) {
    const ago = present - now();
    const step = ago > 26 * HOUR ? 2 * HOUR : ago > 80 * MINUTE ? 20 * MINUTE : MINUTE;
    // Trade has been picking up for some hours.
    await trade(step === MINUTE ? Math.min(60, ago / 1000) : 40 + 1500 * Math.exp(-ago / (2 * HOUR)));
    const end = Math.min(now() + step - (now() % step), present);
    while ((await advance(between(500, 1000))) || (await awaitsRetry()));
    await advance(end - now());
  }
}

// A paused queue with a backlog, to resume from the dashboard.
const imports = runQueue('imports', { concurrency: 10 }, (_job, signal) => spend(between(50, 300), signal));
await imports.pause();
await imports.addBulk(Array.from({ length: 1250 }, (_, row) => ({ name: 'import-product', data: { row } })));

console.log('Making up a week of history…');
await liveThroughThePast();

// Finished jobs are swept, so that the demo can run all day.
await store.configure({ retention: { completed: { count: 5000 }, failed: { count: 500 } } });

await reports.every('1m', 'refresh-rankings', {});
await reports.add('weekly-summary', {}, { repeat: { cron: '0 6 * * 1', tz: 'Europe/Berlin' } });
await emails.cron('*/5 * * * *', 'email:digest', { to: 'team@example.com' });
await emails.schedule('in 2 hours', 'email:reminder', { to: 'customer7@example.com' });
await Promise.all([addSalesReport(), addOrder(), addTicket(), ...several(8, addVideo)]);

// A queue whose worker nobody started.
await new Queue('thumbnails', { store }).addBulk(
  several(14, () => ({ name: 'resize', data: { width: 320 } })),
);

setInterval(trade, 1000, 1);
setInterval(addVideo, 6000);
setInterval(addTicket, 8000);
setInterval(addOrder, 15_000);
setInterval(addSalesReport, 30_000);

// No token, so keep this on loopback. Give `authTokens` anywhere else.
const admin = await serveAdmin(store, {
  listen: process.argv[2] ?? '127.0.0.1:0',
  allowUnauthenticated: true,
});
console.log(`Dashboard: ${admin.url}\nPress Ctrl-C to stop.`);

while (true) await sleep(50).then(() => advance(Date.now() - now()));
