// Runs a BullMQ processor as a native handler, and turns the native worker's events into BullMQ's.
import { randomUUID } from 'node:crypto';
import type * as Core from '@conveyor/core';
import { TelemetryAttributes as Attribute, SpanKind } from '../enums.js';
import { asError, isMovedJobError, isRateLimitError, UnrecoverableError } from '../errors.js';
import { Job } from '../jobs/job.js';
import { failedReasonOf, progressOf } from '../jobs/job-fields.js';
import { durationOf } from '../jobs/native-options.js';
import { inEndingSpan, namesForFailure, noteCompleted, noteFailed } from '../jobs/run-endings.js';
import type { QueueBase } from '../queues/queue-base.js';
import { isRunOfStrategy, registerRunAfter } from '../queues/schedulers.js';
import { jobAttributes } from '../tracing.js';
import type { Span } from '../types/telemetry.js';
import { Run } from './run.js';
import { MOVED_IN_SANDBOX } from './sandboxed-job.js';
import { type FullOptions, reasonNotToRun, removalFor } from './worker-options.js';

export type Process = (job: Job, token: string, signal: AbortSignal) => unknown;

type Host = QueueBase & { opts: FullOptions; id: string };

export class Processing {
  readonly #worker: Host;
  readonly #tokenPrefix = randomUUID();
  #runs = 0;
  #listensForCompletions = false;
  #processors = 0;
  /** The processors that have ended their jobs themselves and go on. The native worker has already freed their slots. */
  readonly #outliving = new Set<Promise<void>>();

  constructor(worker: Host) {
    this.#worker = worker;
  }

  /** The processor is called before anything is awaited, so that the steps that it takes are replayed in order. */
  handle(native: Core.Job, signal: AbortSignal, process: Process, takesSignal: boolean): Promise<unknown> {
    const worker = this.#worker;
    const job: Job = Job.of(worker, native);
    job.token = `${this.#tokenPrefix}:${this.#runs++}`;
    const run = new Run(this, job, native, job.token);
    worker.queueLink.held.add(run);
    if (takesSignal) {
      const controller = new AbortController();
      signal.addEventListener('abort', () => controller.abort(signal.reason), { once: true });
      run.controller = controller;
    }
    if (worker.opts.removeOnComplete !== undefined || worker.opts.removeOnFail !== undefined) {
      const changes = removalFor(native, job.opts, worker.opts);
      if (Object.keys(changes).length > 0)
        native.updateOptions(changes).catch((error) => worker.emit('error', error));
    }
    worker.emit('active', job, 'waiting');
    const work = (span?: Span) => this.#attempt(run, signal, process, span);
    run.processing =
      worker.opts.telemetry === undefined
        ? work()
        : this.inProcessSpan(job, work).catch((error) => run.abort(error));
    return run.outcome;
  }

