import { AsyncResource } from 'node:async_hooks';
import { connectionOf } from './connection.js';
import { asError, Emitter } from './emitter.js';
import { checkObject, checkText, encodeOptions, encodePayload, toMilliseconds, wrongType } from './encode.js';
import { closedError, JobFailedError, type Refusal, toError } from './errors.js';
import { type HandlerCall, type Home, Job, reportUnheeded, warnOfGoingOn } from './job.js';
import { chooseLogger } from './log.js';
import { natively } from './native.js';
import { batchOutcomes, failure, type OnThrown, unstorable } from './outcomes.js';
import { type Form, LIST, NOTHING, pump, RESULT } from './pump.js';
import type { Answer, Link } from './steps/protocol.js';
import { Steps } from './steps/steps.js';
import type { Duration } from './types.js';
import { HAS_HISTORY_APART, type JobKind, type Row, SEQ, type SlimRow, TOKEN } from './wire.js';
import type {
  AbortCode,
  BatchHandler,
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

interface ActiveRun extends HandlerCall {
  id: number;
  /** There until the run ends or is aborted. */
  controller: AbortController | undefined;
  abortedFor?: Error;
  /** Its job's row and lease, once it has steps. */
  lease?: string;
}

function newController(): AbortController {
  const controller = new AbortController();
  // It makes its signal when first asked.
  void controller.signal;
  return controller;
}

/** Before Node 24, one handler's `enterWith` would reach all later ones, unless each call has its own resource. */
const inOwnScope = (handler: AnyHandler): AnyHandler =>
  Number.parseInt(process.versions.node, 10) >= 24
    ? handler
    : (work, signal) => new AsyncResource('ConveyorJob').runInAsyncScope(() => handler(work, signal));

/** Runs the jobs of one queue, in the async context in which it was made. It starts by itself. */
export class Worker<T = unknown, R = unknown> extends Emitter<WorkerEvents<T, R>> implements AsyncDisposable {
  readonly id: string;
  readonly queueName: string;
  readonly #handle = pump.newHandle();
  readonly #context = new AsyncResource('ConveyorWorker');
  readonly #home: Home;
  readonly #handler: AnyHandler;
  readonly #isBatch: boolean;
  readonly #runs = new Map<number, ActiveRun>();
  /** The steps of the runs that have any, by lease. */
  readonly #steps = new Map<string | undefined, Steps>();
  /** What handlers threw, by row, until the failure is recorded. */
  readonly #thrown = new Map<number, unknown>();
  /** What the slim rows that come next have in common. */
  #kind = { name: '', given: { opts: '{}' }, lease: 0, epoch: 0 };
  /** Made after each handler's call rather than before the next, which so starts sooner. */
  #spareController: AbortController | undefined;
  #isStarted = false;
  #closing: Promise<void> | undefined;

  constructor(queueName: string, handler: Handler<T, R>, options: WorkerOptions & { batch?: undefined });
  constructor(queueName: string, handler: BatchHandler<T, R>, options: BatchWorkerOptions);
  constructor(queueName: string, handler: Handler<T, R> | BatchHandler<T, R>, options: WorkerOptions) {
    checkText('queue name', queueName);
    if (typeof handler !== 'function') throw wrongType('handler', 'a function', handler);
    const { store, logger: givenLogger, ...rest } = checkObject('worker options', options);
    // Rust checks the other options, but only once there is a store.
    if ('connection' in rest) checkObject('worker options', { connection: null }, ['store']);
    const connection = connectionOf(store);
    const logger = chooseLogger(givenLogger, connection.logger);
    super(logger);
    const made = natively(() => connection.native.createWorker(this.#handle, queueName, encodeOptions(rest)));
    this.id = made.id;
    this.queueName = queueName;
    this.#home = { connection, logger, openSteps: made.isBatch ? undefined : this.#openSteps };
    this.#handler = inOwnScope(handler);
    this.#isBatch = made.isBatch;
    pump.receivers.set(this.#handle, {
      run: (run, isTimed, last, others) =>
        this.#context.runInAsyncScope(this.#run, this, run, isTimed, last, others),
      notice: (name, value) => {
        if (name !== 'drained' || this.isHeard(name))
          this.#context.runInAsyncScope(this.#notice, this, name, value);
      },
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
      if (this.#isStarted) pump.release();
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

  #run(id: number, isTimed: boolean, last: Row | SlimRow, others?: (Row | SlimRow)[]): void {
    const run = this.#open(id);
    if (!this.#isBatch) {
      this.#runOne(run, last[SEQ], this.#toJob(last, run), isTimed);
      return;
    }
    const rows = [...(others ?? []), last];
    const jobs = rows.map((row) => this.#toJob(row, run));
    const seqs = rows.map((row) => row[SEQ]);
    this.#call(run, jobs, isTimed)
      .then((results) => batchOutcomes(seqs, results, this.#keepThrown(id), this.#home.connection.warnings))
      .catch((thrown) => seqs.map((seq) => failure(seq, thrown, this.#keepThrown(id))))
      .then((outcomes) => this.#finish(run, LIST, `[${outcomes}]`));
  }

  #runOne(run: ActiveRun, seq: number, job: Job<T, R>, isTimed: boolean): void {
    this.#call(run, job, isTimed).then(
      (result) => (result === undefined ? this.#finish(run, NOTHING) : this.#finishWith(run, seq, result)),
      (thrown) => this.#finish(run, LIST, `[${failure(seq, thrown, this.#keepThrown(run.id))}]`),
    );
  }

  #open(id: number): ActiveRun {
    const controller = this.#spareController ?? newController();
    this.#spareController = undefined;
    const run = {
      id,
      worker: this.#handle,
      isOver: false,
      controller,
      postponed: undefined,
      calls: 0,
      steps: undefined,
    };
    this.#runs.set(id, run);
    return run;
  }

  readonly #openSteps = (call: HandlerCall, [seq, token]: Row): Steps => {
    const run = call as ActiveRun;
    const link: Link = {
      send: (requests) => JSON.parse(pump.bridge.request(this.#handle, seq, token, requests)),
      onUnheeded: (method, error) => reportUnheeded(this.#home, method, error),
      onSuspended: () => {
        this.#release(run);
        this.#steps.delete(run.lease);
      },
    };
    const steps = new Steps(link, this.#home.connection.warnings, () => run.calls > 0);
    if (run.abortedFor) steps.abort(run.abortedFor);
    run.lease = `${seq} ${token}`;
    this.#steps.set(run.lease, steps);
    return steps;
  };

  #answer(...[seq, token, answers]: [number, number, Answer[]]): void {
    const lease = `${seq} ${token}`;
    this.#steps.get(lease)?.receive(answers);
    if (answers.some((answer) => 'gone' in answer)) this.#steps.delete(lease);
  }

  #toJob(sent: Row | SlimRow, run: HandlerCall): Job<T, R> {
    if (sent.length !== 6) {
      const kept = sent[HAS_HISTORY_APART] && pump.bridge.keepHistory(this.#handle, sent[SEQ], sent[TOKEN]);
      return new Job(
        this.#home,
        sent,
        run,
        kept ? { history: () => pump.bridge.readHistory(kept) } : undefined,
      );
    }
    const { name, given, lease, epoch } = this.#kind;
    const startedAt = epoch + sent[3];
    // biome-ignore format: the order is that of Row
    const row: Row = [
      sent[0], sent[1], sent[4], name, this.queueName, 'active', epoch + sent[2],
      startedAt, null, startedAt + lease, this.id, null, null, undefined, sent[5],
    ];
    return new Job(this.#home, row, run, given);
  }

  #call(run: ActiveRun, work: Job<T, R> | Job<T, R>[], isTimed: boolean): Promise<unknown> {
    const handler = this.#handler;
    const { signal } = run.controller as AbortController;
    if (this.isHeard('active')) for (const job of [work].flat()) this.emit('active', job);
    if (isTimed) pump.bridge.beginRun(this.#handle, run.id);
    try {
      return Promise.resolve(handler(work as never, signal));
    } catch (thrown) {
      return Promise.reject(thrown);
    } finally {
      this.#spareController = newController();
    }
  }

  #finish(run: ActiveRun, form: Form, line?: string): void {
    run.isOver = this.#release(run) !== undefined;
    if (run.steps !== undefined) {
      run.steps.end();
      this.#steps.delete(run.lease);
    }
    pump.finish(this.#handle, run.id, form, line);
  }

  #finishWith(run: ActiveRun, seq: number, result: unknown): void {
    let line: string;
    if (run.postponed !== undefined) warnOfGoingOn(this.#home);
    try {
      line = encodePayload('result', result, this.#home.connection.warnings);
    } catch (error) {
      this.#finish(run, LIST, `[${unstorable(seq, error, this.#keepThrown(run.id))}]`);
      return;
    }
    this.#finish(run, RESULT, line);
  }

  #keepThrown(run: number): OnThrown {
    return (seq, thrown) => {
      if (this.isHeard('failed') && this.#runs.has(run)) this.#thrown.set(seq, thrown);
    };
  }

  #notice(name: string, value: unknown): void {
    if (name === 'abort') this.#abort(...(value as [number, AbortCode]));
    else if (name === 'answers') this.#answer(...(value as [number, number, Answer[]]));
    else if (name === 'kind') this.#setKind(...(value as JobKind));
    else if (name === 'settled') this.#thrown.delete(value as number);
    else if (name === 'stalled') this.emit(name, value as string);
    else if (name === 'drained') this.emit(name, undefined);
    else if (name === 'error') this.emit(name, toError(value as Refusal));
    else this.#jobChanged(name, value as Row);
  }

  #setKind(...[name, opts, lease, epoch]: JobKind): void {
    this.#kind = { name, given: { opts }, lease, epoch };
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
    if (run === undefined) return;
    run.abortedFor = Object.assign(new Error(ABORT_MESSAGES[code]), { code });
    run.steps?.abort(run.abortedFor);
    this.#release(run)?.abort(run.abortedFor);
  }

  #release(run: ActiveRun): AbortController | undefined {
    const { controller } = run;
    // A Map's discarded tables keep their values until a full collection, and a signal is large.
    run.controller = undefined;
    this.#runs.delete(run.id);
    return controller;
  }
}
