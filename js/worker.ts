import { AsyncResource } from 'node:async_hooks';
import { connectionOf } from './connection.js';
import { asError, Emitter } from './emitter.js';
import {
  checkObject,
  checkText,
  describe,
  encodeOptions,
  encodePayload,
  toMilliseconds,
  wrongType,
} from './encode.js';
import { closedError, JobFailedError, type Refusal, toError } from './errors.js';
import { type Home, Job, type Run } from './job.js';
import { chooseLogger } from './log.js';
import { natively } from './native.js';
import { pump } from './pump.js';
import type { Duration } from './types.js';
import { type Row, SEQ, type SlimRow } from './wire.js';
import type {
  AbortCode,
  BatchHandler,
  BatchResult,
  BatchWorkerOptions,
  Handler,
  WorkerEvents,
  WorkerOptions,
} from './worker-types.js';

const ABORT_MESSAGES: Record<AbortCode, string> = {
  cancelled: 'Job cancelled',
  timeout: 'Job timed out',
  shutdown: 'Worker is shutting down',
  lock_lost: 'Job lease was lost',
};

type AnyHandler = (work: never, signal: AbortSignal) => unknown;

/** `controller` is there until the run ends or is aborted. */
interface OwnRun extends Run {
  controller: AbortController | undefined;
}

/** Before Node 24, one handler's `enterWith` would reach all later ones, unless each call has its own resource. */
const callInOwnScope: (handler: AnyHandler, work: never, signal: AbortSignal) => unknown =
  Number.parseInt(process.versions.node, 10) >= 24
    ? (handler, work, signal) => handler(work, signal)
    : (handler, work, signal) =>
        new AsyncResource('ConveyorJob').runInAsyncScope(() => handler(work, signal));

/** Runs the jobs of one queue, in the async context in which it was made. It starts by itself. */
export class Worker<T = unknown, R = unknown> extends Emitter<WorkerEvents<T, R>> implements AsyncDisposable {
  readonly id: string;
  readonly queueName: string;
  readonly #handle = pump.newHandle();
  readonly #context = new AsyncResource('ConveyorWorker');
  readonly #home: Home;
  readonly #handler: AnyHandler;
  readonly #isBatch: boolean;
  readonly #runs = new Map<number, OwnRun>();
  /** What handlers threw, by row, until the failure is recorded. */
  readonly #thrown = new Map<number, unknown>();
  /** The name and options of the slim rows that come next. */
  #kind = { name: '', given: { opts: '{}' } };
  #isStarted = false;
  #closing: Promise<void> | undefined;

