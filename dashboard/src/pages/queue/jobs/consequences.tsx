import type { Job } from '../../../api/types';
import { counted, formatCount } from '../../../lib/format';
import { isFinished, isPendingRun } from '../../job/phase';
import type { Change } from './changes';
import type { Survey } from './survey';

/** Something that a change does to only some of its jobs, with the words that follow a count of one and of many. */
type Consequence = [applies: (job: Job) => boolean, one: string, many: string];

const isCompleted = (job: Job) => job.state === 'completed';
const mustBeUndone = (job: Job) => !isFinished(job) && (job.stepsToUndo ?? 0) > 0;

const RUNNING: Consequence = [
  (job) => job.state === 'active' && !job.undoing,
  'job is running, and its handler is told to stop.',
  'jobs are running, and their handlers are told to stop.',
];
const TICKS: Consequence = [
  isPendingRun,
  'job is the next run of a schedule, so that tick is skipped.',
  'jobs are the next runs of schedules, so those ticks are skipped.',
];
const CHILDREN: Consequence = [
  (job) => job.parentId !== null && !isFinished(job),
  'job is an unfinished child, so its parent may fail.',
  'jobs are unfinished children, so their parents may fail.',
];

const CONSEQUENCES: Record<Change['kind'], Consequence[]> = {
  retry: [
    [isCompleted, 'job has completed, and loses its result.', 'jobs have completed, and lose their results.'],
    [
      (job) => isCompleted(job) && !!job.hasSteps,
      'completed workflow starts over, so all its steps run again.',
      'completed workflows start over, so all their steps run again.',
    ],
    [
      (job) => !isCompleted(job) && !!job.hasSteps,
      'workflow goes on after its recorded steps. Steps that were undone run again.',
      'workflows go on after their recorded steps. Steps that were undone run again.',
    ],
    [
      (job) => job.failedCode === 'child_failed',
      'job is a parent, whose failed descendants are retried too.',
      'jobs are parents, whose failed descendants are retried too.',
    ],
  ],
  promote: [
    [
      isPendingRun,
      'job is the next run of a schedule, and runs now in place of that tick.',
      'jobs are the next runs of schedules, and run now in place of those ticks.',
    ],
  ],
  cancel: [
    RUNNING,
    [
      (job) => !!job.hasSteps,
      'workflow has begun its steps. A step with no undo stays done.',
      'workflows have begun their steps. A step with no undo stays done.',
    ],
    [
      mustBeUndone,
      'workflow has steps that a worker will undo.',
      'workflows have steps that a worker will undo.',
    ],
    TICKS,
    [
      (job) => job.pendingChildrenCount > 0,
      'job waits for others. Its unfinished descendants are cancelled too.',
      'jobs wait for others. Their unfinished descendants are cancelled too.',
    ],
    CHILDREN,
  ],
  remove: [
    RUNNING,
    [
      mustBeUndone,
      'workflow has steps to undo, and is not removed. Cancel it first.',
      'workflows have steps to undo, and are not removed. Cancel them first.',
    ],
    [
      (job) => !isFinished(job) && !!job.hasSteps && !mustBeUndone(job),
      'workflow is part of the way through its steps, which stay done.',
      'workflows are part of the way through their steps, which stay done.',
    ],
    TICKS,
    CHILDREN,
  ],
};

export function consequencesOf(kind: Change['kind'], jobs: Job[]): string[] {
  return CONSEQUENCES[kind].flatMap(([applies, one, many]) => {
    const count = jobs.filter(applies).length;
    return count > 0 ? counted(count, one, many) : [];
  });
}

/** What a change does to each of its jobs, and what it does to some of them, with their counts. */
export function Consequences({ change, jobs, isWhole }: Survey & { change: Change }) {
  const lines = consequencesOf(change.kind, jobs);
  return (
    <>
      <p>{change.effect}</p>
      {!isWhole && (
        <p>
          Only the first {formatCount(jobs.length)} were looked at for workflows, flows and schedules
          {lines.length > 0 ? ':' : '.'}
        </p>
      )}
      {lines.length > 0 && (
        <ul class="effects plain">
          {lines.map((line) => (
            <li key={line}>{line}</li>
          ))}
        </ul>
      )}
    </>
  );
}
