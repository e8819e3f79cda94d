import { prepareCall } from './calls.js';
import { checkObject, encodePayload, prose, wrongType } from './encode.js';
import { ignoring } from './errors.js';
import { waitForResult } from './follow.js';
import { Heeded } from './heeded.js';
import { type Given, JobFields } from './job-fields.js';
import type { Entry } from './middleware.js';
import { JobObservable } from './observable.js';
import { type Run, reportUnheeded, warnOfGoingOn } from './run.js';
import { encodeChunk } from './steps/chunks.js';
import { sleepRequest, stepRequest, waitForRequest } from './steps/requests.js';
import type { Work } from './steps/step.js';
import type { Request, Steps } from './steps/steps.js';
import type { StoreLink } from './store-link.js';
import { describe } from './thrown.js';
import type {
  CallJob,
  Duration,
  JobData,
  JobState,
  Logger,
  RetryOptions,
  SendOptions,
  StepData,
  StepOptions,
  WaitForOptions,
} from './types.js';
import { type AddedRow, type JobRef, type Row, SEQ, STATE, TOKEN } from './wire.js';

/** @internal Where a job object came from. */
export interface Home<Link extends StoreLink = StoreLink> {
  connection: Link;
  logger: Logger;
  /** For the jobs that handlers get. */
  openSteps?: (run: Run, row: Row, method: string) => Steps;
  hooks?: Hooks;
}

/** @internal The middleware that a handler's steps go through. */
export interface Hooks {
  /** Gives the child as middleware has left it. */
  call?(child: Entry): Promise<Entry>;
  step?(job: Job, name: string, perform: () => Promise<unknown>): Promise<unknown>;
}

/** Their promises are not those of other calls: see `js/steps`. */
const STEP_METHODS = ['step', 'sleep', 'waitFor', 'call', 'write'];

/** Keep each job object's messages in order. */
const senders = new WeakMap<object, Pick<JobObservable, 'send'>>();

/** @internal An `openSteps` for where there can be none. */
export const refuseSteps =
  (where: string) =>
  (_run: Run, _row: Row, method: string): Steps => {
    throw new TypeError(`job.${method}() cannot be called ${where}`);
  };

/** A job, and what can be done to it. The one that a handler gets can change the job only while its lease holds. */
export class Job<T = unknown, R = unknown> extends JobFields<T, R> {
  /** Whether `add` returned a job that existed already. */
  declare readonly deduplicated: boolean;
  readonly #home: Home;
  readonly #run: Run | undefined;
  /** Keeps calls that are not awaited in order. A handler's are kept in order by its worker. */
  #lastEdit: Promise<unknown> | undefined;

  // A handler's calls are often left unawaited, and a rejection of one must not end the process.
  static {
    const methods = Job.prototype as unknown as Record<string, (...args: unknown[]) => unknown>;
    for (const [name, { value: method }] of Object.entries(Object.getOwnPropertyDescriptors(methods))) {
      if (typeof method !== 'function' || name === 'constructor' || STEP_METHODS.includes(name)) continue;
      methods[name] = function (this: Job, ...args) {
        const answer = method.apply(this, args);
        return this.#run !== undefined && answer instanceof Promise ? this.#watch(name, answer) : answer;
      };
    }
  }

  /** @internal */
  constructor(home: Home, row: Row, run?: Run, given?: Given, deduplicated = false) {
    super(row, given);
    this.deduplicated = deduplicated;
    this.#home = home;
    this.#run = run;
  }

  /** @internal */
  static added<T, R>(home: Home, added: AddedRow, queue: string, name: string, given: Given): Job<T, R> {
    if (added.length === 2)
      return new Job(home, added[1], undefined, added[0] ? given : undefined, !added[0]);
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
    return new Job(home, row, undefined, given);
  }

