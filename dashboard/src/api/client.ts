import { elements, members, objectOf } from '../lib/json';
import { ApiError, Http, type StreamCall, type TimedCall } from './http';
import type {
  ChildJobs,
  EventFilter,
  GroupPage,
  HistoryRange,
  Info,
  Job,
  JobFilter,
  JobGraph,
  JobPage,
  JobRef,
  PauseScope,
  QueueOverview,
  ReplyOf,
  Settings,
  State,
  Status,
  Step,
  WholeJob,
} from './types';

export { ApiError, Unanswered } from './http';

/** The info request does not touch the store, so a server that takes longer than this is frozen or unreachable. */
const INFO_TIMEOUT_MS = 5000;
/** A bulk change of a million jobs can take very long, and abandoning the request would not undo it. */
const BULK_TIMEOUT_MS = 3_600_000;
/** The stream of a job that has taken a removed job's id may stay silent. */
const OUTCOME_TIMEOUT_MS = 10_000;

/** The change is made only if the job is in this state, or in one of these. */
type IfState = Status | Status[];
type Slice = { limit: number; cursor?: string };

const inQueue = (queue: string, ...rest: string[]) => ['queues', queue, ...rest];
const inJob = ({ queueName, id }: JobRef, ...rest: string[]) => inQueue(queueName, 'jobs', id, ...rest);
const once = (key: string) => ({ 'idempotency-key': key });
const settingsOf = (queue: string | null) => (queue === null ? ['settings'] : inQueue(queue, 'settings'));

function wholeJobOf(text: string): WholeJob {
  const fields = members(text);
  const raw = (name: string) => fields.get(name) ?? 'null';
  return {
    ...JSON.parse(text),
    raw: {
      data: raw('data'),
      returnvalue: raw('returnvalue'),
      progressDetails: raw('progressDetails'),
      opts: raw('opts'),
    },
  };
}

/**
 * The routes of the Admin API. Payloads are passed as JSON text and never parsed, so that they stay exactly as stored.
 */
export class Api {
  private readonly http: Http;

  constructor(
    readonly token: string | null,
    onUnauthenticated?: () => void,
  ) {
    this.http = new Http(token, onUnauthenticated);
  }

  info(signal?: AbortSignal): Promise<Info> {
    return this.http.json('GET', ['info'], { signal, timeoutMs: INFO_TIMEOUT_MS });
  }

  queues(signal: AbortSignal): Promise<ReplyOf<'ListQueues'>> {
    return this.read(['queues'], signal);
  }

  queueNames(signal?: AbortSignal): Promise<ReplyOf<'ListQueueNames'>> {
    return this.read(['queue-names'], signal);
  }

  /** With `quick`, the counts of a very large queue may stop at 10,000. */
  overview(signal?: AbortSignal, quick = false): Promise<ReplyOf<'ListOverviews'>> {
    return this.read(['overview'], signal, quick ? { quick } : {});
  }

  queueOverview(queue: string, signal?: AbortSignal, quick = false): Promise<QueueOverview> {
    return this.read(inQueue(queue, 'overview'), signal, quick ? { quick } : {});
  }

  workers(signal: AbortSignal): Promise<ReplyOf<'ListWorkers'>> {
    return this.read(['workers'], signal);
  }

  audit(slice: Slice, signal: AbortSignal): Promise<ReplyOf<'GetAuditLog'>> {
    return this.read(['audit'], signal, slice);
  }

  history(queue: string, range: HistoryRange, signal: AbortSignal): Promise<ReplyOf<'GetHistory'>> {
    return this.read(inQueue(queue, 'history'), signal, range);
  }

  failures(queue: string, since: string, signal: AbortSignal): Promise<ReplyOf<'ListFailures'>> {
    return this.read(inQueue(queue, 'failures'), signal, { since });
  }

  groups(queue: string, slice: Slice, signal: AbortSignal): Promise<GroupPage> {
    return this.read(inQueue(queue, 'groups'), signal, slice);
  }

