// Jobs, their attempts and schedules, as plain data.
import type { JobOptions } from './job-options.js';

export type JobState = 'waiting' | 'waiting-children' | 'delayed' | 'active' | 'completed' | 'failed';

export type JobCounts = Record<JobState, number>;

export type FailedCode =
  'error' | 'timeout' | 'stalled' | 'expired' | 'cancelled' | 'child_failed' | 'replay';

/** The data of a job that `onOutcome` has added. */
export interface OutcomeData<T = unknown, R = unknown> {
  queueName: string;
  id: string;
  name: string;
  data: T;
  result: R | null;
  error: string | null;
  failedCode: FailedCode | null;
}

/** One run of a handler. */
export interface AttemptLog {
  attempt: number;
  startedAt: Date;
  endedAt: Date | null;
  /** `null` while the run is in progress. Only `failed` spends an attempt. */
  status: 'completed' | 'failed' | 'cancelled' | 'stalled' | 'released' | 'postponed' | null;
  error: string | null;
  stacktrace: string | null;
  logs: string[];
  /** The worker that ran it. */
  workerId: string | null;
}

/** A plain snapshot of a job. Fields that are not set are `null`. */
export interface JobData<T = unknown, R = unknown> {
  id: string;
  name: string;
  queueName: string;
  data: T;
  /** The options that the job was added with, merged over the queue's defaults. */
  opts: JobOptions;
  /** The option `meta`, or an empty map. */
  meta: Record<string, string>;
  state: JobState;
  /** Failed attempts so far. */
  attemptsMade: number;
  progress: number;
  progressMessage: string | null;
  /** The third argument of `updateProgress`, or `null`. */
  progressDetails: unknown;
  returnvalue: R | null;
  failedReason: string | null;
  failedCode: FailedCode | null;
  scheduleKey: string | null;
  /** One stack trace for each failed attempt. */
  stacktrace: string[];
  logs: string[];
  attemptLogs: AttemptLog[];
  deduplicationKey: string | null;
  groupId: string | null;
  discarded: boolean;
  parentId: string | null;
  parentQueueName: string | null;
  childrenIds: string[];
  pendingChildrenCount: number;
  /** The names of the messages that the suspended job is waiting for. */
  waitingFor: string[];
  /** How many messages have been sent to the job and not yet taken by a `waitFor`. */
  unreadMessages: number;
  /** Only over HTTP, and only on a job that has recorded steps, like the next two. */
  hasSteps?: boolean;
  /** How many completed steps have an `undo` that has not completed. */
  stepsToUndo?: number;
  /** Its steps are being undone. */
  undoing?: boolean;
  /** The id of the worker that is running it. */
  lockedBy: string | null;
  createdAt: Date;
  processedAt: Date | null;
  completedAt: Date | null;
  failedAt: Date | null;
  cancelledAt: Date | null;
  delayUntil: Date | null;
  lockUntil: Date | null;
  /** For a job that a schedule added, the time of the tick that it runs for. */
  scheduledFor: Date | null;
  /** Only over HTTP: `true` if the caller may not see the job's content, which is then left out. */
  contentHidden?: boolean;
}

export interface Schedule<T = unknown> {
  key: string;
  name: string;
  queueName: string;
  data: T;
  opts: JobOptions;
  cron: string | null;
  /** The interval in milliseconds. */
  every: number | null;
  tz: string;
  limit: number | null;
  startDate: Date | null;
  endDate: Date | null;
  /** Runs so far. */
  runs: number;
  paused: boolean;
  /** `null` while the schedule is paused, and once `limit` or `endDate` is reached. */
  nextRunAt: Date | null;
}
