import type { Job, Step } from '../../../api/types';
import type { Tone } from '../../../ui/badge';
import { isFinished } from '../phase';

export type Look = [label: string, tone: Tone];

const isOpen = ({ state }: Step) => state === 'running' || state === 'waiting';

/** `undo` is the undo that takes the step back, if one has begun. `gone` says that the job has been removed. */
export function lookOf(step: Step, job: Job, gone: boolean, undo?: Step): Look {
  const { state, error, timedOut } = step;
  // The steps of a removed job can no longer be read, so nobody knows how an open step ended.
  if (gone && isOpen(undo ?? step)) return ['Unknown', 'grey'];
  if (undo?.state === 'completed') return ['Undone', 'violet'];
  if (undo) return isOpen(undo) && !isFinished(job) ? ['Undoing', 'amber'] : ['Undo failed', 'red'];
  if (timedOut) return ['Timed out', 'amber'];
  if (state === 'completed') return ['Completed', 'green'];
  if (state === 'failed' && error && error.code !== 'cancelled')
    return [error.code === 'timeout' ? 'Timed out' : 'Failed', 'red'];
  // The step was interrupted when its run ended or the undoing began, or it lost a race.
  if (!isOpen(step) || isFinished(job) || (job.undoing && step.kind !== 'undo')) return ['Stopped', 'grey'];
  return state === 'running' ? ['Running', 'blue'] : ['Waiting', 'amber'];
}
