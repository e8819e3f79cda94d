import type { Job, Step } from '../../api/types';

export const isFinished = ({ state }: Job): boolean => state === 'completed' || state === 'failed';

export const hasStarted = (job: Job): boolean => job.processedAt !== null || job.attemptLogs.length > 0;

/**
 * The distinct names of the steps of one kind on which the job is suspended. A step that a failed attempt left open holds
 * nothing up.
 */
export function openSteps(job: Job, steps: Step[], kind: Step['kind']): string[] {
  if (job.state === 'waiting' || job.undoing || job.attemptLogs.at(-1)?.status === 'failed') return [];
  const open = steps.filter((step) => step.state === 'waiting' && step.kind === kind);
  return [...new Set(open.map(({ name }) => name))];
}

export const endOf = (job: Job): string | null => job.completedAt ?? job.failedAt;

/**
 * A key that changes when the job moves to another phase. Steps and output change only while the job is active, or when
 * this key changes.
 */
export const phaseOf = (job: Job): string =>
  [job.state, job.processedAt, endOf(job), job.attemptLogs.length, job.pendingChildrenCount].join();

/** Whether the job is a schedule's run that has not started. The schedule skips the tick if such a job goes. */
export const isPendingRun = (job: Job): boolean =>
  job.scheduleKey !== null && !isFinished(job) && !hasStarted(job);
