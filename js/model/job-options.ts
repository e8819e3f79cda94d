// The options for adding a job and for sending it a message.
import type { KeepOptions } from './settings.js';
import type { Duration } from './time.js';

/** How long a job waits between attempts. */
export type BackoffOptions =
  /** `exponential` doubles the delay each time, with ±25% jitter, up to 24 hours. */
  | { type: 'fixed' | 'exponential'; delay: Duration }
  /**
   * The function is called when the job is added, once for each of up to 1,000 failures. The delays are stored, so that
   * any process can retry the job.
   */
  | { type: 'custom'; delay?: Duration; customStrategy: (attemptsMade: number) => Duration }
  /** The stored form of a custom strategy. The last delay is used for all later failures. */
  | { type: 'custom'; delay?: Duration; delays: Duration[] };

export interface DeduplicationOptions {
  key?: string;
  /** Uses a hash of the name and data as the key. The order of the data's keys does not matter. */
  hash?: boolean;
  /** A job that is older than this no longer counts as a duplicate of a new one. */
  ttl?: Duration;
  /** For this long after the add, another add with this key and a `window` is a duplicate, even if the job has ended. */
  window?: Duration;
  /** With `window`, the key is free once the window is over, even if the job has not ended. */
  windowOnly?: boolean;
  /** With `window`, each duplicate add starts the window again. */
  extend?: boolean;
  /** If the job that holds the key is delayed, the add removes that job and takes its place. */
  supersede?: boolean;
  /**
   * A duplicate add replaces the data of a job that has not started. Adds that come while the job runs make one
   * follow-up job, which starts when that job has ended.
   */
  replace?: boolean;
  /** Like `replace`, but each add also delays the job's start until this long after that add. */
  debounce?: Duration;
  /** With `debounce`, the job starts no later than this long after the first add. */
  maxWait?: Duration;
}

export interface OnOutcomeOptions {
  queueName: string;
  /** Default: all. */
  outcomes?: ('completed' | 'failed' | 'cancelled')[];
  /** Default: 10 attempts, with exponential backoff from 1 s. */
  opts?: Omit<JobOptions, 'jobId' | 'deduplication' | 'repeat' | 'dependsOn' | 'parent'>;
}

export interface RepeatOptions {
  /** 5 fields, 6 with seconds first, or 7 with the year last. */
  cron?: string;
  every?: Duration;
  /** An IANA time zone. Default: UTC. */
  tz?: string;
  /** The number of runs after the first. */
  limit?: number;
  /** The number of runs in all, in place of `limit`. */
  times?: number;
  startDate?: Date;
  endDate?: Date;
  /** What identifies the schedule in its queue. Default: the job's name. */
  key?: string;
  /** A tick runs even if the previous run has started and not ended. By default such a tick is skipped. */
  overlap?: boolean;
  /** Each run's id is this text, followed by the time of the tick that it was made for, in milliseconds. */
  idPrefix?: string;
}

/** A PostgreSQL transaction of the caller's: a `pg` client, or a function that runs SQL and returns its rows. */
export type Transaction =
  | { query(sql: string, params: string[]): Promise<{ rows: unknown[] }> }
  | ((sql: string, params: string[]) => PromiseLike<readonly unknown[] | { rows: unknown[] }>);

/** Names a job. A `Job` will do. */
export interface JobAddress {
  queueName: string;
  id: string;
}

export interface JobOptions {
  /** Default: 1. */
  attempts?: number;
  /** Default: none, so a failed attempt goes straight back to `waiting`. */
  backoff?: BackoffOptions;
  delay?: Duration;
  /** The job is delayed until this time, by the store's clock. With a `delay` too, the later time counts. */
  startAt?: Date;
  /** The `delay` of a job that waits for other jobs counts from the end of that wait, and not from the add. */
  delayAfterChildren?: boolean;
  /** Lower runs first. Default: 0. */
  priority?: number;
  /** Puts the job ahead of the others of the same priority, rather than behind them. */
  lifo?: boolean;
  /** The time limit for each attempt. When it passes, the handler's signal aborts and the attempt fails. */
  timeout?: Duration;
  /** If the job has not started within this time, it fails without running. */
  expiresIn?: Duration;
  /** Progress carries over from one attempt to the next, and through a retry. By default each starts from 0. */
  keepProgress?: boolean;
  /** If a job has this id, `add` returns that job unchanged. */
  jobId?: string;
  /** If an unfinished, uncancelled job has the same key, `add` returns that job. */
  deduplication?: DeduplicationOptions;
  /**
   * `true`, or the age at which the job is removed. With `{ count, age }`, the end of this job removes the queue's
   * completed jobs that exceed either limit. Default: keep.
   */
  removeOnComplete?: boolean | Duration | KeepOptions;
  /** Like `removeOnComplete`. */
  removeOnFail?: boolean | Duration | KeepOptions;
  /** Metadata that is stored with the job apart from its data, such as a tenant or a trace. At most 8 KiB. */
  meta?: Record<string, string>;
  /** Makes a schedule. */
  repeat?: RepeatOptions;
  /** `add` rejects with `GroupFullError` when `maxSize` jobs of the group are waiting. */
  group?: { id: string; maxSize?: number };
  /** When this job ends, the same commit adds a job to another queue. That job's name is the outcome. */
  onOutcome?: OnOutcomeOptions;
  /** The job is `waiting-children` until these jobs have completed. They must exist, and may be in any queue. */
  dependsOn?: readonly JobAddress[];
  /** Adds the job as a child of this unfinished job. */
  parent?: JobAddress;
  /** What the failure of a child or a dependency does to this job. Default: `'fail'`. */
  failParentOnChildFailure?: 'fail' | 'ignore' | 'remove';
  /**
   * What this job's failure does to its parent and its dependants, in place of their `failParentOnChildFailure`. With
   * `'wait'` they wait for a retry, and with `'continue'` they run at once. With `'defer'` a parent fails as soon as a
   * worker takes it, so that the worker's `failed` event reports it.
   */
  onFailure?: 'fail' | 'ignore' | 'wait' | 'continue' | 'defer';
}

export interface TransactionOptions {
  /** `PgStore` only. The jobs or the message exist once this transaction commits, and not otherwise. */
  tx?: Transaction;
}

export interface AddOptions extends JobOptions, TransactionOptions {}

export interface SendOptions extends TransactionOptions {
  /** Makes the send idempotent: a message is ignored if the job has already received one with this id. */
  id?: string;
}
