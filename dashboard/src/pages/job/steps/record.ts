// What a job's steps say about the work that has been done, and about what a retry would do again.

import type { Job, Step } from '../../../api/types';

/** The completed steps that did some work, as opposed to waits and undos. */
export const workDone = (steps: Step[]): Step[] =>
  steps.filter(({ kind, state }) => (kind === 'step' || kind === 'call') && state === 'completed');

/** Each undo, by the index of the step that it takes back. */
export function undosOf(steps: Step[]): Map<number, Step> {
  return new Map(steps.flatMap((step) => (step.undoes === null ? [] : [[step.undoes, step] as const])));
}

/** The steps that have an undo which has not succeeded, so that they are still in effect. */
export function notUndone(steps: Step[]): Step[] {
  const undos = undosOf(steps);
  return workDone(steps).filter((step) => step.hasUndo && undos.get(step.index)?.state !== 'completed');
}

/** The step at which a retry with `fromStep` begins: the first that has the name, or is in a scope of that name. */
export const firstNamed = (steps: Step[], name: string): Step | undefined =>
  steps.find((step) => step.name === name || step.scope.includes(name));

/** The steps that a retry of a failed job forgets: all from the first that was undone, or that `fromStep` names. */
export function forgottenBy(steps: Step[], fromStep?: string): Step[] {
  const undos = undosOf(steps);
  const named = fromStep === undefined ? undefined : firstNamed(steps, fromStep);
  const first = steps.findIndex((step) => step === named || undos.get(step.index)?.state === 'completed');
  return first < 0 ? [] : steps.slice(first).filter(({ kind }) => kind !== 'undo');
}

/** The runs that undo a failed job are stored as one more attempt. This gives that attempt's number, if there is one. */
export function undoAttemptOf(job: Job, steps: Step[]): number | undefined {
  const latest = job.attemptLogs.at(-1)?.attempt;
  const isUndone = job.undoing || (job.state === 'failed' && undosOf(steps).size > 0);
  const followsFailure = job.attemptsMade > 0 && latest === job.attemptsMade + 1;
  return isUndone && followsFailure && (job.failedCode === 'error' || job.failedCode === 'timeout')
    ? latest
    : undefined;
}
