// The jobs of the soak: how each kind is added and followed, and how it is run.
import assert from 'node:assert/strict';
import { setTimeout as pause } from 'node:timers/promises';
import { Queue, Worker } from '@conveyor/core';
import { applied, outputOf } from '../../support/output.mjs';

const REMOVED = { removeOnComplete: true, removeOnFail: true };
const CHUNKS = ['before', 'within', 'after'];

/** How often each thing has happened in this process. All of them must go on to the end. */
export const totals = { outcomes: 0, cancelled: 0, workflows: 0, edits: 0, turns: 0, reports: 0 };
export const open = { observers: 0 };

/** Makes a call again for as long as the server is away. */
export async function insist(call) {
  for (; ; await pause(100)) {
    try {
      return await call();
    } catch (error) {
      if (error.code !== 'unavailable') throw error;
    }
  }
}

async function workflow(job) {
  job.write('before');
  await job.step('write', () => void job.write('within'));
  // An add that lost its reply leaves a twin, to which nothing is sent.
  const word = await job.waitFor('word', { timeout: '1m' });
  await job.sleep('nap', 10);
  await job.call('help', { name: 'plain', data: null, opts: REMOVED });
  job.write(word);
}

const HANDLERS = {
  flaky(job) {
    if (job.attemptsMade === 0) throw new Error('planned failure');
  },
  unwanted: (_job, signal) => pause(10_000, undefined, { signal }),
  observed: (job) => job.updateProgress(50).then(() => job.log('halfway')),
  edit: () => totals.edits++,
  workflow,
};

async function handle(job, signal) {
  await HANDLERS[job.name]?.(job, signal);
  return job.data;
}

function observe(job, callbacks) {
  const end = () => {
    open.observers--;
    totals.outcomes++;
  };
  const onCancelled = () => {
    totals.cancelled++;
    end();
  };
  open.observers++;
  job.observe().subscribe({ onCompleted: end, onFailed: end, onCancelled, ...callbacks });
}

/** Only the opening is tried again, because a reader that is open must wait out an outage by itself. */
async function readOutput(job) {
  const [output, first] = await insist(async () => {
    const output = outputOf(job);
    return [output, await output.next()];
  });
  return applied([first, ...(await output.rest())]);
}

async function followWorkflow(job) {
  open.observers++;
  await insist(() => job.send('word', 'after', { id: 'once' })).catch((error) => {
    // A repeat may find that the job has ended.
    if (error.code !== 'invalid_job_state') throw error;
  });
  assert.deepEqual(await readOutput(job), CHUNKS);
  open.observers--;
  totals.workflows++;
}

/** Of every 20 jobs, these are special; the rest are plain. Keys and groups are ever new, so that a trace of one would add up. */
const SPECIAL = [
  async (add) => observe(await add('observed')),
  async (add) =>
    (await add('flaky', { attempts: 2, backoff: { type: 'fixed', delay: 50 } })).waitUntilFinished(),
  async (add) => {
    const job = await add('unwanted');
    observe(job, { onActive: () => insist(() => job.cancel()) });
  },
  async (add) => {
    const job = await add('postponed', { delay: '1m' });
    observe(job);
    await insist(() => job.cancel());
  },
  // An observer that leaves early, and a job that is swept by age.
  async (add) => (await add('kept', { removeOnComplete: '10s' })).observe().subscribe({})(),
  (add, series) => add('edit', { deduplication: { key: series, debounce: 100 } }),
  (add, series) => add('turn', { group: { id: series } }, 'ordered'),
  (add) => add('reported', { onOutcome: { queueName: 'reports' } }),
  // A workflow is the work of many plain jobs, so there are fewer of them.
  async (add, _series, number) =>
    number % 100 < 20 && followWorkflow(await add('workflow', { removeOnComplete: '10s' })),
];

/** Starts the workers, and resolves with the function that adds the job of a number. */
export async function startJobs(store) {
  const queues = Object.fromEntries(
    ['soak', 'ordered', 'reports'].map((name) => [name, new Queue(name, { store })]),
  );
  // These two rely on retention, one by age and one by count.
  await queues.ordered.configure({ group: { ordered: true }, retention: { completed: { age: '10s' } } });
  await queues.reports.configure({ retention: { completed: { count: 100 } } });
  const options = { store, concurrency: 100, maxStalledCount: 100 };
  new Worker('soak', handle, { ...options, prefetch: 100 });
  new Worker('ordered', () => totals.turns++, options);
  new Worker('reports', () => totals.reports++, { ...options, concurrency: 2, prefetch: 50 });

  return (number) => {
    const data = { number, text: 'x'.repeat(100) };
    const add = (name, opts, queueName = 'soak') =>
      insist(() => queues[queueName].add(name, data, { ...(queueName === 'soak' && REMOVED), ...opts }));
    const series = `${process.pid} ${Math.floor(number / 100)}`;
    return SPECIAL[number % 20]?.(add, series, number) ?? add('plain');
  };
}
