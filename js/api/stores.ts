import { shareNodeRoots } from '../bridge/addon.js';
import { checkObject, checkText, wrongType } from '../bridge/argument-checks.js';
import { Connection, type ConnectionSettings } from '../bridge/connection.js';
import { checkTimeout } from '../bridge/encode.js';
import { chooseLogger, consoleLogger } from '../bridge/logging.js';
import { request } from '../bridge/operations.js';
import type { AuditEntry, AuditLogOptions } from '../model/audit-log.js';
import { ignoring } from '../model/errors.js';
import type { JobData, JobState } from '../model/job-data.js';
import { toJobData } from '../model/job-row.js';
import type { JobFilter, PageOptions } from '../model/job-search.js';
import type { WatchOptions } from '../model/lifecycle-events.js';
import { toRow, toWorkerInfo } from '../model/replies.js';
import type { StoreSettings } from '../model/settings.js';
import type { QueueInfo, QueueOverview, WorkerInfo } from '../model/telemetry.js';
import type { Duration } from '../model/time.js';
import { MiddlewareChain } from '../runtime/middleware-chain.js';
import { EventWatch } from './event-watch.js';
import { checkFilterArgument, encodeFilter, FILTER_KEYS } from './filter-arguments.js';
import type { Job } from './job.js';
import { withPlainConnection } from './plain-connection.js';
import type {
  MemoryStoreOptions,
  PgStoreOptions,
  RedisStoreOptions,
  SqliteStoreOptions,
  StoreOptions,
} from './store-options.js';
import { registerStore } from './store-registry.js';
import { TestClock } from './test-clock.js';

/** Where jobs are kept. It connects by itself on first use, and while idle does not keep Node alive. */
export abstract class Store implements AsyncDisposable {
  readonly #connection: Connection;

