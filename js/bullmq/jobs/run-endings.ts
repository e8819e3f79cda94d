// Records how a run has ended, in the job object's fields and in the telemetry. The stored job is not changed here.
import { SpanKind } from '../enums.js';
import { inSpan, jobAttributes, measureRun } from '../tracing.js';
import type { JobsOptions } from '../types/job-options.js';
import type { Telemetry } from '../types/telemetry.js';

/** The fields of a `Job` that the end of a run reads or changes. */
interface EndingJob {
  readonly id?: string;
  readonly name: string;
  readonly queueName: string;
  readonly data: unknown;
  readonly opts: JobsOptions;
  readonly processedOn?: number;
  attemptsMade: number;
  delay: number;
  failedReason: string;
  finishedOn?: number;
  returnvalue: unknown;
  stacktrace: string[] | null;
}

/** BullMQ's names for each thing that can follow a failed attempt: the call in its errors, the span and the metric. */
const AFTER_FAILURE = {
  final: { call: 'moveToFinished', operation: 'fail', ending: 'failed' },
  delayed: { call: 'moveToDelayed', operation: 'delay', ending: 'delayed' },
  immediate: { call: 'retryJob', operation: 'retry', ending: 'retried' },
} as const;

/** `wait` is the time until the next attempt, or `undefined` if there is no next attempt. */
export function namesForFailure(
  wait: number | undefined,
): (typeof AFTER_FAILURE)[keyof typeof AFTER_FAILURE] {
  if (wait === undefined) return AFTER_FAILURE.final;
  return wait > 0 ? AFTER_FAILURE.delayed : AFTER_FAILURE.immediate;
}

export function inEndingSpan(
  telemetry: Telemetry | undefined,
  job: EndingJob,
  operation: string,
  work: () => Promise<void>,
): Promise<void> {
  const { queueName } = job;
  return inSpan(
    telemetry,
    { kind: SpanKind.INTERNAL, queueName, operation, destination: queueName },
    (span) => {
      span?.setAttributes(jobAttributes(job));
      return work();
    },
  );
}

export function noteCompleted(
  telemetry: Telemetry | undefined,
  job: EndingJob,
  result: unknown,
  at: number,
): void {
  job.returnvalue = result;
  job.finishedOn = at;
  job.attemptsMade++;
  measureRun(telemetry, job, 'completed');
}

export function noteFailed(
  telemetry: Telemetry | undefined,
  job: EndingJob,
  error: Error,
  wait: number | undefined,
  at: number,
): void {
  const { stackTraceLimit = Infinity } = job.opts;
  job.stacktrace =
    stackTraceLimit === 0
      ? []
      : [...(job.stacktrace ?? []), error.stack ?? error.message].slice(-stackTraceLimit);
  job.failedReason = error.message;
  job.attemptsMade++;
  if (wait === undefined) job.finishedOn = at;
  else if (wait > 0) job.delay = wait;
  measureRun(telemetry, job, namesForFailure(wait).ending);
}
