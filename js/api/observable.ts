import { checkFunction, checkObject, checkText } from '../bridge/argument-checks.js';
import { writeIn } from '../bridge/caller-transaction.js';
import { describe } from '../bridge/describe-error.js';
import { encodeOptions, encodePayload } from '../bridge/encode.js';
import { missingJobError, subscribeToJob, type Update } from '../bridge/job-subscription.js';
import { callGuarded, log } from '../bridge/logging.js';
import { request } from '../bridge/operations.js';
import { isLast, type StoreLink } from '../bridge/store-link.js';
import type { JobRef } from '../bridge/wire.js';
import type { ChangeOptions } from '../model/change-options.js';
import { ignoring } from '../model/errors.js';
import type { JobData } from '../model/job-data.js';
import type { SendOptions } from '../model/job-options.js';
import { toJobData } from '../model/job-row.js';
import type { Logger } from '../model/logger.js';
import type { Duration } from '../model/time.js';
import { CapturedAsyncContext } from '../runtime/captured-async-context.js';
import type { MessageSchemas } from '../runtime/job-context.js';
import { checkChangeOptions } from './filter-arguments.js';
import { type OutputOptions, type OutputPart, readOutput, respond } from './job-output.js';

/** Exactly one of `onCompleted`, `onFailed` and `onCancelled` is called, and it is the last call. */
export interface JobObserver<T = unknown, R = unknown> {
  /** Called once per attempt. */
  onActive?: (job: JobData<T, R>) => void;
  onProgress?: (job: JobData<T, R>, progress: number) => void;
  /** An active job has gone back to wait. */
  onWaiting?: (job: JobData<T, R>) => void;
  onCompleted?: (job: JobData<T, R>, result: R) => void;
  /** Called for the final failure only, and not for attempts that will be retried. */
  onFailed?: (job: JobData<T, R>, error: string) => void;
  /** Called when the job is cancelled, and also when it is removed before it finishes. */
  onCancelled?: (job: JobData<T, R>) => void;
  /** There is no such job. The observer stays subscribed, in case it is added. */
  onNotFound?: () => void;
}

export interface TicketOptions {
  /** At most 30 days. Default: an hour. */
  expiresIn?: Duration;
  /** What the holder may also do to the job. */
  allow?: readonly ('cancel' | 'send')[];
}

/** What iterating over a {@link JobObservable} yields. */
export type JobUpdate<T = unknown, R = unknown> = {
  job: JobData<T, R>;
  progress?: number;
  result?: R;
  error?: string;
} & (
  | { type: 'active' | 'waiting' | 'cancelled' }
  | { type: 'progress'; progress: number }
  | { type: 'completed'; result: R }
  | { type: 'failed'; error: string }
);

const CALLBACKS = [
  'onActive',
  'onProgress',
  'onWaiting',
  'onCompleted',
  'onFailed',
  'onCancelled',
  'onNotFound',
] as const;
/**
 * Once an iterator has this many unread updates, each new update replaces a progress update at the end of its buffer.
 */
const MAX_UPDATES_BEHIND = 10_000;

/** Follows one job, from any process. Get one from `queue.observe(id)` or `job.observe()`. */
export class JobObservable<T = unknown, R = unknown> implements AsyncIterable<JobUpdate<T, R>>, Disposable {
  readonly #connection: StoreLink;
  readonly #job: JobRef;
  readonly #logger: Logger;
  readonly #messageSchemas: MessageSchemas | undefined;
  readonly #jobName: string | undefined;
  readonly #subscriptions = new Set<() => void>();
  /** The latest `send`, which the next one waits for, so that unawaited messages arrive in order. */
  #lastSend: Promise<unknown> | undefined;

  /** @internal */
  constructor(
    context: { connection: StoreLink; logger: Logger; messageSchemas?: MessageSchemas },
    job: JobRef,
    jobName?: string,
  ) {
    this.#connection = context.connection;
    this.#logger = context.logger;
    this.#messageSchemas = context.messageSchemas;
    this.#job = job;
    this.#jobName = jobName;
  }

  /** Returns a function that unsubscribes. If the job has already ended, the observer is told at once. */
  subscribe(observer: JobObserver<T, R>): () => void {
    checkObject('observer', observer);
    for (const name of CALLBACKS) {
      const callback = observer[name];
      if (callback !== undefined) checkFunction(name, callback);
    }
    const asyncContext = new CapturedAsyncContext('ConveyorObserver');
    const onError = (error: unknown) =>
      log(this.#logger, 'error', `An observer threw: ${describe(error).message}`, error);
    return this.#follow((...update) =>
      asyncContext.runInAsyncScope(callGuarded, null, () => tell(observer, update), onError),
    );
  }

