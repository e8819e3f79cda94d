import type * as Core from '@conveyor/core';
import { asError, hasCode, refusals } from '../errors.js';
import type { QueueBase } from '../queues/queue-base.js';
import type { QueueLink } from '../store/queue-link.js';
import { measureRun, type RunEnding } from '../tracing.js';
import type {
  Dependencies,
  DependencyCounts,
  FinishedStatus,
  JobJson,
  JobJsonSandbox,
  JobProgress,
  JobState,
  MinimalJob,
  ParentKeys,
} from '../types/job-data.js';
import type {
  BulkJobOptions,
  DependenciesOpts,
  DependencyType,
  JobsOptions,
  MoveToWaitingChildrenOpts,
  RetryOptions,
} from '../types/job-options.js';
import type { WorkerOptions } from '../types/options.js';
import type { Telemetry } from '../types/telemetry.js';
import { addJobs } from './adding.js';
import { toNativeFailure, waitAfter } from './backoffs.js';
import { Children } from './children.js';
import type { Hold } from './held-jobs.js';
import { ANY_TOKEN, changeJob, withHold } from './job-calls.js';
import {
  failedReasonOf,
  fieldsOf,
  givenOptions,
  metaAfterReset,
  nativeStatesOf,
  normalized,
  parentFields,
  stateOf,
  toJobJson,
} from './job-fields.js';
import { ManualLease } from './manual-leases.js';
import { checkOptions, deduplicationOf, durationOf } from './native-options.js';
import { removeById, removeUnprocessed } from './removal.js';
import { storeLogLine, storeProgress } from './reporting.js';
import { inEndingSpan, namesForFailure, noteCompleted, noteFailed } from './run-endings.js';

/** The object that a job was added or read through. */
export interface JobOwner extends Pick<QueueBase, 'emit'> {
  opts: Partial<WorkerOptions>;
  /** @internal */
  readonly queueLink: QueueLink;
  /** @internal Only a worker can take the next job. */
  nextJobAfter?(token: string): Promise<unknown[]>;
}

const NO_OPTIONS: JobsOptions = Object.freeze({});

export class Job<
  Data = any,
  Result = any,
  Name extends string = string,
  Progress extends JobProgress = JobProgress,
