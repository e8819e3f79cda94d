import { randomUUID } from 'node:crypto';
import type * as Core from '@conveyor/core';
import { TelemetryAttributes as Attribute, SpanKind } from '../enums.js';
import { hasCode } from '../errors.js';
import { Job } from '../jobs/job.js';
import { durationOf } from '../jobs/native-options.js';
import { removeById } from '../jobs/removal.js';
import { DEFAULT_EVENT_COUNT } from '../store/queue-link.js';
import { jobAttributes, measureAdds, withTraceContext } from '../tracing.js';
import type { FinishedStatus, JobProgress, JobSchedulerJson, RepeatableJob } from '../types/job-data.js';
import type {
  BaseJobOptions,
  BulkJobOptions,
  JobSchedulerTemplateOptions,
  JobsOptions,
  RepeatOptions,
} from '../types/job-options.js';
import type { ObliterateOpts, QueueOptions } from '../types/options.js';
import { VERSION } from '../version.js';
import { removeSelected } from './cleaning.js';
import type { IoredisListener } from './connected.js';
import { inRange, selectionOf } from './listing.js';
import { isPaused, queuePause } from './pauses.js';
import { QueueGetters } from './queue-getters.js';
import {
  asRepeatable,
  checkRepeat,
  listSchedulers,
  register,
  repeatableKey,
  repeatableOf,
  type Scheduler,
  unregister,
} from './schedulers.js';

export interface QueueListener<QueueJob extends Job = Job> extends IoredisListener {
  cleaned: (jobIds: string[], type: string) => void;
  error: (error: Error) => void;
  paused: () => void;
  progress: (jobId: string, progress: JobProgress) => void;
  removed: (jobId: string) => void;
  resumed: () => void;
  waiting: (job: QueueJob) => void;
}

// A queue's first type argument is either its jobs' data or a whole `Job` type.
export type ExtractDataType<Given, Otherwise> = Given extends Job<infer Data, any, any> ? Data : Otherwise;
export type ExtractResultType<Given, Otherwise> =
  Given extends Job<any, infer Result, any> ? Result : Otherwise;
export type ExtractNameType<Given, Otherwise extends string> =
  Given extends Job<any, any, infer Name> ? Name : Otherwise;
type JobOf<Given, Result, Name extends string> = 0 extends 1 & Given
  ? Job<Given, Result, Name>
  : [Given] extends [Job<any, any, any>]
    ? Given
    : Job<Given, Result, Name>;

type CleanedType =
  'completed' | 'wait' | 'waiting' | 'active' | 'paused' | 'prioritized' | 'delayed' | 'failed';

export class Queue<
  DataOrJob = any,
  DefaultResult = any,
  DefaultName extends string = string,
  Data = ExtractDataType<DataOrJob, DataOrJob>,
  Result = ExtractResultType<DataOrJob, DefaultResult>,
  Name extends string = ExtractNameType<DataOrJob, DefaultName>,
  Backend = unknown,
  Connection = unknown,
