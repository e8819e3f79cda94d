import { callAddon } from '../bridge/addon.js';
import { checkObject, checkText, wrongType } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import { checkTimeout, encodeOptions } from '../bridge/encode.js';
import { chooseLogger } from '../bridge/logging.js';
import { pump } from '../bridge/pump.js';
import type { JobKind } from '../bridge/wire.js';
import { type AddonError, closedError, JobFailedError, toError } from '../model/errors.js';
import type { AbortCode } from '../model/handler-outcomes.js';
import { type Row, SEQ } from '../model/job-row.js';
import type { Duration } from '../model/time.js';
import { CapturedAsyncContext } from '../runtime/captured-async-context.js';
import { Pool } from '../runtime/children/pool.js';
import { deferred } from '../runtime/deferred.js';
import { type ResolvedHandler, resolveHandler } from '../runtime/handler-map.js';
import type { JobContext } from '../runtime/job-context.js';
import { RunExecutor } from '../runtime/run-executor.js';
import type { Answer } from '../runtime/steps/protocol.js';
import { errorClassesOf } from '../runtime/steps/stored-error.js';
import { asError, Emitter } from './emitter.js';
import { FailureLog } from './failure-log.js';
import { createHandlerJob, Job } from './job.js';
import { connectionOf, middlewareOf } from './store-registry.js';
import type {
  BatchHandler,
  BatchHandlerMap,
  BatchWorkerOptions,
  Handler,
  HandlerMap,
  RunUntilIdleOptions,
  WorkerEvents,
  WorkerOptions,
  WorkerTally,
} from './worker-types.js';

/** Runs the jobs of one queue, in the async context in which it was made. It starts by itself. */
export class Worker<T = unknown, R = unknown> extends Emitter<WorkerEvents<T, R>> implements AsyncDisposable {
  readonly id: string;
  readonly queueName: string;
  readonly #handle = pump.newHandle();
  readonly #asyncContext = new CapturedAsyncContext('ConveyorWorker');
  readonly #context: JobContext<Job, Connection>;
  readonly #executor: RunExecutor<Job>;
  readonly #pool: Pool<Job> | undefined;
  readonly #failures: FailureLog;
  /**
   * The values that handlers threw, by the job's seq. They are kept until the failure is recorded, so that listeners
   * get the original error.
   */
  readonly #thrown = new Map<number, unknown>();
  #concurrency: number;
  #isStarted = false;
  #isPaused = false;
  /** For a worker with child processes: whether its handler module has loaded, and whether it still loads. */
  #module: 'untried' | 'loads' | 'broken' = 'untried';
  /** Resolved with the error if the handler module fails to load. */
  readonly #loadFailure = deferred<Error>();
  #closing: Promise<void> | undefined;
  #tally: WorkerTally = { completed: 0, failed: 0 };

