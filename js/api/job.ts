import { checkMessageText, checkObject, checkText, wrongType } from '../bridge/argument-checks.js';
import { writeIn } from '../bridge/caller-transaction.js';
import { describe } from '../bridge/describe-error.js';
import { encodeJobOptions, encodePayload } from '../bridge/encode.js';
import { waitForResult } from '../bridge/job-subscription.js';
import type { OperationName, ReplyOf, RequestOf } from '../bridge/operations.js';
import type { AddedRow, JobRef } from '../bridge/wire.js';
import type { ChangeOptions, OptionChanges, RemoveOptions, RetryOptions } from '../model/change-options.js';
import { ignoring } from '../model/errors.js';
import type { JobData, JobState } from '../model/job-data.js';
import { JobFields, type KnownJson } from '../model/job-fields.js';
import type { JobOptions, SendOptions, Transaction } from '../model/job-options.js';
import { type Row, SEQ, TOKEN, toJobData } from '../model/job-row.js';
import type { ChildrenOptions } from '../model/job-search.js';
import type { Jsonified } from '../model/jsonified.js';
import type * as Api from '../model/operations.js';
import { toRow, toStep } from '../model/replies.js';
import type {
  CallJob,
  KeyOptions,
  MapOptions,
  RaceResult,
  StepData,
  StepOptions,
  ThrottleOptions,
  WaitForOptions,
} from '../model/step-types.js';
import type { Duration } from '../model/time.js';
import { type Run, reportUnawaitedFailure, warnContinuedAfterPostpone } from '../runtime/handler-run.js';
import type { JobContext, JobFactory, MessageSchemas } from '../runtime/job-context.js';
import { NativePromise } from '../runtime/native-promise.js';
import { encodeChunk } from '../runtime/steps/output-buffer.js';
import * as scopes from '../runtime/steps/scopes.js';
import type { StepRunner } from '../runtime/steps/step-runner.js';
import {
  callSpec,
  keyOf,
  type StepFunction,
  type StepSpec,
  sleepSpec,
  stepSpec,
  throttleSpec,
  waitForSpec,
} from '../runtime/steps/step-spec.js';
import { TrackedPromise } from '../runtime/tracked-promise.js';
import { checkChangeOptions, checkIfState, checkPlainObject } from './filter-arguments.js';
import { JobObservable } from './observable.js';

type FieldsOf<Name extends OperationName> = Omit<RequestOf<Name>, 'job'>;
type NamesWithReply<Reply> = {
  [Name in OperationName]: ReplyOf<Name> extends Reply ? Name : never;
}[OperationName];
type NoteName = NamesWithReply<Api.Noted>;
type EditName = NamesWithReply<Api.JobData>;

/** The step methods return promises that `js/runtime/steps` orders and tracks, so the wrapper below skips them. */
const STEP_METHODS = [
  'step',
  'sleep',
  'waitFor',
  'call',
  'throttle',
  'write',
  'scope',
  'map',
  'race',
  'patched',
  'restart',
];
/**
 * These calls can take a long time, or wait for the handler's own transaction. They are left out of the ordering of
 * results, so that they do not hold up the handler's other calls.
 */
const UNORDERED_METHODS = ['waitUntilFinished', 'once'];

/** Each job object reuses one observable for `send`, which keeps its messages in order. */
const senders = new WeakMap<object, Pick<JobObservable, 'send'>>();

/**
 * A job and the operations on it. The job object that a handler receives can change the job only while the worker holds
 * its lease.
 */
export class Job<T = unknown, R = unknown> extends JobFields<T, R> {
  /** Whether `add` returned a job that existed already. */
  declare readonly deduplicated: boolean;
  #context: JobContext<Job>;
  readonly #run: Run | undefined;
  /**
   * The latest edit, which the next one waits for, so that unawaited calls apply in order. A running handler does not
   * need this, because its worker orders its edits.
   */
  #lastEdit: Promise<unknown> | undefined;

