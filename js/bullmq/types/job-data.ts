import type { Job as NativeJob } from '@conveyor/core';
import type {
  DependenciesOpts,
  DependencyType,
  JobSchedulerTemplateOptions,
  JobsOptions,
  MoveToWaitingChildrenOpts,
} from './job-options.js';

export type FinishedStatus = 'completed' | 'failed';
export type JobState = FinishedStatus | 'active' | 'delayed' | 'prioritized' | 'waiting' | 'waiting-children';
export type JobType = JobState | 'paused' | 'repeat' | 'wait';
export type JobProgress = string | boolean | number | object;

export interface ParentKeys {
  id?: string;
  queueKey: string;
  cpof?: boolean;
  fpof?: boolean;
  idof?: boolean;
  rdof?: boolean;
}

/** The fields that a job, its JSON and its copy in a child process all have. */
export interface JobFields<Progress = JobProgress> {
  attemptsMade: number;
  attemptsStarted: number;
  deduplicationId?: string;
  failedReason: string;
  finishedOn?: number;
  opts: JobsOptions;
  parent?: ParentKeys;
  parentKey?: string;
  processedBy?: string;
  processedOn?: number;
  progress: Progress;
  repeatJobKey?: string;
  stalledCounter: number;
  timestamp: number;
}

/** `data`, `returnvalue` and `stacktrace` are JSON text. */
export interface JobJson extends JobFields {
  id: string;
  name: string;
  data: string;
  delay?: number;
  priority?: number;
  returnvalue: string;
  stacktrace: string;
}

export interface JobJsonSandbox extends JobJson {
  prefix: string;
  queueName: string;
  queueQualifiedName: string;
}

export interface MinimalJob<
  Data = any,
  Result = any,
  Name extends string = string,
  Progress extends JobProgress = JobProgress,
> extends JobFields<Progress> {
  id?: string;
  name: Name;
  data: Data;
  delay: number;
  returnvalue: Result;
  stacktrace: string[] | null;
  readonly prefix: string;
  readonly queueName: string;
  readonly queueQualifiedName: string;
  asJSON(): JobJson;
  asJSONSandbox(): JobJsonSandbox;
  log(line: string): Promise<number>;
  updateData(data: Data): Promise<void>;
  updateProgress(progress: Progress): Promise<void>;
}

export interface Dependencies {
  failed?: string[];
  ignored?: Record<string, any>;
  processed?: Record<string, any>;
  unprocessed?: string[];
  nextFailedCursor?: number;
  nextIgnoredCursor?: number;
  nextProcessedCursor?: number;
  nextUnprocessedCursor?: number;
}

export type DependencyCounts = Partial<Record<DependencyType, number>>;

/** The job that a processor in a child process gets. */
export interface SandboxedJob<Data = any, Result = any> extends Omit<JobJsonSandbox, 'data' | 'returnvalue'> {
  data: Data;
  returnValue: Result;
  /** The Conveyor job. */
  readonly conveyor: NativeJob<Data, Result>;
  getDependencies(pages?: DependenciesOpts): Promise<Dependencies>;
  getChildrenValues<Value = any>(): Promise<Record<string, Value>>;
  getDependenciesCount(types?: Partial<Record<DependencyType, boolean>>): Promise<DependencyCounts>;
  getIgnoredChildrenFailures(): Promise<Record<string, string>>;
  log(line: string): void;
  moveToDelayed(timestamp: number, token?: string): Promise<void>;
  moveToWait(token?: string): Promise<void>;
  moveToWaitingChildren(token?: string, opts?: MoveToWaitingChildrenOpts): Promise<boolean>;
  updateData(data: Data): Promise<void>;
  updateProgress(progress: JobProgress): Promise<void>;
}

export type SandboxedJobProcessor<Data = any, Result = any> = (
  job: SandboxedJob<Data, Result>,
) => Result | PromiseLike<Result>;

export interface JobSchedulerTemplateJson<Data = any> {
  data?: Data;
  opts?: JobSchedulerTemplateOptions;
}

export interface JobSchedulerJson<Data = any> {
  key: string;
  name: string;
  endDate?: number;
  every?: number;
  id?: string | null;
  iterationCount?: number;
  limit?: number;
  next?: number;
  offset?: number;
  pattern?: string;
  startDate?: number;
  template?: JobSchedulerTemplateJson<Data>;
  tz?: string;
}

export interface RepeatableJob {
  key: string;
  name: string;
  endDate: number | null;
  every?: string | null;
  id?: string | null;
  next?: number;
  pattern: string | null;
  tz: string | null;
}

export interface Metrics {
  count: number;
  /** One number for each whole minute, the newest first. */
  data: number[];
  meta: { count: number; prevCount: number; prevTS: number };
}

export interface QueueMeta {
  concurrency?: number;
  duration?: number;
  max?: number;
  maxLenEvents?: number;
  paused?: boolean;
  version?: string;
}
