// Sentences that say what a change to a job does to the jobs that are linked to it.
import type { Api } from '../../api/client';
import type { Job, JobGraph } from '../../api/types';
import { counted, plural } from '../../lib/format';
import { loadParent } from './family';
import { awaitedIn, dependantsIn } from './graph/neighbours';
import { hasStarted, isFinished } from './phase';

export type Change = 'cancel' | 'remove' | 'retry';

const FATES = {
  fail: 'will fail as a result',
  remove: 'will be removed as a result',
  ignore: 'will run without its result',
  continue: 'will run at once, without waiting for any other job',
  wait: 'will go on waiting until this job is retried',
  defer: 'will fail once a worker takes it',
};

/** What the failure of `job` does to a job that waits for it. */
function policyOf(job: Job, waiter: Job, change: Change): keyof typeof FATES {
  const policy = job.opts.onFailure ?? waiter.opts.failParentOnChildFailure ?? 'fail';
  // A job that has been removed cannot be retried, so nothing goes on waiting for that.
  return policy === 'wait' && (change === 'remove' || job.opts.removeOnFail === true) ? 'fail' : policy;
}

/** Whether the job has failed, and those that wait for it are waiting for its retry. */
export const awaitsRetry = (job: Job): boolean => job.state === 'failed' && job.opts.onFailure === 'wait';

/** Resolves with `null` if the parent is not affected. */
export async function effectOnParent(api: Api, job: Job, change: Change): Promise<string | null> {
  const found = await loadParent(api, job);
  if (!found) return null;
  const { parent, wasCalled } = found;
  const its = `Its parent “${parent.name}”`;
  const policy = policyOf(job, parent, change);
  const isNeeded = policy !== 'ignore' && policy !== 'continue';

  if (change === 'retry') {
    if (parent.state !== 'failed') return null;
    const advice = wasCalled || isNeeded ? ' Retry the parent to run both.' : '';
    return `${its} has ended, and does not run again with it.${advice}`;
  }
  // A parent keeps the result of a completed child that is removed.
  if (job.state === 'completed' || (wasCalled && isFinished(job))) return null;
  if (isFinished(parent)) {
    const isLost = job.state === 'failed' && parent.state === 'failed' && isNeeded;
    return isLost ? `${its} can then no longer be retried.` : null;
  }
  if (isFinished(job) && !awaitsRetry(job)) return null;
  if (wasCalled)
    return `${its} called it. That call will throw, which fails the parent’s attempt unless it is caught.`;
  if (parent.state !== 'waiting-children')
    return `${its} is not waiting for its children now. If it does so later, it ${FATES[policy]}.`;
  const spreads = parent.parentId !== null && ['fail', 'defer', 'remove'].includes(policy);
  return `${its} ${FATES[policy]}.${spreads ? ' That counts as a failed child further up the flow.' : ''}`;
}

/** Says what becomes of the job's unfinished children and dependencies when it is cancelled or removed. */
export function effectsOnAwaited(graph: JobGraph, job: Job, change: Change): string[] {
  if (job.pendingChildrenCount === 0) return [];
  const dependencies = awaitedIn(graph, 'dependency').filter((it) => graph.partial || !isFinished(it));
  const children = awaitedIn(graph, 'child');
  // A partial graph may leave children out, but the job's own count has them all if the job waits for nothing else.
  const isCounted = children.length > 0 && dependencies.length === 0;
  const direct = isCounted ? job.pendingChildrenCount : children.filter((it) => !isFinished(it)).length;
  const count = change === 'cancel' ? Math.max(direct, countDescendants(graph)) : direct;
  const least = graph.partial && (change === 'cancel' || !isCounted) ? 'At least ' : '';
  const onChildren =
    change === 'cancel'
      ? counted(count, 'unfinished descendant is cancelled too.', 'unfinished descendants are cancelled too.')
      : counted(
          count,
          'unfinished child is not removed with it.',
          'unfinished children are not removed with it.',
        );
  return [
    ...(count > 0 ? [least + onChildren] : []),
    ...(dependencies.length > 0 ? ['Its dependencies are left alone.'] : []),
  ];
}

/** Counts the unfinished descendants of the graph's own job, which has the index 0. */
function countDescendants({ jobs, links }: JobGraph): number {
  const family = new Set([0]);
  for (const parent of family) {
    for (const { from, to, kind } of links) if (kind === 'child' && to === parent) family.add(from);
  }
  return jobs.filter((job, index) => index > 0 && family.has(index) && !isFinished(job)).length;
}

/** Returns one sentence for each thing that happens to some of the job's dependants when it is cancelled or removed. */
export function effectsOnDependants(graph: JobGraph, job: Job, change: Change): string[] {
  if (isFinished(job) && !awaitsRetry(job)) return [];
  const fates = dependantsIn(graph)
    .filter((dependant) => !isFinished(dependant))
    // A dependant that has started waits in a call, if at all, and then its handler decides what a failure means.
    .map((dependant) =>
      hasStarted(dependant) ? 'will see it as failed' : FATES[policyOf(job, dependant, change)],
    );
  return [...new Set(fates)].map((fate) => {
    const count = fates.filter((other) => other === fate).length;
    return `${graph.partial ? 'At least ' : ''}${plural(count, 'dependant')} ${fate}.`;
  });
}
