import type { QueueOverview, Status } from '../api/types';
import type { Tone } from '../ui/badge';
import { formatCount, plural } from './format';

/**
 * Nearly every busy queue has a few failures, so a queue is flagged as failing only from this share of its attempts.
 */
const FAILING_SHARE = 0.1;
const BEHIND_MS = 5 * 60_000;

export interface Flag {
  label: string;
  tone: Tone;
  why: string;
  /** 0 is the worst. */
  rank: number;
}

/** The rank of a queue with no flag. A queue whose rank is less than `NOTICE_RANK` is in trouble. */
const FINE_RANK = 9;
const NOTICE_RANK = 3;
const QUICK_COUNT = 10_000;

export function countOf({ counts, cancelled }: QueueOverview, status: Status): number {
  if (status === 'cancelled') return cancelled;
  return status === 'failed' ? Math.max(0, counts.failed - cancelled) : counts[status];
}

/** Gives the `+` that follows a count for which the server has stopped counting early, or else nothing. */
export function moreThan(queues: QueueOverview[], status: Status): string {
  const isCutShort = ({ counting, counts }: QueueOverview) =>
    counting && status !== 'cancelled' && counts[status] >= QUICK_COUNT;
  return queues.some(isCutShort) ? '+' : '';
}

/** What an operator should know about a queue, the worst first. */
export function flagsOf(queue: QueueOverview): Flag[] {
  const flags: Flag[] = [];
  const { recent, paused, pausedNames, pausedGroups } = queue;
  const failures = recent.failed + recent.retried;
  const attempts = failures + recent.completed;
  const why = `${formatCount(failures)} of ${plural(attempts, 'attempt')} failed in the last 15 minutes`;

  if (failures > 0 && failures >= attempts * FAILING_SHARE)
    flags.push({ label: 'Failing', tone: 'red', rank: 0, why });
  else if (queue.backingOff) {
    const rank = recent.completed === 0 ? 0 : NOTICE_RANK;
    flags.push({ label: 'Backing off', tone: 'amber', rank, why: 'Jobs that failed wait for a retry' });
  }
  if (queue.unserved && !paused) {
    flags.push({ label: 'No worker', tone: 'red', rank: 1, why: 'Jobs wait that no live worker would take' });
  } else if (queue.oldestWaitingMs >= BEHIND_MS && !paused && pausedNames.length === 0) {
    const cause = pausedGroups > 0 ? ', perhaps in a paused group' : '';
    flags.push({
      label: 'Behind',
      tone: 'amber',
      rank: 2,
      why: `A job has waited for five minutes or more${cause}`,
    });
  }
  if (paused || pausedNames.length > 0) {
    const label = paused ? 'Paused' : `${plural(pausedNames.length, 'name')} paused`;
    flags.push({ label, tone: 'amber', rank: 4, why: 'Paused jobs keep waiting' });
  }
  if (pausedGroups > 0 && !paused) {
    const label = `${plural(pausedGroups, 'group')} paused`;
    flags.push({ label, tone: 'amber', rank: 4, why: 'The jobs of a paused group keep waiting' });
  }
  return flags.sort((a, b) => a.rank - b.rank);
}

export const rankOf = (queue: QueueOverview): number => flagsOf(queue)[0]?.rank ?? FINE_RANK;
export const isInTrouble = (queue: QueueOverview): boolean => rankOf(queue) < NOTICE_RANK;
