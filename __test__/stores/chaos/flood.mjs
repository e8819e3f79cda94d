// The fault in which a worker's own store is swamped with reads.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';
import { Queue, Worker } from '@conveyor/core';
import { once } from '../../support/signals.mjs';
import { LEASE_MS } from './plan.mjs';

const FLOOD_READERS = 2000;
// How far into a list they read. Any further, and a flood would take minutes late in a long run.
const FLOOD_DEPTH = 20_000;
// Longer than the others, since a flood also takes all the processor time that there is.
const FLOOD_LEASE_MS = 2 * LEASE_MS;

/** Reads that cost the store much and this process little. */
const READS = [
  (queue) => queue.getJobCounts(),
  (queue) => queue.getJobs('completed', FLOOD_DEPTH, FLOOD_DEPTH + 1),
  (queue) => queue.getJobs('waiting', FLOOD_DEPTH, FLOOD_DEPTH + 1),
];

/** Keeps thousands of reads in flight until `work` has ended, and gives how many were answered. */
async function readThroughout(work, queue) {
  let [isOver, answered] = [false, 0];
  async function keepReading(_, nth) {
    while (!isOver) {
      try {
        await READS[nth % READS.length](queue);
        answered++;
      } catch (error) {
        if (error.code !== 'unavailable') throw error;
      }
    }
  }
  const ended = work.finally(() => (isOver = true));
  await Promise.all([ended, ...Array.from({ length: FLOOD_READERS }, keepReading)]);
  return answered;
}

/** Floods this store with reads while it runs a job for longer than a lease, and a rival waits to take that job. */
export async function floodWithReads({ store, connect, queue, record }) {
  const name = `flood ${randomUUID()}`;
  const rival = connect();
  const options = { lockDuration: FLOOD_LEASE_MS, stalledInterval: 100, maxStalledCount: 500 };
  const worker = new Worker(name, () => pause(1.25 * FLOOD_LEASE_MS), { store, ...options });
  try {
    const started = once(worker, 'active');
    const { id } = await new Queue(name, { store }).add('long', null);
    await started;
    new Worker(name, () => {}, { store: rival, ...options });
    const job = await new Queue(name, { store: rival }).getJob(id);
    const answered = await readThroughout(job.waitUntilFinished(), queue);
    const { attemptLogs } = await rival.getJob(name, id);
    record('flooded', { answered, leases: attemptLogs.map(({ status }) => status) });
  } finally {
    await Promise.all([worker.close(), rival.disconnect()]);
  }
}
