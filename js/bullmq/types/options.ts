// The options of queues, workers and the other objects that have a connection.
import type { ForkOptions } from 'node:child_process';
import type { WorkerOptions as ThreadOptions } from 'node:worker_threads';
import type { Store } from '@conveyor/core';
import type { MinimalJob } from './job-data.js';
import type { DefaultJobOptions, JobsOptions, KeepJobs, RepeatOptions } from './job-options.js';
import type { Attributes, Telemetry } from './telemetry.js';

/** ioredis's options. Those that are about its own client are ignored. */
export interface RedisOptions {
  db?: number;
  host?: string;
  password?: string;
  port?: number;
  reconnectOnError?: ((error: Error) => boolean | 1 | 2) | null;
  retryStrategy?: ((times: number) => unknown) | null;
  sentinelRetryStrategy?: ((times: number) => unknown) | null;
  tls?: any;
  url?: string;
  username?: string;
  [other: string]: any;
}

export interface ClusterOptions {
  clusterRetryStrategy?: ((times: number, reason?: Error) => unknown) | null;
  redisOptions?: RedisOptions;
  [other: string]: any;
}

export type RedisClient = Record<string, any>;
export type IRedisClient = RedisClient;

/** Redis's options or URL, a client whose options are read, or any Conveyor store. */
export type ConnectionOptions = RedisOptions | ClusterOptions | RedisClient | Store | string;

export interface QueueBaseOptions<Connection = ConnectionOptions> {
  connection: Connection;
  blockingConnection?: boolean;
  /** Queues with different prefixes are different queues. Default: `'bull'`. */
  prefix?: string;
  skipVersionCheck?: boolean;
  skipWaitingForReady?: boolean;
  telemetry?: Telemetry;
}

/** Gives the next run's time, or `undefined` to stop. */
export type RepeatStrategy = (
  after: number,
  opts: RepeatOptions,
  name?: string,
) => number | undefined | Promise<number | undefined>;

/** Gives the wait before the next attempt, or -1 to fail the job. */
export type BackoffStrategy = (
  attemptsMade: number,
  type?: string,
  error?: Error,
  job?: MinimalJob,
) => number | Promise<number>;

export interface AdvancedRepeatOptions {
  repeatKeyHashAlgorithm?: string;
  repeatStrategy?: RepeatStrategy;
}

export interface AdvancedOptions extends AdvancedRepeatOptions {
  backoffStrategy?: BackoffStrategy;
}

export type JobsAddedMetricAttributes =
  Attributes | ((job: { name: string; data: any; opts?: JobsOptions }) => Attributes);

export interface FlowProducerOptions<Connection = ConnectionOptions> extends QueueBaseOptions<Connection> {
  jobsAddedMetricAttributes?: JobsAddedMetricAttributes;
}

export interface QueueOptions<Connection = ConnectionOptions> extends FlowProducerOptions<Connection> {
  defaultJobOptions?: DefaultJobOptions;
  settings?: AdvancedRepeatOptions;
  skipMetasUpdate?: boolean;
  streams?: { events: { maxLen: number } };
}

export type QueueEventsProducerOptions<Connection = ConnectionOptions> = Omit<
  QueueBaseOptions<Connection>,
  'telemetry'
>;

export interface QueueEventsOptions<Connection = ConnectionOptions>
  extends QueueEventsProducerOptions<Connection> {
  autorun?: boolean;
  blockingTimeout?: number;
  /** The id that a listener was given with an event, or `'0-0'` for the oldest event. Default: start now. */
  lastEventId?: string;
}

export interface RateLimiterOptions {
  duration: number;
  max: number;
}

export interface MetricsOptions {
  maxDataPoints?: number;
}

/** A sandboxed processor always runs in a child process with this process's settings, so these are ignored. */
export interface SandboxedOptions {
  useWorkerThreads?: boolean;
  workerForkOptions?: ForkOptions;
  workerThreadsOptions?: ThreadOptions;
}

export interface WorkerOptions<Connection = ConnectionOptions>
  extends QueueBaseOptions<Connection>,
    SandboxedOptions {
  autorun?: boolean;
  concurrency?: number;
  drainDelay?: number;
  limiter?: RateLimiterOptions;
  lockDuration?: number;
  lockRenewTime?: number;
  maxStalledCount?: number;
  maxStartedAttempts?: number;
  maximumRateLimitDelay?: number;
  metrics?: MetricsOptions;
  name?: string;
  removeOnComplete?: KeepJobs;
  removeOnFail?: KeepJobs;
  runRetryDelay?: number;
  settings?: AdvancedOptions;
  skipLockRenewal?: boolean;
  skipStalledCheck?: boolean;
  stalledInterval?: number;
}

export interface GetNextJobOptions {
  block?: boolean;
}

export interface ObliterateOpts {
  count?: number;
  force?: boolean;
}