  groupSettings(queue: string, group: string): Promise<Settings> {
    return this.read(inQueue(queue, 'groups', group, 'settings'));
  }

  /** A `change` of `null` clears all of the group's own settings. */
  configureGroup(queue: string, group: string, change: Settings | null): Promise<Settings> {
    return this.http.json('PATCH', inQueue(queue, 'groups', group, 'settings'), {
      body: JSON.stringify(change),
    });
  }

  pauses(queue: string, signal?: AbortSignal): Promise<ReplyOf<'ListPauses'>> {
    return this.read(inQueue(queue, 'pauses'), signal);
  }

  async changeQueue(queue: string, change: 'pause' | 'resume', scope: PauseScope = {}): Promise<void> {
    await this.http.text('POST', inQueue(queue, change), { query: scope });
  }

  /** Reads a queue's settings, or the store's if `queue` is `null`. */
  settings(queue: string | null, signal?: AbortSignal): Promise<Settings> {
    return this.read(settingsOf(queue), signal);
  }

  configure(queue: string | null, change: Settings): Promise<Settings> {
    return this.http.json('PATCH', settingsOf(queue), { body: JSON.stringify(change) });
  }

  schedules(queue: string, signal: AbortSignal): Promise<ReplyOf<'ListSchedules'>> {
    return this.read(inQueue(queue, 'schedules'), signal);
  }

  runSchedule(queue: string, key: string, requestKey: string): Promise<Job> {
    return this.http.json('POST', inQueue(queue, 'schedules', key, 'run'), { headers: once(requestKey) });
  }

  async changeSchedule(queue: string, key: string, change: 'pause' | 'resume'): Promise<void> {
    await this.http.text('POST', inQueue(queue, 'schedules', key, change));
  }

  async removeSchedule(queue: string, key: string): Promise<void> {
    await this.http.text('DELETE', inQueue(queue, 'schedules', key));
  }

  jobs(queue: string, slice: Slice & { state: State }, signal: AbortSignal): Promise<JobPage> {
    return this.read(inQueue(queue, 'jobs'), signal, { ...slice, payloads: false });
  }

  /**
   * Fetches one step of a search, without payloads. The server limits the work of each step, and returns a cursor for
   * the next.
   */
  search(queue: string, filter: JobFilter, slice: Slice, signal?: AbortSignal): Promise<JobPage> {
    return this.read(inQueue(queue, 'search'), signal, { ...filter, ...slice, payloads: false });
  }

  /** Fetches one step of a count. As with a search, the caller continues from the cursor. */
  count(
    queue: string,
    filter: JobFilter,
    cursor?: string,
    signal?: AbortSignal,
  ): Promise<ReplyOf<'CountJobs'>> {
    return this.read(inQueue(queue, 'count'), signal, { ...filter, cursor });
  }

  /** Fetches one step of a search through all queues for a job id, or for an id that starts or ends so. */
  locate(id: string, cursor: string | undefined, signal: AbortSignal): Promise<JobPage> {
    return this.read(['jobs'], signal, { id, cursor });
  }

  changeJobs(
    queue: string,
    change: 'retry' | 'cancel' | 'remove',
    filter: JobFilter,
    limit?: number,
  ): Promise<ReplyOf<'RetryJobs' | 'CancelJobs' | 'RemoveJobs'>> {
    const query = { ...filter, limit };
    return this.http.json('POST', inQueue(queue, 'bulk', change), { query, timeoutMs: BULK_TIMEOUT_MS });
  }

  /** `created` is false if a job with that id or deduplication key was there already. */
  async addJob(
    queue: string,
    job: { name: string; data: string; opts: string },
    key: string,
  ): Promise<{ job: Job; created: boolean }> {
    const call: TimedCall = {
      body: objectOf(Object.entries({ ...job, name: JSON.stringify(job.name) })),
      headers: once(key),
    };
    return { job: await this.http.json('POST', inQueue(queue, 'jobs'), call), created: call.status === 201 };
  }