  /** @internal */
  protected constructor(
    kind: string,
    options: StoreOptions,
    { clock, password }: Partial<ConnectionSettings> = {},
  ) {
    const { logger, middleware, ...rest } = checkObject('store options', options);
    if (kind === 'postgres' || kind === 'redis' || rest.events?.webhook) shareNodeRoots();
    const settings = { logger: chooseLogger(logger, consoleLogger), clock, password };
    const chain = MiddlewareChain.empty<Job>().around(middleware);
    this.#connection = new Connection(kind, rest, settings);
    registerStore(this, { connection: this.#connection, middleware: chain });
  }

  /** Connects and migrates. It may be called twice, and again after `disconnect`. */
  connect(): Promise<void> {
    return this.#connection.connect();
  }

  /** Closes the store's workers, giving their jobs `timeout` to finish, and then the store. */
  async disconnect(options: { timeout?: Duration } = {}): Promise<void> {
    const { timeout } = checkObject('disconnect options', options, ['timeout']);
    await this.#connection.disconnect(checkTimeout('timeout', timeout));
  }

  async getJob<T = unknown, R = unknown>(queue: string, id: string): Promise<JobData<T, R> | null> {
    const ref = { queue: checkText('queue name', queue), id: checkText('job id', id) };
    const job = await request(this.#connection, 'GetJob', { job: ref }).catch(ignoring('job_not_found'));
    return job ? toJobData(toRow(job)) : null;
  }

  /** Finds the jobs of all queues that have this id, or else those whose id starts or ends with it. They come without data, results, logs and attempts. */
  async locateJobs(
    id: string,
    options: Pick<PageOptions, 'cursor'> = {},
  ): Promise<{ jobs: JobData[]; cursor: string | null }> {
    const { cursor } = checkObject('locateJobs options', options, ['cursor']);
    const { jobs, nextCursor } = await request(this.#connection, 'LocateJobs', {
      id: checkText('job id', id),
      cursor,
    });
    return { jobs: jobs.map((job) => toJobData(toRow(job))), cursor: nextCursor };
  }

  /** `end` is exclusive. Finished jobs come newest first, others oldest first. */
  async listJobs<T = unknown, R = unknown>(
    queue: string,
    state: JobState,
    start = 0,
    end = 100,
  ): Promise<JobData<T, R>[]> {
    checkText('queue name', queue);
    const { jobs } = await request(this.#connection, 'ListJobs', {
      queue,
      state: checkText('state', state) as JobState,
      start,
      end,
    });
    return jobs.map((job) => toJobData(toRow(job)));
  }

  async countJobs(queue: string, state: JobState): Promise<number> {
    return (await request(this.#connection, 'CountInState', { queue: checkText('queue name', queue), state }))
      .count;
  }

  /** The queues that have a job, a schedule or a pause, or have had a worker. */
  async listQueues(): Promise<string[]> {
    return (await request(this.#connection, 'ListQueueNames', {})).names;
  }

  /** The same queues as `listQueues`, with their counts and pauses. */
  async getQueues(): Promise<QueueInfo[]> {
    return (await request(this.#connection, 'ListQueues', {})).queues;
  }

  /** Like `getQueues`, with the signs of trouble that the dashboard shows. `now` is by the store's clock. */
  async getOverview(): Promise<{ now: Date; queues: QueueOverview[] }> {
    const { now, queues } = await request(this.#connection, 'ListOverviews', {});
    return { now: new Date(now), queues };
  }

  /** Lists the live workers of all processes. A worker that has died leaves the list within its `lockDuration`. */
  async listWorkers(): Promise<WorkerInfo[]> {
    return (await request(this.#connection, 'ListWorkers', {})).workers.map(toWorkerInfo);
  }

  /** The changes that came through the HTTP API, the dashboard or the CLI, newest first. Go on until `cursor` is `null`. */
  async getAuditLog(
    options: AuditLogOptions = {},
  ): Promise<{ entries: AuditEntry[]; cursor: string | null }> {
    const page = await request(this.#connection, 'GetAuditLog', checkObject('audit log options', options));
    const entries = page.entries.map((entry) => ({ ...entry, at: new Date(entry.at) }) as AuditEntry);
    return { entries, cursor: page.nextCursor ?? null };
  }

  /**
   * Cancels and deletes the jobs of all queues that match, with their descendants and every copy that the store has of
   * their content. It runs no undo and adds no outcome job. It resolves with the number of jobs.
   */
  async erase(filter: JobFilter): Promise<number> {
    const checked = encodeFilter(checkFilterArgument('erase filter', [filter], FILTER_KEYS));
    return (await request(this.#connection, 'EraseJobs', { filter: checked })).count;
  }

  /** Like `queue.configure`, but sets the default retention for queues that have none of their own. */
  async configure(settings: StoreSettings): Promise<StoreSettings> {
    return request(this.#connection, 'ConfigureStore', { settings: checkObject('settings', settings) });
  }

  getSettings(): Promise<StoreSettings> {
    return request(this.#connection, 'GetStoreSettings', {});
  }

  /** The lifecycle events of all nodes, from this call on. It throws `UnavailableError` while events are off. */
  watchEvents(options: WatchOptions = {}): EventWatch {
    return new EventWatch(this.#connection, options);
  }

  /** This process's metrics and the store's current gauges, in Prometheus' text format. During an outage it leaves the gauges out. */
  async collectMetrics(): Promise<string> {
    return this.#connection.isClosed ? this.metrics() : this.#connection.callNow('CollectMetrics', {});
  }

  /**
   * Like `collectMetrics`, but synchronous. It cannot wait for a durable store, so there the gauges have the values
   * that the previous call read.
   */
  metrics(): string {
    return this.#connection.nativeEvenIfClosed.metrics();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.disconnect();
  }
}

/** Jobs in this process's memory. They are lost when it ends. */
export class MemoryStore extends Store {
  constructor(options: MemoryStoreOptions = {}) {
    const { clock, ...rest } = checkObject('store options', options);
    if (clock !== undefined && !(clock instanceof TestClock)) throw wrongType('clock', 'a TestClock', clock);
    super('memory', rest, { clock });
  }
}

/** Jobs in one file, which any processes on the host may share. */
export class SqliteStore extends Store {
  constructor(options: SqliteStoreOptions) {
    super('sqlite', options);
  }
}

/** Jobs in PostgreSQL 13 or later, for any number of hosts. */
export class PgStore extends Store {
  constructor(options: PgStoreOptions) {
    super('postgres', ...withPlainConnection(checkObject('store options', options)));
  }
}

/** Jobs in Redis 7 or later, or in Valkey, for any number of hosts. */
export class RedisStore extends Store {
  constructor(options: RedisStoreOptions) {
    super('redis', ...withPlainConnection(checkObject('store options', options)));
  }
}
