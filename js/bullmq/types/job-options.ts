export interface BackoffOptions {
  /** Any other name is passed to the worker's `settings.backoffStrategy`. */
  type: 'fixed' | 'exponential' | (string & {});
  delay?: number;
  /** The share of each wait, from 0 to 1, that may be taken off at random. */
  jitter?: number;
}

/** `age` is in seconds. */
export type KeepJobs = { count: number } | { age: number; count?: number; limit?: number };

export interface DeduplicationOptions {
  id: string;
  extend?: boolean;
  keepLastIfActive?: boolean;
  replace?: boolean;
  reschedule?: boolean;
  ttl?: number;
}

export interface ParentOptions {
  id: string;
  /** The parent's `queueQualifiedName`. */
  queue: string;
}

export interface RepeatOptions {
  count?: number;
  endDate?: Date | string | number;
  every?: number;
  immediately?: boolean;
  jobId?: string;
  key?: string;
  limit?: number;
  offset?: number;
  pattern?: string;
  prevMillis?: number;
  startDate?: Date | string | number;
  /** Default: the time zone of the process that registers the schedule. */
  tz?: string;
  utc?: boolean;
}

export type JobSchedulerRepeatOptions = RepeatOptions;

export interface DefaultJobOptions {
  attempts?: number;
  backoff?: number | BackoffOptions;
  delay?: number;
  keepLogs?: number;
  lifo?: boolean;
  priority?: number;
  removeOnComplete?: boolean | number | KeepJobs;
  removeOnFail?: boolean | number | KeepJobs;
  sizeLimit?: number;
  stackTraceLimit?: number;
  timestamp?: number;
}

export interface BaseJobOptions extends DefaultJobOptions {
  jobId?: string;
  parent?: ParentOptions;
  prevMillis?: number;
  repeat?: RepeatOptions;
  repeatJobKey?: string;
}

export interface JobsOptions extends BaseJobOptions {
  continueParentOnFailure?: boolean;
  /** Version 5's older name for `deduplication`. */
  debounce?: DeduplicationOptions;
  deduplication?: DeduplicationOptions;
  failParentOnFailure?: boolean;
  ignoreDependencyOnFailure?: boolean;
  removeDependencyOnFailure?: boolean;
  telemetry?: { metadata?: string; omitContext?: boolean };
}

export type JobSchedulerJobOptions = JobsOptions;
export type BulkJobOptions = Omit<JobsOptions, 'repeat'>;
export type JobSchedulerTemplateOptions = Omit<
  JobsOptions,
  'jobId' | 'repeat' | 'delay' | 'deduplication' | 'debounce'
>;

export interface RetryOptions {
  resetAttemptsMade?: boolean;
  resetAttemptsStarted?: boolean;
}

export interface MoveToWaitingChildrenOpts {
  child?: ParentOptions;
}

export interface DependencyOpts {
  count?: number;
  cursor?: number;
}

export type DependencyType = 'processed' | 'unprocessed' | 'ignored' | 'failed';
export type DependenciesOpts = Partial<Record<DependencyType, DependencyOpts>>;
