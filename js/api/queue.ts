import { types } from 'node:util';
import { addon, callAddon } from '../bridge/addon.js';
import { checkObject, checkText, wrongType } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import { encodeJobOptions, encodePayload, mergeJobOptions, toDuration } from '../bridge/encode.js';
import { chooseLogger } from '../bridge/logging.js';
import { type OperationName, type ReplyOf, type RequestOf, request } from '../bridge/operations.js';
import { pump } from '../bridge/pump.js';
import type { JobRef } from '../bridge/wire.js';
import { ConveyorError, closedError, ignoring } from '../model/errors.js';
import type { JobCounts, JobState, Schedule } from '../model/job-data.js';
import type { JobInput } from '../model/job-input.js';
import type { AddOptions, JobOptions, Transaction, TransactionOptions } from '../model/job-options.js';
import type {
  BulkFilter,
  FindOptions,
  JobFilter,
  JobStatus,
  PageOptions,
  PeekOptions,
} from '../model/job-search.js';
import type { LoggedEvent, ReadEventsOptions } from '../model/lifecycle-events.js';
import {
  toFailureCount,
  toGroupInfo,
  toHistoryStep,
  toPauseInfo,
  toRow,
  toSchedule,
} from '../model/replies.js';
import type { GroupSettings, QueueSettings } from '../model/settings.js';
import type { ReplayCheck } from '../model/step-types.js';
import type {
  FailureCount,
  GroupInfo,
  HistoryOptions,
  HistoryStep,
  PauseInfo,
  QueueInfo,
  QueueOverview,
} from '../model/telemetry.js';
import type { Duration, Moment } from '../model/time.js';
import type { JobContext, MessageSchemas } from '../runtime/job-context.js';
import { snapshotJob } from '../runtime/job-snapshot.js';
import type { MiddlewareChain } from '../runtime/middleware-chain.js';
import { errorClassesOf } from '../runtime/steps/stored-error.js';
import { Batch, sameTransaction } from './add-batch.js';
import { DeferredAdds } from './deferred-adds.js';
import { Emitter } from './emitter.js';
import { readEvents } from './event-log.js';
import {
  checkFilterArgument,
  encodeFilter,
  FILTER_KEYS,
  refuseFurtherArguments,
} from './filter-arguments.js';
import { Job } from './job.js';
import { type ClaimOptions, claim, Lease } from './lease.js';
import { JobObservable } from './observable.js';
import type {
  BulkJob,
  FoundJobs,
  PauseOptions,
  PauseScope,
  QueueEvents,
  QueueOptions,
} from './queue-types.js';
import { checkReplay } from './replay-check.js';
import { connectionOf, middlewareOf } from './store-registry.js';
import type { Handler, HandlerMap, WorkerOptions } from './worker-types.js';

const SCOPE_KEYS = ['jobName', 'group'];

const toEvent = ({ jobName, group }: PauseScope): QueueEvents['paused'] => ({
  jobName: jobName ?? null,
  ...(group && { group }),
});

const LIMITED_FILTER_KEYS = [...FILTER_KEYS, 'limit'];
const BULK_KEYS = ['name', 'data', 'opts'];

/** Adds jobs and manages them. `T` is their data and `R` their result. */
export class Queue<T = unknown, R = unknown> extends Emitter<QueueEvents<T, R>> implements AsyncDisposable {
  readonly name: string;
  readonly #context: JobContext<Job, Connection>;
  readonly #middleware: MiddlewareChain<Job>;
  readonly #defaults: JobOptions;
  readonly #encodedDefaults: string;
  /** Calls of `schedule` with a `Date`, which wait until the store has connected and its clock is known. */
  readonly #deferredAdds = new DeferredAdds();
  #callsInFlight = 0;
  #onLastCall: (() => void) | undefined;
  /** Set by `close`, and resolved once no call is in flight. */
  #closing: Promise<void> | undefined;