  // Handlers often leave calls on their job unawaited. Every method is wrapped here, so that in a handler such a call's
  // rejection is logged instead of ending the process, and so that results arrive in a repeatable order.
  static {
    const methods = Job.prototype as unknown as Record<string, (...args: unknown[]) => unknown>;
    for (const [name, { value: method }] of Object.entries(Object.getOwnPropertyDescriptors(methods))) {
      if (typeof method !== 'function' || name === 'constructor' || STEP_METHODS.includes(name)) continue;
      methods[name] = function (this: Job, ...args) {
        const answer = method.apply(this, args);
        if (this.#run === undefined || typeof Object(answer).then !== 'function') return answer;
        const isOrdered =
          !UNORDERED_METHODS.includes(name) && !(name === 'send' && Object(args[2]).tx !== undefined);
        return this.#watch(name, answer as Promise<unknown>, isOrdered);
      };
    }
  }

  /** @internal */
  constructor(context: JobContext<Job>, row: Row, run?: Run, knownJson?: KnownJson, deduplicated = false) {
    super(row, knownJson);
    this.deduplicated = deduplicated;
    this.#context = context;
    this.#run = run;
  }

  /** @internal */
  static added<T, R>(
    context: JobContext<Job>,
    added: AddedRow,
    queue: string,
    name: string,
    knownJson: KnownJson,
  ): Job<T, R> {
    if (added.length === 2)
      return new Job(context, added[1], undefined, added[0] ? knownJson : undefined, !added[0]);
    const row: Row = [
      added[0],
      0,
      added[1],
      name,
      queue,
      'waiting',
      added[2],
      null,
      null,
      null,
      null,
      null,
      null,
    ];
    return new Job(context, row, undefined, knownJson);
  }

  /** Reports progress from 0 to 100. In a handler it is safe not to await it: a lost lease or an outage does not reject it. */
  async updateProgress(progress: number, message?: string, details?: unknown): Promise<void> {
    if (typeof progress !== 'number') throw wrongType('progress', 'a number', progress);
    if (!Number.isFinite(progress))
      throw new RangeError(`Invalid progress: it must be between 0 and 100, got ${progress}`);
    const progressMessage = message === undefined ? null : checkMessageText('progress message', message);
    const { warnings } = this.#context.connection;
    const json = details === undefined ? undefined : encodePayload('progress details', details, warnings);
    await this.#note('UpdateProgress', { progress, message: progressMessage }, json);
    const progressDetails = json === undefined ? null : JSON.parse(json);
    this.amend((job) => Object.assign(job, { progress, progressMessage, progressDetails }));
  }

  /** Adds a line to `logs`. Like `updateProgress`, it is safe not to await it in a handler. */
  async log(text: string): Promise<void> {
    const line = checkMessageText('log line', text);
    if (await this.#note('AddLog', { line })) this.amend((job) => job.logs.push(line));
  }

  /** Removes the log's lines, except for the newest `keep`. */
  async clearLogs(options: { keep?: number } = {}): Promise<void> {
    const { keep = 0 } = checkObject('clearLogs options', options, ['keep']);
    if (await this.#note('ClearLogs', { keep })) this.logs.splice(0, this.logs.length - keep);
  }

  /**
   * Calls `work` and commits its result, as JSON, before it resolves. A later run of the handler gets that
   * result without the call.
   */
  step<V>(
    name: string,
    work: (signal: AbortSignal) => V | PromiseLike<V>,
    // This is `NoInfer<V>`, which TypeScript has only from 5.4.
    options?: StepOptions<[V][V extends unknown ? 0 : never]>,
  ): Promise<Jsonified<V>> {
    return this.#openStep('step', () => this.#inMiddleware(stepSpec(name, work, options as StepOptions)));
  }

  /**
   * Waits for a duration, or until a `Date` or its ISO text. The first run fixes the wake-up time, so a replay does not
   * extend it. The job does not occupy a worker while it sleeps.
   */
  sleep(name: string, until: Duration | Date, options?: KeyOptions): Promise<void> {
    return this.#openStep('sleep', () => sleepSpec(name, until, options));
  }

  /**
   * Resolves with the oldest unread message of this name, waiting for one if necessary, or with `undefined` at the
   * timeout.
   */
  waitFor<V = unknown>(name: string, options?: KeyOptions & { timeout?: undefined }): Promise<Jsonified<V>>;
  waitFor<V = unknown>(name: string, options: WaitForOptions): Promise<Jsonified<V> | undefined>;
  waitFor(name: string, options?: WaitForOptions): Promise<unknown> {
    return this.#openStep('waitFor', () => ({
      ...waitForSpec(name, options),
      parse: this.#context.messageSchemas?.parserOf(this.name, name),
    }));
  }

