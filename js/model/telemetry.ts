// What operators read about a queue: its history, its recent failures, its workers, groups and pauses.

import type { JobCounts } from './job-data.js';
import type { GroupSettings } from './settings.js';
import type { Duration, Moment } from './time.js';

export interface HistoryOptions {
  since: Moment;
  /** Default: now. */
  until?: Moment;
  /** A whole number of minutes. Default: a minute if `since` is within two days, and otherwise an hour. */
  step?: Duration;
}

/** In milliseconds, and `null` if nothing was timed. */
export interface Percentiles {
  p50: number | null;
  p95: number | null;
}

export interface HistoryStep {
  at: Date;
  added: number;
  completed: number;
  /** Jobs that failed for good, not counting cancelled ones. */
  failed: number;
  cancelled: number;
  /** Failed attempts that were retried. */
  retried: number;
  waitMs: Percentiles;
  runMs: Percentiles;
}

/** A group of failed attempts that had the same error. */
export interface FailureCount {
  /**
   * The first line of the error message. `null` stands for all the errors that were too rare to be counted separately.
   */
  error: string | null;
  count: number;
  /** How many of these attempts were retried. */
  retried: number;
  lastAt: Date;
  /** The id of the job that failed most recently. */
  jobId: string;
  jobName: string;
}

export interface WorkerInfo {
  id: string;
  queueName: string;
  /** `null` for a worker that takes every name. */
  names: string[] | null;
  host: string;
  pid: number;
  version: string;
  concurrency: number;
  active: number;
  /** It takes no new jobs, because it has been paused or is closing. */
  paused: boolean;
  startedAt: Date;
  seenAt: Date;
}

export interface QueueInfo {
  name: string;
  /** Whether the whole queue is paused. */
  paused: boolean;
  pausedNames: string[];
  /** The counts of a queue with over 50,000 jobs may be some seconds old. */
  counts: JobCounts;
  /** The jobs that this process has heard end, on any node, since the store was made. */
  totals: { completed: number; failed: number };
}

/** A queue with its signs of trouble. */
export interface QueueOverview extends QueueInfo {
  /** How many of `counts.failed` were cancelled. */
  cancelled: number;
  oldestWaitingMs: number;
  /** How many of its groups are paused. */
  pausedGroups: number;
  /** The number of live workers. */
  workers: number;
  /** How many delays, sleeps, ticks and leases are past their time. */
  overdue: number;
  /** Jobs are waiting or overdue that no live worker would take. */
  unserved: boolean;
  /** The names of those jobs, if the queue has workers for other names. */
  unservedNames: string[];
  /** One of the jobs that were delayed last is waiting for a retry. */
  backingOff: boolean;
  /** What happened in the last 15 minutes. */
  recent: Pick<HistoryStep, 'added' | 'completed' | 'failed' | 'cancelled' | 'retried'>;
}

export interface GroupInfo {
  id: string;
  waiting: number;
  active: number;
  paused: boolean;
  /** `null` if the group is not paused, or is paused until it is resumed. */
  pausedUntil: Date | null;
  /** The group's own settings, from `configureGroup`. */
  settings: GroupSettings;
}

/** A pause of the whole queue has neither a `jobName` nor a `group`. */
export interface PauseInfo {
  jobName: string | null;
  group: string | null;
  /** `null` for a pause that lasts until it is resumed. */
  until: Date | null;
}
