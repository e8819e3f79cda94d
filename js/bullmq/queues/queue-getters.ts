import type * as Core from '@conveyor/core';
import { MetricNames, TelemetryAttributes } from '../enums.js';
import { Children } from '../jobs/children.js';
import { Job } from '../jobs/job.js';
import { stateOf, workerNameOf } from '../jobs/job-fields.js';
import { outOfReach } from '../out-of-reach.js';
import { DEFAULT_EVENT_COUNT } from '../store/queue-link.js';
import { keyOf } from '../store/queue-names.js';
import type { FinishedStatus, JobJson, JobState, JobType, Metrics, QueueMeta } from '../types/job-data.js';
import type { RateLimiterOptions } from '../types/options.js';
import { VERSION } from '../version.js';
import { countOf, countSelected, expandTypes, inRange, jobsOf } from './listing.js';
import { metricsOf, prometheusText } from './metrics.js';
import { isPaused, queuePause } from './pauses.js';
import { QueueBase } from './queue-base.js';

/** Redis's answer for a key that does not exist, which `getRateLimitTtl` passes on. */
const NOT_LIMITED = -2;

/** The methods of a queue that change nothing. Ranges include their end, and negative indexes count from the end. */
export class QueueGetters<
  QueueJob extends Job = Job,
  Backend = unknown,
  Connection = unknown,
