// Executes the runs of one worker: it creates their job objects, calls the handler, and tells Rust how each run ended.

import { encodePayload } from '../bridge/encode.js';
import { type Form, LIST, NOTHING, pump, RESULT } from '../bridge/pump.js';
import { SequentialIdMap } from '../bridge/sequential-id-map.js';
import type { JobKind, SlimRow } from '../bridge/wire.js';
import type { AbortCode } from '../model/handler-outcomes.js';
import { HAS_JOURNAL_APART, type Row, SEQ, TOKEN } from '../model/job-row.js';
import { CapturedAsyncContext } from './captured-async-context.js';
import type { Child } from './children/child.js';
import { Dispatcher } from './children/dispatcher.js';
import type { Pool } from './children/pool.js';
import type { AnyHandler, JobOrBatch } from './handler-map.js';
import { Run, warnContinuedAfterPostpone } from './handler-run.js';
import { type JobContext, type JobFactory, type RuntimeJob, refuseSteps } from './job-context.js';
import { type MiddlewareChain, misuse } from './middleware-chain.js';
import { NativePromise } from './native-promise.js';
import { batchOutcomes, failure, type OnThrown, unstorable } from './outcome-encoding.js';
import { aroundEachJob } from './per-job-wrapper.js';
import type { Answer } from './steps/protocol.js';
import { RunLinks } from './steps/run-links.js';
import type { StepRunner } from './steps/step-runner.js';

export interface RunExecutorSettings<J extends RuntimeJob> {
  handle: number;
  workerId: string;
  queueName: string;
  isBatch: boolean;
  context: JobContext<J>;
  createJob: JobFactory<J>;
  middleware: MiddlewareChain<J>;
  handler: AnyHandler<J> | Pool<J>;
  /** Called just before each call of the handler. */
  onActive(work: JobOrBatch<J>): void;
  onThrown: OnThrown;
}

/**
 * Before Node 24, an `AsyncLocalStorage.enterWith` in one handler would leak into all later ones, unless each call has
 * its own async resource.
 */
const callInOwnScope: <J>(handler: AnyHandler<J>, work: JobOrBatch<J>, signal: AbortSignal) => unknown =
  Number.parseInt(process.versions.node, 10) >= 24
    ? (handler, work, signal) => handler(work, signal)
    : (handler, work, signal) =>
        new CapturedAsyncContext('ConveyorJob').runInAsyncScope(handler, undefined, work, signal);

export class RunExecutor<J extends RuntimeJob> {
  readonly #settings: RunExecutorSettings<J>;
  readonly #handle: number;
  readonly #context: JobContext<J>;
  /** The runs that have not ended, been aborted or been suspended. */
  readonly #running = new SequentialIdMap<Run>();
  readonly #links: RunLinks<J, Child<J>>;
  readonly #handler: AnyHandler<J> | Dispatcher<J>;
  /** The fields that the next slim rows have in common. Rust sends them only when they change. */
  #kind = { name: '', knownJson: { opts: '{}' }, lease: 0, epoch: 0 };