  /** Called by a run whose processor ends the job itself. */
  noteOutliving(run: Run): void {
    const ended: Promise<void> = Promise.resolve()
      .then(() => run.processing)
      .then(() => void this.#outliving.delete(ended));
    this.#outliving.add(ended);
  }

  async waitForOutliving(): Promise<void> {
    await Promise.all(this.#outliving);
  }

  inProcessSpan(job: Job, work: (span?: Span) => Promise<void>): Promise<void> {
    const worker = this.#worker;
    const traced = async (span?: Span) => {
      span?.setAttributes({
        ...jobAttributes(job),
        [Attribute.WorkerId]: worker.id,
        [Attribute.WorkerName]: worker.opts.name,
      });
      const attemptsMade = job.attemptsMade + 1;
      await work(span);
      span?.setAttributes({
        [Attribute.JobAttemptsMade]: attemptsMade,
        [Attribute.JobAttemptFinishedTimestamp]: Date.now(),
        [Attribute.JobProcessedTimestamp]: job.processedOn,
      });
    };
    return worker.trace(SpanKind.CONSUMER, 'process', worker.name, traced, job.opts.telemetry?.metadata);
  }

  /** Never rejects. */
  async #attempt(run: Run, signal: AbortSignal, process: Process, span?: Span): Promise<void> {
    const [{ job, native }, { queueLink: link, opts }] = [run, this.#worker];
    while (this.#outliving.size > 0 && this.#processors >= opts.concurrency)
      await Promise.race(this.#outliving);
    this.#processors++;
    try {
      if (native.scheduleKey !== null && isRunOfStrategy(native))
        await registerRunAfter(link, native, opts.settings?.repeatStrategy);
      const reason = reasonNotToRun(native, opts);
      if (reason !== undefined) throw new UnrecoverableError(reason);
      const result = await process(job, run.token, run.controller?.signal ?? signal);
      if (run.leaving) await run.leaving;
      if (run.mayHaveChildren && !run.isOver) await job.checkMayComplete(run);
      if (span === undefined || run.isOver) run.succeed(result);
      else {
        span.addEvent('job completed', { [Attribute.JobResult]: JSON.stringify(result) });
        await inEndingSpan(opts.telemetry, job, 'complete', async () => run.succeed(result));
      }
    } catch (thrown) {
      await this.#afterThrow(run, thrown, span).catch((error) => {
        // A backoff strategy that throws leaves the decision to the job's stored options.
        this.#worker.emit('error', error);
        run.abort(thrown);
      });
    }
    this.#processors--;
    const isReportDue =
      !run.leaving && !signal.aborted && (run.error !== undefined || this.#listensForCompletions);
    if (isReportDue) link.held.markEvictable(run);
    else link.held.delete(run);
  }

  async #afterThrow(run: Run, thrown: unknown, span?: Span): Promise<void> {
    const { job } = run;
    if (Object(thrown).message === MOVED_IN_SANDBOX) await run.leave(async () => {});
    await run.leaving?.catch(() => {});
    if (run.isOver) return run.succeed(undefined);
    if (isRateLimitError(thrown)) await job.moveToWait(run.token);
    else if (isMovedJobError(thrown))
      // The processor has not moved the job. In BullMQ such a job runs again once its lock has run out.
      await run.leave((native) => native.postpone(durationOf(this.#worker.opts.lockDuration)));
    if (run.leaving) return run.succeed(undefined);
    run.error = asError(thrown);
    const { failure, wait } = await job.decideOn(run.error);
    span?.addEvent('job failed', { [Attribute.JobFailedReason]: run.error.message });
    await inEndingSpan(this.#worker.opts.telemetry, job, namesForFailure(wait).operation, async () =>
      run.abort(failure),
    );
  }

  listenTo(native: Core.Worker, isSandboxed: boolean): void {
    const worker = this.#worker;
    if (worker.opts.telemetry) this.listenForCompletions(native);
    native.on('attemptFailed', ({ job, error, willRetry }) => this.#onFailed(job, error, willRetry));
    // A job that fails in a run has had its `attemptFailed`.
    native.on('cancelled', (job) => this.#onFailed(job, new Error(job.failedReason ?? undefined), false));
    native.on('stalled', (id) => worker.emit('stalled', id, 'active'));
    native.on('error', (error) => worker.emit('error', error));
    native.on('drained', () => {
      worker.emit('drained');
      void worker.queueLink.announce('drained');
    });
    if (!isSandboxed) return;
    native.on('progress', ({ job: stored }) => {
      const job = this.runOf(stored.id)?.job ?? Job.of(worker, stored);
      job.progress = progressOf(stored.progress, stored.progressDetails);
      worker.emit('progress', job, job.progress);
    });
  }

  runOf(jobId: string): Run | undefined {
    const hold = this.#worker.queueLink.held.get(jobId);
    return hold instanceof Run && hold.owner === this ? hold : undefined;
  }

  /** Each native `completed` event costs a copy of its job, so the worker asks for those only once they are wanted. */
  listenForCompletions(native: Core.Worker): void {
    if (this.#listensForCompletions) return;
    this.#listensForCompletions = true;
    const worker = this.#worker;
    native.on('completed', ({ job: stored, result }) => {
      const run = this.#takeReportedRun(stored);
      if (run)
        noteCompleted(worker.opts.telemetry, run.job, run.result, (stored.completedAt as Date).getTime());
      worker.emit('completed', run?.job ?? Job.of(worker, stored), run ? run.result : result, 'active');
    });
  }

  #onFailed(stored: Core.Job, nativeError: Error, willRetry: boolean): void {
    const run = this.#takeReportedRun(stored);
    const isOwn = stored.failedCode === 'error';
    const error = isOwn
      ? (run?.error ?? nativeError)
      : new Error(failedReasonOf(stored), { cause: nativeError });
    const endedAt = stored.attemptLogs.at(-1)?.endedAt?.getTime() ?? Date.now();
    const wait = willRetry ? (stored.delayUntil?.getTime() ?? endedAt) - endedAt : undefined;
    if (run) noteFailed(this.#worker.opts.telemetry, run.job, error, wait, endedAt);
    this.#worker.emit('failed', run?.job ?? Job.of(this.#worker, stored), error, 'active');
  }

  /** Takes the run that an event is about. The same job may have started again before the event has come. */
  #takeReportedRun(stored: Core.Job): Run | undefined {
    const run = this.runOf(stored.id);
    if (run === undefined || run.native.attemptLogs.length !== stored.attemptLogs.length) return undefined;
    this.#worker.queueLink.held.delete(run);
    run.noteReported();
    return run;
  }
}
