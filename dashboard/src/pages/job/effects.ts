import type { Api } from '../../api/client';
import type { Job } from '../../api/types';
import { isFinished } from './phase';

/** Returns a sentence that says how a change to a job affects its parent, or `null` if the parent is not affected. */
export async function effectOnParent(
  api: Api,
  job: Job,
  change: 'cancel' | 'remove' | 'retry',
): Promise<string | null> {
  const found = job.parentId === null ? null : await api.parent(job);
  if (!found) return null;
  const parent = await api.job(found);
  const its = `Its parent “${parent.name}”`;
  const wasCalled = !parent.childrenIds.includes(job.id);
  const policy = parent.opts.failParentOnChildFailure ?? 'fail';

  if (change === 'retry') {
    return parent.state === 'failed'
      ? `${its} has ended, and does not run again with it. Retry the parent to run both.`
      : null;
  }
  if (isFinished(job)) {
    // A parent keeps the result of a completed child that is removed.
    if (wasCalled || job.state === 'completed') return null;
    return parent.state === 'failed' && policy !== 'ignore' ? `${its} can then no longer be retried.` : null;
  }
  if (isFinished(parent)) return null;
  if (wasCalled)
    return `${its} called it. That call will throw, which fails the parent’s attempt unless it is caught.`;
  if (policy === 'ignore') return `${its} will run without its result.`;
  const above = parent.parentId === null ? '' : ' That counts as a failed child further up the flow.';
  return `${its} will ${policy === 'remove' ? 'be removed' : 'fail'} as a result.${above}`;
}
