// What each process of the soak does: it adds, runs, observes, cancels and watches, at a steady rate.
import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as pause } from 'node:timers/promises';
import { openStore, Queue, Worker } from '@conveyor/core';

const TICK_MS = 20;
const REMOVED = { removeOnComplete: true, removeOnFail: true };

const totals = { added: 0, outcomes: 0, cancelled: 0, events: 0 };
let openObservers = 0;
let queue;

async function handle(job, signal) {
  if (job.name === 'flaky' && job.attemptsMade === 0) throw new Error('planned failure');
  if (job.name === 'unwanted') await pause(10_000, undefined, { signal });
  if (job.name === 'observed') await job.updateProgress(50).then(() => job.log('halfway'));
  return job.data;
}

function observe(job, callbacks) {
  const end = () => {
    openObservers--;
    totals.outcomes++;
  };
  const onCancelled = () => {
    totals.cancelled++;
    end();
  };
  openObservers++;
  job.observe().subscribe({ onCompleted: end, onFailed: end, onCancelled, ...callbacks });
}

/** Of every 20 jobs, these are special; the rest are plain. */
const SPECIAL = [
  async (add) => observe(await add('observed')),
  async (add) =>
    (await add('flaky', { attempts: 2, backoff: { type: 'fixed', delay: 50 } })).waitUntilFinished(),
  async (add) => {
    const job = await add('unwanted');
    observe(job, { onActive: () => job.cancel() });
  },
  async (add) => {
    const job = await add('postponed', { delay: '1h' });
    observe(job);
    await job.cancel();
  },
  // An observer that leaves early, and a job that is swept by age.
  async (add) => (await add('kept', { removeOnComplete: '10s' })).observe().subscribe({})(),
];

function addOne() {
  const number = totals.added++;
  const add = (name, opts) => queue.add(name, { number, text: 'x'.repeat(100) }, { ...REMOVED, ...opts });
  return SPECIAL[number % 20]?.(add) ?? add('plain');
}

async function addSteadily(rate) {
  const startedAt = performance.now();
  for (;;) {
    const due = Math.floor(((performance.now() - startedAt) / 1000) * rate);
    while (totals.added < due) addOne();
    await pause(TICK_MS);
  }
}

/** Each watcher gives way to a new one after `count` events. */
async function watchInTurns(store, count) {
  for (;;) {
    let seen = 0;
    for await (const _event of store.watchEvents()) {
      totals.events++;
      if (++seen === count) break;
    }
  }
}

/** Any failure in the background is an unhandled rejection, which ends the process and so the soak. */
export async function start(url, rate) {
  const store = await openStore(url, { events: { enabled: true } });
  queue = new Queue('soak', { store });
  new Worker('soak', handle, { store, concurrency: 100 });
  watchInTurns(store, Infinity);
  watchInTurns(store, 100);
  // This one is never read, so its buffer has to stay bounded.
  globalThis.stuckWatcher = store.watchEvents();
  addSteadily(rate);
}

export async function measure() {
  globalThis.gc();
  const { rss, heapUsed } = process.memoryUsage();
  return {
    ...totals,
    memory: rss / 2 ** 20,
    heap: heapUsed / 2 ** 20,
    threads: Number(/^Threads:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'))[1]),
    descriptors: readdirSync('/proc/self/fd').length,
    observers: openObservers,
  };
}

export const backlog = () => queue.count('waiting');