  constructor(queueName: string, handler: Handler<T, R>, options: WorkerOptions & { batch?: undefined });
  constructor(queueName: string, handler: BatchHandler<T, R>, options: BatchWorkerOptions);
  constructor(queueName: string, handler: Handler<T, R> | BatchHandler<T, R>, options: WorkerOptions) {
    checkText('queue name', queueName);
    if (typeof handler !== 'function') throw wrongType('handler', 'a function', handler);
    const { store, logger: givenLogger, ...rest } = checkObject('worker options', options);
    const connection = connectionOf(store);
    const logger = chooseLogger(givenLogger, connection.logger);
    super(logger);
    const made = natively(() => connection.native.createWorker(this.#handle, queueName, encodeOptions(rest)));
    this.id = made.id;
    this.queueName = queueName;
    this.#home = { connection, logger };
    this.#handler = handler;
    this.#isBatch = made.isBatch;
    pump.receivers.set(this.#handle, {
      run: (run, rows, isTimed) => this.#context.runInAsyncScope(this.#run, this, run, rows, isTimed),
      notice: (name, value) => this.#context.runInAsyncScope(this.#notice, this, name, value),
    });
    connection.workers.add(this.#closeWithStore);
    if (made.autoStart) this.start();
  }

  /** For `autoStart: false`. It does nothing if the worker is running. */
  start(): void {
    if (this.#closing) throw closedError('worker');
    if (this.#isStarted) return;
    this.#isStarted = true;
    pump.hold();
    pump.workers++;
    // Not at once, so that a pause or close on the next line comes before the first claim.
    Promise.resolve().then(() => this.#closing || pump.bridge.startWorker(this.#handle));
  }

  /** Stops this worker from starting jobs. Running ones go on. */
  pause(): void {
    pump.bridge.pauseWorker(this.#handle, true);
  }

  resume(): void {
    pump.bridge.pauseWorker(this.#handle, false);
  }

  /**
   * Waits for running jobs and for their results to be recorded. After `timeout` (default 20 s) it aborts
   * them, gives them `cancelTimeout` to stop, and hands them back with no attempt spent.
   */
  async close(timeout?: Duration): Promise<void> {
    const args = {
      handle: this.#handle,
      timeout: timeout === undefined ? timeout : toMilliseconds('timeout', timeout),
    };
    // A second call is sent too, since its timeout may be the shorter.
    const closed = this.#home.connection.callNow('closeWorker', args);
    this.#closing ??= closed.then(() => {
      pump.receivers.delete(this.#handle);
      this.#home.connection.workers.delete(this.#closeWithStore);
      if (!this.#isStarted) return;
      pump.workers--;
      pump.release();
    });
    await this.#closing;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected override onListenersChanged(names: (keyof WorkerEvents)[]): void {
    pump.bridge.setInterest(this.#handle, names.map(String));
  }

  readonly #closeWithStore = (timeout?: number): Promise<void> => this.close(timeout);

  #run(id: number, rows: (Row | SlimRow)[], isTimed: boolean): void {
    const controller = new AbortController();
    const run: OwnRun = { worker: this.#handle, isOver: false, controller };
    const work = this.#isBatch ? rows.map((row) => this.#toJob(row, run)) : this.#toJob(rows[0], run);
    const finish = (outcomes: string) => {
      run.isOver = this.#release(id, run) !== undefined;
      pump.finish(this.#handle, id, outcomes);
    };
    const failAll = (thrown: unknown) => finish(rows.map((row) => this.#failure(id, row, thrown)).join());
    this.#runs.set(id, run);
    if (this.isHeard('active')) for (const job of [work].flat()) this.emit('active', job);
    if (isTimed) pump.bridge.beginRun(this.#handle, id);
    let returned: Promise<unknown>;
    try {
      returned = Promise.resolve(callInOwnScope(this.#handler, work as never, controller.signal));
    } catch (thrown) {
      returned = Promise.reject(thrown);
    }
    if (!this.#isBatch) returned.then((result) => finish(this.#success(id, rows[0], result)), failAll);
    else returned.then((results) => this.#batchOutcomes(id, rows, results)).then(finish, failAll);
  }

  #toJob(row: Row | SlimRow, run: Run): Job<T, R> {
    if (row.length !== 7) return new Job(this.#home, row, run);
    const { name, given } = this.#kind;
    const startedAt = row[3] + row[4];
    // biome-ignore format: the order is that of Row
    const whole: Row = [
      row[0], row[1], row[2], name, this.queueName, 'active', row[3], startedAt, null, startedAt + row[5], this.id,
      null, null, undefined, row[6],
    ];
    return new Job(this.#home, whole, run, given);
  }

  #success(run: number, row: Row | SlimRow, result: unknown): string {
    try {
      return `{"ok":${encodePayload('result', result)}}`;
    } catch (error) {
      // Another attempt would redo the work and return the same thing.
      return this.#failure(run, row, error, true);
    }
  }

  #failure(run: number, row: Row | SlimRow | undefined, thrown: unknown, isFinal = false): string {
    if (row && this.isHeard('failed') && this.#runs.has(run)) this.#thrown.set(row[SEQ], thrown);
    const error = describe(thrown);
    return JSON.stringify({ error: isFinal ? { ...error, unrecoverable: true } : error });
  }

  #batchOutcomes(run: number, rows: (Row | SlimRow)[], results: unknown): string {
    if (!Array.isArray(results)) throw wrongType('batch result', 'an array with one entry per job', results);
    const outcome = (result: BatchResult | undefined, nth: number) => {
      if (result?.status === 'completed') return this.#success(run, rows[nth], result.value);
      const malformed = () =>
        new TypeError("Invalid batch result: its status must be 'completed' or 'failed'");
      return this.#failure(
        run,
        results.length === rows.length ? rows[nth] : undefined,
        result?.status === 'failed' ? result.error : malformed(),
      );
    };
    return Array.from(results, outcome).join();
  }

  #notice(name: string, value: unknown): void {
    if (name === 'abort') this.#abort(...(value as [number, AbortCode]));
    else if (name === 'kind')
      this.#kind = { name: (value as string[])[0], given: { opts: (value as string[])[1] } };
    else if (name === 'settled') this.#thrown.delete(value as number);
    else if (name === 'stalled') this.emit(name, value as string);
    else if (name === 'drained') this.emit(name, undefined);
    else if (name === 'error') this.emit(name, toError(value as Refusal));
    else this.#jobChanged(name, value as Row);
  }

  #jobChanged(name: string, row: Row): void {
    const job = new Job<T, R>(this.#home, row);
    if (name === 'progress') this.emit(name, { job, progress: job.progress });
    else if (name === 'completed') this.emit(name, { job, result: job.returnvalue as R });
    else if (name === 'cancelled') this.emit(name, job);
    else {
      const isOwn = job.failedCode === 'error' && this.#thrown.has(row[SEQ]);
      const error = isOwn ? asError(this.#thrown.get(row[SEQ])) : new JobFailedError(job.failedReason ?? '');
      this.emit('failed', { job, error });
    }
  }

  #abort(id: number, code: AbortCode): void {
    const run = this.#runs.get(id);
    if (run) this.#release(id, run)?.abort(Object.assign(new Error(ABORT_MESSAGES[code]), { code }));
  }

  #release(id: number, run: OwnRun): AbortController | undefined {
    const { controller } = run;
    // A Map's discarded tables keep their values until a full collection, and a signal is large.
    run.controller = undefined;
    this.#runs.delete(id);
    return controller;
  }
}