  constructor(settings: RunExecutorSettings<J>) {
    const { handle, context, middleware, isBatch, handler } = settings;
    let openSteps: JobContext<J>['openSteps'] = this.#openSteps;
    if (isBatch) openSteps = refuseSteps('in a batch handler');
    else if (typeof handler !== 'function') openSteps = refuseSteps("outside the handler's child process");
    this.#settings = settings;
    this.#handle = handle;
    this.#links = new RunLinks(handle, (run) => this.#running.delete(run.id));
    this.#handler =
      typeof handler === 'function' ? handler : new Dispatcher(handler, this.#links, !middleware.wrapsRuns);
    this.#context = { ...context, openSteps, hooks: middleware.hooks };
  }

  start(id: number, isTimed: boolean, last: Row | SlimRow, others?: (Row | SlimRow)[]): void {
    if (this.#links.hasSuspended && last.length !== 6 && this.#resume(id, isTimed, last)) return;
    const run = new Run(id, this.#handle);
    this.#running.add(id, run);
    if (this.#settings.isBatch) this.#runBatch(run, [...(others ?? []), last], isTimed);
    else this.#runOne(run, last[SEQ], this.#toJob(last, run), isTimed);
  }

  abort(id: number, code: AbortCode): void {
    const run = this.#running.get(id);
    this.#running.delete(id);
    run?.abort(code);
  }

  answer(seq: number, token: number, answers: Answer[]): void {
    this.#links.answer(seq, token, answers);
  }

  setKind(...[name, opts, lease, epoch]: JobKind): void {
    this.#kind = { name, knownJson: { opts }, lease, epoch };
  }

  /**
   * Continues a run that this worker suspended, under the job's new lease and without a replay. Returns whether it
   * could.
   */
  #resume(id: number, isTimed: boolean, row: Row): boolean {
    const { handler, middleware, onActive } = this.#settings;
    // A run with middleware is replayed instead, because the middleware has already returned and released its
    // resources. A run in a child process is resumed by the dispatcher, which first checks that the child is idle.
    const kept = typeof handler === 'function' && this.#links.resume(row, () => !middleware.wrapsRuns);
    if (!kept) return false;
    const { run, job } = kept;
    job.resumeWith(row);
    this.#keepJournal(job, row);
    run.resume(
      id,
      this.#links.connect(run, job, (answers) => run.steps?.receive(answers)),
    );
    this.#running.add(id, run);
    onActive(job);
    if (isTimed) pump.bridge.beginRun(this.#handle, id);
    return true;
  }

  #runOne(run: Run, seq: number, job: J, isTimed: boolean): void {
    this.#call(run, job, isTimed).then(
      (result) =>
        run.steps === undefined
          ? this.#finishWith(run, seq, result)
          : this.#afterSteps(run.steps, undefined, () => this.#finishWith(run, seq, result)),
      (thrown) => {
        const finish = () => this.#finish(run, LIST, `[${failure(seq, thrown, this.#onThrownIn(run))}]`);
        return run.steps === undefined ? finish() : this.#afterSteps(run.steps, [thrown], finish);
      },
    );
  }

  #afterSteps(steps: StepRunner, thrown: [unknown] | undefined, finish: () => void): void {
    // Middleware returns when the job is suspended, which is not the end of the handler.
    if (steps.isUnwinding) steps.isUnwinding = false;
    else steps.end(thrown).then(finish);
  }

  #runBatch(run: Run, rows: (Row | SlimRow)[], isTimed: boolean): void {
    const jobs = rows.map((row) => this.#toJob(row, run));
    const seqs = rows.map((row) => row[SEQ]);
    const onThrown = this.#onThrownIn(run);
    this.#call(run, jobs, isTimed)
      .then((results) => batchOutcomes(seqs, results, onThrown, this.#context.connection.warnings))
      .catch((thrown) => seqs.map((seq) => failure(seq, thrown, onThrown)))
      .then((outcomes) => this.#finish(run, LIST, `[${outcomes}]`));
  }

  #toJob(sent: Row | SlimRow, run: Run): J {
    if (sent.length !== 6) {
      const job = this.#settings.createJob(this.#context, sent, run);
      this.#keepJournal(job, sent);
      return job;
    }
    const { name, knownJson, lease, epoch } = this.#kind;
    const { queueName, workerId } = this.#settings;
    const startedAt = epoch + sent[3];
    // biome-ignore format: the order is that of Row
    const row: Row = [
      sent[0], sent[1], sent[4], name, queueName, 'active', epoch + sent[2],
      startedAt, null, startedAt + lease, workerId, null, null, undefined, sent[5],
    ];
    return this.#settings.createJob(this.#context, row, run, knownJson);
  }

  #keepJournal(job: J, row: Row): void {
    const kept = row[HAS_JOURNAL_APART] && pump.bridge.keepJournal(this.#handle, row[SEQ], row[TOKEN]);
    if (kept) job.readJournalWith(() => pump.bridge.readJournal(kept));
  }

  #call(run: Run, work: JobOrBatch<J>, isTimed: boolean): Promise<unknown> {
    const handler = this.#handler;
    return typeof handler === 'function'
      ? this.#invoke(handler, run, work, isTimed)
      : handler.run(run, work, isTimed, (inChild) => this.#invoke(inChild, run, work, isTimed));
  }

  #invoke(handler: AnyHandler<J>, run: Run, work: JobOrBatch<J>, isTimed: boolean): Promise<unknown> {
    const { middleware, onActive } = this.#settings;
    const { wrapsRuns } = middleware;
    const { signal } = run;
    onActive(work);
    if (isTimed) pump.bridge.beginRun(this.#handle, run.id);
    try {
      const outermost = wrapsRuns ? inMiddleware(middleware, run, handler) : handler;
      run.noteStart();
      return NativePromise.resolve(callInOwnScope(outermost, work, signal));
    } catch (thrown) {
      return NativePromise.reject(thrown);
    }
  }

  readonly #openSteps = (run: Run, job: J): StepRunner => {
    const link = this.#links.connect(run, job, (answers) => run.steps?.receive(answers));
    return run.openSteps(this.#context, link, () => this.#finish(run, NOTHING));
  };

  #finish(run: Run, form: Form, line?: string): void {
    run.end();
    this.#running.delete(run.id);
    this.#links.disconnect(run);
    pump.finish(this.#handle, run.id, form, line);
  }

  #finishWith(run: Run, seq: number, result: unknown): void {
    if (result === undefined) return void this.#finish(run, NOTHING);
    let line: string;
    if (run.postponed !== undefined) warnContinuedAfterPostpone(this.#context);
    try {
      // The result of an aborted handler is ignored, so there is no need to warn about what JSON would lose of it.
      const warnings = this.#running.get(run.id) ? this.#context.connection.warnings : undefined;
      line = encodePayload('result', result, warnings);
    } catch (error) {
      this.#finish(run, LIST, `[${unstorable(seq, error, this.#onThrownIn(run))}]`);
      return;
    }
    this.#finish(run, RESULT, line);
  }

  /** What a handler throws after an abort is not its job's failure. */
  #onThrownIn({ id }: Run): OnThrown {
    return (seq, thrown) => this.#running.get(id) && this.#settings.onThrown(seq, thrown);
  }
}

/**
 * Throws if middleware may not call the handler again. A second call within one run is not a replay, so its steps would
 * count as new ones and run twice.
 */
function checkRepeat(run: Run, signal: AbortSignal, cause: unknown): void {
  signal.throwIfAborted();
  if (run.steps !== undefined || run.hasStepsInChild)
    throw misuse('run', 'called next() again, after the handler had taken steps or written output', cause);
  if (run.postponed !== undefined)
    throw misuse('run', 'called next() again, after the job was postponed', cause);
}

function inMiddleware<J extends RuntimeJob>(
  middleware: MiddlewareChain<J>,
  run: Run,
  handler: AnyHandler<J>,
): AnyHandler<J> {
  let calls = 0;
  let lastError: unknown;
  return aroundEachJob(
    (job, signal, next) => middleware.run(job, signal, next),
    (work, signal) => {
      if (++calls > 1) checkRepeat(run, signal, lastError);
      run.isReturning = false;
      run.noteStart();
      const handling = NativePromise.resolve(handler(work, signal));
      // If a suspended handler ends, its middleware has returned long ago and cannot take the result. The job is woken
      // so that it is replayed.
      const onEnd = () => {
        run.isReturning = true;
        run.steps?.wake();
      };
      handling.then(onEnd, (error) => {
        lastError = error;
        onEnd();
      });
      return run.untilLeft(handling).then((result) => {
        if (run.steps?.isSuspended) run.steps.isUnwinding = true;
        return result;
      });
    },
  );
}
