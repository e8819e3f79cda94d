import type * as Core from '@conveyor/core';
import { attemptCounts } from '../jobs/job-fields.js';
import { durationOf, MAX_COUNT, toNativeRemoval } from '../jobs/native-options.js';
import type { JobsOptions } from '../types/job-options.js';
import type { WorkerOptions } from '../types/options.js';

const DEFAULTS = {
  autorun: true,
  concurrency: 1,
  drainDelay: 5,
  lockDuration: 30_000,
  maximumRateLimitDelay: 30_000,
  maxStalledCount: 1,
  runRetryDelay: 15_000,
  stalledInterval: 30_000,
};

const MAX_CONCURRENCY = 100_000;

export type FullOptions = WorkerOptions & typeof DEFAULTS;

export function withDefaults(given: WorkerOptions | undefined): FullOptions {
  if (!given?.connection && !process.env.CONVEYOR_STORE__URL) throw new Error('Worker requires a connection');
  const opts = {
    ...DEFAULTS,
    ...Object.fromEntries(Object.entries(given ?? {}).filter(([, value]) => value !== undefined)),
  } as FullOptions;
  for (const name of ['maxStalledCount', 'maxStartedAttempts'] as const)
    if (!((opts[name] ?? 0) >= 0)) throw new Error(`${name} must be greater or equal than 0`);
  for (const name of ['stalledInterval', 'drainDelay'] as const)
    if (!(opts[name] > 0)) throw new Error(`${name} must be greater than 0`);
  if (opts.limiter && !(opts.limiter.max >= 1 && opts.limiter.duration > 0))
    throw new Error('limiter needs a max of at least 1, and a duration in milliseconds');
  toNativeConcurrency(opts.concurrency);
  return opts;
}

export function toNativeConcurrency(concurrency: number): number {
  if (!(Number.isFinite(concurrency) && concurrency >= 1))
    throw new Error('concurrency must be a finite number greater than 0');
  return Math.min(Math.floor(concurrency), MAX_CONCURRENCY);
}

/** The options that a native worker and a claim by hand share. */
export function toLeaseOptions({
  lockDuration,
  limiter,
}: FullOptions): Pick<Core.ClaimOptions, 'lockDuration' | 'limiter' | 'maxStalledCount'> {
  return {
    lockDuration: durationOf(lockDuration),
    limiter: limiter && { max: Number(limiter.max), duration: durationOf(limiter.duration) },
    // In BullMQ the worker that takes such a job fails it, and reports that: see `reasonNotToRun`.
    maxStalledCount: MAX_COUNT,
  };
}

/** Why a job that has just been claimed is to fail without running, if it is. */
export function reasonNotToRun(
  job: Core.JobData,
  { maxStalledCount, maxStartedAttempts }: FullOptions,
): string | undefined {
  if (job.attemptLogs.length === 1 && !maxStartedAttempts) return undefined;
  const { started, stalled } = attemptCounts(job);
  const hasJustStalled = job.attemptLogs.at(-2)?.status === 'stalled';
  if (hasJustStalled && stalled > maxStalledCount && job.scheduleKey === null)
    return 'job stalled more than allowable limit';
  return maxStartedAttempts && started > maxStartedAttempts
    ? 'job started more than allowable limit'
    : undefined;
}

/** The worker's removal options, as far as the job has none of its own. */
export function removalFor(job: Core.JobData, given: JobsOptions, worker: FullOptions): Core.OptionChanges {
  const changes = toNativeRemoval(worker);
  for (const name of ['removeOnComplete', 'removeOnFail'] as const)
    if (given[name] !== undefined || job.opts[name] !== undefined) delete changes[name];
  return changes;
}