  constructor(queueName: string, handler: Handler<T, R>, options: WorkerOptions & { batch?: undefined });
  constructor(queueName: string, handler: BatchHandler<T, R>, options: BatchWorkerOptions);
  /** Claims only the jobs whose names are in the map. */
  constructor(
    queueName: string,
    handlers: NoInfer<HandlerMap<T, R>>,
    options: WorkerOptions & { batch?: undefined },
  );
  constructor(queueName: string, handlers: NoInfer<BatchHandlerMap<T, R>>, options: BatchWorkerOptions);
  /** Runs each job in a child process. The module's default export is a handler, or a map of them. */
  constructor(queueName: string, module: URL, options: WorkerOptions | BatchWorkerOptions);
  constructor(queueName: string, given: unknown, options: WorkerOptions) {
    checkText('queue name', queueName);
    const source = sourceOf(given);
    const {
      store,
      logger: givenLogger,
      middleware: givenMiddleware,
      errors: givenErrors,
      ...rest
    } = checkObject('worker options', options);
    // BullMQ's `connection` is rejected here with a useful message. Rust checks the other options, but that needs a
    // valid store.
    if ('connection' in rest) checkObject('worker options', { connection: null }, ['store']);
    if ('names' in rest) throw new TypeError('Invalid names: a worker takes them from its map of handlers');
    const connection = connectionOf(store);
    const logger = chooseLogger(givenLogger, connection.logger);
    const middleware = middlewareOf(store).around(givenMiddleware);
    const errors = errorClassesOf(givenErrors);
    super(logger);
    const [handle, context] = [this.#handle, { connection, logger, errors }];
    const encoded = encodeOptions({ ...rest, names: source instanceof URL ? undefined : source.names });
    const { id, isBatch, autoStart, cancelTimeout } = callAddon(() =>
      connection.native.createWorker(handle, queueName, encoded),
    );
    const handler =
      source instanceof URL
        ? new Pool(
            {
              module: source.href,
              worker: handle,
              isBatch,
              context,
              hooks: middleware.hooks,
              trace: middleware.trace,
              cancelTimeout,
            },
            {
              onReady: (names) => this.#onModuleReady(names),
              onBroken: (error) => this.#onModuleBroken(error),
            },
          )
        : source.handler;
    this.id = id;
    this.queueName = queueName;
    this.#context = context;
    this.#concurrency = rest.concurrency ?? 1;
    this.#pool = handler instanceof Pool ? handler : undefined;
    this.#failures = new FailureLog(logger, queueName);
    this.#executor = new RunExecutor({
      handle,
      workerId: id,
      queueName,
      isBatch,
      context,
      createJob: createHandlerJob,
      middleware,
      handler,
      onActive: (work) => {
        if (this.hasListeners('active'))
          for (const job of [work].flat()) this.emit('active', job as Job<T, R>);
      },
      onThrown: (seq, thrown) => this.#hasFailureListeners && this.#thrown.set(seq, thrown),
    });
    pump.receivers.set(handle, {
      run: (run, isTimed, last, others) =>
        this.#asyncContext.runInAsyncScope(this.#executor.start, this.#executor, run, isTimed, last, others),
      notice: (name, value) => {
        if (name !== 'drained' || this.hasListeners(name))
          this.#asyncContext.runInAsyncScope(this.#notice, this, name, value);
      },
    });
    this.onListenersChanged([]);
    connection.workers.add(this.#closeWithStore);
    if (autoStart) this.start();
  }

  /** How many handlers run at once. It can be changed while the worker runs. Lowering it does not stop running jobs. */
  get concurrency(): number {
    return this.#concurrency;
  }

