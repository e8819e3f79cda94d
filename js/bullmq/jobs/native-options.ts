// Turns BullMQ's job options into Conveyor's. The options as they were given go along in `meta`, for `job.opts` and for
// what only a BullMQ worker acts on. The importer, `src/import/options.rs`, writes the same form.
import type * as Core from '@conveyor/core';
import { nativeNameOf, parseQueueName } from '../store/queue-names.js';
import type { BackoffOptions, DeduplicationOptions, JobsOptions } from '../types/job-options.js';
import { IS_VERSION_5 } from '../version.js';

export const PRIORITY_LIMIT = 2 ** 21 - 1;

/** The largest count that Conveyor accepts, which also serves where there is to be no limit. */
export const MAX_COUNT = 2 ** 31 - 1;

const LONGEST_MS = 100 * 365 * 86_400_000;

/** Each option, with the flag that `job.parent` shows for it and what it does to the parent. */
export const ON_FAILURE = [
  ['removeDependencyOnFailure', 'rdof', 'ignore'],
  ['failParentOnFailure', 'fpof', 'defer'],
  ['continueParentOnFailure', 'cpof', 'continue'],
  ['ignoreDependencyOnFailure', 'idof', 'ignore'],
] as const;

export function deduplicationOf(opts: JobsOptions): DeduplicationOptions | undefined {
  return opts.deduplication ?? opts.debounce;
}

export function backoffOf({ backoff }: JobsOptions): BackoffOptions | undefined {
  return typeof backoff === 'number' ? { type: 'fixed', delay: backoff } : (backoff ?? undefined);
}

/** Refuses what BullMQ refuses, in its words. */
export function checkOptions(
  name: string,
  data: unknown,
  opts: JobsOptions,
  hasParent = Boolean(opts.parent),
): void {
  const { sizeLimit, jobId, priority } = opts;
  if (sizeLimit && Buffer.byteLength(JSON.stringify(data)) > sizeLimit)
    throw new Error(`The size of job ${name} exceeds the limit ${sizeLimit} bytes`);
  const chosen = ON_FAILURE.filter(([option]) => opts[option]).map(([option]) => option);
  if (chosen.length > 1)
    throw new Error(`The following options cannot be used together: ${chosen.join(', ')}`);
  if (jobId && isNumericId(String(jobId))) throw new Error('Custom Id cannot be integers');
  // Older releases of version 5 took any colon, and programs rely on that. An id with two has always been taken.
  if (!IS_VERSION_5 && jobId && ![1, 3].includes(String(jobId).split(':').length) && !opts.repeatJobKey)
    throw new Error('Custom Id cannot contain :');
  if (priority && !Number.isInteger(priority)) throw new Error('Priority should not be float');
  if (priority && (priority < 0 || priority > PRIORITY_LIMIT))
    throw new Error(`Priority should be between 0 and ${PRIORITY_LIMIT}`);
  if (!IS_VERSION_5 && 'debounce' in opts)
    throw new Error('Debounce option has been removed. Use deduplication option instead');
  const deduplication = deduplicationOf(opts);
  if (deduplication && !deduplication.id) throw new Error('Deduplication id must be provided');
  if (deduplication && hasParent) throw new Error('Deduplication and parent options cannot be used together');
  const jitter = backoffOf(opts)?.jitter ?? 0;
  if (jitter < 0 || jitter > 1) throw new Error('Jitter should be between 0 and 1');
}

export function isNumericId(id: string): boolean {
  return /^(0|-?[1-9]\d*)$/.test(id);
}

export function toNativeOptions(opts: JobsOptions, hasParent = Boolean(opts.parent)): Core.JobOptions {
  const { jobId, parent, ...kept } = opts;
  const native: Core.JobOptions = {};
  if (jobId) native.jobId = String(jobId);
  if (Number(opts.attempts) > 1) native.attempts = Math.min(Math.ceil(Number(opts.attempts)), MAX_COUNT);
  const { type, delay: wait = 0 } = backoffOf(opts) ?? {};
  if (wait > 0 && (type === 'fixed' || type === 'exponential'))
    native.backoff = { type: type as 'fixed' | 'exponential', delay: durationOf(wait) };
  if (Number(opts.delay) > 0) {
    if (opts.timestamp) native.startAt = new Date(Number(opts.timestamp) + Number(opts.delay));
    else Object.assign(native, { delay: durationOf(Number(opts.delay)), delayAfterChildren: true });
  }
  if (opts.priority) native.priority = opts.priority;
  if (opts.lifo) native.lifo = true;
  Object.assign(native, toNativeRemoval(opts));
  const deduplication = deduplicationOf(opts);
  if (deduplication) native.deduplication = toNativeDeduplication(deduplication);
  if (parent)
    native.parent = { queueName: nativeNameOf(parseQueueName(parent.queue)), id: String(parent.id) };
  if (hasParent) {
    // A failed child that is removed at once can never be retried, so its parent stops waiting for it.
    const otherwise = native.removeOnFail === true ? 'ignore' : 'wait';
    native.onFailure = ON_FAILURE.find(([option]) => opts[option])?.[2] ?? otherwise;
  }
  const given = JSON.stringify(kept);
  if (given !== '{}') native.meta = { bullmq: given };
  return native;
}

type Removals = Pick<Core.JobOptions, 'removeOnComplete' | 'removeOnFail'>;

export function toNativeRemoval(opts: Pick<JobsOptions, keyof Removals>): Removals {
  const removals: Removals = {};
  for (const name of ['removeOnComplete', 'removeOnFail'] as const) {
    const given = opts[name];
    if (given === undefined || given === null || given === false) continue;
    const { count = -1, age }: { count?: number; age?: number } =
      typeof given === 'object' ? given : { count: given === true ? 0 : Number(given) };
    const limits: Core.KeepOptions = {};
    if (count > 0) limits.count = Math.min(Math.floor(count), MAX_COUNT);
    if (age !== undefined && age !== null) limits.age = durationOf(age * 1000);
    if (count === 0) removals[name] = true;
    else if (Object.keys(limits).length > 0) removals[name] = limits;
  }
  return removals;
}

function toNativeDeduplication({
  id,
  ttl,
  extend,
  replace,
  keepLastIfActive,
}: DeduplicationOptions): Core.DeduplicationOptions {
  const native: Core.DeduplicationOptions = { key: String(id) };
  if (Number(ttl) > 0 && !keepLastIfActive) {
    Object.assign(native, { window: durationOf(Number(ttl)), windowOnly: true });
    if (extend) native.extend = true;
  }
  if (replace) native.supersede = true;
  return native;
}

/** The unit is spelled out, because Conveyor refuses a bare number that could be seconds or a timestamp. */
export function durationOf(milliseconds: number): string {
  return `${Math.min(Math.max(Math.ceil(milliseconds), 0), LONGEST_MS)}ms`;
}
