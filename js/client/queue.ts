import type * as Core from '../index.js';
import { invalid } from '../model/checks.js';
import { ignoring } from '../model/errors.js';
import { encodeOptions } from '../model/json.js';
import { add } from './adding.js';
import { Job, type SentJob, type SentJobs, toJobs } from './job.js';
import { JobObservable } from './observable.js';
import type { Resource } from './resource.js';
import type { Call } from './transport.js';
import { checkFilter, dated, toJobData, unlessJobIsMissing } from './values.js';

type Paged<Fields> = Fields & { nextCursor: string | null };
type Lists = Record<string, object[]>;

export class Queue<T = unknown, R = unknown> {
  readonly name: string;
  readonly #queue: Resource;
  readonly #defaults: Core.JobOptions;

  constructor(queue: Resource, name: string, defaults: Core.JobOptions = {}) {
    this.name = name;
    this.#queue = queue;
    this.#defaults = defaults;
  }

  async add(name: string, data: T, opts?: Core.JobOptions): Promise<Job<T, R>> {
    const call: Call = {};
    const job = await add<SentJob>(this.#queue, 'jobs', { name, data, opts }, call, this.#defaults);
    return new Job(this.#queue, job, call.status === 200);
  }

  async addBulk(jobs: readonly Core.BulkJob<T>[], query?: object): Promise<Job<T, R>[]> {
    return toJobs(this.#queue, await add(this.#queue, 'bulk/add', { jobs }, { query }, this.#defaults));
  }

  async now(name: string, data: T, opts?: Core.JobOptions): Promise<Job<T, R>> {
    const { delay } = { ...this.#defaults, ...(this.#queue.definitions?.options(name, opts) ?? opts) };
    return this.add(name, data, delay === undefined ? opts : { ...opts, delay: 0 });
  }

  async schedule(
    when: Core.Duration | Date,
    name: string,
    data: T,
    opts?: Core.JobOptions,
  ): Promise<Job<T, R>> {
    const delay =
      when instanceof Date
        ? `${Math.max(+when - Date.now(), 0)}ms`
        : typeof when === 'string'
          ? when.replace(/^\s*in\s+/i, '')
          : (when ?? NaN);
    return this.add(name, data, { ...opts, delay });
  }

  every(every: Core.Duration, name: string, data: T, opts?: Core.JobOptions): Promise<Job<T, R>> {
    return this.add(name, data, { ...opts, repeat: { ...opts?.repeat, every } });
  }

  cron(cron: string, name: string, data: T, opts?: Core.JobOptions): Promise<Job<T, R>> {
    return this.add(name, data, { ...opts, repeat: { ...opts?.repeat, cron } });
  }

  async getSchedules(): Promise<Core.Schedule<T>[]> {
    return (await this.#queue.get<Lists>('schedules')).schedules.map(toJobData<Core.Schedule<T>>);
  }

  async runSchedule(key: string): Promise<Job<T, R> | null> {
    const job = await this.#queue.at('schedules', key).post<SentJob>('run').catch(ignoring('not_found'));
    return job ? new Job(this.#queue, job) : null;
  }

  removeSchedule(key: string): Promise<boolean> {
    return this.#changeSchedule('DELETE', key, '');
  }

  pauseSchedule(key: string): Promise<boolean> {
    return this.#changeSchedule('POST', key, 'pause');
  }

  resumeSchedule(key: string): Promise<boolean> {
    return this.#changeSchedule('POST', key, 'resume');
  }

  async releaseKey(key: string): Promise<boolean> {
    return (await this.#queue.at('keys', key).call<{ released: boolean }>('DELETE', '')).released;
  }

  async *readEvents({ after, signal }: Core.ReadEventsOptions = {}): AsyncIterableIterator<Core.LoggedEvent> {
    try {
      for await (const { event, data } of this.#queue.events('events', { query: { after }, signal }))
        if (!event) yield JSON.parse(data);
    } catch (error) {
      if (!signal?.aborted) ignoring('closed')(error);
    }
  }

  observe(id: string): JobObservable<T, R> {
    return new JobObservable(this.#queue.job(this.name, id));
  }

  async getJob(id: string): Promise<Job<T, R> | null> {
    const job = await this.#queue.at('jobs', id).get<SentJob>('').catch(unlessJobIsMissing);
    return job ? new Job(this.#queue, job) : null;
  }

  async getJobs(state: Core.JobState, start = 0, end = 100): Promise<Job<T, R>[]> {
    return toJobs(this.#queue, await this.#queue.get('jobs', { state, start, end }));
  }

  async findJobs(options?: Core.FindOptions): Promise<{ jobs: Job<T, R>[]; cursor: string | null }> {
    const page = await this.#queue.get<Paged<SentJobs>>('search', options);
    return { jobs: toJobs(this.#queue, page), cursor: page.nextCursor };
  }

  async countJobs(options?: object): Promise<{ count: number; cursor: string | null }> {
    const { count, nextCursor } = await this.#queue.get<Paged<{ count: number }>>('count', options);
    return { count, cursor: nextCursor };
  }

  async getGroups(options?: Core.PageOptions): Promise<{ groups: Core.GroupInfo[]; cursor: string | null }> {
    const { groups, nextCursor } = await this.#queue.get<Paged<{ groups: object[] }>>('groups', options);
    return { groups: groups.map(dated<Core.GroupInfo>), cursor: nextCursor };
  }

  getInfo(): Promise<Core.QueueInfo> {
    return this.#queue.get('');
  }

  getOverview(): Promise<Core.QueueOverview> {
    return this.#queue.get('overview');
  }

  getPauses(): Promise<Core.PauseInfo[]> {
    return this.#list('pauses');
  }

  getHistory(options: Core.HistoryOptions): Promise<Core.HistoryStep[]> {
    return this.#list('history', options, 'steps');
  }

  getFailures(options?: object): Promise<Core.FailureCount[]> {
    return this.#list('failures', options);
  }

  async getOldestWaitingAge(): Promise<number> {
    return (await this.#queue.get<{ ms: number }>('oldest-waiting-age')).ms;
  }

  async count(state: Core.JobStatus): Promise<number> {
    return (await this.#queue.at('counts', state).get<{ count: number }>('')).count;
  }

  getJobCounts(): Promise<Core.JobCounts> {
    return this.#queue.get('counts');
  }

  async pause(...given: [options?: Core.PauseOptions]): Promise<void> {
    await this.#queue.post('pause', checkFilter(given), '', true);
  }

  async resume(...given: [options?: Core.PauseScope]): Promise<void> {
    await this.#queue.post('resume', checkFilter(given), '', true);
  }

  async isPaused(options?: Core.PauseScope): Promise<boolean> {
    return (await this.#queue.get<{ paused: boolean }>('paused', options)).paused;
  }

  configure(settings: Core.QueueSettings): Promise<Core.QueueSettings> {
    return configure(this.#queue, settings);
  }

  getSettings(): Promise<Core.QueueSettings> {
    return this.#queue.get('settings');
  }

  configureGroup(id: string, settings: Core.GroupSettings | null): Promise<Core.GroupSettings> {
    return configure(this.#queue.at('groups', id), settings);
  }

  getGroupSettings(id: string): Promise<Core.GroupSettings> {
    return this.#queue.at('groups', id).get('settings');
  }

  async drain(...further: []): Promise<void> {
    await this.#changeAll('drain', further);
  }

  clean(state: Core.JobState, olderThan: Core.Duration, ...further: []): Promise<number> {
    return this.#changeAll('clean', further, { state, olderThan });
  }

  promoteJobs(...further: []): Promise<number> {
    return this.#changeAll('bulk/promote', further);
  }

  async retryJobs(...given: [options?: Core.BulkFilter]): Promise<number> {
    return this.#changeAll('bulk/retry', [], checkFilter(given));
  }

  async cancelJobs(...given: [filter?: Core.BulkFilter]): Promise<number> {
    return this.#changeAll('bulk/cancel', [], checkFilter(given));
  }

  async removeJobs(...given: [filter?: Core.BulkFilter]): Promise<number> {
    return this.#changeAll('bulk/remove', [], checkFilter(given));
  }

  async obliterate(options?: { force?: boolean }): Promise<void> {
    await this.#queue.post('obliterate', options);
  }

  async #list<V>(route: string, query?: object, field = route): Promise<V[]> {
    return (await this.#queue.get<Lists>(route, query))[field].map(dated<V>);
  }

  /** Ignoring further arguments, such as a filter, would change more jobs than the caller meant. */
  async #changeAll(route: string, further: unknown[], query?: object): Promise<number> {
    if (further.length > 0) throw invalid('arguments', 'there are too many');
    return (await this.#queue.post<{ count: number }>(route, query)).count;
  }

  async #changeSchedule(method: string, key: string, route: string): Promise<boolean> {
    return (
      (await this.#queue.at('schedules', key).call(method, route).catch(ignoring('not_found'))) !== undefined
    );
  }
}

async function configure<V>(of: Resource, settings: V | null): Promise<V> {
  return of.call('PATCH', 'settings', { body: encodeOptions(settings as object), isRepeatable: true });
}
