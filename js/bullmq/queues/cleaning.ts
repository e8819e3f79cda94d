// `clean` and `drain`. Jobs are removed one by one, because each may free a parent and `clean` reports their ids.
import type * as Core from '@conveyor/core';
import { isFinished } from '../jobs/job-fields.js';
import { isLocked, isNextScheduledRun, removeAsRead } from '../jobs/removal.js';
import type { QueueLink } from '../store/queue-link.js';
import { countSelected } from './listing.js';

const PAGE_SIZE = 500;

/** Removes up to `limit` of the selected jobs that were last touched by `until`, the oldest first. Resolves with their ids. */
export async function removeSelected(
  link: QueueLink,
  selection: Core.PeekOptions,
  until: number,
  limit: number,
): Promise<string[]> {
  const removed: string[] = [];
  const lastTouched = (job: Core.Job) =>
    (job.completedAt ?? job.failedAt ?? job.processedAt ?? job.createdAt).getTime();
  for await (const page of pagesOf(link, selection, () => removed.length)) {
    const old = page.filter((job) => lastTouched(job) <= until);
    const locked = await Promise.all(old.map((job) => isLocked(link, job)));
    const chosen = old
      .filter((job, nth) => !locked[nth] && !isNextScheduledRun(job))
      .slice(0, limit - removed.length);
    removed.push(...(await removeAll(link, chosen)));
    // Finished jobs are listed by age, so the rest are younger still.
    if (removed.length >= limit || (old.length < page.length && isFinished(page[0]))) break;
  }
  return removed;
}

/** Stops after as many jobs as there were at first, so that jobs which keep coming cannot keep the caller busy. */
async function* pagesOf(
  link: QueueLink,
  selection: Core.PeekOptions,
  countRemoved: () => number,
): AsyncGenerator<Core.Job[]> {
  const total = await countSelected(link, selection);
  let cursor: string | null = null;
  for (let seen = 0; seen < total; ) {
    let jobs: Core.Job[];
    // Each `peek` at delayed jobs sorts all of them.
    if (selection.state === 'delayed')
      ({ jobs, cursor } = await link.native.findJobs({ states: ['delayed'], limit: PAGE_SIZE, cursor }));
    else
      ({ jobs } = await link.native.peek({
        ...selection,
        offset: seen - countRemoved(),
        limit: Math.min(PAGE_SIZE, total - seen),
      }));
    if (jobs.length > 0) yield jobs;
    if (selection.state === 'delayed' ? cursor === null : jobs.length === 0) return;
    seen += jobs.length;
  }
}

async function removeAll(link: QueueLink, jobs: Core.Job[]): Promise<string[]> {
  const mayBeAwaited = (job: Core.Job) =>
    job.parentQueueName === link.nativeName && job.state !== 'completed';
  const outcomes = await Promise.all(jobs.map((job) => !mayBeAwaited(job) && removeAsRead(link, job)));
  for (const [nth, job] of jobs.entries())
    if (mayBeAwaited(job)) outcomes[nth] = await removeWithIdleParent(link, job);
  return jobs.filter((_, nth) => outcomes[nth]).map(({ id }) => id);
}

/** A parent in the same queue goes with the last child that it waits for. The parent goes first, so that it cannot start. */
async function removeWithIdleParent(link: QueueLink, job: Core.Job): Promise<boolean> {
  const isAwaited =
    job.parentQueueName === link.nativeName && (!isFinished(job) || job.opts.onFailure === 'wait');
  const parent = isAwaited ? await link.native.getJob(job.parentId as string) : null;
  if (parent?.state === 'waiting-children' && parent.pendingChildrenCount === 1)
    await removeWithIdleParent(link, parent);
  return removeAsRead(link, job);
}
