// The options, results and events of `Queue`.

import type { JobData } from '../model/job-data.js';
import type { AddOptions, JobOptions } from '../model/job-options.js';
import type { Logger } from '../model/logger.js';
import type { Duration } from '../model/time.js';
import type { Job } from './job.js';
import type { Middleware } from './middleware.js';
import type { Store } from './stores.js';

export interface QueueOptions {
  store: Store;
  /** Default options for this queue's jobs. The options of an add override them. */
  defaultJobOptions?: JobOptions;
  /** Default: the store's logger. */
  logger?: Logger;
  /** Runs inside the store's middleware. */
  middleware?: readonly Middleware[];
}

export interface BulkJob<T = unknown> {
  name: string;
  data: T;
  opts?: AddOptions;
}

export interface FoundJobs<T = unknown, R = unknown> {
  /** Each call does bounded work, so a page may be short, or empty, before the end. */
  jobs: Job<T, R>[];
  /** Pass this to the next call to get the next page. It is `null` on the last page. */
  cursor: string | null;
}

export interface PauseScope {
  /** Only the jobs of this name, rather than the whole queue. */
  jobName?: string;
  /**
   * Only the jobs of this group. The type allows `null` so that a job's `groupId` can be passed, but the call then
   * rejects.
   */
  group?: string | null;
}

export interface PauseOptions extends PauseScope {
  /** The pause ends by itself after this long. This never shortens a pause that is already in force. */
  for?: Duration;
}

/**
 * Events for the calls made on this queue object only. To follow the jobs of all processes, use `store.watchEvents`.
 */
export interface QueueEvents<T = unknown, R = unknown> {
  waiting: JobData<T, R>;
  delayed: JobData<T, R>;
  paused: { jobName: string | null; group?: string };
  resumed: { jobName: string | null; group?: string };
  drained: undefined;
  error: Error;
}
