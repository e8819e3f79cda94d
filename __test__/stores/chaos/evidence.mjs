// What the audit goes by: the store's jobs at the end of a run, and ways to look things up.
import { setTimeout as pause } from 'node:timers/promises';
import { Queue } from '@conveyor/core';
import { PATIENCE_MS, QUEUES, RETAINED } from './plan.mjs';
import { readOutput } from './workflow.mjs';

const UNFINISHED = ['waiting', 'waiting-children', 'delayed', 'active'];
const PAGE = 20_000;

const AUDITED_FIELDS = `id name queueName groupId parentId childrenIds data opts state waitingFor
  attemptsMade returnvalue failedCode failedReason`.split(/\s+/);

/** Only what the audit reads, so that a million jobs fit in memory. */
function abridged(job) {
  const attemptLogs = job.attemptLogs.map(({ status, startedAt, endedAt }) => ({
    status,
    startedAt: Number(startedAt),
    endedAt: Number(endedAt),
  }));
  return { ...Object.fromEntries(AUDITED_FIELDS.map((field) => [field, job[field]])), attemptLogs };
}

const across = (states) => Object.keys(QUEUES).flatMap((queue) => states.map((state) => [queue, state]));

async function isBusy(store) {
  // The dormant jobs of a crowd stay delayed.
  const lanes = across(UNFINISHED).filter(([queue, state]) => queue !== 'crowd' || state !== 'delayed');
  const counts = await Promise.all(lanes.map((lane) => store.countJobs(...lane)));
  return counts.some(Boolean) || (await store.countJobs('fleeting', 'completed')) > RETAINED;
}

/** Every stored job, once none is unfinished or patience has run out. */
export async function readWhenSettled(open) {
  const store = await open();
  // A job in motion can slip between the counts of one look, so it takes two in a row.
  const deadline = performance.now() + PATIENCE_MS;
  for (let calmLooks = 0; calmLooks < 2 && performance.now() < deadline; await pause(100)) {
    calmLooks = (await isBusy(store)) ? 0 : calmLooks + 1;
  }
  const jobs = [];
  for (const lane of across([...UNFINISHED, 'completed', 'failed'])) {
    const count = await store.countJobs(...lane);
    for (let start = 0; start < count; start += PAGE) {
      for (const job of await store.listJobs(...lane, start, start + PAGE)) jobs.push(abridged(job));
    }
  }
  await store.disconnect();
  return jobs;
}

/** The stored output of each completed workflow among `jobs`, by id. */
export async function readOutputs(open, jobs) {
  const store = await open();
  const outputs = {};
  for (const { id, queueName } of completedWorkflows(jobs)) {
    outputs[id] = (await readOutput(new Queue(queueName, { store }).observe(id))).chunks;
  }
  await store.disconnect();
  return outputs;
}

export const completedWorkflows = (jobs) =>
  jobs.filter(({ name, state }) => name === 'workflow' && state === 'completed');

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key).push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

export function outcomeOf(job) {
  if (job.failedCode === 'cancelled') return { outcome: 'cancelled' };
  return { outcome: job.state, value: job.state === 'completed' ? job.returnvalue : job.failedReason };
}

/** The evidence, with what the checks look up in it. */
export function index(evidence) {
  const records = groupBy(evidence.records, ({ id }) => id);
  const jobs = new Map(evidence.stored.map((job) => [job.id, job]));
  const recorded = (wanted, { id }) => records.get(id)?.filter(({ type }) => type === wanted) ?? [];
  /** When the handler ran under the job's last lease, which it held throughout if its result counted. */
  const lastRun = (job) => {
    const at = (type) => recorded(type, job).find(({ lease }) => lease === job.attemptLogs.length)?.at;
    return { from: at('started'), to: at('ended') };
  };
  /** A job's children and its dependencies, without those that were removed as they completed. */
  const awaitedBy = (job) =>
    [...job.childrenIds, ...(job.data.needs ?? [])].map((id) => jobs.get(id)).filter(Boolean);
  return { ...evidence, jobs, recorded, lastRun, awaitedBy, cancellable: new Set(evidence.cancellable) };
}
