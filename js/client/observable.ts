import type { ChangeOptions, JobData, JobUpdate, OutputOptions, OutputPart, SendOptions } from '../index.js';
import { checkIsObject } from '../model/checks.js';
import { JobCancelledError, JobFailedError, JobNotFoundError } from '../model/errors.js';
import { encodeOptions, encodeValue } from '../model/json.js';
import type { Resource } from './resource.js';
import type { ClientJobObserver } from './types.js';
import { inOrder, randomKey, refuseOptions, toJobData, unlessJobIsMissing, withField } from './values.js';

/** The methods that take only `ifState` may serve as listeners, so an event that is passed to them is ignored. */
export const conditionOf = (given: unknown): object =>
  given instanceof Event || given instanceof Error || typeof given !== 'object' ? {} : { ...given };

export class JobObservable<T, R> {
  readonly #job: Resource;
  readonly #jobName: string | undefined;
  readonly #subscriptions = new Set<AbortController>();
  readonly #inOrder = inOrder();

  constructor(job: Resource, jobName?: string) {
    this.#job = job;
    this.#jobName = jobName;
  }

  subscribe(observer: ClientJobObserver<T, R>): () => void {
    checkIsObject('observer', observer);
    const link = new AbortController();
    const report = (error: unknown) => (observer.onError ?? console.error).call(observer, error);
    const tell = async ({ type, job, ...detail }: JobUpdate<T, R>) => {
      await Object(observer)[`on${type[0].toUpperCase()}${type.slice(1)}`]?.(job, ...Object.values(detail));
    };
    (async () => {
      for await (const update of this.#updates(link)) tell(update).catch(report);
    })().catch((error) => error.code === 'closed' || report(error));
    return () => link.abort();
  }

  async cancel(options?: ChangeOptions): Promise<void> {
    await this.#job
      .post('cancel', conditionOf(options), undefined, !options?.ifState)
      .catch(unlessJobIsMissing);
  }

  async send(name: string, value: unknown = null, options: SendOptions = {}): Promise<void> {
    // The id makes it safe to send the message again.
    const [json, fields] = [
      encodeValue('message', value),
      encodeOptions({ ...options, name, id: options.id ?? randomKey() }),
    ];
    await this.#inOrder(async () => {
      const read = () => this.#job.get<JobData>('').catch(unlessJobIsMissing);
      await this.#job.definitions?.checkMessage(
        this.#jobName ?? (await read())?.name ?? '',
        name,
        JSON.parse(json),
      );
      await this.#job.post('messages', {}, withField(fields, 'value', json), true);
    });
  }

  async *output<C = unknown>({
    after,
    signal,
    ...rest
  }: OutputOptions = {}): AsyncIterableIterator<OutputPart<C>> {
    refuseOptions(rest);
    for await (const { event, id, data } of this.#job.events('output', { signal }, after)) {
      if (event === 'completed') return;
      if (event === 'failed') throw new JobFailedError(JSON.parse(data).reason);
      if (event === 'cancelled') throw new JobCancelledError();
      if (event === 'reset') yield { type: event, cursor: id as string };
      if (event === 'chunk') yield { type: event, value: JSON.parse(data), cursor: id as string };
    }
  }

  dispose(): void {
    for (const link of this.#subscriptions) link.abort();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  async *[Symbol.asyncIterator](): AsyncIterator<JobUpdate<T, R>, void, undefined> {
    for await (const update of this.#updates(new AbortController())) {
      const [, queue, , id] = this.#job.segments;
      if (!update.job) throw new JobNotFoundError(`Job "${id}" not found in queue "${queue}"`);
      yield update;
    }
  }

  /** An update with no job says that there is no such job. */
  async *#updates(link: AbortController): AsyncGenerator<JobUpdate<T, R>, void> {
    this.#subscriptions.add(link);
    let wasMissing = false;
    try {
      for await (const { data } of this.#job.events('watch', { signal: link.signal })) {
        const { type, job } = JSON.parse(data);
        if (job || !wasMissing)
          yield { type, job: job && toJobData(job), ...detailOf(type, job) } as JobUpdate<T, R>;
        if (type === 'completed' || type === 'failed' || type === 'cancelled') return;
        wasMissing = !job;
      }
    } catch (error) {
      if (!link.signal.aborted) throw error;
    } finally {
      this.#subscriptions.delete(link);
    }
  }
}

function detailOf(type: string, job: JobData): object | false {
  if (type === 'progress') return { progress: job.progress };
  return type === 'completed'
    ? { result: job.returnvalue }
    : type === 'failed' && { error: job.failedReason };
}
