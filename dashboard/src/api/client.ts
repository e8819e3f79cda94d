import type { EventFilter, Info, Job, JobRef, Queue, Schedule, State } from './types';

/** A request that hangs must end some time, or its poll would never ask again. */
const TIMEOUT_MS = 30_000;

export class ApiError extends Error {
  constructor(
    /** The Admin API's error code, or `disconnected` when the API itself did not answer. */
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  static from(error: unknown): ApiError {
    return error instanceof ApiError ? error : new ApiError('disconnected', 'The server does not answer.');
  }
}

/** The Admin API. Its URLs are relative to the page, so any path prefix works. */
export class Api {
  constructor(
    private readonly token: string | null,
    private readonly onUnauthenticated?: () => void,
  ) {}

  info(signal?: AbortSignal): Promise<Info> {
    return this.read(['info'], signal);
  }

  queues(signal: AbortSignal): Promise<{ queues: Queue[] }> {
    return this.read(['queues'], signal);
  }

  jobs(
    queue: string,
    page: { state: State; limit: number; cursor?: string },
    signal: AbortSignal,
  ): Promise<{ jobs: Job[]; nextCursor: string | null }> {
    return this.read(['queues', queue, 'jobs'], signal, { ...page, payloads: false });
  }

  job(job: JobRef, signal?: AbortSignal): Promise<Job> {
    return this.read(jobPath(job), signal);
  }

  children(
    job: JobRef,
    page: { limit: number; offset: number },
    signal: AbortSignal,
  ): Promise<{ jobs: Job[]; total: number }> {
    return this.read([...jobPath(job), 'children'], signal, page);
  }

  schedules(queue: string, signal: AbortSignal): Promise<{ schedules: Schedule[] }> {
    return this.read(['queues', queue, 'schedules'], signal);
  }

  async changeJob(job: JobRef, change: 'cancel' | 'retry' | 'promote'): Promise<void> {
    await this.write('POST', [...jobPath(job), change]);
  }

  async removeJob(job: JobRef): Promise<void> {
    await this.write('DELETE', jobPath(job));
  }

  async changeQueue(queue: string, change: 'pause' | 'resume', jobName?: string): Promise<void> {
    await this.write('POST', ['queues', queue, change], { jobName });
  }

  async retryFailed(queue: string): Promise<{ count: number }> {
    return (await this.write('POST', ['queues', queue, 'retry'])).json();
  }

  async removeSchedule(queue: string, key: string): Promise<void> {
    await this.write('DELETE', ['queues', queue, 'schedules', key]);
  }

  /** Uses fetch, since an EventSource cannot send a header and would need the token in its URL. */
  async events({ queues, types }: EventFilter, signal: AbortSignal): Promise<ReadableStream<string>> {
    const { body } = await this.send(url(['events'], { queue: queues, type: types }), { signal });
    if (!body) throw new ApiError('disconnected', 'The event stream is empty.');
    return body.pipeThrough(new TextDecoderStream());
  }

  private async read<T>(path: string[], signal?: AbortSignal, query?: Query): Promise<T> {
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    const response = await this.send(url(path, query), {
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    return response.json();
  }

  /** No timeout: retrying a million jobs takes what it takes, and giving up would not undo it. */
  private write(method: 'POST' | 'DELETE', path: string[], query?: Query): Promise<Response> {
    return this.send(url(path, query), { method });
  }

  private async send(url: string, init: RequestInit): Promise<Response> {
    const headers: HeadersInit = this.token ? { authorization: `Bearer ${this.token}` } : {};
    const response = await fetch(url, { ...init, headers, cache: 'no-store' });
    if (response.ok) return response;
    const error = await errorOf(response);
    if (error.code === 'unauthenticated') this.onUnauthenticated?.();
    throw error;
  }
}

type Query = Record<string, string | number | boolean | string[] | undefined>;

/** Lists repeat their key, and what is undefined is left out. */
export function queryString(query: Query): string {
  const pairs = Object.entries(query).flatMap(([key, values]) =>
    [values ?? []].flat().map((value) => [key, String(value)]),
  );
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : '';
}

function jobPath({ queueName, id }: JobRef): string[] {
  return ['queues', queueName, 'jobs', id];
}

function url(path: string[], query: Query = {}): string {
  // Browsers resolve dot segments, even encoded ones: retrying the job ".." would retry its whole queue.
  const dots = path.find((segment) => segment === '.' || segment === '..');
  if (dots) throw new ApiError('invalid_argument', `A browser cannot put the name “${dots}” in a URL.`);
  return `v1/${path.map(encodeURIComponent).join('/')}${queryString(query)}`;
}

async function errorOf(response: Response): Promise<ApiError> {
  const body: { code?: unknown; message?: unknown } | null = await response.json().catch(() => null);
  return typeof body?.code === 'string' && typeof body.message === 'string'
    ? new ApiError(body.code, body.message)
    : new ApiError('disconnected', `Something in front of the server answered HTTP ${response.status}.`);
}