  /**
   * Adds a child job and resolves with its result. A replay does not add the child again. It rejects with
   * `JobFailedError` or `JobCancelledError` if the child fails or is cancelled. If the child's `jobId` or deduplication
   * key is taken, the call waits for the job that has it.
   */
  call<V = unknown>(name: string, child: CallJob<unknown, V>, options?: KeyOptions): Promise<Jsonified<V>> {
    const caller = { queueName: this.queueName, warnings: this.#context.connection.warnings };
    return this.#openStep('call', () => callSpec(name, child, options, caller, this.#context.hooks?.call));
  }

  /**
   * Waits for a place in the rate limit of this name, which all the store's queues and processes share. Jobs pass in the
   * order in which they asked, and do not occupy a worker while they wait.
   */
  throttle(name: string, options: ThrottleOptions): Promise<void> {
    return this.#openStep('throttle', () => throttleSpec(name, options));
  }

  /**
   * Runs `work` in a scope, whose steps are counted separately from steps of the same name outside it. Unlike a step's
   * function, `work` runs again on every replay.
   */
  scope<V>(
    name: string,
    work: (signal: AbortSignal) => V | PromiseLike<V>,
    options?: KeyOptions,
  ): Promise<V> {
    return this.#withSteps('scope', (steps) => scopes.scope(steps, name, work, options));
  }

  /**
   * Runs `work` for each item in a scope of its own, and gives the results in order. After a failure it starts no
   * new item, lets the started ones end, and throws the first error. The items must be the same on every run.
   */
  map<Item, V>(
    name: string,
    items: Iterable<Item>,
    work: (item: Item, index: number, signal: AbortSignal) => V | PromiseLike<V>,
    options?: MapOptions,
  ): Promise<V[]> {
    return this.#withSteps('map', (steps) => scopes.map(steps, name, items, work, options));
  }

  /**
   * Runs each branch in its own scope, and records which one ends first. The losing branches take no further message
   * and start no further step.
   */
  race<Branches extends Record<string, (signal: AbortSignal) => unknown>>(
    name: string,
    branches: Branches,
    options?: KeyOptions,
  ): Promise<RaceResult<Branches>> {
    return this.#withSteps('race', (steps) => scopes.race(steps, name, branches, options));
  }

  /**
   * Guards a change to a handler that has jobs in progress. It resolves with `false` for a job that had passed this
   * point before the change was deployed, and with `true` for every other job.
   */
  patched(name: string, options?: KeyOptions): Promise<boolean> {
    return this.#openStep('patched', () => ({
      method: 'patched',
      kind: 'patch',
      name,
      key: keyOf('patched', options),
    }));
  }

  /** Starts the job over with new data and no steps. The promise never resolves, so write `return job.restart(…)`. */
  restart(data: T): Promise<never> {
    return this.#withSteps('restart', (steps) =>
      steps.restart(encodePayload('data', data, this.#context.connection.warnings)),
    );
  }

  /**
   * `PgStore` only. Writes a marker in the caller's transaction, and gives `false` if one of this name has been
   * committed for this job before.
   */
  async once(name: string, options: { tx: Transaction }): Promise<boolean> {
    const { tx } = checkObject('once options', options, ['tx']);
    const args = { job: this.#ref, name: checkText('marker name', name) };
    return (await writeIn(tx, this.#context.connection, 'prepareOnce', args)) === 'true';
  }

  /**
   * Adds a JSON value to the job's output. Awaiting it is optional, and gives backpressure: the promise stays pending
   * while too much output is waiting to be stored.
   */
  write(value: unknown): Promise<void> {
    try {
      const json = encodeChunk(value, this.#context.connection.warnings);
      return this.#run?.isOver ? NativePromise.resolve() : this.#stepsFor('write').write(json);
    } catch (error) {
      return this.#refuse('write', error);
    }
  }

  /** The same as {@link JobObservable.send}. */
  send(name: string, value?: unknown, options?: SendOptions): Promise<void> {
    const sender = senders.get(this) ?? this.observe();
    senders.set(this, sender);
    return sender.send(name, value, options);
  }

  /** Reads the job's recorded steps, in the order in which they began. */
  async getSteps(): Promise<StepData[]> {
    return (await this.#read('ListSteps', {})).steps.map(toStep);
  }

  observe(): JobObservable<T, R> {
    return new JobObservable(this.#context, this.#ref, this.name);
  }

  /** The same as {@link JobObservable.cancel}. */
  async cancel(options?: ChangeOptions): Promise<void> {
    await this.#edit('CancelJob', checkChangeOptions('cancel', options)).catch(ignoring('job_not_found'));
  }

  /** Resolves with the result. It rejects with `JobFailedError`, `JobCancelledError` or, after `ttl`, `WaitTimeoutError`. */
  waitUntilFinished(ttl?: Duration): Promise<R> {
    return waitForResult(this.#context.connection, this.#ref, ttl);
  }

  /** Ends a delayed job's delay. */
  async promote(options?: ChangeOptions): Promise<void> {
    await this.#edit('PromoteJob', checkChangeOptions('promote', options));
  }

  /** Changes a delayed job's delay, counting from now. */
  changeDelay(delay: Duration): Promise<void> {
    return this.#edit('ChangeDelay', { delay: delay ?? null });
  }

  /** Changes some of the job's options. A waiting job whose `priority` or `lifo` is set takes a new place in the queue. */
  async updateOptions(changes: OptionChanges, options?: ChangeOptions): Promise<void> {
    const opts = JSON.parse(encodeJobOptions({}, checkObject('option changes', changes) as JobOptions));
    await this.#edit('UpdateOptions', { opts, ...checkChangeOptions('updateOptions', options) });
  }

  /** Changes the priority of a waiting or delayed job. */
  changePriority(priority: number): Promise<void> {
    return this.#edit('ChangePriority', { priority: priority ?? null });
  }

  /** Replaces the data of an unfinished job, or of a failed job before `retry()`. */
  async updateData(data: T, options?: ChangeOptions): Promise<void> {
    const condition = checkChangeOptions('updateData', options);
    await this.#edit('UpdateData', condition, encodePayload('data', data, this.#context.connection.warnings));
    this.presentData();
  }

  /**
   * Sends an active job back to wait without spending an attempt. A number is milliseconds, not seconds. This does not
   * end the handler, so write `return job.postpone(…)`. Later changes that the handler makes to the job are ignored.
   */
  async postpone(duration: Duration): Promise<void> {
    await this.#postpone('PostponeJob', { duration: duration ?? null });
  }

  /** Like `postpone`, until a moment in milliseconds since the epoch. One that has passed means now. */
  moveToDelayed(timestamp: number | Date): Promise<void> {
    return this.#postpone('MoveToDelayed', { timestamp: timestamp ?? null });
  }

  /** Like `postpone`, but the job returns at once to the place that it had among the waiting jobs. */
  release(): Promise<void> {
    return this.#postpone('ReleaseJob', {});
  }

  /**
   * Ends the run without spending an attempt. The handler runs again, from the top, once the job's children have ended,
   * which may be at once. This does not end the handler, so write `return job.waitForChildren()`.
   */
  waitForChildren(): Promise<never> {
    // The type lets a handler with a typed result return this promise.
    return this.#postpone('WaitForChildren', {}) as Promise<never>;
  }

  /** Takes the job from its parent, which then neither waits for it nor gets its result. */
  detach(): Promise<void> {
    return this.#edit('DetachJob', {});
  }

  /** Turns retries off: if the current attempt fails, the job fails for good. */
  discard(): Promise<void> {
    return this.#edit('DiscardJob', {});
  }

  /** Fails an unfinished job for good. */
  moveToFailed(error: Error | string): Promise<void> {
    const { message, stack } = describe(error);
    return this.#edit('MoveToFailed', { message, stack });
  }

  /** Runs a finished job again, with a fresh set of attempts. It clears a cancellation. A failed job goes on after its recorded steps. */
  async retry(options: RetryOptions = {}): Promise<void> {
    const { fromStart = false, fromStep } = checkPlainObject('retry options', options, [
      'fromStart',
      'fromStep',
      'ifState',
    ]);
    if (typeof fromStart !== 'boolean') throw wrongType('fromStart', 'a boolean', fromStart);
    // An accidental `fromStep: undefined` is rejected, because ignoring it would make a completed job run every step
    // again.
    const step = 'fromStep' in options ? checkText('fromStep', fromStep) : null;
    await this.#edit('RetryJob', { fromStart, fromStep: step, ...checkIfState(options) });
  }

  /** Removes the job, unless it is unfinished and has steps to undo. Observers of an unfinished job are told that it was cancelled. */
  async remove(options?: RemoveOptions): Promise<void> {
    const fields = checkChangeOptions('remove', options, ['detach', 'descendants']);
    await this.#edit('RemoveJob', fields).catch(ignoring('job_not_found'));
  }

  /** Reads the job's current state from the store, and resolves with whether it is active. */
  isActive(): Promise<boolean> {
    return this.#isIn('active');
  }

  /** Reads the job's current state from the store, and resolves with whether it has completed. */
  isCompleted(): Promise<boolean> {
    return this.#isIn('completed');
  }

  /** Reads the job's current state from the store, and resolves with whether it has failed. */
  isFailed(): Promise<boolean> {
    return this.#isIn('failed');
  }

  async getParent<P = unknown, Q = unknown>(): Promise<Job<P, Q> | null> {
    const { parent } = await this.#read('GetParent', { payloads: true });
    return parent && new Job(this.#context, toRow(parent));
  }

  /** The direct children and the dependencies that have not been removed. `removed` includes the removed children. */
  async getDependencies<C = unknown, D = unknown>(options: { removed?: boolean } = {}): Promise<Job<C, D>[]> {
    const fields = checkObject('getDependencies options', options, ['removed']);
    return (await this.#read('ListDependencies', fields)).jobs.map(
      (child) => new Job(this.#context, toRow(child)),
    );
  }

  /** A page of the direct children, without data, results, logs and attempts, and how many there are in all. */
  async getChildren(options: ChildrenOptions = {}): Promise<{ jobs: JobData[]; total: number }> {
    const page = checkObject('getChildren options', options, ['limit', 'offset', 'failed']);
    const { jobs, total } = await this.#read('ListChildren', page);
    return { jobs: jobs.map((child) => toJobData(toRow(child))), total };
  }

  /** The results of the completed children and dependencies by id, removed ones included. */
  async getChildrenValues<V = unknown>(): Promise<Record<string, V>> {
    return (await this.#read('GetChildrenValues', {})).values as Record<string, V>;
  }

  /**
   * @internal Called for a job of a defined queue after its data has been parsed, just before its handler is called.
   */
  beginHandler(messageSchemas: MessageSchemas | undefined): void {
    if (messageSchemas) this.#context = { ...this.#context, messageSchemas };
    this.#run?.noteStart();
  }

  #watch(method: string, answer: Promise<unknown>, isOrdered = false): Promise<unknown> {
    const run = this.#run as Run;
    run.calls++;
    const onEnd = () => {
      run.calls--;
      if (run.steps) run.turns.scheduleTurn();
    };
    answer.then(onEnd, onEnd);
    const report = (error: unknown) => reportUnawaitedFailure(this.#context, method, error);
    if (isOrdered && !run.isOver && !run.steps?.isInStep) return run.turns.inOrder(answer, report);
    return new TrackedPromise((resolve, reject) => answer.then(resolve, reject)).reportingTo(report);
  }

  #refuse(method: string, error: unknown): Promise<never> {
    const refusal = NativePromise.reject(error);
    return this.#run ? (this.#watch(method, refusal) as Promise<never>) : refusal;
  }

  #stepsFor(method: string): StepRunner {
    const [run, { openSteps }] = [this.#run, this.#context];
    if (run === undefined || run.isOver || openSteps === undefined)
      throw new TypeError(`job.${method}() cannot be called outside the job's handler`);
    return run.steps ?? openSteps(run, this, method);
  }

  #withSteps<V>(method: string, open: (steps: StepRunner) => Promise<unknown>): Promise<V> {
    try {
      return open(this.#stepsFor(method)) as Promise<V>;
    } catch (error) {
      return this.#refuse(method, error);
    }
  }

  #openStep<V>(method: string, spec: () => StepSpec): Promise<V> {
    return this.#withSteps(method, (steps) => steps.open(spec()));
  }

  #inMiddleware(spec: StepSpec): StepSpec {
    const [wrap, { name, work, undo }] = [this.#context.hooks?.step, spec];
    if (wrap === undefined) return spec;
    return {
      ...spec,
      work: (signal) => wrap(this, name, async () => (work as StepFunction)(signal)),
      undo: undo && ((result, signal) => wrap(this, `undo ${name}`, async () => undo(result, signal))),
    };
  }

  async #postpone<Name extends 'PostponeJob' | 'MoveToDelayed' | 'ReleaseJob' | 'WaitForChildren'>(
    name: Name,
    fields: FieldsOf<Name>,
  ): Promise<void> {
    await this.#edit(name, fields);
    if (this.#run) this.#run.postponed = this;
  }

  get #ref(): JobRef {
    return { queue: this.queueName, id: this.id, seq: this.row[SEQ] };
  }

  #read<Name extends OperationName>(name: Name, fields: FieldsOf<Name>): Promise<ReplyOf<Name>> {
    return this.#context.connection.call(name, { ...fields, job: this.#ref });
  }

  async #isIn(state: JobState): Promise<boolean> {
    return (await this.#read('GetJob', {}).catch(ignoring('job_not_found')))?.state === state;
  }

  /**
   * Sends a progress or log update. It resolves with `false` if this is a replay, and an earlier run made the update
   * already.
   */
  async #note<Name extends NoteName>(name: Name, fields: FieldsOf<Name>, content?: string): Promise<boolean> {
    const sent = this.#send<Api.Noted>(name, fields, content);
    const reply = await (this.#run
      ? sent.catch(ignoring('lock_lost', 'unavailable', 'closed', 'store_error'))
      : sent);
    return reply !== null && reply?.isNew !== false;
  }

  async #edit<Name extends EditName>(name: Name, fields: FieldsOf<Name>, content?: string): Promise<void> {
    const steps = this.#run?.steps;
    // Async work outside any step has continued after the job was suspended. Its edit needs a lease, so it waits until
    // the job has been resumed.
    if (steps?.isSuspended) await steps.untilResumed();
    const job = await this.#send<Api.JobData>(name, fields, content);
    if (job) this.replace(toRow(job, this.row[TOKEN]));
  }

  /** The reply is `null` if the change was skipped, as it is in a replay that only undoes steps or checks them. */
  #send<Reply>(name: NoteName | EditName, fields: object, content?: string): Promise<Reply | null> {
    const run = this.#run;
    if (run?.postponed === this && !run.isOver) warnContinuedAfterPostpone(this.#context);
    run?.steps?.flush();
    const hasEnded = run?.isOver || run?.steps?.isSuspended === true;
    const lease = run && {
      worker: run.worker,
      token: this.row[TOKEN],
      hasEnded,
      isInStep: run.steps?.isInStep === true,
    };
    const args = { ...fields, job: this.#ref, lease };
    const { connection } = this.#context;
    if (run && !hasEnded) return connection.callNow(name, args, content);
    const call = () => connection.call<Reply | null>(name, args, content);
    const sent = this.#lastEdit?.then(call, call) ?? call();
    this.#lastEdit = sent;
    return sent;
  }
}

/** @internal The runtime cannot import `Job`, so it makes the jobs for handlers with this function. */
export const createHandlerJob: JobFactory<Job> = (context, row, run, knownJson) =>
  new Job(context, row, run, knownJson);
