// The spans and metrics of the `telemetry` option.
import { MetricNames, SpanKind, TelemetryAttributes } from './enums.js';
import type { JobsOptions } from './types/job-options.js';
import type { FlowProducerOptions } from './types/options.js';
import type { Attributes, Span, Telemetry } from './types/telemetry.js';

/** `traceContext` is the span's context as text, for a job to take to its worker. */
export type Traced<Result> = (span?: Span, traceContext?: string) => Result | Promise<Result>;

export interface SpanRequest {
  kind: SpanKind;
  queueName: string;
  operation: string;
  destination: string;
  /** The context that the job's producer stored with the job. */
  traceContext?: string | undefined;
}

export async function inSpan<Result>(
  telemetry: Telemetry | undefined,
  request: SpanRequest,
  work: Traced<Result>,
): Promise<Result> {
  if (telemetry === undefined) return work();
  const [{ tracer, contextManager: contexts }, { kind, queueName, operation, destination, traceContext }] = [
    telemetry,
    request,
  ];
  const parentContext = traceContext ? contexts.fromMetadata(contexts.active(), traceContext) : undefined;
  const span = tracer.startSpan([operation, destination].filter(Boolean).join(' '), { kind }, parentContext);
  try {
    span.setAttributes({
      [TelemetryAttributes.QueueName]: queueName,
      [TelemetryAttributes.QueueOperation]: operation,
    });
    const context = span.setSpanOnContext((kind === SpanKind.CONSUMER && parentContext) || contexts.active());
    const ownContext = kind === SpanKind.PRODUCER ? contexts.getMetadata(context) : undefined;
    return await contexts.with(context, () => work(span, ownContext));
  } catch (error) {
    span.recordException(error as Error);
    throw error;
  } finally {
    span.end();
  }
}

/** Adds `traceContext` to a job's options, unless the job has a context of its own or has `omitContext`. */
export function withTraceContext(opts: JobsOptions, traceContext: string | undefined): JobsOptions {
  if (!traceContext || opts.telemetry?.omitContext || opts.telemetry?.metadata) return opts;
  return { ...opts, telemetry: { metadata: traceContext } };
}

export function jobAttributes(job: { id?: string; name: string }): Attributes {
  return { [TelemetryAttributes.JobName]: job.name, [TelemetryAttributes.JobId]: job.id };
}

const COUNTERS = {
  completed: MetricNames.JobsCompleted,
  failed: MetricNames.JobsFailed,
  delayed: MetricNames.JobsDelayed,
  retried: MetricNames.JobsRetried,
  waiting: MetricNames.JobsWaiting,
  'waiting-children': MetricNames.JobsWaitingChildren,
};

export type RunEnding = keyof typeof COUNTERS;

interface MeasuredJob {
  name: string;
  queueName: string;
  data: unknown;
  opts: JobsOptions;
  processedOn?: number;
}

function labelsOf({ queueName, name }: MeasuredJob): Attributes {
  return { [TelemetryAttributes.QueueName]: queueName, [TelemetryAttributes.JobName]: name };
}

export function measureRun(telemetry: Telemetry | undefined, job: MeasuredJob, ending: RunEnding): void {
  const meter = telemetry?.meter;
  if (meter === undefined) return;
  const labels = { ...labelsOf(job), [TelemetryAttributes.JobState]: ending };
  meter
    .createCounter(COUNTERS[ending], { description: `Runs that left their job ${ending}`, unit: '1' })
    .add(1, labels);
  if (job.processedOn === undefined) return;
  const durations = meter.createHistogram(MetricNames.JobDuration, {
    description: 'How long runs take',
    unit: 'ms',
  });
  durations.record(Date.now() - job.processedOn, labels);
}

export function measureAdds(
  { telemetry, jobsAddedMetricAttributes: own }: FlowProducerOptions,
  jobs: MeasuredJob[],
): void {
  const counter = telemetry?.meter?.createCounter(MetricNames.JobsAdded, {
    description: 'Jobs that were added',
    unit: '1',
  });
  if (counter === undefined) return;
  for (const job of jobs)
    counter.add(1, { ...(typeof own === 'function' ? own(job) : own), ...labelsOf(job) });
}