  /**
   * Cancels the job. A job that is not running fails at once. A running job has its signal aborted, and fails when its
   * handler stops. A finished or unknown job is left alone.
   */
  async cancel(options?: ChangeOptions): Promise<void> {
    const fields = { job: this.#job, ...checkChangeOptions('cancel', options) };
    await request(this.#connection, 'CancelJob', fields).catch(ignoring('job_not_found'));
  }

  /**
   * Sends a message to the job's `waitFor(name)`. The message is kept if the job has not reached that wait yet. The job
   * must be unfinished, unless it has already received a message with this `id`.
   */
  async send(name: string, value: unknown = null, options: SendOptions = {}): Promise<void> {
    const { id, tx } = checkObject('send options', options, ['id', 'tx']);
    const [store, job] = [this.#connection, this.#job];
    const args = { job, name: checkText('message name', name), id };
    const payload = encodePayload('message', value, store.warnings);
    const call = async () => {
      if (this.#messageSchemas) await this.#check(this.#messageSchemas, name, payload);
      if (tx === undefined) return request(store, 'SendMessage', args, payload);
      const result = await writeIn(tx, store, 'prepareSend', args, payload);
      return result && store.call('finishSend', { job }, result);
    };
    // A send in a transaction may wait for that transaction's other statements, so no other send waits behind it.
    if (tx !== undefined) return void (await call());
    this.#lastSend = this.#lastSend?.then(call, call) ?? call();
    await this.#lastSend;
  }

  /**
   * Checks a message against its schema. If the job cannot be read, because it is still in the caller's transaction or
   * does not exist, the check is left to the job's `waitFor`.
   */
  async #check({ check }: MessageSchemas, name: string, payload: string): Promise<void> {
    const read = () =>
      request(this.#connection, 'GetJob', { job: this.#job }).catch(ignoring('job_not_found'));
    const jobName = this.#jobName ?? (await read())?.name;
    if (jobName !== undefined) await check(jobName, name, JSON.parse(payload));
  }

  /**
   * A signed token with which its holder can follow this one job over HTTP: its states, progress, output and result.
   * The store needs a `ticketSecret`.
   */
  ticket(options: TicketOptions = {}): string {
    if (this.#connection.issueTicket === undefined)
      throw new TypeError('A child process cannot make a ticket, since only the store has the ticketSecret');
    return this.#connection.issueTicket(this.#job, encodeOptions(checkObject('ticket options', options)));
  }

  /**
   * Yields the output that the job has written so far, and then new output as it is written. It ends when the job
   * completes, and otherwise throws as `waitUntilFinished` does.
   */
  output<C = unknown>(options: OutputOptions = {}): AsyncIterableIterator<OutputPart<C>> {
    return readOutput(this.#connection, this.#job, options);
  }

  /**
   * Streams the job's output, progress and outcome as server-sent events, for an `EventSource`. It does no
   * authorization, so check first that the client may see the job.
   */
  toResponse(request: Request): Promise<Response> {
    return respond(this.#connection, this.#job, request);
  }

  /**
   * Unsubscribes all observers. This also happens automatically when the job ends. New observers can subscribe
   * afterwards.
   */
  dispose(): void {
    for (const unsubscribe of this.#subscriptions) unsubscribe();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** Yields updates up to the job's outcome. It throws `JobNotFoundError` if there is no such job. */
  async *[Symbol.asyncIterator](): AsyncIterator<JobUpdate<T, R>, void, undefined> {
    const updates: Update[] = [];
    let [isOver, wake] = [false, () => {}];
    const onUpdate = (...update: Update) => {
      if (updates.length >= MAX_UPDATES_BEHIND && updates.at(-1)?.[0] === 'progress') updates.pop();
      updates.push(update);
      wake();
    };
    const unsubscribe = this.#follow(onUpdate, () => {
      isOver = true;
      wake();
    });
    try {
      while (updates.length > 0 || !isOver) {
        const update = updates.shift();
        if (update === undefined) await new Promise<void>((resolve) => (wake = resolve));
        else if (update[1] === null) throw missingJobError(update[0], this.#job);
        else yield toUpdate(update[0], toJobData(update[1]));
      }
    } finally {
      unsubscribe();
    }
  }

  #follow(onUpdate: (...update: Update) => void, onEnd?: () => void): () => void {
    const stop = subscribeToJob(this.#connection, this.#job, (...update) => {
      if (isLast(update[0])) unsubscribe();
      onUpdate(...update);
    });
    const unsubscribe = () => {
      this.#subscriptions.delete(unsubscribe);
      stop();
      onEnd?.();
    };
    this.#subscriptions.add(unsubscribe);
    return unsubscribe;
  }
}

function toUpdate<T, R>(type: JobUpdate['type'], job: JobData<T, R>): JobUpdate<T, R> {
  if (type === 'progress') return { type, job, progress: job.progress };
  if (type === 'completed') return { type, job, result: job.returnvalue as R };
  return type === 'failed' ? { type, job, error: job.failedReason ?? '' } : { type, job };
}

function tell<T, R>(observer: JobObserver<T, R>, [type, row]: Update): unknown {
  if (row === null) return type === 'notFound' ? observer.onNotFound?.() : undefined;
  const update = toUpdate(type, toJobData<T, R>(row));
  switch (update.type) {
    case 'active':
      return observer.onActive?.(update.job);
    case 'progress':
      return observer.onProgress?.(update.job, update.progress);
    case 'waiting':
      return observer.onWaiting?.(update.job);
    case 'completed':
      return observer.onCompleted?.(update.job, update.result);
    case 'failed':
      return observer.onFailed?.(update.job, update.error);
    case 'cancelled':
      return observer.onCancelled?.(update.job);
  }
}
