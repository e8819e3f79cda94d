import { STATUSES, type Status } from '../../../api/types';
import type { IconName } from '../../../ui/icon';

export interface Change {
  kind: 'retry' | 'promote' | 'cancel' | 'remove';
  verb: string;
  past: string;
  icon: IconName;
  /** The states in which this change can be applied to a job. */
  from: readonly Status[];
  /** What the change does to every job, for the user. */
  effect: string;
  harmless?: boolean;
}

export const CHANGES: Change[] = [
  {
    kind: 'retry',
    verb: 'Retry',
    past: 'Retried',
    icon: 'retry',
    from: ['failed', 'cancelled', 'completed'],
    effect: 'Each runs again, with a fresh set of attempts.',
    harmless: true,
  },
  {
    kind: 'promote',
    verb: 'Promote',
    past: 'Promoted',
    icon: 'forward',
    from: ['delayed'],
    effect: 'Each stops waiting for its time.',
    harmless: true,
  },
  {
    kind: 'cancel',
    verb: 'Cancel',
    past: 'Cancelled',
    icon: 'stop',
    from: ['active', 'waiting', 'waiting-children', 'delayed'],
    effect:
      'Each ends as cancelled, and does not run unless it is retried. A job that depends on one of them may fail.',
  },
  {
    kind: 'remove',
    verb: 'Remove',
    past: 'Removed',
    icon: 'trash',
    from: STATUSES,
    effect:
      'They are deleted for good, with their data and logs. A job that still depends on one of them may fail.',
  },
];
