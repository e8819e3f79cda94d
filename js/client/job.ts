import type {
  ChangeOptions,
  ChildrenOptions,
  Duration,
  JobData,
  JobState,
  RetryOptions,
  SendOptions,
  StepData,
} from '../index.js';
import { messageOf } from '../model/checks.js';
import { JobCancelledError, JobFailedError, WaitTimeoutError } from '../model/errors.js';
import { encodeOptions, encodeValue } from '../model/json.js';
import type * as Api from '../model/operations.js';
import { conditionOf, JobObservable } from './observable.js';
import type { Resource } from './resource.js';
import {
  checkFilter,
  dated,
  inOrder,
  toJobData,
  toMilliseconds,
  unlessJobIsMissing,
  withField,
} from './values.js';

/** `setTimeout` fires at once for any longer time. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A job as the server sends it. */
export type SentJob = Partial<JobData> & Pick<JobData, 'queueName' | 'id'> & { seq: number };

export interface Job<T, R> extends JobData<T, R> {}

// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: The constructor assigns all of these fields.
export class Job<T = unknown, R = unknown> {
  declare readonly deduplicated: boolean;
  readonly #resource: Resource;
  readonly #sender: JobObservable<T, R>;
  readonly #inOrder = inOrder();

  constructor(from: Resource, job: SentJob, deduplicated = false) {
    Object.assign(this, toJobData(job), { deduplicated });
    this.#resource = from.job(job.queueName, job.id, job.seq);
    this.#sender = this.observe();
  }

  toJSON(): JobData<T, R> {
    const { deduplicated: _, ...fields } = this;
    return fields as object as JobData<T, R>;
  }

  observe(): JobObservable<T, R> {
    return new JobObservable(this.#resource, this.name);
  }

  send(name: string, value?: unknown, options?: SendOptions): Promise<void> {
    return this.#sender.send(name, value, options);
  }

  async waitUntilFinished(ttl?: Duration): Promise<R> {
    const [updates, patience] = [this.observe(), ttl === undefined ? Infinity : toMilliseconds('ttl', ttl)];
    const timer = patience <= LONGEST_TIMER_MS ? setTimeout(() => updates.dispose(), patience) : undefined;
    try {
      for await (const { type, result, error } of updates) {
        if (type === 'completed') return result;
        if (type === 'failed') throw new JobFailedError(error);
        if (type === 'cancelled') throw new JobCancelledError();
      }
    } finally {
      clearTimeout(timer);
    }
    throw new WaitTimeoutError(`waitUntilFinished timed out after ${patience}ms`);
  }

  async updateProgress(progress: number, message?: string, details?: unknown): Promise<void> {
    const json = encodeValue('progress details', details);
    await this.#edit('PUT', 'progress', {}, withField(encodeOptions({ progress, message }), 'details', json));
    Object.assign(this, { progress, progressMessage: message ?? null, progressDetails: JSON.parse(json) });
  }

  async log(line: string): Promise<void> {
    await this.#change('POST', 'logs', { line });
    this.logs.push(line);
  }

  async clearLogs(): Promise<void> {
    await this.#edit('DELETE', 'logs');
    this.logs.length = 0;
  }

  cancel(options?: ChangeOptions): Promise<void> {
    return this.#edit('POST', 'cancel', conditionOf(options), undefined, !options?.ifState).catch(
      unlessJobIsMissing,
    );
  }

  remove(options?: ChangeOptions): Promise<void> {
    return this.#edit('DELETE', '', conditionOf(options), undefined, true).catch(unlessJobIsMissing);
  }

  promote(options?: ChangeOptions): Promise<void> {
    return this.#edit('POST', 'promote', conditionOf(options));
  }

  async retry(options: RetryOptions = {}): Promise<void> {
    await this.#edit('POST', 'retry', checkFilter([options]));
  }

  async updateData(data: T, options?: ChangeOptions): Promise<void> {
    await this.#edit('PUT', 'data', conditionOf(options), encodeValue('data', data));
  }

  changeDelay(delay: Duration): Promise<void> {
    return this.#change('PUT', 'delay', { delay });
  }

  changePriority(priority: number): Promise<void> {
    return this.#change('PUT', 'priority', { priority });
  }

  moveToFailed(error: Error | string): Promise<void> {
    return this.#change('POST', 'move-to-failed', { message: messageOf(error), stack: Object(error).stack });
  }

  detach(): Promise<void> {
    return this.#edit('POST', 'detach');
  }

  isActive(): Promise<boolean> {
    return this.#isIn('active');
  }

  isCompleted(): Promise<boolean> {
    return this.#isIn('completed');
  }

  isFailed(): Promise<boolean> {
    return this.#isIn('failed');
  }

  async getSteps(): Promise<StepData[]> {
    return (await this.#resource.get<Api.Steps>('steps')).steps.map(dated<StepData>);
  }

  async getParent<P, Q>(): Promise<Job<P, Q> | null> {
    const { parent } = await this.#resource.get<{ parent: SentJob | null }>('parent', { payloads: true });
    return parent && new Job(this.#resource, parent);
  }

  async getDependencies<C, D>(): Promise<Job<C, D>[]> {
    return toJobs(this.#resource, await this.#resource.get('dependencies'));
  }

  async getChildren(options?: ChildrenOptions): Promise<{ jobs: JobData[]; total: number }> {
    const { jobs, total } = await this.#resource.get<{ jobs: SentJob[]; total: number }>('children', options);
    return { jobs: jobs.map(toJobData<JobData>), total };
  }

  async getChildrenValues<V>(): Promise<Record<string, V>> {
    return (await this.#resource.get<{ values: Record<string, V> }>('children/values')).values;
  }

  async #isIn(state: JobState): Promise<boolean> {
    return (await this.#resource.get<SentJob>('').catch(unlessJobIsMissing))?.state === state;
  }

  async #change(method: string, route: string, fields: object): Promise<void> {
    await this.#edit(method, route, {}, encodeOptions(fields));
  }

  async #edit(
    method: string,
    route: string,
    query?: object,
    body?: string,
    isRepeatable?: boolean,
  ): Promise<void> {
    const job = await this.#inOrder(() =>
      this.#resource.call<SentJob>(method, route, { query, body, isRepeatable }),
    );
    if (job) Object.assign(this, toJobData(job));
  }
}

export interface SentJobs {
  jobs: SentJob[];
  deduplicated?: boolean[];
}

export function toJobs<T, R>(from: Resource, { jobs, deduplicated }: SentJobs): Job<T, R>[] {
  return jobs.map((job, nth) => new Job(from, job, deduplicated?.[nth]));
}
