// What the child processes do. Each records what it saw, and judges nothing.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { FlowProducer, Queue, Worker } from '@conveyor/core';
import { storeAt } from '../../support/classes.mjs';
import { startConsumer } from './consumer.mjs';
import { resumeReading } from './event-log.mjs';
import { floodWithReads } from './flood.mjs';
import { resultOf } from './job-shape.mjs';
import { openJournal } from './journal.mjs';
import { dieAsPlanned, throughOutages } from './mishaps.mjs';
import { EDITS, LEASE_MS, QUEUES, THROTTLE } from './plan.mjs';
import { runSaga } from './saga.mjs';
import { readOutput, runOf, runWorkflow, sendWords } from './workflow.mjs';

let connect;
let store;
let queues;
let record;
let journalFolder;
let mayLoseJobs;

/** Does not wait for a connection: the database may be down right now. */
export function join({ url, storeOptions, journals, losing }, role) {
  mayLoseJobs = losing;
  journalFolder = journals;
  record = openJournal(journals);
  connect = () => storeAt(url, storeOptions);
  store = connect();
  queues = Object.fromEntries(Object.keys(QUEUES).map((name) => [name, new Queue(name, { store })]));
  if (role === 'worker') startWorkers();
  if (role === 'consumer') startConsumer(queues.manual, record);
}

function startWorkers() {
  const leases = { lockDuration: LEASE_MS, stalledInterval: LEASE_MS / 4, maxStalledCount: 500 };
  for (const [name, options] of Object.entries(QUEUES).filter(([, options]) => options)) {
    const worker = new Worker(name, handle, { store, ...leases, ...options });
    worker.on('active', (job) => record('started', { ...runOf(job), lockUntil: job.lockUntil.getTime() }));
    worker.on('completed', ({ job }) => {
      record('completed', { id: job.id });
      if (job.name === 'fatal hub') dieAsPlanned();
    });
  }
}

async function handle(job, signal) {
  if (job.name === 'workflow') await runWorkflow(job, record);
  if (job.name === 'saga') await runSaga(job, record);
  if (job.name === 'throttled') await passThrottle(job);
  const run = runOf(job);
  if (job.name === 'dependant')
    record('saw', { ...run, values: await throughOutages(() => job.getChildrenValues()) });
  if (job.name === 'edit') record('edited', { ...run, version: job.data.version });
  if (job.data.ms > 10) job.updateProgress(50);
  if (job.data.ms > 0) await pause(job.data.ms, undefined, { signal });
  record('ended', run);
  if (job.attemptsMade < job.data.failures) throw new Error('planned failure');
  return resultOf(job, run.lease);
}

/** These records have the time of day, which the audit compares with the stored starts of runs. */
async function passThrottle(job) {
  record('asked', { ...runOf(job), now: Date.now() });
  await job.throttle(job.data.throttle, { ...THROTTLE, cost: job.data.cost });
  record('passed', { ...runOf(job), now: Date.now() });
}

export async function add({ jobs, flow, inBulk }) {
  const adds = Object.entries(queues).flatMap(([queueName, queue]) => {
    const own = jobs
      .filter((job) => job.queueName === queueName)
      .map(({ name, data, opts }) => ({ name, data, opts }));
    // Single adds may fail apart, and would then be repeated out of order.
    if (queueName === 'ordered') return queue.addBulk(own);
    return inBulk ? queue.addBulk(own) : own.map(({ name, data, opts }) => queue.add(name, data, opts));
  });
  await Promise.all([...adds, new FlowProducer({ store }).add(flow)]);
}

/** Adds jobs of a graph. Whether a refusal was due is for the audit to say. */
export async function addLinked(jobs) {
  for (const [queueName, queue] of Object.entries(queues)) {
    const own = jobs.filter((job) => job.queueName === queueName);
    if (own.length === 0) continue;
    await queue.addBulk(own.map(({ name, data, opts }) => ({ name, data, opts }))).catch((error) => {
      if (error.code !== 'job_not_found') throw error;
      for (const { opts } of own) record('refused', { id: opts.jobId });
    });
  }
}

export async function promote({ queueName, id }) {
  const job = await queues[queueName].getJob(id);
  await job?.promote().catch((error) => {
    // A repeat may find that the job has gone on, or has been removed.
    if (!['invalid_job_state', 'job_not_found'].includes(error.code)) throw error;
  });
}

/** Adds each version of a document under its key, and all of them again if this process dies. */
export async function edit({ key, how, gapMs }) {
  for (let version = 1; version <= EDITS; version++) {
    await pause(gapMs);
    await queues.plain.add('edit', { document: key, version, ms: 40 }, { deduplication: { key, ...how } });
  }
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

export const send = ({ queueName, id, gapMs }) => sendWords(queues[queueName].observe(id), gapMs);

export async function read({ queueName, id }) {
  record('read', { id, ...(await readOutput(queues[queueName].observe(id))) });
}

export const readLog = (queueName) => resumeReading(queues[queueName], journalFolder, record);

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
    // A lost job is added again, and the same subscription must then hear of it.
    onNotFound: mayLoseJobs ? undefined : tell('not found'),
  });
}

export const flood = () => floodWithReads({ store, connect, queue: queues.plain, record });

export const leave = () => store.disconnect();