  /** Reports progress from 0 to 100. It is safe not to await it: a lost lease or an outage does not reject it. */
  async updateProgress(progress: number, message?: string): Promise<void> {
    if (typeof progress !== 'number') throw wrongType('progress', 'a number', progress);
    if (!Number.isFinite(progress))
      throw new RangeError(`Invalid progress: it must be between 0 and 100, got ${progress}`);
    const progressMessage = message === undefined ? null : prose('progress message', message);
    await this.#note({ progress: [progress, progressMessage] }, (job) =>
      Object.assign(job, { progress, progressMessage }),
    );
  }

  /** Adds a line to `logs`. Like `updateProgress`, it is safe not to await it. */
  async log(text: string): Promise<void> {
    const line = prose('log line', text);
    await this.#note({ log: line }, (job) => job.logs.push(line));
  }

  async clearLogs(): Promise<void> {
    await this.#note('clearLogs', () => this.logs.splice(0));
  }

  /**
   * Calls `work` and commits its result, as JSON, before it resolves. A later run of the handler gets that
   * result without the call.
   */
  step<V>(
    name: string,
    work: (signal: AbortSignal) => V | PromiseLike<V>,
    options?: StepOptions,
  ): Promise<V> {
    const wrap = this.#home.hooks?.step;
    const wrapped: Work = wrap ? (signal) => wrap(this, name, async () => work(signal)) : work;
    return this.#openStep('step', () => stepRequest(name, work, options), wrapped);
  }

  /** Waits until a moment that the first call fixes. The job holds no worker meanwhile. */
  sleep(name: string, until: Duration | Date): Promise<void> {
    return this.#openStep('sleep', () => sleepRequest(name, until));
  }

  /** Takes the oldest unread message of this name, or gives `undefined` at the timeout. */
  waitFor<V = unknown>(name: string, options?: { timeout?: undefined }): Promise<V>;
  waitFor<V = unknown>(name: string, options: WaitForOptions): Promise<V | undefined>;
  waitFor(name: string, options?: WaitForOptions): Promise<unknown> {
    return this.#openStep('waitFor', () => waitForRequest(name, options));
  }

  /** Adds a child, once, and gives its result. It rejects with `JobFailedError` or `JobCancelledError`. */
  call<V = unknown>(name: string, child: CallJob<unknown, V>): Promise<V> {
    return this.#openStep('call', () => prepareCall(this.#home, this.#run as Run, this, name, child));
  }

  /** Adds a JSON value to the job's output. It need not be awaited; if it is, it waits while too much is unwritten. */
  write(value: unknown): Promise<void> {
    try {
      const json = encodeChunk(value, this.#home.connection.warnings);
      return this.#run?.isOver ? Promise.resolve() : this.#stepsFor('write').write(json);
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

  /** In the order in which they began. */
  async getSteps(): Promise<StepData[]> {
    return (await this.#read<StepData[]>('getSteps')).map((step) => ({
      ...step,
      startedAt: new Date(step.startedAt),
      endedAt: step.endedAt === null ? null : new Date(step.endedAt),
    }));
  }

  observe(): JobObservable<T, R> {
    return new JobObservable(this.#home.connection, this.#ref, this.#home.logger);
  }

  /** The same as {@link JobObservable.cancel}. */
  async cancel(): Promise<void> {
    await this.#edit('cancel').catch(ignoring('job_not_found'));
  }

  /** Resolves with the result. It rejects with `JobFailedError`, `JobCancelledError` or, after `ttl`, `WaitTimeoutError`. */
  waitUntilFinished(ttl?: Duration): Promise<R> {
    return waitForResult(this.#home.connection, this.#ref, ttl);
  }

  /** Ends a delayed job's delay. */
  promote(): Promise<void> {
    return this.#edit('promote');
  }

  /** Has a delayed job wait this long from now. */
  changeDelay(delay: Duration): Promise<void> {
    return this.#edit({ delay: delay ?? null });
  }

  /** For a waiting or delayed job. */
  changePriority(priority: number): Promise<void> {
    return this.#edit({ priority: priority ?? null });
  }

  /** For an unfinished job. */
  async updateData(data: T): Promise<void> {
    await this.#edit('updateData', encodePayload('data', data, this.#home.connection.warnings));
    this.presentData();
  }

  /**
   * Sends an active job back to wait, spending no attempt. A number is milliseconds, not seconds. It does not end
   * the handler, so write `return job.postpone(…)`: what the handler then does to its job is ignored.
   */
  async postpone(duration: Duration): Promise<void> {
    if (typeof duration === 'string' && /^\s*[\d.]+\s*$/.test(duration)) {
      const message = `postpone('${duration.trim()}') waits that many milliseconds. For seconds, as in Retry-After, write`;
      this.#home.connection.warnings.once('seconds', `${message} '${duration.trim()}s'.`);
    }
    await this.#postpone({ duration: duration ?? null });
  }

  /** Like `postpone`, until a moment in milliseconds since the epoch. One that has passed means now. */
  moveToDelayed(timestamp: number | Date): Promise<void> {
    return this.#postpone({ timestamp: timestamp ?? null });
  }

  /** If the attempt under way fails, there is no other. */
  discard(): Promise<void> {
    return this.#edit('discard');
  }

  /** Fails an unfinished job for good. */
  moveToFailed(error: Error | string): Promise<void> {
    return this.#edit({ moveToFailed: describe(error) });
  }

  /** Runs a finished job again, with a fresh set of attempts. It clears a cancellation. A failed job goes on after its recorded steps. */
  async retry(options: RetryOptions = {}): Promise<void> {
    // A released program may pass BullMQ's state, or `forEach`'s index.
    const { fromStart = false } =
      typeof options === 'object' && options !== null
        ? checkObject('retry options', options, ['fromStart'])
        : {};
    if (typeof fromStart !== 'boolean') throw wrongType('fromStart', 'a boolean', fromStart);
    await this.#edit(fromStart ? 'retryFromStart' : 'retry');
  }

  /** Removes the job in any state. If it is unfinished, its observers are told that it was cancelled. */
  async remove(): Promise<void> {
    await this.#edit('remove').catch(ignoring('job_not_found'));
  }

  /** Reads from the store. */
  isActive(): Promise<boolean> {
    return this.#isIn('active');
  }

  /** Reads from the store. */
  isCompleted(): Promise<boolean> {
    return this.#isIn('completed');
  }

  /** Reads from the store. */
  isFailed(): Promise<boolean> {
    return this.#isIn('failed');
  }

  async getParent<P = unknown, Q = unknown>(): Promise<Job<P, Q> | null> {
    const row = await this.#read<Row | null>('getParent');
    return row && new Job(this.#home, row);
  }

  /** The direct children that have not been removed. */
  async getDependencies<C = unknown, D = unknown>(): Promise<Job<C, D>[]> {
    return (await this.#read<Row[]>('getChildren')).map((row) => new Job(this.#home, row));
  }

  /** The results of the completed children by id, removed ones included. */
  async getChildrenValues<V = unknown>(): Promise<Record<string, V>> {
    return Object.fromEntries(await this.#read<[string, V][]>('getChildrenValues'));
  }

  #watch(method: string, answer: Promise<unknown>): Promise<unknown> {
    const run = this.#run as Run;
    run.calls++;
    const onEnd = () => {
      run.calls--;
      run.steps?.lookAgain();
    };
    answer.then(onEnd, onEnd);
    const report = (error: unknown) => reportUnheeded(this.#home, method, error);
    return new Heeded((resolve, reject) => answer.then(resolve, reject)).reportingTo(report);
  }

  #refuse(method: string, error: unknown): Promise<never> {
    const refusal = Promise.reject(error);
    return this.#run ? (this.#watch(method, refusal) as Promise<never>) : refusal;
  }

  #stepsFor(method: string): Steps {
    const [run, { openSteps }] = [this.#run, this.#home];
    if (run === undefined || run.isOver || openSteps === undefined)
      throw new TypeError(`job.${method}() cannot be called outside the job's handler`);
    run.steps ??= openSteps(run, this.row, method);
    return run.steps;
  }

  #openStep<V>(method: string, request: () => Request, work?: Work): Promise<V> {
    try {
      return this.#stepsFor(method).open(method, request(), work) as Promise<V>;
    } catch (error) {
      return this.#refuse(method, error);
    }
  }

  async #postpone(edit: object): Promise<void> {
    await this.#edit(edit);
    if (this.#run) this.#run.postponed = this;
  }

  get #ref(): JobRef {
    return [this.queueName, this.id, this.row[SEQ]];
  }

  #read<V>(name: string): Promise<V> {
    return this.#home.connection.call(name, { job: this.#ref });
  }

  async #isIn(state: JobState): Promise<boolean> {
    return (await this.#read<Row | null>('getJob'))?.[STATE] === state;
  }

  async #note(edit: string | object, change: (job: JobData<T, R>) => unknown): Promise<void> {
    const excuse = this.#run
      ? ignoring('lock_lost', 'unavailable', 'closed', 'store_error')
      : ignoring('unavailable');
    await this.#send(edit).catch(excuse);
    this.amend(change);
  }

  async #edit(edit: string | object, payload?: string): Promise<void> {
    const row = await this.#send(edit, payload);
    if (row !== null) this.replace(row);
  }

  #send(edit: string | object, payload?: string): Promise<Row | null> {
    const run = this.#run;
    if (run?.postponed === this && !run.isOver) warnOfGoingOn(this.#home);
    const args = { job: this.#ref, edit, lease: run && [run.worker, this.row[TOKEN], run.isOver] };
    const { connection } = this.#home;
    if (run?.isOver === false) return connection.callNow('edit', args, payload);
    const call = () => connection.call<Row | null>('edit', args, payload);
    const sent = this.#lastEdit?.then(call, call) ?? call();
    this.#lastEdit = sent;
    return sent;
  }
}
