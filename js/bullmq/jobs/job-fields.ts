// Reads a native job as BullMQ would show it.
import type * as Core from '@conveyor/core';
import { keyOf, qualify } from '../store/queue-names.js';
import type { JobFields, JobJson, JobProgress, JobState, ParentKeys } from '../types/job-data.js';
import type { JobsOptions, RetryOptions } from '../types/job-options.js';
import { backoffOf, isNumericId, ON_FAILURE } from './native-options.js';

/** The key in `meta` of what `job.retry` has taken off the counts of attempts. */
const ATTEMPT_OFFSETS = 'bullmq.attempts';

export interface StoredFields extends JobFields {
  delay: number;
  priority: number;
  returnvalue: unknown;
  stacktrace: string[] | null;
}

/** The options that the job was given through this package, or `undefined` if it has none or was added natively. */
export function givenOptions(
  job: Pick<Core.JobData, 'opts'> & { parentId?: string | null },
): JobsOptions | undefined {
  const text = job.opts.meta?.bullmq;
  // The child of a `job.call` inherits its caller's `meta`. A child from this package always has `onFailure`.
  return text === undefined || (job.parentId && job.opts.onFailure === undefined)
    ? undefined
    : JSON.parse(text);
}

export function normalized(given: JobsOptions): JobsOptions {
  const opts = Object.assign({ attempts: 0, backoff: undefined }, given, { backoff: backoffOf(given) });
  if ('repeatJobKey' in opts) delete opts.repeatJobKey;
  return opts;
}

export function parentFields(opts: JobsOptions): Pick<JobFields, 'parent' | 'parentKey'> {
  const { parent } = opts;
  if (!parent) return { parent: undefined, parentKey: undefined };
  const keys: ParentKeys = { id: parent.id, queueKey: parent.queue };
  for (const [option, flag] of ON_FAILURE) if (opts[option]) keys[flag] = true;
  return { parent: keys, parentKey: `${parent.queue}:${parent.id}` };
}

function optionsOf(job: Core.JobData): JobsOptions {
  const { attempts, priority, lifo, jobId } = job.opts;
  const opts = normalized(
    givenOptions(job) ?? {
      ...(attempts && { attempts }),
      ...(priority && { priority }),
      ...(lifo && { lifo }),
    },
  );
  if (jobId !== undefined && !isNumericId(jobId)) opts.jobId = jobId;
  if (job.scheduledFor !== null) {
    const [prevMillis, timestamp] = [job.scheduledFor.getTime(), job.createdAt.getTime()];
    Object.assign(opts, { prevMillis, timestamp, delay: Math.max(prevMillis - timestamp, 0) });
  }
  if (job.parentId !== null)
    opts.parent = { id: job.parentId, queue: qualify(job.parentQueueName as string) };
  return opts;
}

function attemptOffsets(job: Core.JobData): [made: number, started: number] {
  const offsets = job.opts.meta?.[ATTEMPT_OFFSETS];
  return offsets === undefined ? [0, 0] : JSON.parse(offsets);
}

/** The job's `meta`, changed so that the chosen counts of attempts start again from 0. */
export function metaAfterReset(
  job: Core.Job,
  { resetAttemptsMade, resetAttemptsStarted }: RetryOptions,
): Record<string, string> {
  const [madeBefore, startedBefore] = attemptOffsets(job);
  const { made, started } = attemptCounts(job);
  const offsets = [
    madeBefore + (resetAttemptsMade ? made : 0),
    startedBefore + (resetAttemptsStarted ? started : 0),
  ];
  return { ...job.meta, [ATTEMPT_OFFSETS]: JSON.stringify(offsets) };
}

export function attemptCounts(job: Core.JobData): { made: number; started: number; stalled: number } {
  const [madeBefore, startedBefore] = attemptOffsets(job);
  const counts = {
    made: job.attemptsMade - madeBefore,
    started: job.attemptLogs.length - startedBefore,
    stalled: 0,
  };
  for (const { status } of job.attemptLogs) {
    // BullMQ counts the attempt that completes a job too.
    if (status === 'completed') counts.made++;
    if (status === 'stalled') counts.stalled++;
  }
  return counts;
}

