// A job as the positional array that `src/node/wire.rs` writes, and its conversion to `JobData`.
import type { AttemptLog, JobData, JobState } from './job-data.js';
import type { JobOptions } from './job-options.js';
import type * as Api from './operations.js';

export type Row = [
  seq: number,
  token: number,
  id: string,
  name: string,
  queueName: string,
  state: JobState,
  createdAt: number,
  startedAt: number | null,
  finishedAt: number | null,
  lockUntil: number | null,
  /** The worker that holds the lease or, once the job has completed, the worker that completed it. */
  lockedBy: string | null,
  /** The less common fields. This is `null` while they all have their default values. */
  extras: Extras | null,
  result: unknown,
  opts?: JobOptions,
  /** Left out when JavaScript already has the data. */
  data?: unknown,
  /** Set if the logs and attempts were left out of `extras`. They are fetched from Rust if the handler reads them. */
  hasJournalApart?: true,
];

export const SEQ = 0;
export const TOKEN = 1;
export const ID = 2;
export const NAME = 3;
export const QUEUE = 4;
export const STATE = 5;
const LOCKED_BY = 10;
export const EXTRAS = 11;
const RESULT = 12;
export const OPTS = 13;
export const DATA = 14;
export const HAS_JOURNAL_APART = 15;

type Time = string | number | null;

/** Rust writes an attempt's times as text, but `extrasOf` copies them from the row, where times are numbers. */
type Attempt = Omit<Api.AttemptLog, 'startedAt' | 'endedAt'> & { startedAt: Time; endedAt: Time };

export type Extras = Omit<Api.Extras, 'attemptLogs'> & { attemptLogs: Attempt[] };

export type Journal = Pick<Extras, keyof Api.Journal>;

export function toDate(time: Time): Date | null {
  return time === null ? null : new Date(time);
}

function extrasOf(row: Row): Extras {
  const [, , , , , state, , startedAt, endedAt] = row;
  const workerId = row[LOCKED_BY];
  const status = state === 'completed' ? state : null;
  row[EXTRAS] ??= {
    attemptsMade: 0,
    progress: 0,
    progressMessage: null,
    progressDetails: null,
    failedReason: null,
    failedCode: null,
    scheduleKey: null,
    stacktrace: [],
    logs: [],
    attemptLogs:
      startedAt === null
        ? []
        : [{ attempt: 1, startedAt, endedAt, status, error: null, stacktrace: null, logs: [], workerId }],
    deduplicationKey: null,
    groupId: null,
    discarded: false,
    parentId: null,
    parentQueueName: null,
    childrenIds: [],
    pendingChildrenCount: 0,
    waitingFor: [],
    unreadMessages: 0,
    failedAt: null,
    cancelledAt: null,
    delayUntil: null,
    scheduledFor: null,
  };
  return row[EXTRAS];
}

export function reviveOptions(opts: JobOptions): JobOptions {
  if (opts.repeat?.startDate) opts.repeat.startDate = new Date(opts.repeat.startDate);
  if (opts.repeat?.endDate) opts.repeat.endDate = new Date(opts.repeat.endDate);
  return opts;
}

export function reviveAttempts(attempts: Extras['attemptLogs']): AttemptLog[] {
  return attempts.map((attempt) => ({
    ...attempt,
    startedAt: new Date(attempt.startedAt ?? 0),
    endedAt: toDate(attempt.endedAt),
  }));
}

export function toJobData<T, R>(row: Row): JobData<T, R> {
  const [, , id, name, queueName, state, createdAt, startedAt, finishedAt, lockUntil, lockedBy] = row;
  const extras = extrasOf(row);
  return {
    id,
    name,
    queueName,
    data: row[DATA] as T,
    opts: reviveOptions(row[OPTS] ?? {}),
    meta: row[OPTS]?.meta ?? {},
    state,
    returnvalue: row[RESULT] as R | null,
    ...extras,
    logs: [...extras.logs],
    attemptLogs: reviveAttempts(extras.attemptLogs),
    lockedBy: state === 'active' ? lockedBy : null,
    createdAt: new Date(createdAt),
    processedAt: toDate(startedAt),
    completedAt: toDate(state === 'completed' ? finishedAt : null),
    failedAt: toDate(extras.failedAt),
    cancelledAt: toDate(extras.cancelledAt),
    delayUntil: toDate(extras.delayUntil),
    lockUntil: toDate(lockUntil),
    scheduledFor: toDate(extras.scheduledFor),
  };
}
