// What the child processes do. Each records what it saw, and judges nothing.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { FlowProducer, PgStore, Queue, SqliteStore, Worker } from '@conveyor/core';
import { openJournal } from './journal.mjs';
import { LEASE_MS, QUEUES } from './plan.mjs';

let store;
let queues;
let record;

/** Does not wait for a connection: the database may be down right now. */
export function join({ url, journals }, role) {
  record = openJournal(journals);
  store = url.startsWith('sqlite:')
    ? new SqliteStore({ filename: url.slice('sqlite:'.length) })
    : new PgStore({ connection: url });
  queues = Object.fromEntries(Object.keys(QUEUES).map((name) => [name, new Queue(name, { store })]));
  if (role === 'worker') startWorkers();
}

function startWorkers() {
  const leases = { lockDuration: LEASE_MS, stalledInterval: LEASE_MS / 4, maxStalledCount: 500 };
  for (const [name, options] of Object.entries(QUEUES)) {
    const worker = new Worker(name, handle, { store, ...leases, ...options });
    worker.on('completed', ({ job }) => record('completed', { id: job.id }));
  }
}

async function handle(job, signal) {
  const run = { id: job.id, lease: job.attemptLogs.length };
  record('started', { ...run, lockUntil: job.lockUntil.getTime() });
  if (job.data.ms > 10) job.updateProgress(50);
  if (job.data.ms > 0) await pause(job.data.ms, undefined, { signal });
  record('ended', run);
  if (job.attemptsMade < job.data.failures) throw new Error('planned failure');
  return run.lease;
}

export async function add({ jobs, flow, inBulk }) {
  const adds = Object.entries(queues).flatMap(([queueName, queue]) => {
    const own = jobs
      .filter((job) => job.queueName === queueName)
      .map(({ name, data, opts }) => ({ name, data, opts }));
    return inBulk ? queue.addBulk(own) : own.map(({ name, data, opts }) => queue.add(name, data, opts));
  });
  await Promise.all([...adds, new FlowProducer({ store }).add(flow)]);
}

export async function cancel({ queueName, id }) {
  await queues[queueName].observe(id).cancel();
  const job = await queues[queueName].getJob(id);
  record('cancelled', {
    id,
    state: job?.state,
    marked: Boolean(job?.cancelledAt),
    leases: job?.attemptLogs.length,
  });
}

/** Resolves once every one of these jobs has given an outcome. */
export async function follow(addresses) {
  await Promise.all(addresses.map((address) => new Promise((resolve) => subscribe(address, resolve))));
}

function subscribe({ queueName, id }, done) {
  const subscription = randomUUID();
  const tell = (outcome) => (_job, value) => {
    record('outcome', { id, subscription, outcome, value });
    done();
  };
  queues[queueName].observe(id).subscribe({
    onCompleted: tell('completed'),
    onFailed: tell('failed'),
    onCancelled: tell('cancelled'),
    onNotFound: tell('not found'),
  });
}

export const leave = () => store.disconnect();
