import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { extname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import * as Core from '@conveyor/core';
import { TelemetryAttributes as Attribute, SpanKind } from '../enums.js';
import { asError, isMovedJobError, isRateLimitError, RateLimitError } from '../errors.js';
import { Job } from '../jobs/job.js';
import { ManualLease } from '../jobs/manual-leases.js';
import { durationOf } from '../jobs/native-options.js';
import type { IoredisListener } from '../queues/connected.js';
import { QueueBase } from '../queues/queue-base.js';
import { isRunOfStrategy, registerRunAfter } from '../queues/schedulers.js';
import { jobAttributes } from '../tracing.js';
import type { JobProgress } from '../types/job-data.js';
import type { GetNextJobOptions, WorkerOptions } from '../types/options.js';
import { type Process, Processing } from './processing.js';
import {
  type FullOptions,
  reasonNotToRun,
  removalFor,
  toLeaseOptions,
  toNativeConcurrency,
  withDefaults,
} from './worker-options.js';

export type Processor<
  Data = any,
  Result = any,
  Name extends string = string,
  Progress extends JobProgress = JobProgress,
> = (job: Job<Data, Result, Name, Progress>, token?: string, signal?: AbortSignal) => Promise<Result>;

export interface WorkerListener<
  Data = any,
  Result = any,
  Name extends string = string,
  Progress extends JobProgress = JobProgress,
> extends IoredisListener {
  active: (job: Job<Data, Result, Name, Progress>, prev: string) => void;
  closed: () => void;
  closing: (message: string) => void;
  completed: (job: Job<Data, Result, Name, Progress>, result: Result, prev: string) => void;
  drained: () => void;
  error: (error: Error) => void;
  /** For each failed attempt. */
  failed: (job: Job<Data, Result, Name, Progress> | undefined, error: Error, prev: string) => void;
  lockRenewalFailed: (jobIds: string[]) => void;
  locksRenewed: (renewed: { count: number; jobIds: string[] }) => void;
  paused: () => void;
  progress: (job: Job<Data, Result, Name, Progress>, progress: Progress) => void;
  ready: () => void;
  resumed: () => void;
  stalled: (jobId: string, prev: string) => void;
}

const FOR_EVER = '100 years';
const PROCESSOR_EXTENSIONS = ['.js', '.ts', '.flow', '.cjs', '.mjs', '.cts', '.mts'];

export class Worker<
  Data = any,
  Result = any,
  Name extends string = string,
  Backend = unknown,
  Progress extends JobProgress = JobProgress,
  Connection = unknown,
> extends QueueBase<Backend, Connection> {
  declare opts: WorkerOptions;
  readonly id: string = randomUUID();
  protected readonly processFn: Processor<Data, Result, Name, Progress> | undefined;
  /** `cancelJob` needs a signal of the run's own, which only a processor with a third parameter is given. */
  private readonly processorAcceptsSignal: boolean;
  readonly #processing: Processing;
  readonly #native: Core.Worker | undefined;
  readonly #closed = new AbortController();
  #isPaused = false;
  #isForced = false;
  /** Ends the call of `run` that is under way. */
  #stopRunning: (() => void) | undefined;

  static RateLimitError(): Error {
    return new RateLimitError();
  }

  /** `processor` is a function, or the path or URL of a file that runs in child processes. Without one, use `getNextJob`. */
  constructor(
    name: string,
    processor?: string | URL | null | Processor<Data, Result, Name, Progress>,
    opts?: WorkerOptions,
    backend?: unknown,
  ) {
    const source = typeof processor === 'function' || !processor ? processor : sandboxFor(processor);
    super(name, withDefaults(opts), backend);
    this.#processing = new Processing(this as unknown as QueueBase & { opts: FullOptions; id: string });
    if (typeof source === 'function') this.processFn = source;
    this.processorAcceptsSignal = (this.processFn?.length ?? 0) >= 3;
    this.#native = source ? this.#createNative(source instanceof URL ? source : undefined) : undefined;
    this.#watchListeners();
    this.waitUntilReady().then(
      () => this.emit('ready'),
      // A native worker reports a store that refuses it by itself.
      (error) => !this.#native && !this.closing && this.emit('error', error),
    );
    if (this.#native && this.#opts.autorun) void this.run();
  }

  override emit<Event extends keyof WorkerListener>(
    event: Event,
    ...args: Parameters<WorkerListener<Data, Result, Name, Progress>[Event]>
  ): boolean {
    return super.emit(event, ...args);
  }

  override on<Event extends keyof WorkerListener>(
    event: Event,
    listener: WorkerListener<Data, Result, Name, Progress>[Event],
  ): this {
    return super.on(event, listener);
  }

  override once<Event extends keyof WorkerListener>(
    event: Event,
    listener: WorkerListener<Data, Result, Name, Progress>[Event],
  ): this {
    return super.once(event, listener);
  }

  override off<Event extends keyof WorkerListener>(
    event: Event,
    listener: WorkerListener<Data, Result, Name, Progress>[Event],
  ): this {
    return super.off(event, listener);
  }

  override removeAllListeners(...event: [event?: string | symbol]): this {
    super.removeAllListeners(...event);
    if (this.listenerCount('newListener') === 0) this.#watchListeners();
    return this;
  }

  #watchListeners(): void {
    const native = this.#native;
    if (native)
      super.on(
        'newListener',
        (name) => name === 'completed' && this.#processing.listenForCompletions(native),
      );
  }

  /** The Conveyor worker. */
  get conveyor(): Core.Worker<Data, Result> {
    if (this.#native === undefined) throw new Error('A worker without a processor has no Conveyor worker');
    return this.#native as Core.Worker<Data, Result>;
  }

  get concurrency(): number {
    return this.#opts.concurrency;
  }

  set concurrency(concurrency: number) {
    const slots = toNativeConcurrency(concurrency);
    if (this.#native) this.#native.concurrency = slots;
    this.#opts.concurrency = concurrency;
  }

  /** Resolves once the worker has been closed, or has been paused and has no job left. */
  async run(): Promise<void> {
    if (this.#native === undefined) throw new Error('No process function is defined.');
    if (this.isRunning()) throw new Error('Worker is already running.');
    if (this.closing || this.#isPaused) return;
    const stopped = new Promise<void>((resolve) => {
      this.#stopRunning = resolve;
    });
    // A program that awaits `waitUntilReady` and then adds its listeners must not miss a job.
    await this.waitUntilReady().catch(() => {});
    if (!this.closing && !this.#isPaused) this.#native.resume();
    await stopped;
  }

  isRunning(): boolean {
    return this.#stopRunning !== undefined;
  }

  isPaused(): boolean {
    return this.#isPaused;
  }

  pause(doNotWaitActive = false): Promise<void> {
    return this.#traced('pause', { [Attribute.WorkerDoNotWaitActive]: doNotWaitActive }, async () => {
      if (this.#isPaused) return;
      this.#isPaused = true;
      this.#native?.pause();
      const resting = this.#native
        ?.waitForRunningJobs()
        .then(() => this.#processing.waitForOutliving())
        .then(() => this.#isPaused && this.#endRun());
      if (doNotWaitActive) resting?.catch(() => {});
      else await resting;
      this.emit('paused');
    });
  }

  resume(): Promise<void> {
    return this.#traced('resume', {}, () => {
      if (this.closing || (!this.#isPaused && this.isRunning())) return;
      this.#isPaused = false;
      if (this.isRunning()) this.#native?.resume();
      else if (this.#native) void this.run();
      this.emit('resumed');
    });
  }

  /** Waits for the running jobs, however long they take. With `force` it abandons them, and they stall. */
  override close(force = false): Promise<void> {
    if (force) {
      this.#isForced = true;
      // A forced close also cuts short one that is waiting.
      if (this.closing) void this.#native?.abandon();
    }
    return super.close();
  }

  /** Aborts the signal of a job that this worker runs. It gives false if there is none, or the processor takes no signal. */
  cancelJob(jobId: string, reason?: string): boolean {
    const run = this.#processing.runOf(jobId);
    const controller = run?.isOver ? undefined : run?.controller;
    controller?.abort(reason);
    return controller !== undefined;
  }

  cancelAllJobs(reason?: string): void {
    for (const { native } of this.queueLink.held.values()) this.cancelJob(native.id, reason);
  }

  /** The same as `queue.rateLimit`. */
  rateLimit(duration: number): Promise<void> {
    return this.#traced('rateLimit', { [Attribute.WorkerRateLimit]: duration }, () =>
      this.queueLink.holdBack(duration),
    );
  }

  /** Takes a job to process by hand, or resolves with `undefined` after `drainDelay`. `token` then holds the job, in any process. */
  async getNextJob(
    token: string,
    { block = true }: GetNextJobOptions = {},
  ): Promise<Job<Data, Result, Name, Progress>> {
    const job = await this.#claim(String(token), block ? this.#opts.drainDelay * 1000 : 0);
    const describe = (span?: { setAttributes(attributes: object): void }) =>
      span?.setAttributes({ ...this.#attributes, ...(job && jobAttributes(job)) });
    await this.trace(SpanKind.INTERNAL, 'getNextJob', this.name, describe, job?.opts.telemetry?.metadata);
    return job as Job<Data, Result, Name, Progress>;
  }

  /** Runs the processor on a job from `getNextJob`, and ends the job. */
  processJob(job: Job<Data, Result, Name, Progress>, token: string, ..._: unknown[]): Promise<void> {
    return this.#processing.inProcessSpan(job, async (span) => {
      try {
        const result = await this.callProcessJob(job, token);
        await job.moveToCompleted(result, token, false);
        this.emit('completed', job, result, 'active');
      } catch (thrown) {
        if (isRateLimitError(thrown)) return void (await job.moveToWait(token));
        if (isMovedJobError(thrown)) return;
        const error = asError(thrown);
        span?.addEvent('job failed', { [Attribute.JobFailedReason]: error.message });
        await job.moveToFailed(error, token);
        this.emit('failed', job, error, 'active');
      }
    });
  }

  /** Stalled jobs are looked for without being asked, by workers and by `getNextJob`. */
  async startStalledCheckTimer(): Promise<void> {}

  protected callProcessJob(
    job: Job<Data, Result, Name, Progress>,
    token: string,
    signal?: AbortSignal,
  ): Promise<Result> {
    if (this.processFn === undefined) throw new Error('No process function is defined.');
    return this.processFn(job, token, signal);
  }

  /** @internal */
  async nextJobAfter(token: string): Promise<unknown[]> {
    const job = await this.#claim(token, 0);
    return job === undefined ? [] : [job.asJSON(), job.id, 0, 0];
  }

  /** @internal */
  protected override releaseConveyor(): Promise<void> {
    return this.#traced('close', { [Attribute.WorkerForceClose]: this.#isForced }, async () => {
      this.#closed.abort();
      const closed = this.#isForced ? this.#native?.abandon() : this.#native?.close(FOR_EVER);
      // A listener may call `close` again, which must find `closing` set.
      await Promise.resolve();
      this.emit('closing', 'closing queue');
      await closed;
      if (!this.#isForced) await this.#processing.waitForOutliving();
      this.#endRun();
      await super.releaseConveyor();
      this.emit('closed');
    });
  }

  get #opts(): FullOptions {
    return this.opts as FullOptions;
  }

  get #attributes(): Record<string, string | undefined> {
    return { [Attribute.WorkerId]: this.id, [Attribute.WorkerName]: this.opts.name };
  }

  #traced(
    operation: string,
    attributes: Record<string, number | boolean>,
    work: () => void | Promise<void>,
  ): Promise<void> {
    return this.inInternalSpan(operation, { ...this.#attributes, ...attributes }, work);
  }

  #endRun(): void {
    this.#stopRunning?.();
    this.#stopRunning = undefined;
  }

  /** The native worker starts paused, so that it is listed even before `run`. */
  #createNative(sandbox: URL | undefined): Core.Worker {
    const { name, concurrency, stalledInterval } = this.#opts;
    const [processing, { store, nativeName }] = [this.#processing, this.queueLink];
    const options = {
      ...toLeaseOptions(this.#opts),
      store,
      name,
      concurrency: toNativeConcurrency(concurrency),
      stalledInterval: durationOf(stalledInterval),
    };
    const process: Process = (job, token, signal) =>
      this.callProcessJob(job as Job<Data, Result, Name, Progress>, token, signal);
    const native = sandbox
      ? new Core.Worker(nativeName, sandbox, {
          ...options,
          middleware: [{ run: (job, signal, next) => processing.handle(job, signal, next, false) }],
        })
      : new Core.Worker(
          nativeName,
          (job, signal) => processing.handle(job, signal, process, this.processorAcceptsSignal),
          options,
        );
    native.pause();
    processing.listenTo(native, sandbox !== undefined);
    return native;
  }

  async #claim(token: string, wait: number): Promise<Job<Data, Result, Name, Progress> | undefined> {
    if (this.#isPaused || this.closing) return undefined;
    const [{ signal }, opts] = [this.#closed, this.#opts];
    const claim = {
      ...toLeaseOptions(opts),
      wait: durationOf(Math.min(wait, 3_600_000)),
      worker: `${opts.name ?? 'worker'}-${this.id.replaceAll('-', '').slice(-16)}`,
      signal,
    };
    const [lease] = await this.queueLink.native
      .claim(claim)
      .catch((error) => (signal.aborted ? [] : Promise.reject(error)));
    if (lease === undefined) return undefined;
    const job = Job.of<Data, Result, Name, Progress>(this, lease.job);
    await ManualLease.begin(this.queueLink, lease, token, removalFor(lease.job, job.opts, opts));
    if (isRunOfStrategy(lease.job))
      await registerRunAfter(this.queueLink, lease.job, opts.settings?.repeatStrategy);
    Object.assign(job, { token, deferredFailure: reasonNotToRun(lease.job, opts) });
    this.emit('active', job, 'waiting');
    return job;
  }
}

function sandboxFor(processor: string | URL): URL {
  const path =
    typeof processor === 'string' && !PROCESSOR_EXTENSIONS.includes(extname(processor))
      ? `${processor}.js`
      : processor;
  if (!existsSync(path))
    throw new Error(`${typeof path === 'string' ? 'File' : 'URL'} ${path} does not exist`);
  const main = pathToFileURL(join(__dirname, 'sandbox-main.mjs'));
  main.searchParams.set('processor', (typeof path === 'string' ? pathToFileURL(path) : path).href);
  return main;
}
