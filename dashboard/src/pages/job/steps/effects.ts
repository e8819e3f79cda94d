// Sentences that say what a change to a job does to its steps.

import type { Step } from '../../../api/types';
import { counted, listNames } from '../../../lib/format';
import { notUndone, workDone } from './record';

/** Returns no sentence if there are no such steps. */
function about(steps: Step[], one: string, many: string): string[] {
  if (steps.length === 0) return [];
  return [`${counted(steps.length, one, many)}: ${listNames(steps.map(({ name }) => name))}.`];
}

export function effectsOfCancel(steps: Step[]): string[] {
  return [
    ...about(notUndone(steps), 'step has run, and will be undone', 'steps have run, and will be undone'),
    ...effectsOfStopping(steps),
  ];
}

export function effectsOfStopping(steps: Step[]): string[] {
  return about(
    workDone(steps).filter(({ hasUndo }) => !hasUndo),
    'step has run and has no undo, so it stays done',
    'steps have run and have no undo, so they stay done',
  );
}

/** `forgotten` are those of the job's steps that a retry forgets. */
export function effectsOfRetry(steps: Step[], forgotten: Step[]): string[] {
  const isForgotten = new Set(forgotten);
  return [
    ...about(workDone(forgotten), 'step that has run will run again', 'steps that have run will run again'),
    ...about(
      notUndone(steps).filter((step) => isForgotten.has(step)),
      'of those has not been undone, and a retry does not undo it',
      'of those have not been undone, and a retry does not undo them',
    ),
    ...about(
      forgotten.filter(
        ({ kind, state, timedOut }) => kind === 'waitFor' && state === 'completed' && !timedOut,
      ),
      'wait needs a new message',
      'waits need new messages',
    ),
  ];
}
