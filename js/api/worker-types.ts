import type { BatchResult } from '../model/handler-outcomes.js';
import type { Logger } from '../model/logger.js';
import type { LimiterOptions } from '../model/settings.js';
import type { ErrorClass } from '../model/step-types.js';
import type { Duration } from '../model/time.js';
import type { Job } from './job.js';
import type { Middleware } from './middleware.js';
import type { Store } from './stores.js';

/** Runs a job. Once `signal` has aborted, what it returns or throws is ignored. */
export type Handler<T = unknown, R = unknown> = (job: Job<T, R>, signal: AbortSignal) => R | PromiseLike<R>;

/**
 * Runs several jobs, and returns one result for each. `signal` aborts only once every job of the batch has been
 * aborted.
 */
export type BatchHandler<T = unknown, R = unknown> = (
  jobs: Job<T, R>[],
  signal: AbortSignal,
) => BatchResult<R>[] | PromiseLike<BatchResult<R>[]>;

/** A handler for each job name. They are methods, so that each may declare the type of its own job. */
export type HandlerMap<T = unknown, R = unknown> = Record<
  string,
  { handle(job: Job<T, R>, signal: AbortSignal): R | PromiseLike<R> }['handle']
>;

export type BatchHandlerMap<T = unknown, R = unknown> = Record<
  string,
  {
    handle(jobs: Job<T, R>[], signal: AbortSignal): BatchResult<R>[] | PromiseLike<BatchResult<R>[]>;
  }['handle']
>;

export interface WorkerOptions {
  store: Store;
  /** The worker's `id` begins with this name. Default: `'worker'`. */
  name?: string;
  /** Default: the store's logger. */
  logger?: Logger;
  /** Runs inside the store's middleware. */
  middleware?: readonly Middleware[];
  /**
   * Error classes that steps may throw. A step's error is stored and rebuilt, and listing its class here makes
   * `instanceof` work on the rebuilt error. A module that runs in child processes must also export these classes.
   */
  errors?: readonly ErrorClass[];
  /** How many handlers run at once. Default: 1. */
  concurrency?: number;
  /** With `false`, the worker does nothing until `start()` is called. Default: `true`. */
  autoStart?: boolean;
  /** How long a lease lasts. It is renewed off the event loop, so a busy loop keeps its jobs. Default: 30 s. */
  lockDuration?: Duration;
  /** How often to look for leases that have run out. Default: 30 s. */
  stalledInterval?: Duration;
  /** Renewal stops when the event loop has been stuck this long. Default: 5 minutes. */
  maxBlockedTime?: Duration;
  /** How often a job may lose its lease and still run again. Default: 1. */
  maxStalledCount?: number;
  /** How long a handler and its running steps get to stop, after a cancel or at shutdown, before its job moves on and its child is killed. Default: 5 s. */
  cancelTimeout?: Duration;
  /** The maximum number of active jobs, across all workers of the queue. */
  maxGlobalConcurrency?: number;
  /** Limits the rate at which jobs start. Starts are counted across all workers of the queue that have a limiter. */
  limiter?: LimiterOptions;
  /** Makes groups take turns. The limits are per group, over all workers. */
  group?: { concurrency?: number; limiter?: LimiterOptions };
  /** Takes the newest jobs first. */
  lifo?: boolean;
  /**
   * How many jobs the worker may reserve in addition to those that it is running, so that short jobs share round trips
   * to the store. A reserved job has not started. This cannot be combined with `maxGlobalConcurrency`, `limiter`,
   * `group`, `batch` or `lifo`. Default: 0.
   */
  prefetch?: number;
}

export interface BatchWorkerOptions extends WorkerOptions {
  /** A batch counts as one towards `concurrency`. The worker does not wait for a batch to fill up. */
  batch: { size: number };
}

/** A worker's events. They fire after the change is committed. */
export interface WorkerEvents<T = unknown, R = unknown> {
  active: Job<T, R>;
  progress: { job: Job<T, R>; progress: number };
  completed: { job: Job<T, R>; result: R };
  /** Fires for each failed attempt, including timeouts. For the last attempt it fires just before `failed`. */
  attemptFailed: { job: Job<T, R>; error: Error; willRetry: boolean };
  /** Fires for the final failure only. */
  failed: { job: Job<T, R>; error: Error };
  cancelled: Job<T, R>;
  /** The id of a job whose lease this worker found to have run out. */
  stalled: string;
  /** The worker has finished its jobs and found no more. */
  drained: undefined;
  error: Error;
}

export interface RunUntilIdleOptions {
  /** When to stop taking jobs, even if more are due. Default: never. */
  timeout?: Duration;
  /** How long running jobs then get to finish, as in `close`. Default: 20 s. */
  closeTimeout?: Duration;
}

/** A cancelled job counts as neither, and nor does an attempt that will be retried. */
export interface WorkerTally {
  completed: number;
  failed: number;
}
