// Removing jobs as BullMQ does: a parent goes on without a removed child, and a locked or scheduled job stays.
import type * as Core from '@conveyor/core';
import { hasCode, refusals } from '../errors.js';
import type { QueueLink } from '../store/queue-link.js';
import { dependenciesIfPresent } from './children.js';
import { isFinished, nativeStatesOf, stateOf } from './job-fields.js';

/** Whether a worker still holds the job. A host's clock may be ahead, so the store's must confirm that a lock has run out. */
export async function isLocked(link: QueueLink, job: Core.JobData): Promise<boolean> {
  const until = job.lockUntil?.getTime() ?? 0;
  return (
    job.state === 'active' && (until > Date.now() || until > (await link.store.getOverview()).now.getTime())
  );
}

export function isNextScheduledRun(job: Core.JobData): boolean {
  return job.scheduleKey !== null && job.state === 'delayed' && job.processedAt === null;
}

/** Resolves with false, and changes nothing, if the job has left the state that it was read in or has an active descendant. */
export async function removeAsRead(link: QueueLink, job: Core.Job, descendants = false): Promise<boolean> {
  try {
    await job.remove({ detach: true, descendants, ifState: nativeStatesOf(job.state) });
  } catch (error) {
    if (hasCode(error, 'invalid_job_state', 'conflict')) return false;
    throw error;
  }
  if (job.opts.deduplication?.window !== undefined)
    await link.native.releaseKey(job.deduplicationKey as string, { heldBy: job.id });
  return true;
}

/** Resolves with false if the job, or a descendant that would go with it, is locked. */
export async function removeById(link: QueueLink, id: string, descendants: boolean): Promise<boolean> {
  for (let earlier: Core.Job | undefined; ; ) {
    const job = await link.native.getJob(id);
    if (job === null) return true;
    if ((await isLocked(link, job)) || job.state === earlier?.state) return false;
    if (isNextScheduledRun(job)) throw refusals.scheduled(id, 'removeJob');
    // The removal changes the job object, so the earlier states are noted first.
    const going = (descendants ? await readTree(job) : [job]).map((each) => [each, stateOf(each)] as const);
    if (await removeAsRead(link, job, descendants)) {
      await Promise.all(going.reverse().map(([each, state]) => announceRemoval(link, each, state)));
      return true;
    }
    earlier = job;
  }
}

/** Reads the job's descendants from the store. The list starts with `root`, and has each parent before its children. */
async function readTree(root: Core.Job): Promise<Core.Job[]> {
  const all = [root];
  for (const parent of all) {
    for (const child of (await dependenciesIfPresent(parent)) ?? [])
      if (child.parentId === parent.id && child.parentQueueName === parent.queueName) all.push(child);
  }
  return all;
}

function announceRemoval(link: QueueLink, job: Core.Job, state: string): Promise<void> {
  return link
    .sibling(job.queueName)
    .announce('removed', { jobId: job.id, prev: state === 'waiting' ? 'wait' : state });
}

/** Removes the descendants that have neither started nor ended. */
export async function removeUnprocessed(link: QueueLink, children: Core.Job[]): Promise<void> {
  for (const child of children) {
    if (child.state === 'active' || isFinished(child)) continue;
    // The child goes first, because it would start once its own children had gone.
    const below = child.pendingChildrenCount > 0 ? await child.getDependencies() : [];
    if (await removeAsRead(link.sibling(child.queueName), child)) await removeUnprocessed(link, below);
  }
}