> extends QueueBase<Backend, Connection> {
  getJob(jobId: string): Promise<QueueJob | undefined> {
    return Job.fromId(this, jobId) as Promise<QueueJob | undefined>;
  }

  async getJobState(jobId: string): Promise<JobState | 'unknown'> {
    return stateOf(await this.queueLink.native.getJob(String(jobId)));
  }

  async getJobLogs(
    jobId: string,
    start = 0,
    end = -1,
    asc = true,
  ): Promise<{ logs: string[]; count: number }> {
    const logs = (await this.queueLink.native.getJob(String(jobId)))?.logs ?? [];
    return { logs: inRange(logs, start, end, asc), count: logs.length };
  }

  /** The range applies to each type by itself. */
  async getJobs(types?: JobType[] | JobType, start = 0, end = -1, asc = false): Promise<QueueJob[]> {
    const lists = await Promise.all(
      expandTypes(types).map((type) => jobsOf(this.queueLink, type, start, end, asc)),
    );
    const byId = new Map(lists.flat().map((job) => [job.id, job]));
    return Array.from(byId.values(), (job) => Job.of(this, job) as QueueJob);
  }

  async getRanges(types: JobType[], start = 0, end = 1, asc = false): Promise<string[]> {
    return (await this.getJobs(types, start, end, asc)).map((job) => job.id as string);
  }

  getWaiting(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('waiting', start, end, true);
  }

  getWaitingChildren(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('waiting-children', start, end, true);
  }

  getPrioritized(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('prioritized', start, end, true);
  }

  getDelayed(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('delayed', start, end, true);
  }

  getActive(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('active', start, end, true);
  }

  getCompleted(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('completed', start, end, false);
  }

  getFailed(start?: number, end?: number): Promise<QueueJob[]> {
    return this.getJobs('failed', start, end, false);
  }

  async getJobCounts(...types: JobType[]): Promise<Record<string, number>> {
    const meant = expandTypes(types);
    const counts = await Promise.all(meant.map((type) => countOf(this.queueLink, type)));
    return Object.fromEntries(meant.map((type, nth) => [type, counts[nth]]));
  }

  async getJobCountByTypes(...types: JobType[]): Promise<number> {
    return Object.values(await this.getJobCounts(...types)).reduce((sum, count) => sum + count, 0);
  }

  /** The number of jobs that have yet to start. */
  count(): Promise<number> {
    return this.getJobCountByTypes('waiting', 'delayed', 'prioritized', 'waiting-children');
  }

  getWaitingCount(): Promise<number> {
    return this.getJobCountByTypes('waiting');
  }

  getWaitingChildrenCount(): Promise<number> {
    return this.getJobCountByTypes('waiting-children');
  }

  getPrioritizedCount(): Promise<number> {
    return this.getJobCountByTypes('prioritized');
  }

  /** With `dueBy`, only the jobs that are due by that time. */
  async getDelayedCount(dueBy?: number): Promise<number> {
    if (dueBy === undefined) return this.getJobCountByTypes('delayed');
    const jobs = await jobsOf(this.queueLink, 'delayed', 0, -1, true);
    return jobs.filter(({ delayUntil }) => (delayUntil?.getTime() ?? 0) <= dueBy).length;
  }

  getActiveCount(): Promise<number> {
    return this.getJobCountByTypes('active');
  }

  getCompletedCount(): Promise<number> {
    return this.getJobCountByTypes('completed');
  }

  getFailedCount(): Promise<number> {
    return this.getJobCountByTypes('failed');
  }

  async getCountsPerPriority(priorities: number[]): Promise<Record<string, number>> {
    const count = async (priority: number) => [
      priority,
      await countSelected(this.queueLink, { minPriority: priority, maxPriority: priority }),
    ];
    return Object.fromEntries(await Promise.all(priorities.map(count)));
  }

  async recordJobCountsMetric(...types: JobType[]): Promise<Record<string, number>> {
    const counts = await this.getJobCounts(...types);
    const gauge = this.opts.telemetry?.meter?.createGauge?.(MetricNames.QueueJobsCount, {
      description: 'Jobs by state',
      unit: '{jobs}',
    });
    for (const [state, count] of Object.entries(counts))
      gauge?.record(count, {
        [TelemetryAttributes.QueueName]: this.name,
        [TelemetryAttributes.QueueJobsState]: state,
      });
    return counts;
  }

  async getDependencies(
    parentId: string,
    type: 'processed' | 'pending',
    start: number,
    end: number,
  ): Promise<{ items: { id: string; v?: any; err?: string }[]; jobs: JobJson[]; total: number }> {
    const children = await Children.read(await this.queueLink.native.getJob(parentId));
    const all = children.of[type === 'processed' ? type : 'unprocessed'];
    const page = inRange(all, start, end, true);
    const toJson = (child: Core.Job) =>
      Job.of(
        { emit: () => false, opts: {}, queueLink: this.queueLink.sibling(child.queueName) },
        child,
      ).asJSON();
    const items = page.map((child) => ({
      id: keyOf(child),
      ...(type === 'processed' && { v: child.returnvalue }),
    }));
    return { items, jobs: page.map(toJson), total: all.length };
  }

  getDeduplicationJobId(id: string): Promise<string | null> {
    return this.queueLink.native.getKeyHolder(id);
  }

  getDebounceJobId(id: string): Promise<string | null> {
    return this.getDeduplicationJobId(id);
  }

  async getGlobalConcurrency(): Promise<number | null> {
    return (await this.queueLink.native.getSettings()).maxGlobalConcurrency ?? null;
  }

  async getGlobalRateLimit(): Promise<RateLimiterOptions | null> {
    const { limiter } = await this.queueLink.native.getSettings();
    return limiter ? { max: limiter.max, duration: Number(limiter.duration) } : null;
  }

  /** How long until the next job may start. It is 0 if fewer than `maxJobs` count against the limit, and -2 if none do. */
  async getRateLimitTtl(maxJobs?: number): Promise<number> {
    const [pause, { starts, freesInMs }, limit] = await Promise.all([
      queuePause(this.queueLink),
      this.queueLink.native.getLimiterUse(),
      this.getGlobalRateLimit(),
    ]);
    if (pause?.until) return Math.max(pause.until.getTime() - Date.now(), 0);
    const most = maxJobs || limit?.max;
    if (most !== undefined && starts < most) return 0;
    // A start counts for up to a millisecond more than the limit's duration.
    return starts === 0 ? NOT_LIMITED : Math.max(freesInMs - 1, 0);
  }

  async getMeta(): Promise<QueueMeta> {
    const [{ maxGlobalConcurrency, eventLog }, limit, paused] = await Promise.all([
      this.queueLink.native.getSettings(),
      this.getGlobalRateLimit(),
      isPaused(this.queueLink),
    ]);
    const meta = {
      version: `bullmq:${VERSION}`,
      maxLenEvents: eventLog?.count ?? DEFAULT_EVENT_COUNT,
      paused,
      ...limit,
    };
    return maxGlobalConcurrency ? { ...meta, concurrency: maxGlobalConcurrency } : meta;
  }

  async getWorkers(): Promise<Record<string, string>[]> {
    const workers = (await this.conveyorStore.listWorkers()).filter(
      ({ queueName }) => queueName === this.queueLink.nativeName,
    );
    const base = `${this.queueLink.prefix}:${Buffer.from(this.name).toString('base64')}`;
    return workers.map(({ id, host, pid, startedAt, seenAt }) => {
      const [name, secondsSince] = [
        workerNameOf(id),
        (time: Date) => String(Math.round((Date.now() - time.getTime()) / 1000)),
      ];
      const rawname = name === undefined ? base : `${base}:w:${name}`;
      return {
        id,
        addr: `${host}:${pid}`,
        name: this.name,
        rawname,
        age: secondsSince(startedAt),
        idle: secondsSince(seenAt),
      };
    });
  }

  async getWorkersCount(): Promise<number> {
    return (await this.getWorkers()).length;
  }

  async getQueueEvents(): Promise<Record<string, string>[]> {
    throw outOfReach('getQueueEvents', 'A listener has no Redis connection of its own that could be listed');
  }

  getMetrics(type: FinishedStatus, start = 0, end = -1): Promise<Metrics> {
    return metricsOf(this.queueLink, type, start, end);
  }

  async exportPrometheusMetrics(labels: Record<string, string> = {}): Promise<string> {
    const [counts, completed, failed] = await Promise.all([
      this.getJobCounts(),
      this.getMetrics('completed'),
      this.getMetrics('failed'),
    ]);
    return prometheusText(
      this.name,
      counts,
      { completed: completed.meta.count, failed: failed.meta.count },
      labels,
    );
  }
}