> extends QueueGetters<JobOf<DataOrJob, Result, Name>, Backend, Connection> {
  declare opts: QueueOptions;
  readonly token = randomUUID();
  jobsOpts: BaseJobOptions;

  constructor(name: string, opts?: QueueOptions, backend?: unknown) {
    super(name, opts, backend);
    this.jobsOpts = opts?.defaultJobOptions ?? {};
    const eventCount = opts?.skipMetasUpdate ? undefined : opts?.streams?.events?.maxLen;
    const ready = this.waitUntilReady().then(() =>
      eventCount === undefined ? undefined : this.queueLink.keepEvents(eventCount),
    );
    ready.catch((error) => !this.closing && this.emit('error', error));
  }

  override emit<Event extends keyof QueueListener>(
    event: Event,
    ...args: Parameters<QueueListener<Job<Data, Result, Name>>[Event]>
  ): boolean {
    return super.emit(event, ...args);
  }

  override on<Event extends keyof QueueListener>(
    event: Event,
    listener: QueueListener<Job<Data, Result, Name>>[Event],
  ): this {
    return super.on(event, listener);
  }

  override once<Event extends keyof QueueListener>(
    event: Event,
    listener: QueueListener<Job<Data, Result, Name>>[Event],
  ): this {
    return super.once(event, listener);
  }

  override off<Event extends keyof QueueListener>(
    event: Event,
    listener: QueueListener<Job<Data, Result, Name>>[Event],
  ): this {
    return super.off(event, listener);
  }

  /** The Conveyor queue. */
  get conveyor(): Core.Queue<Data, Result> {
    return this.queueLink.native as Core.Queue<Data, Result>;
  }

  get defaultJobOptions(): JobsOptions {
    return { ...this.jobsOpts };
  }

  get metaValues(): Record<string, string | number> {
    return {
      'opts.maxLenEvents': this.opts.streams?.events?.maxLen ?? DEFAULT_EVENT_COUNT,
      version: `bullmq:${VERSION}`,
    };
  }

  async getVersion(): Promise<string> {
    return (this.opts.skipMetasUpdate ? null : this.metaValues.version) as string;
  }

  add(name: Name, data: Data, opts?: JobsOptions): Promise<Job<Data, Result, Name>> {
    if (this.opts.telemetry === undefined) return this.addJob(name, data, opts);
    return this.trace(SpanKind.PRODUCER, 'add', `${this.name}.${name}`, async (span, traceContext) => {
      const job = await this.addJob(
        name,
        data,
        opts?.repeat ? opts : withTraceContext(opts ?? {}, traceContext),
      );
      span?.setAttributes(jobAttributes(job));
      measureAdds(this.opts, [job]);
      return job;
    });
  }

  protected async addJob(name: Name, data: Data, opts?: JobsOptions): Promise<Job<Data, Result, Name>> {
    if (opts?.repeat) {
      return this.#register(repeatableOf(name, data, this.#withDefaults(opts), this.opts.settings));
    }
    if (opts?.jobId === '0' || String(opts?.jobId).startsWith('0:'))
      throw new Error("JobId cannot be '0' or start with '0:'");
    const [job] = await Job.createBulk<Data, Result, Name>(this, [
      { name, data, opts: this.#withDefaults(opts) },
    ]);
    this.emit('waiting', job);
    return job;
  }

  addBulk(jobs: { name: Name; data: Data; opts?: BulkJobOptions }[]): Promise<Job<Data, Result, Name>[]> {
    return this.trace(SpanKind.PRODUCER, 'addBulk', this.name, async (span, traceContext) => {
      span?.setAttributes({
        [Attribute.BulkNames]: jobs.map(({ name }) => name),
        [Attribute.BulkCount]: jobs.length,
      });
      const merged = jobs.map(({ name, data, opts }) => ({
        name,
        data,
        opts: withTraceContext(this.#withDefaults(opts), traceContext),
      }));
      const added = await Job.createBulk<Data, Result, Name>(this, merged);
      measureAdds(this.opts, added);
      return added;
    });
  }

  async upsertJobScheduler(
    key: Name,
    repeat: Omit<RepeatOptions, 'key'>,
    template?: { name?: Name; data?: Data; opts?: JobSchedulerTemplateOptions },
  ): Promise<Job<Data, Result, Name>> {
    const name = template?.name ?? key;
    return this.trace(SpanKind.PRODUCER, 'add', `${this.name}.${name}`, async (span) => {
      const job = await this.#register({
        key,
        name,
        data: template?.data ?? {},
        opts: this.#withDefaults(template?.opts),
        repeat,
      });
      span?.setAttributes({ [Attribute.JobSchedulerId]: key, [Attribute.JobId]: job?.id });
      return job;
    });
  }

  async getJobScheduler(key: string): Promise<JobSchedulerJson<Data> | undefined> {
    return (await listSchedulers<Data>(this.queueLink)).find((scheduler) => scheduler.key === key);
  }

  async getJobSchedulers(start = 0, end = -1, asc = false): Promise<JobSchedulerJson<Data>[]> {
    return inRange(await listSchedulers<Data>(this.queueLink), start, end, asc);
  }

  getJobSchedulersCount(): Promise<number> {
    return this.getJobCountByTypes('repeat');
  }

  removeJobScheduler(key: string): Promise<boolean> {
    return unregister(this.queueLink, key);
  }

  async getRepeatableJobs(start?: number, end?: number, asc?: boolean): Promise<RepeatableJob[]> {
    return (await this.getJobSchedulers(start, end, asc)).map(asRepeatable);
  }

  removeRepeatable(name: Name, repeat: RepeatOptions, jobId?: string): Promise<boolean> {
    return this.removeJobScheduler(
      repeatableKey(name, { ...repeat, jobId: jobId ?? repeat.jobId }, this.opts.settings),
    );
  }

  removeRepeatableByKey(key: string): Promise<boolean> {
    return this.removeJobScheduler(key);
  }

  pause(): Promise<void> {
    return this.inInternalSpan('pause', {}, async () => {
      await this.queueLink.native.pause();
      await this.queueLink.announce('paused');
      this.emit('paused');
    });
  }

  resume(): Promise<void> {
    return this.inInternalSpan('resume', {}, async () => {
      // The event goes first, since a job may start as soon as the pause has ended.
      await this.queueLink.announce('resumed');
      if (await this.isPaused()) await this.queueLink.native.resume();
      this.emit('resumed');
    });
  }

  isPaused(): Promise<boolean> {
    return isPaused(this.queueLink);
  }

  async isMaxed(): Promise<boolean> {
    const [most, active] = await Promise.all([this.getGlobalConcurrency(), this.getActiveCount()]);
    return most !== null && active >= most;
  }

  setGlobalConcurrency(concurrency: number): Promise<number> {
    return this.#configure({ maxGlobalConcurrency: Number(concurrency) });
  }

  removeGlobalConcurrency(): Promise<number> {
    return this.#configure({ maxGlobalConcurrency: null });
  }

  setGlobalRateLimit(max: number, duration: number): Promise<number> {
    return this.#configure({ limiter: { max: Number(max), duration: durationOf(duration) } });
  }

  removeGlobalRateLimit(): Promise<number> {
    return this.#configure({ limiter: null });
  }

  /** No job of the queue starts for this long. */
  rateLimit(duration: number): Promise<void> {
    return this.inInternalSpan('rateLimit', { [Attribute.QueueRateLimit]: duration }, () =>
      this.queueLink.holdBack(duration),
    );
  }

  async removeRateLimitKey(): Promise<number> {
    if (!(await queuePause(this.queueLink))?.until) return 0;
    await this.queueLink.native.resume();
    return 1;
  }

  removeDeduplicationKey(id: string): Promise<number> {
    return this.inInternalSpan('removeDeduplicationKey', { [Attribute.DeduplicationKey]: id }, async () =>
      Number(await this.queueLink.native.releaseKey(id)),
    );
  }

  removeDebounceKey(id: string): Promise<number> {
    return this.removeDeduplicationKey(id);
  }

  /** Resolves with 1, or with 0 if the job or one of its descendants is active. */
  remove(jobId: string, { removeChildren = true }: { removeChildren?: boolean } = {}): Promise<number> {
    const attributes = {
      [Attribute.JobId]: jobId,
      [Attribute.JobOptions]: JSON.stringify({ removeChildren }),
    };
    return this.inInternalSpan('remove', attributes, async () => {
      const isRemoved = await removeById(this.queueLink, String(jobId), removeChildren);
      if (isRemoved) this.emit('removed', jobId);
      return Number(isRemoved);
    });
  }

  updateJobProgress(jobId: string, progress: JobProgress): Promise<void> {
    const attributes = { [Attribute.JobId]: jobId, [Attribute.JobProgress]: JSON.stringify(progress) };
    const owner = {
      queueLink: this.queueLink,
      opts: this.opts,
      emit: () => this.emit('progress', jobId, progress),
    };
    return this.inInternalSpan('updateJobProgress', attributes, () =>
      new Job(owner, '', undefined, {}, jobId).updateProgress(progress),
    );
  }

  addJobLog(jobId: string, line: string, keepLogs?: number): Promise<number> {
    return Job.addJobLog(this, jobId, line, keepLogs);
  }

  /** Removes the waiting jobs, and with `delayed` those too. */
  drain(delayed = false): Promise<void> {
    return this.inInternalSpan('drain', { [Attribute.QueueDrainDelay]: delayed }, async () => {
      if (delayed) await removeSelected(this.queueLink, { state: 'delayed' }, Infinity, Infinity);
      await removeSelected(this.queueLink, { state: 'waiting' }, Infinity, Infinity);
    });
  }

  /** Removes up to `limit` jobs, or with 0 any number, that are older than `grace`. Resolves with their ids. */
  clean(grace: number, limit: number, type: CleanedType = 'completed'): Promise<string[]> {
    const [until, listed] = [grace > 0 ? Date.now() - grace : Infinity, type === 'waiting' ? 'wait' : type];
    const attributes = {
      [Attribute.QueueGrace]: grace,
      [Attribute.JobType]: type,
      [Attribute.QueueCleanLimit]: limit || Infinity,
    };
    return this.inInternalSpan('clean', attributes, async (span) => {
      const selection = await selectionOf(this.queueLink, listed);
      const ids =
        selection === undefined
          ? []
          : await removeSelected(this.queueLink, selection, until, limit || Infinity);
      span?.setAttribute(Attribute.QueueCleanCount, ids.length);
      await this.queueLink.announce('cleaned', { count: String(ids.length) });
      this.emit('cleaned', ids, listed);
      return ids;
    });
  }

  obliterate({ force = false }: ObliterateOpts = {}): Promise<void> {
    return this.inInternalSpan('obliterate', {}, async () => {
      const { eventLog } = await this.queueLink.native.getSettings();
      await this.queueLink.native.obliterate({ force }).catch((error) => {
        throw hasCode(error, 'conflict')
          ? new Error('Cannot obliterate queue with active jobs', { cause: error })
          : error;
      });
      this.queueLink.numbers.forget();
      // A listener in another process must not miss what happens before it has noticed that its log is gone.
      if (eventLog) await this.queueLink.keepEvents(eventLog.count);
    });
  }

  /** Retries the jobs that had ended by `timestamp`. */
  retryJobs(opts: { count?: number; state?: FinishedStatus; timestamp?: number } = {}): Promise<void> {
    const { state = 'failed', timestamp } = opts;
    return this.trace(SpanKind.PRODUCER, 'retryJobs', this.name, async (span) => {
      span?.setAttribute(Attribute.QueueOptions, JSON.stringify(opts));
      await this.queueLink.native.retryJobs(
        timestamp ? { state, until: new Date(timestamp + 1) } : { state },
      );
    });
  }

  async promoteJobs(opts: { count?: number } = {}): Promise<void> {
    await this.inInternalSpan('promoteJobs', { [Attribute.QueueOptions]: JSON.stringify(opts) }, () =>
      this.queueLink.native.promoteJobs(),
    );
  }

  /** The event log trims itself, so there is nothing to do. */
  async trimEvents(_maxLength: number): Promise<number> {
    return 0;
  }

  /** Conveyor has no such key. */
  async removeDeprecatedPriorityKey(): Promise<number> {
    return 0;
  }

  /** A job is always in some state, so there are no orphans. */
  async removeOrphanedJobs(_count?: number, _limit?: number): Promise<number> {
    return 0;
  }

  override close(): Promise<void> {
    return this.inInternalSpan('close', {}, () => super.close());
  }

  #withDefaults(opts: JobsOptions | undefined): JobsOptions {
    return opts === undefined ? this.jobsOpts : { ...this.jobsOpts, ...opts };
  }

  async #register(scheduler: Scheduler): Promise<Job<Data, Result, Name>> {
    checkRepeat(scheduler.repeat);
    // A program registers its schedulers once, as it starts, and its store may not be up yet.
    await Promise.all([this.waitUntilReady(), this.queueLink.listenerStarting]);
    const run = await register(this.queueLink, scheduler, this.opts.settings?.repeatStrategy);
    // BullMQ too resolves with nothing for a schedule that has no run left, whatever its types say.
    return (run && Job.of(this, run)) as Job<Data, Result, Name>;
  }

  /** Resolves with the number of settings that were changed. */
  async #configure(settings: Core.QueueSettings): Promise<number> {
    await this.queueLink.native.configure(settings);
    return Object.keys(settings).length;
  }
}