> implements MinimalJob<Data, Result, Name, Progress>
{
  id?: string;
  name: Name;
  data: Data;
  opts: JobsOptions;
  progress = 0 as Progress;
  returnvalue = null as Result;
  stacktrace: string[] | null = null;
  delay: number;
  priority: number;
  attemptsStarted = 0;
  attemptsMade = 0;
  stalledCounter = 0;
  timestamp: number;
  parent?: ParentKeys;
  parentKey?: string;
  deduplicationId?: string;
  repeatJobKey?: string;
  readonly queueQualifiedName: string;
  declare failedReason: string;
  /** Set on a job from `getNextJob` that has stalled too often, and that the caller is to fail. */
  declare deferredFailure: string;
  declare finishedOn?: number;
  declare processedOn?: number;
  declare processedBy?: string;
  declare token?: string;
  readonly #owner: JobOwner;
  #native: Core.Job | undefined;
  #isDiscarded = false;

  constructor(queue: JobOwner, name: Name, data: Data, opts: JobsOptions = NO_OPTIONS, id?: string) {
    this.#owner = queue;
    this.id = id;
    this.name = name;
    this.data = data;
    this.opts = normalized(opts);
    this.delay = opts.delay as number;
    this.priority = opts.priority || 0;
    this.timestamp = opts.timestamp || Date.now();
    if (opts.parent) Object.assign(this, parentFields(opts));
    this.deduplicationId = deduplicationOf(opts)?.id;
    this.repeatJobKey = opts.repeatJobKey;
    this.queueQualifiedName = queue.queueLink.qualifiedName;
  }

  static async create<Data = any, Result = any, Name extends string = string>(
    queue: JobOwner,
    name: Name,
    data: Data,
    opts?: JobsOptions,
  ): Promise<Job<Data, Result, Name>> {
    return (await Job.createBulk<Data, Result, Name>(queue, [{ name, data, opts }]))[0];
  }

  static async createBulk<Data = any, Result = any, Name extends string = string>(
    queue: JobOwner,
    jobs: { name: Name; data: Data; opts?: BulkJobOptions }[],
  ): Promise<Job<Data, Result, Name>[]> {
    const given = jobs.map(({ name, data, opts }) => ({ name, data, opts: opts ?? NO_OPTIONS }));
    const stored = await addJobs(queue.queueLink, given);
    return given.map(({ name, data, opts }, nth) => Job.added(queue, name, data, opts, stored[nth]));
  }

  static async fromId<Data = any, Result = any, Name extends string = string>(
    queue: JobOwner,
    jobId: string,
  ): Promise<Job<Data, Result, Name> | undefined> {
    const native = jobId ? await queue.queueLink.native.getJob(String(jobId)) : null;
    return native === null ? undefined : Job.of(queue, native);
  }

  /** The reverse of `asJSON`. */
  static fromJSON<Data = any, Result = any, Name extends string = string>(
    queue: JobOwner,
    json: JobJson,
    jobId?: string,
  ): Job<Data, Result, Name> {
    const { id, name, data, opts, returnvalue, stacktrace, failedReason, ...others } = json;
    const job = new Job<Data, Result, Name>(queue, name as Name, JSON.parse(data), opts, id ?? jobId);
    const texts = Object.entries({ returnvalue, stacktrace, failedReason }).filter(
      ([, text]) => text !== undefined,
    );
    return Object.assign(
      job,
      others,
      Object.fromEntries(texts.map(([field, text]) => [field, JSON.parse(text)])),
    );
  }

  static addJobLog(queue: JobOwner, jobId: string, line: string, keepLogs?: number): Promise<number> {
    return new Job(queue, '', undefined, { keepLogs }, jobId).log(line);
  }

  /** @internal As in BullMQ, the job of a duplicate add has the id of the stored job, and otherwise what was given. */
  static added<Data, Result, Name extends string>(
    owner: JobOwner,
    name: Name,
    data: Data,
    opts: JobsOptions,
    native: Core.Job,
  ): Job<Data, Result, Name> {
    const job = new Job<Data, Result, Name>(owner, name, data, opts, native.id);
    job.#native = native;
    return job;
  }

  /** @internal */
  static of<Data, Result, Name extends string, Progress extends JobProgress = JobProgress>(
    owner: JobOwner,
    native: Core.Job,
  ): Job<Data, Result, Name, Progress> {
    const job = new Job<Data, Result, Name, Progress>(
      owner,
      native.name as Name,
      native.data as Data,
      NO_OPTIONS,
      native.id,
    );
    job.#native = native;
    return Object.assign(job, fieldsOf(native));
  }

  /** The Conveyor job. In a processor it has steps and live output. */
  get conveyor(): Core.Job<Data, Result> {
    if (this.#native === undefined)
      throw new Error('This job was neither added nor read, so it has no Conveyor job');
    const hold = this.#ownHold;
    // A run that uses steps may be suspended, and then never ends in this process.
    if (hold) this.#link.held.markEvictable(hold);
    return this.#native as Core.Job<Data, Result>;
  }

  get queueName(): string {
    return this.#link.name;
  }

  get prefix(): string {
    return this.#link.prefix;
  }

  /** Version 5's older name for `deduplicationId`. */
  get debounceId(): string | undefined {
    return this.deduplicationId;
  }

  toJSON(): Omit<this, 'toJSON'> {
    return { ...this };
  }

  asJSON(): JobJson {
    const { token, queueQualifiedName, ...fields }: Job = { ...this } as Job;
    return toJobJson({ ...fields, data: this.data === undefined ? {} : this.data });
  }

  asJSONSandbox(): JobJsonSandbox {
    return {
      ...this.asJSON(),
      queueName: this.queueName,
      queueQualifiedName: this.queueQualifiedName,
      prefix: this.prefix,
    };
  }

  async getState(): Promise<JobState | 'unknown'> {
    return stateOf(await this.#read());
  }

  isActive(): Promise<boolean> {
    return this.#isIn('active');
  }

  isCompleted(): Promise<boolean> {
    return this.#isIn('completed');
  }

  isDelayed(): Promise<boolean> {
    return this.#isIn('delayed');
  }

  isFailed(): Promise<boolean> {
    return this.#isIn('failed');
  }

  isWaiting(): Promise<boolean> {
    return this.#isIn('waiting');
  }

  isWaitingChildren(): Promise<boolean> {
    return this.#isIn('waiting-children');
  }

  /** The job is followed by itself, so `_queueEvents` is not needed. */
  async waitUntilFinished(_queueEvents?: unknown, ttl?: number): Promise<Result> {
    const native = this.#native ?? (await this.#read());
    try {
      if (native !== null)
        return (await native.waitUntilFinished(ttl ? durationOf(ttl) : undefined)) as Result;
    } catch (error) {
      if (hasCode(error, 'wait_timeout'))
        throw new Error(
          `Job wait ${this.name} timed out before finishing, no finish notification arrived after ${ttl}ms (id=${this.id})`,
        );
      if (hasCode(error, 'job_failed')) {
        const failed = await this.#read();
        throw new Error((failed && failedReasonOf(failed)) ?? (error as Error).message);
      }
      if (!hasCode(error, 'job_not_found')) throw error;
    }
    throw refusals.noJob(`${this.queueQualifiedName}:${this.id}`, 'isFinished');
  }

  updateData(data: Data): Promise<void> {
    this.data = data;
    return this.#change('updateData', (native) => native.updateData(data));
  }

  async updateProgress(progress: Progress): Promise<void> {
    this.progress = progress;
    await this.#change('updateProgress', (native) => storeProgress(native, progress));
    this.#owner.emit('progress', this, progress);
  }

  /** Resolves with the number of lines that the job now has. */
  log(line: string): Promise<number> {
    const keep = this.opts.keepLogs;
    return this.#change('addLog', async (native) => {
      await storeLogLine(native, line, keep);
      return native.logs.length;
    });
  }

  async clearLogs(keepLogs?: number): Promise<void> {
    await (this.#ownHold?.native ?? (await this.#read()))?.clearLogs({ keep: keepLogs ?? 0 });
  }

  async changeDelay(delay: number): Promise<void> {
    await this.#change('changeDelay', (native) => native.changeDelay(durationOf(delay)), 'delayed');
    this.delay = delay;
  }

  async changePriority({ priority = 0, lifo = false }: { priority?: number; lifo?: boolean }): Promise<void> {
    checkOptions(this.name, this.data, { priority });
    await this.#change('changePriority', (native) =>
      native.updateOptions({ priority: priority || null, lifo: lifo || null }),
    );
    this.priority = priority;
  }

  async promote(): Promise<void> {
    await this.#change('promote', (native) => native.promote(), 'delayed');
    this.delay = 0;
  }

  /** Gives a finished job one more attempt, or all of them with `resetAttemptsMade`. */
  async retry(
    state: FinishedStatus = 'failed',
    { resetAttemptsMade, resetAttemptsStarted }: RetryOptions = {},
  ): Promise<void> {
    const ifState = nativeStatesOf(state);
    const retry = async (native: Core.Job) => {
      if (resetAttemptsMade || resetAttemptsStarted) {
        const meta = metaAfterReset(native, { resetAttemptsMade, resetAttemptsStarted });
        await native.updateOptions({ meta }, { ifState });
      }
      await native.retry({ ifState });
    };
    await this.#change('reprocessJob', retry, state);
    Object.assign(this, { failedReason: null, finishedOn: null, processedOn: null, returnvalue: null });
    if (resetAttemptsMade) this.attemptsMade = 0;
    if (resetAttemptsStarted) this.attemptsStarted = 0;
  }

  /** The current attempt is the last, whatever attempts are left. */
  discard(): void {
    this.#isDiscarded = true;
  }

  async remove({ removeChildren = true }: { removeChildren?: boolean } = {}): Promise<void> {
    if (!(await removeById(this.#link, this.#id, removeChildren)))
      throw new Error(`Job ${this.id} could not be removed because it is locked by another worker`);
    this.#owner.emit('removed', this);
  }

  async removeDeduplicationKey(): Promise<boolean> {
    return (
      this.deduplicationId !== undefined &&
      this.#link.native.releaseKey(this.deduplicationId, { heldBy: this.#id })
    );
  }

  async getChildrenValues<Value = any>(): Promise<Record<string, Value>> {
    return (await this.#children()).values();
  }

  async getIgnoredChildrenFailures(): Promise<Record<string, string>> {
    return (await this.#children()).ignoredFailures();
  }

  getFailedChildrenValues(): Promise<Record<string, string>> {
    return this.getIgnoredChildrenFailures();
  }

  async getDependencies(pages?: DependenciesOpts): Promise<Dependencies> {
    return (await this.#children()).list(pages);
  }

  async getDependenciesCount(types?: Partial<Record<DependencyType, boolean>>): Promise<DependencyCounts> {
    return (await this.#children()).counts(types);
  }

  async removeUnprocessedChildren(): Promise<void> {
    await removeUnprocessed(this.#link, (await this.#children()).of.unprocessed);
  }

  /** Takes this job from a parent that waits for it. It resolves with whether there was such a parent. */
  async removeChildDependency(): Promise<boolean> {
    const call = 'removeChildDependency';
    const isDetached = await this.#change(call, async (native) => {
      if (native.parentId === null || native.state === 'completed') return false;
      if ((await native.getParent()) === null) throw refusals.noParent(String(this.parentKey), call);
      await native.detach();
      return true;
    });
    if (isDetached) Object.assign(this, parentFields({}));
    return isDetached;
  }

  /** Resolves with 1, or with 0 if the token does not hold the job. */
  async extendLock(token: string, duration: number): Promise<number> {
    try {
      await this.#withHold(token, 'extendLock', (hold) => hold.renew(duration));
      return 1;
    } catch (error) {
      if (typeof Object(error).code === 'number') return 0;
      throw error;
    }
  }

  /** With `fetchNext`, a job from `getNextJob` resolves with the next job's JSON and id, which the token then holds. */
  async moveToCompleted(result: Result, token: string, fetchNext = true): Promise<void | any[]> {
    const hold = await this.#withHold(token, 'moveToFinished', async (hold) => {
      await this.checkMayComplete(hold);
      await inEndingSpan(this.#telemetry, this, 'complete', () => hold.complete(result));
      return hold;
    });
    if (hold instanceof ManualLease) noteCompleted(this.#telemetry, this, result, Date.now());
    return this.#next(hold, fetchNext);
  }

  async moveToFailed<Failure extends Error>(
    error: Failure,
    token: string,
    fetchNext = false,
  ): Promise<void | any[]> {
    const { failure, wait } = await this.decideOn(asError(error));
    const { call, operation } = namesForFailure(wait);
    if (token === ANY_TOKEN && this.#link.held.get(this.#id) === undefined && (await this.isActive())) {
      await this.#change(call, (native) => native.moveToFailed(error), 'active');
      noteFailed(this.#telemetry, this, error, undefined, Date.now());
      return [];
    }
    const hold = await this.#withHold(token, call, async (hold) => {
      await inEndingSpan(this.#telemetry, this, operation, () => hold.fail(failure));
      return hold;
    });
    if (hold instanceof ManualLease) noteFailed(this.#telemetry, this, error, wait, Date.now());
    return this.#next(hold, fetchNext && wait !== 0);
  }

  async moveToDelayed(timestamp: number, token?: string): Promise<void> {
    await this.#leave(token, 'moveToDelayed', 'delayed', (native) =>
      native.moveToDelayed(new Date(timestamp)),
    );
    this.delay = Math.max(timestamp - Date.now(), 0);
  }

  /** Resolves with how long a rate limit holds the queue back, or 0. */
  async moveToWait(token?: string): Promise<number> {
    await this.#leave(token, 'moveJobFromActiveToWait', 'waiting', (native) => native.release());
    return 0;
  }

  /** Resolves with whether the job now waits. If it does, a processor throws `WaitingChildrenError`. */
  async moveToWaitingChildren(token: string, { child }: MoveToWaitingChildrenOpts = {}): Promise<boolean> {
    const call = 'moveToWaitingChildren';
    const waits = await this.#withHold(token, call, async () =>
      (await this.#children()).keepWaiting(this.#id, child),
    );
    if (waits) await this.#leave(token, call, 'waiting-children', (native) => native.waitForChildren());
    return waits;
  }

  /** @internal */
  async checkMayComplete(hold: Hold): Promise<void> {
    if (hold.mayHaveChildren) (await this.#children()).checkParentMayComplete(this.#id);
  }

  /** @internal What to fail the attempt with, and the wait before the next attempt if there is one. */
  async decideOn(error: Error): Promise<{ failure: Error; wait: number | undefined }> {
    const native = this.#native;
    // A job that was added natively has its retries decided natively.
    if (
      native !== undefined &&
      (native.opts.attempts ?? 1) > 1 &&
      givenOptions(native) === undefined &&
      !this.#isDiscarded
    )
      return { failure: error, wait: 0 };
    const wait = this.#isDiscarded ? undefined : await waitAfter(error, this, this.#owner.opts);
    return { failure: toNativeFailure(error, wait), wait };
  }

  get #telemetry(): Telemetry | undefined {
    return this.#owner.opts.telemetry;
  }

  get #link(): QueueLink {
    return this.#owner.queueLink;
  }

  get #id(): string {
    return String(this.id);
  }

  /** The hold under which this very object was handed out, while it lasts. */
  get #ownHold(): Hold | undefined {
    const hold = this.#link.held.get(this.#id);
    return hold !== undefined && hold.native === this.#native && !hold.isOver ? hold : undefined;
  }

  #read(): Promise<Core.Job | null> {
    return this.#link.native.getJob(this.#id);
  }

  async #isIn(state: JobState): Promise<boolean> {
    return (await this.getState()) === state;
  }

  async #children(): Promise<Children> {
    return Children.read(this.#ownHold?.native ?? (await this.#read()));
  }

  /** A processor's changes go with its lease and in order. Any other change is made to whichever job has the id now. */
  async #change<Value>(
    call: string,
    change: (native: Core.Job) => Promise<Value>,
    neededState?: string,
  ): Promise<Value> {
    const native = this.#ownHold?.native ?? (await this.#read());
    return changeJob(this.#id, call, native, change, neededState);
  }

  #withHold<Value>(
    token: string | undefined,
    call: string,
    use: (hold: Hold) => Promise<Value>,
  ): Promise<Value> {
    return withHold(this.#link, this.#id, call, token, use);
  }

  async #leave(
    token: string | undefined,
    call: string,
    ending: RunEnding,
    how: (native: Core.Job) => Promise<unknown>,
  ): Promise<void> {
    await this.#withHold(token, call, (hold) => hold.leave(how));
    measureRun(this.#telemetry, this, ending);
  }

  async #next(hold: Hold, isWanted: boolean): Promise<unknown[]> {
    return (isWanted && hold instanceof ManualLease && (await this.#owner.nextJobAfter?.(hold.token))) || [];
  }
}