  /** A name is 1 to 255 characters, none of them a control character. */
  constructor(name: string, options: QueueOptions) {
    checkText('queue name', name);
    checkObject('queue options', options, ['store', 'defaultJobOptions', 'logger', 'middleware']);
    const connection = connectionOf(options.store);
    const logger = chooseLogger(options.logger, connection.logger);
    super(logger);
    this.name = name;
    this.#context = { connection, logger };
    this.#middleware = middlewareOf(options.store).around(options.middleware);
    this.#defaults = { ...checkObject('defaultJobOptions', options.defaultJobOptions ?? {}) };
    this.#encodedDefaults = encodeJobOptions(this.#defaults);
    callAddon(() => addon.checkQueue(name, this.#encodedDefaults));
  }

  /** Resolves once the job is committed. */
  async add(name: string, data: T, opts?: AddOptions): Promise<Job<T, R>> {
    this.#checkOpen();
    if (opts?.tx !== undefined || this.#middleware.wrapsAdds)
      return (await this.#addAll([{ name, data, opts }]))[0];
    const given = {
      data: encodePayload('data', data, this.#context.connection.warnings),
      opts: this.#encode(opts),
    };
    let added = this.#context.connection.add(this.name, name, given.data, given.opts);
    if (!Array.isArray(added)) added = await this.#track(added);
    else if (pump.turn !== undefined) await pump.turn;
    return this.#announce(Job.added(this.#context, added, this.name, name, given));
  }

  /** Adds all of the jobs or none, and resolves with them in the order given. */
  async addBulk(jobs: readonly BulkJob<T>[], options: TransactionOptions = {}): Promise<Job<T, R>[]> {
    this.#checkOpen();
    if (!Array.isArray(jobs)) throw wrongType('jobs', 'an array', jobs);
    return this.#addAll(jobs, checkObject('addBulk options', options, ['tx']).tx);
  }

  /** Adds a job with no delay, whatever the queue's default. */
  async now(name: string, data: T, opts: AddOptions = {}): Promise<Job<T, R>> {
    const hasDelay =
      checkObject('job options', opts).delay !== undefined || this.#defaults.delay !== undefined;
    return this.add(name, data, hasDelay ? { ...opts, delay: 0 } : opts);
  }

  /** Adds a job for later. `when` is a duration, text such as `'in 10 minutes'`, or a `Date`. */
  async schedule(when: Duration | Date, name: string, data: T, opts: AddOptions = {}): Promise<Job<T, R>> {
    const given = typeof when === 'string' ? when.replace(/^\s*in\s+/i, '') : when;
    if (given === undefined || given === null) throw wrongType('time', 'a duration or a Date', given);
    if (types.isDate(given) && Number.isNaN(given.getTime()))
      throw new RangeError('Invalid delay: it is an invalid Date');
    const known = types.isDate(given) ? this.#context.connection.timeUntil(given) : given;
    const job = types.isPromise(known) ? snapshotJob({ data, opts }) : { data, opts };
    const add = (delay: Duration) =>
      this.add(name, job.data, { ...checkObject('job options', job.opts), delay });
    const addAfter = (wait: number) => add(toDuration(wait));
    if (types.isPromise(known)) return this.#deferredAdds.after(known as Promise<number>, addAfter);
    return types.isDate(given) ? addAfter(known as number) : add(known as Duration);
  }

  /**
   * Registers a schedule that runs immediately and then at this interval. It resolves with the job for the next run.
   */
  async every(interval: Duration, name: string, data: T, opts: JobOptions = {}): Promise<Job<T, R>> {
    return this.add(name, data, {
      ...checkObject('job options', opts),
      repeat: { ...opts.repeat, every: interval },
    });
  }

  /** Registers a schedule that runs at each tick of a cron pattern. It resolves with the next run. */
  async cron(pattern: string, name: string, data: T, opts: JobOptions = {}): Promise<Job<T, R>> {
    return this.add(name, data, {
      ...checkObject('job options', opts),
      repeat: { ...opts.repeat, cron: pattern },
    });
  }

  async getSchedules(): Promise<Schedule<T>[]> {
    return (await this.#request('ListSchedules', {})).schedules.map(toSchedule<T>);
  }

  /** Removes a schedule and its pending run. It resolves with whether there was one. */
  removeSchedule(key: string): Promise<boolean> {
    return this.#changeSchedule('RemoveSchedule', key);
  }

  /** Adds a job as the schedule would, now, and leaves its ticks as they are. It resolves with `null` if there is no such schedule. */
  async runSchedule(key: string): Promise<Job<T, R> | null> {
    const adding = this.#request('RunSchedule', { key: checkText('schedule key', key) });
    const job = await adding.catch(ignoring('not_found'));
    return job ? this.#announce(new Job(this.#context, toRow(job))) : null;
  }

  /** Stops a schedule's ticks, even if it is registered again. It resolves with whether there is such a schedule. */
  pauseSchedule(key: string): Promise<boolean> {
    return this.#changeSchedule('PauseSchedule', key);
  }

  /** Lets a paused schedule go on at its next tick. It resolves with whether there is such a schedule. */
  resumeSchedule(key: string): Promise<boolean> {
    return this.#changeSchedule('ResumeSchedule', key);
  }

  /** The id of the job that holds a deduplication key, or `null`. */
  async getKeyHolder(key: string): Promise<string | null> {
    return (await this.#request('GetKeyHolder', { key: checkText('deduplication key', key) })).id;
  }

  /**
   * Frees a deduplication key, so that the next add with it makes a new job. With `heldBy`, it does so only if the job
   * with that id holds the key. It resolves with whether it has freed the key.
   */
  async releaseKey(key: string, options: { heldBy?: string } = {}): Promise<boolean> {
    const given = checkObject('releaseKey options', options, ['heldBy']);
    const heldBy = 'heldBy' in given ? checkText('heldBy', given.heldBy) : null;
    return (await this.#request('ReleaseKey', { key: checkText('deduplication key', key), heldBy })).released;
  }

  /** Takes `count` consecutive numbers from the queue's counter, which starts at 1, and resolves with the first. */
  async takeNumbers(count = 1): Promise<number> {
    return (await this.#request('TakeNumbers', { count })).first;
  }

  /** How many recent starts count against the queue's rate limit, and how long until the oldest stops counting. */
  getLimiterUse(): Promise<{ starts: number; freesInMs: number }> {
    return this.#request('GetLimiterUse', {});
  }

  /** Appends an event of the application's own to the queue's event log. Without such a log it does nothing. */
  async publishEvent(name: string, data?: unknown): Promise<void> {
    const json = encodePayload('data', data, this.#context.connection.warnings);
    await this.#request('PublishEvent', { name: checkText('event name', name) }, json);
  }

  /** The cursor after which `readEvents` gives the events that are yet to happen. */
  async getEventCursor(): Promise<string> {
    return (await this.#request('ReadEvents', {})).cursor;
  }

  /**
   * Lists waiting or delayed jobs in the order in which they will start, and other jobs by when they entered their
   * state. `total` is how many match in all.
   */
  async peek(options: PeekOptions = {}): Promise<{ jobs: Job<T, R>[]; total: number }> {
    const keys = ['state', 'minPriority', 'maxPriority', 'reverse', 'offset', 'limit'];
    const { jobs, total } = await this.#request('PeekJobs', checkObject('peek options', options, keys));
    return { jobs: jobs.map((job) => new Job(this.#context, toRow(job))), total };
  }

  /**
   * Leases waiting jobs, to run them without a `Worker`. It resolves as soon as it has any, or with none after `wait`.
   * Nothing renews a lease but its holder.
   */
  async claim(options: ClaimOptions = {}): Promise<Lease<T, R>[]> {
    this.#checkOpen();
    // The call is not tracked, or `close` would have to sit out its wait.
    return claim(this.#context, this.name, options);
  }

  /** Gives one of this queue's leases again, in any process. It rejects with the code `lock_lost` if the lease is gone. */
  async lease(token: string): Promise<Lease<T, R>> {
    this.#checkOpen();
    const lease = await this.#track(
      request(this.#context.connection, 'GetLease', { token: checkText('token', token) }),
    );
    if (lease.job.queueName !== this.name)
      throw new ConveyorError('The token is of a lease in another queue', 'lock_lost');
    return new Lease(this.#context, lease);
  }

  /**
   * Follows the queue's event log, which `configure` turns on. It misses and repeats nothing, waits out an outage, and
   * throws an error with the code `gone` if it falls behind the log's oldest event. It ends when the store disconnects.
   */
  readEvents(options: ReadEventsOptions = {}): AsyncIterableIterator<LoggedEvent> {
    this.#checkOpen();
    return readEvents(this.#context.connection, this.name, options);
  }

  observe(id: string): JobObservable<T, R> {
    this.#checkOpen();
    return new JobObservable(this.#context, this.#refTo(id));
  }

  /**
   * Replays a stored job against a handler, to test a changed handler before a deploy. It calls no step's function and
   * writes nothing, but the handler's code between steps does run. A step that the job has no record of resolves with
   * `undefined`.
   */
  async checkReplay(
    id: string,
    handler: Handler<T, R> | HandlerMap<T, R>,
    options: Pick<WorkerOptions, 'errors'> = {},
  ): Promise<ReplayCheck> {
    this.#checkOpen();
    const errors = errorClassesOf(checkObject('checkReplay options', options, ['errors']).errors);
    return checkReplay(this.#context, this.#refTo(id), handler, errors);
  }

  /** @internal */
  protected checkMessagesWith(messageSchemas: MessageSchemas | undefined): void {
    this.#context.messageSchemas = messageSchemas;
  }

  async getJob(id: string): Promise<Job<T, R> | null> {
    this.#checkOpen();
    const reading = this.#track(request(this.#context.connection, 'GetJob', { job: this.#refTo(id) }));
    const job = await reading.catch(ignoring('job_not_found'));
    return job ? new Job(this.#context, toRow(job)) : null;
  }

  /** `end` is exclusive. Finished jobs come newest first, others oldest first. */
  async getJobs(state: JobState, start = 0, end = 100): Promise<Job<T, R>[]> {
    const { jobs } = await this.#request('ListJobs', {
      state: checkText('state', state) as JobState,
      start,
      end,
    });
    return jobs.map((job) => new Job(this.#context, toRow(job)));
  }

  /**
   * Returns one page of the jobs that match a filter. They are ordered by state, and within a state as in `getJobs`.
   */
  async findJobs(options: FindOptions = {}): Promise<FoundJobs<T, R>> {
    const { limit, cursor, ...filter } = checkObject('findJobs options', options, [
      ...LIMITED_FILTER_KEYS,
      'cursor',
    ]);
    const { jobs, nextCursor } = await this.#request('FindJobs', {
      filter: encodeFilter(filter),
      limit,
      cursor,
    });
    return { jobs: jobs.map((job) => new Job(this.#context, toRow(job))), cursor: nextCursor };
  }

  /** Counts the jobs that match a filter, a page at a time. Add the counts up until `cursor` is `null`. */
  async countJobs(
    options: JobFilter & Pick<PageOptions, 'cursor'> = {},
  ): Promise<{ count: number; cursor: string | null }> {
    const { cursor, ...filter } = checkObject('countJobs options', options, [...FILTER_KEYS, 'cursor']);
    const { count, nextCursor } = await this.#request('CountJobs', { filter: encodeFilter(filter), cursor });
    return { count, cursor: nextCursor };
  }

  /** Returns the queue's counts and pauses. */
  getInfo(): Promise<QueueInfo> {
    return this.#request('GetQueue', {});
  }

  /** Like `getInfo`, with the signs of trouble that the dashboard shows. */
  getOverview(): Promise<QueueOverview> {
    return this.#request('GetOverview', {});
  }

  /** Returns a page of the groups that have a waiting or an active job, a pause or settings: by id, and up to 100 by default. */
  async getGroups(options: PageOptions = {}): Promise<{ groups: GroupInfo[]; cursor: string | null }> {
    const { groups, nextCursor } = await this.#request(
      'ListGroups',
      checkObject('getGroups options', options, ['limit', 'cursor']),
    );
    return { groups: groups.map(toGroupInfo), cursor: nextCursor };
  }

  /** Returns the pauses that are in force. */
  async getPauses(): Promise<PauseInfo[]> {
    return (await this.#request('ListPauses', {})).pauses.map(toPauseInfo);
  }

  /**
   * Returns the queue's counts and timings over time, oldest first. They cover all nodes, and include jobs that have
   * since been removed.
   */
  async getHistory(options: HistoryOptions): Promise<HistoryStep[]> {
    const range = checkObject('getHistory options', options, ['since', 'until', 'step']);
    // The operation has a default for the sake of HTTP, but `HistoryOptions` requires a start.
    if (range.since === undefined || range.since === null) throw wrongType('since', 'a moment', range.since);
    return (await this.#request('GetHistory', range)).steps.map(toHistoryStep);
  }

  /** Failed attempts by error, the most frequent first. `since` is an hour ago by default. */
  async getFailures(options: { since?: Moment } = {}): Promise<FailureCount[]> {
    const range = checkObject('getFailures options', options, ['since']);
    return (await this.#request('ListFailures', range)).failures.map(toFailureCount);
  }

  /** How many milliseconds the oldest waiting job has waited, or 0 if there is none. */
  async getOldestWaitingAge(): Promise<number> {
    return (await this.#request('GetOldestWaitingAge', {})).ms;
  }

  /** The `'failed'` jobs include the `'cancelled'` ones, as in `getJobCounts`. */
  async count(state: JobStatus, ...further: []): Promise<number> {
    // `states.map(queue.count, queue)` passes an index, which is harmless.
    if (typeof (further as unknown[])[0] === 'object')
      refuseFurtherArguments('count(state)', further, 'countJobs()');
    return (await this.#request('CountInState', { state })).count;
  }

  getJobCounts(): Promise<JobCounts> {
    return this.#request('GetJobCounts', {});
  }

  /** Stops all workers, in every process, from starting jobs. Running jobs go on. */
  async pause(...given: [options?: PauseOptions]): Promise<void> {
    const options = checkFilterArgument('pause options', given, [...SCOPE_KEYS, 'for']);
    await this.#request('PauseQueue', options);
    this.emit('paused', toEvent(options));
  }

  async resume(...given: [options?: PauseScope]): Promise<void> {
    const options = checkFilterArgument('resume options', given, SCOPE_KEYS);
    await this.#request('ResumeQueue', options);
    this.emit('resumed', toEvent(options));
  }

  async isPaused(options: PauseScope = {}): Promise<boolean> {
    checkObject('isPaused options', options, SCOPE_KEYS);
    // An undefined `group` is rejected, or a job with no group would get the answer for the whole queue.
    if ('group' in options) checkText('group', options.group);
    return (await this.#request('IsPaused', options)).paused;
  }

  /** Merges these into the queue's stored settings, and resolves with the result. A `null` clears a setting. */
  async configure(settings: QueueSettings): Promise<QueueSettings> {
    return this.#request('ConfigureQueue', { settings: checkObject('settings', settings) });
  }

  /** Returns the settings that have been set, with durations in milliseconds. An `age` from 10¹² ms comes as text. */
  getSettings(): Promise<QueueSettings> {
    return this.#request('GetSettings', {});
  }

  /**
   * Merges these into one group's own settings, and resolves with the result. A `null` clears a setting, or all of them.
   * A setting that the group lacks comes from the queue's `group` settings.
   */
  async configureGroup(id: string, settings: GroupSettings | null): Promise<GroupSettings> {
    const change = settings === null ? null : checkObject('settings', settings);
    return this.#request('ConfigureGroup', { group: checkText('group', id), settings: change });
  }

  /** Returns a group's own settings, with durations in milliseconds. */
  async getGroupSettings(id: string): Promise<GroupSettings> {
    return this.#request('GetGroupSettings', { group: checkText('group', id) });
  }

  /** Removes the waiting and delayed jobs, except those that have recorded steps. */
  async drain(...further: []): Promise<void> {
    refuseFurtherArguments('drain()', further, 'removeJobs()');
    await this.#request('DrainQueue', {});
    this.emit('drained', undefined);
  }

  /**
   * Removes the jobs in this state that are older than `olderThan`, and resolves with their number. A finished job's
   * age counts from when it finished, and any other job's from when it was added.
   */
  async clean(state: JobState, olderThan: Duration, ...further: []): Promise<number> {
    refuseFurtherArguments('clean(state, olderThan)', further, 'removeJobs()');
    return (await this.#request('CleanQueue', { state, olderThan })).count;
  }

  /** Runs finished jobs again: by default the failed ones, but not the cancelled. It resolves with their number. */
  async retryJobs(...given: [options?: BulkFilter & { state?: 'failed' | 'completed' }]): Promise<number> {
    const { state, ...filter } = checkFilterArgument('retryJobs options', given, [
      'state',
      ...LIMITED_FILTER_KEYS,
    ]);
    if (state === undefined) return this.#changeMatching('RetryJobs', filter);
    if (filter.states !== undefined)
      throw new TypeError('Invalid retryJobs options: give state or states, not both');
    return this.#changeMatching('RetryJobs', { ...filter, states: [state] });
  }

  /** Cancels the unfinished jobs that match a filter. It resolves with their number. */
  async cancelJobs(...given: [filter?: BulkFilter]): Promise<number> {
    return this.#changeMatching(
      'CancelJobs',
      checkFilterArgument('cancelJobs options', given, LIMITED_FILTER_KEYS),
    );
  }

  /** Removes the jobs that match a filter, in any state. It resolves with their number. */
  async removeJobs(...given: [filter?: BulkFilter]): Promise<number> {
    return this.#changeMatching(
      'RemoveJobs',
      checkFilterArgument('removeJobs options', given, LIMITED_FILTER_KEYS),
    );
  }

  /** Ends the delay of all delayed jobs, except those that are suspended in a step. It resolves with their number. */
  async promoteJobs(...further: []): Promise<number> {
    refuseFurtherArguments('promoteJobs()', further, 'findJobs() and job.promote()');
    return (await this.#request('PromoteJobs', {})).count;
  }

  /** Removes all of the queue's jobs, schedules, pauses, settings and history. Unless forced, it refuses while jobs are active. */
  async obliterate(options: { force?: boolean } = {}): Promise<void> {
    await this.#request('ObliterateQueue', checkObject('obliterate options', options, ['force']));
  }

  /** Waits for this object's calls that are in flight. Later calls reject. The store stays open. */
  async close(): Promise<void> {
    const { released } = this.#deferredAdds;
    if (released) await released;
    this.#closing ??= new Promise((resolve) => {
      if (this.#callsInFlight === 0) resolve();
      else this.#onLastCall = resolve;
    });
    await Promise.all([this.#closing, pump.turn]);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #addAll(jobs: readonly BulkJob<T>[], givenTx?: Transaction): Promise<Job<T, R>[]> {
    let tx = givenTx;
    for (const job of jobs) tx = sameTransaction(tx, checkObject('job', job, BULK_KEYS).opts?.tx);
    if (jobs.length === 0) return [];
    const commit = (all: readonly BulkJob[]) => {
      const batch = new Batch(this.#context);
      for (const { name, data, opts } of all) batch.push(this.name, name, data, this.#encode(opts));
      return batch.add<T, R>(tx);
    };
    const toEntry = ({ name, data, opts }: BulkJob): JobInput => ({
      queueName: this.name,
      name,
      data,
      opts: mergeJobOptions(this.#defaults, opts),
    });
    const adding = this.#middleware.wrapsAdds
      ? this.#middleware.add(jobs.map(toEntry), commit)
      : commit(jobs);
    const added = (await this.#track<Job[]>(adding)) as Job<T, R>[];
    // No events are emitted for jobs in a caller's transaction, since they are not committed yet and may be rolled
    // back.
    return tx === undefined ? added.map((job) => this.#announce(job)) : added;
  }

  async #changeSchedule(
    name: 'RemoveSchedule' | 'PauseSchedule' | 'ResumeSchedule',
    key: string,
  ): Promise<boolean> {
    const changing = this.#request(name, { key: checkText('schedule key', key) });
    return (await changing.catch(ignoring('not_found'))) !== undefined;
  }

  async #changeMatching(
    name: 'RetryJobs' | 'CancelJobs' | 'RemoveJobs',
    { limit, ...filter }: BulkFilter,
  ): Promise<number> {
    return (await this.#request(name, { filter: encodeFilter(filter), limit })).count;
  }

  #refTo(id: string): JobRef {
    return { queue: this.name, id: checkText('job id', id), seq: null };
  }

  #checkOpen(): void {
    if (this.#closing) throw closedError(`queue ${JSON.stringify(this.name)}`);
  }

  #encode(opts: AddOptions | undefined): string {
    return opts === undefined ? this.#encodedDefaults : encodeJobOptions(this.#defaults, opts);
  }

  #announce(job: Job<T, R>): Job<T, R> {
    const { state } = job;
    if ((state === 'waiting' || state === 'delayed') && this.hasListeners(state) && !job.deduplicated)
      this.emit(state, job.toJSON());
    return job;
  }

  async #request<Name extends OperationName>(
    name: Name,
    fields: Omit<RequestOf<Name>, 'queue'>,
    content?: string,
  ): Promise<ReplyOf<Name>> {
    this.#checkOpen();
    return this.#track(this.#context.connection.call(name, { ...fields, queue: this.name }, content));
  }

  #track<V>(call: Promise<V>): Promise<V> {
    this.#callsInFlight++;
    call.then(this.#untrack, this.#untrack);
    return call;
  }

  readonly #untrack = (): void => {
    if (--this.#callsInFlight === 0) this.#onLastCall?.();
  };
}
