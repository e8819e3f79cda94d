import type { JobState } from './job-data.js';
import type { Moment } from './time.js';

/** A job's state, with cancelled jobs told apart: here `'failed'` does not include them. */
export type JobStatus = JobState | 'cancelled';

export interface JobFilter {
  states?: readonly JobStatus[];
  name?: string;
  group?: string;
  /**
   * Only jobs from this moment on. A finished job's time is when it finished, and any other job's is when it was added.
   */
  since?: Moment;
  /** Only jobs from before this moment. */
  until?: Moment;
  /** Text to find in the job's id, data or error. The match ignores letter case, and there are no wildcards. */
  text?: string;
  /** The job's `meta` must have each of these keys, with exactly that value. */
  meta?: Readonly<Record<string, string>>;
  /** Paths into the job's data, such as `{ 'customer.id': 4711 }`. Each must lead to exactly that value. */
  data?: Readonly<Record<string, unknown>>;
}

export interface PageOptions {
  /** From 1 to 1,000. */
  limit?: number;
  /** The `cursor` of the previous page. */
  cursor?: string | null;
}

/** A page has up to 50 jobs by default. */
export interface FindOptions extends JobFilter, PageOptions {}

export interface ChildrenOptions {
  /** From 1 to 1,000. Default: 100. */
  limit?: number;
  offset?: number;
  /** Only the failed children, without the cancelled ones. */
  failed?: boolean;
}

export interface BulkFilter extends JobFilter {
  /** The maximum number of jobs to change. */
  limit?: number;
}

export interface PeekOptions {
  /** Default: `'waiting'`. */
  state?: JobState;
  /** Only for waiting jobs. */
  minPriority?: number;
  /** Only for waiting jobs. */
  maxPriority?: number;
  /** Lists from the other end. */
  reverse?: boolean;
  offset?: number;
  /** With 0, the jobs are only counted. Default: 50. */
  limit?: number;
}