  async job(job: JobRef, signal?: AbortSignal): Promise<WholeJob> {
    return wholeJobOf(await this.http.text('GET', inJob(job), { signal }));
  }

  /**
   * Reads how a job ended that has just been removed. The store keeps that for a short while, and only the job's stream
   * tells it. Resolves with `null` if the stream does not begin with an outcome.
   */
  async outcome(job: JobRef, signal: AbortSignal): Promise<WholeJob | null> {
    const over = new AbortController();
    let last: WholeJob | undefined;
    const call: StreamCall = {
      signal: AbortSignal.any([signal, over.signal, AbortSignal.timeout(OUTCOME_TIMEOUT_MS)]),
      onBytes() {},
      onEvent({ data }) {
        const text = members(data).get('job');
        if (text) last = wholeJobOf(text);
        over.abort();
      },
    };
    // The stream always ends in an error here: it is aborted after one event, or it is refused.
    await this.http.stream(inJob(job, 'watch'), call).catch(() => {});
    return last?.state === 'completed' || last?.state === 'failed' ? last : null;
  }

  /** Resolves with `null` if the job has no parent, or its parent has been removed. */
  async parent(job: JobRef, signal?: AbortSignal): Promise<Job | null> {
    try {
      return (await this.read<{ parent: Job | null }>(inJob(job, 'parent'), signal)).parent;
    } catch (error) {
      if (error instanceof ApiError && error.code === 'job_not_found') return null;
      throw error;
    }
  }

  children(
    job: JobRef,
    slice: { limit: number; offset: number; failed?: true },
    signal?: AbortSignal,
  ): Promise<ChildJobs> {
    return this.read(inJob(job, 'children'), signal, slice);
  }

  graph(job: JobRef, signal?: AbortSignal): Promise<JobGraph> {
    return this.read(inJob(job, 'graph'), signal);
  }

  async steps(job: JobRef, signal?: AbortSignal): Promise<Step[]> {
    const text = await this.http.text('GET', inJob(job, 'steps'), { signal });
    return elements(members(text).get('steps') ?? '[]').map((step) => ({
      ...JSON.parse(step),
      rawResult: members(step).get('result') ?? 'null',
    }));
  }

  /** Resolves with the job as it now is. */
  changeJob(
    job: JobRef,
    change: 'cancel' | 'retry' | 'promote' | 'detach',
    query: { ifState?: IfState; fromStart?: true; fromStep?: string } = {},
  ): Promise<Job> {
    return this.http.json('POST', inJob(job, change), { query });
  }

  async removeJob(job: JobRef, query: { ifState?: IfState } = {}): Promise<void> {
    await this.http.text('DELETE', inJob(job), { query });
  }

  updateData(job: JobRef, data: string, query: { ifState?: IfState } = {}): Promise<Job> {
    return this.http.json('PUT', inJob(job, 'data'), { query, body: data });
  }

  /** The message is refused if the wait with the index `ifStep` has been answered or has ended. */
  async sendMessage(
    job: JobRef,
    value: string,
    to: { name: string; id: string; ifStep: number },
  ): Promise<void> {
    const fields = Object.entries(to).map(([name, field]) => [name, JSON.stringify(field)] as const);
    await this.http.text('POST', inJob(job, 'messages'), { body: objectOf([...fields, ['value', value]]) });
  }

  /** Resolves with `false` if there is nothing to read, because `lastId` is that of the final event. */
  output(job: JobRef, call: StreamCall): Promise<boolean> {
    return this.http.stream(inJob(job, 'output'), call).then(() => call.status !== 204);
  }

  events({ queues, types }: EventFilter, call: StreamCall): Promise<void> {
    return this.http.stream(['events'], { ...call, query: { queue: queues, type: types } });
  }

  private read<T>(path: string[], signal?: AbortSignal, query?: object): Promise<T> {
    return this.http.json('GET', path, { signal, query });
  }
}