export function fieldsOf(job: Core.JobData): StoredFields {
  const [opts, counts, runs] = [optionsOf(job), attemptCounts(job), job.attemptLogs];
  const last = runs.at(-1);
  const wasRetriedByHand =
    last?.endedAt &&
    job.failedReason === null &&
    !isFinished(job) &&
    ['completed', 'failed'].includes(last.status ?? '');
  const { parent, parentKey } = parentFields(opts);
  return {
    opts,
    progress: progressOf(job.progress, job.progressDetails),
    returnvalue: job.returnvalue,
    stacktrace: opts.stackTraceLimit === 0 ? [] : job.stacktrace.slice(-(opts.stackTraceLimit ?? Infinity)),
    delay: delayOf(job, opts),
    priority: job.opts.priority ?? 0,
    attemptsStarted: counts.started,
    attemptsMade: counts.made,
    stalledCounter: counts.stalled,
    timestamp: opts.timestamp || job.createdAt.getTime(),
    failedReason: failedReasonOf(job) as string,
    finishedOn: (job.completedAt ?? job.failedAt)?.getTime(),
    processedOn: wasRetriedByHand ? undefined : job.processedAt?.getTime(),
    parent,
    parentKey,
    deduplicationId: givenRepeatKey(job) === undefined ? (job.deduplicationKey ?? undefined) : undefined,
    repeatJobKey: job.scheduleKey ?? givenRepeatKey(job),
    processedBy: last?.workerId ? workerNameOf(last.workerId) : undefined,
  };
}

function givenRepeatKey(job: Core.JobData): string | undefined {
  return job.id.startsWith('repeat:') ? givenOptions(job)?.repeatJobKey : undefined;
}

export function isFinished({ state }: Core.JobData): boolean {
  return state === 'completed' || state === 'failed';
}

export function stateOf(job: Core.JobData | null): JobState | 'unknown' {
  return job?.state === 'waiting' && job.opts.priority ? 'prioritized' : (job?.state ?? 'unknown');
}

/** BullMQ has no cancelled state, so a cancelled job counts as failed. */
export function nativeStatesOf<State extends Core.JobState>(state: State): (State | 'cancelled')[] {
  return state === 'failed' ? [state, 'cancelled'] : [state];
}

function delayOf(job: Core.JobData, opts: JobsOptions): number {
  if (job.state === 'waiting-children') return opts.delay ?? 0;
  if (job.state !== 'delayed' || job.delayUntil === null) return 0;
  return (
    job.delayUntil.getTime() -
    (job.attemptLogs.at(-1)?.endedAt?.getTime() ?? (opts.timestamp || job.createdAt.getTime()))
  );
}

export function failedReasonOf(job: Core.JobData): string | undefined {
  if (job.failedReason !== null) return inBullMqWords(job.failedReason, job.failedCode);
  // BullMQ keeps the last error of a job that a later attempt has completed.
  const failure = job.state === 'completed' ? job.attemptLogs.at(-2) : undefined;
  return (failure && failure.attempt < (job.opts.attempts ?? 1) && failure.error) || undefined;
}

const FAILED_CHILD = /^Child failed: job ("(?:[^"\\]|\\.)*") of queue ("(?:[^"\\]|\\.)*"): /;

export function inBullMqWords(reason: string, code: Core.FailedCode | '' | null): string {
  const [, id, queueName] = (code === 'child_failed' && FAILED_CHILD.exec(reason)) || [];
  return id === undefined
    ? reason
    : `child ${keyOf({ queueName: JSON.parse(queueName), id: JSON.parse(id) })} failed`;
}

/** The name that a worker was given, if any, which its native id begins with. */
export function workerNameOf(workerId: string): string | undefined {
  return /^(?!(?:worker|lease)-[0-9a-f]+$)(.*)-[0-9a-f]{16}$/s.exec(workerId)?.[1];
}

export function progressOf(percent: number, details: unknown): JobProgress {
  return (details ?? percent) as JobProgress;
}

export function toJobJson(job: StoredFields & { id?: string; name: string; data: unknown }): JobJson {
  const { data, returnvalue, stacktrace, failedReason, ...others } = job;
  const texts = Object.entries({ data, returnvalue, stacktrace, failedReason }).map(([name, value]) => [
    name,
    JSON.stringify(value),
  ]);
  return Object.fromEntries([...Object.entries(others), ...texts].filter(([, value]) => value !== undefined));
}