  set concurrency(concurrency: number) {
    if (typeof concurrency !== 'number') throw wrongType('concurrency', 'a number', concurrency);
    callAddon(() => pump.bridge.setConcurrency(this.#handle, encodeOptions({ concurrency })));
    this.#concurrency = concurrency;
  }

  /** Starts a worker that was made with `autoStart: false`. It does nothing if the worker is already running. */
  start(): void {
    if (this.#closing) throw closedError('worker');
    if (this.#isStarted) return;
    this.#isStarted = true;
    pump.hold();
    // The start is deferred, so that a `pause()` or `close()` on the caller's next line takes effect before the first
    // claim.
    Promise.resolve().then(() => {
      if (this.#closing) return;
      if (this.#pool) this.#pool.start();
      else pump.bridge.startWorker(this.#handle);
    });
  }

  /** Stops this worker from starting jobs. Running ones go on. */
  pause(): void {
    this.#setPaused(true);
  }

  resume(): void {
    this.#setPaused(false);
  }

  /**
   * Waits for running jobs and for their results to be recorded. After `timeout` (default 20 s) it aborts
   * them, gives them `cancelTimeout` to stop, and hands them back with no attempt spent.
   */
  async close(timeout?: Duration): Promise<void> {
    await this.#close({ timeout: checkTimeout('timeout', timeout) });
  }

  /**
   * Aborts the running jobs and closes at once, as a crash would. The jobs run again when their leases have run out,
   * and each counts a stall.
   */
  abandon(): Promise<void> {
    return this.#close({ isForced: true });
  }

  /** Resolves once no job is running and every result has been recorded. After `pause()`, the worker stays so. */
  async waitForRunningJobs(): Promise<void> {
    await this.#context.connection.callNow('awaitRest', { handle: this.#handle });
  }

  async #close(how: { timeout?: Duration; isForced?: boolean }): Promise<void> {
    const args = { handle: this.#handle, ...how };
    // A repeated `close` is also sent to Rust, since its timeout may be shorter than the first one's.
    const closed = this.#context.connection.callNow<WorkerTally | null>('closeWorker', args);
    this.#closing ??= closed.then(async (tally) => {
      this.#tally = tally ?? this.#tally;
      if (this.#pool) await this.#pool.close();
      this.#failures.flush();
      pump.receivers.delete(this.#handle);
      this.#context.connection.workers.delete(this.#closeWithStore);
      if (this.#isStarted) pump.release();
    });
    await this.#closing;
  }

  /**
   * Runs what is due, including overdue schedules and sleeps, and then closes the worker. At `timeout` it calls `close`.
   * It resolves with the numbers of jobs that have completed, and failed for good, on this worker.
   */
  async runUntilIdle(options: RunUntilIdleOptions = {}): Promise<WorkerTally> {
    const given = checkObject('runUntilIdle options', options, ['timeout', 'closeTimeout']);
    const [timeout, closeTimeout] = (['timeout', 'closeTimeout'] as const).map((key) =>
      checkTimeout(key, given[key]),
    );
    this.start();
    const idle = this.#context.connection.callNow('awaitIdle', { handle: this.#handle, timeout });
    try {
      await Promise.race([idle, this.#loadFailure.promise.then((error) => Promise.reject(error))]);
    } finally {
      await this.close(closeTimeout);
    }
    return this.#tally;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected override onListenersChanged(names: (keyof WorkerEvents)[]): void {
    // `failed` is always requested, because a final failure is logged when there is no listener for it.
    pump.bridge.setInterest(this.#handle, ['failed', ...names.map(String)]);
  }

  readonly #closeWithStore = (timeout?: Duration): Promise<void> => this.close(timeout);

  get #hasFailureListeners(): boolean {
    return this.hasListeners('failed') || this.hasListeners('attemptFailed');
  }

  #setPaused(isPaused: boolean): void {
    this.#isPaused = isPaused;
    pump.bridge.pauseWorker(this.#handle, isPaused || this.#module === 'broken');
  }

  #onModuleReady(names: string[] | undefined): void {
    if (this.#module === 'untried' && !this.#closing)
      callAddon(() => pump.bridge.startWorker(this.#handle, names));
    this.#module = 'loads';
    this.#setPaused(this.#isPaused);
  }

  #onModuleBroken(error: Error): void {
    if (this.#module === 'loads') this.#module = 'broken';
    this.#setPaused(this.#isPaused);
    this.#loadFailure.resolve(error);
    this.emit('error', error);
  }

  #notice(name: string, value: unknown): void {
    if (name === 'kind') this.#executor.setKind(...(value as JobKind));
    else if (name === 'abort') this.#executor.abort(...(value as [number, AbortCode]));
    else if (name === 'answers') this.#executor.answer(...(value as [number, number, Answer[]]));
    else if (name === 'settled') this.#thrown.delete(value as number);
    else if (name === 'stalled') this.emit(name, value as string);
    else if (name === 'drained') this.emit(name, undefined);
    else if (name === 'error') this.emit(name, toError(value as AddonError));
    else this.#jobChanged(name, value as Row);
  }

  #jobChanged(name: string, row: Row): void {
    const job = new Job<T, R>(this.#context, row);
    if (name === 'progress') this.emit(name, { job, progress: job.progress });
    else if (name === 'completed') this.emit(name, { job, result: job.returnvalue as R });
    else if (name === 'cancelled') this.emit(name, job);
    else if (name === 'attemptFailed' || name === 'lastAttemptFailed')
      this.emit('attemptFailed', {
        job,
        error: this.#errorOf(job, row[SEQ]),
        willRetry: name === 'attemptFailed',
      });
    else if (this.#hasFailureListeners) this.emit('failed', { job, error: this.#errorOf(job, row[SEQ]) });
    else this.#failures.note(job);
  }

  #errorOf(job: Job<T, R>, seq: number): Error {
    const isOwn = job.failedCode === 'error' && this.#thrown.has(seq);
    return isOwn ? asError(this.#thrown.get(seq)) : new JobFailedError(job.failedReason ?? '');
  }
}

function sourceOf(given: unknown): ResolvedHandler<Job> | URL {
  if (typeof given === 'string')
    throw wrongType(
      'handler',
      "a function, an object of them, or a module as new URL('./file.js', import.meta.url)",
      given,
    );
  if (!(given instanceof URL)) return resolveHandler<Job>(given);
  if (given.protocol !== 'file:')
    throw new TypeError(`Invalid handler: a module must have a file: URL, got ${given}`);
  return given;
}
