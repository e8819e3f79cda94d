// What a queue's definition says about the types of its jobs.

import type { AddOptions, JobOptions, SendOptions, TransactionOptions } from '../../model/job-options.js';
import type { StandardSchema } from '../../model/schema.js';
import type { KeyOptions, WaitForOptions } from '../../model/step-types.js';
import type { Duration } from '../../model/time.js';
import type { FlowJob } from '../flow.js';
import type { Job } from '../job.js';
import type { Queue } from '../queue.js';
import type { QueueOptions } from '../queue-types.js';
import type { Worker } from '../worker.js';
import type { BatchHandler, BatchWorkerOptions, Handler, WorkerOptions } from '../worker-types.js';

/** The type that one of a job's schemas takes or gives. With no schema it is `unknown`. */
export type SchemaType<Definition, Which extends 'input' | 'output', Side extends 'input' | 'output'> =
  Definition extends Record<Which, StandardSchema>
    ? NonNullable<Definition[Which]['~standard']['types']>[Side]
    : unknown;

/** A job's data, as it is added and stored. */
export type DataOf<Definition> = SchemaType<Definition, 'input', 'input'>;

/** A job's result, as it is stored. */
export type ResultOf<Definition> = SchemaType<Definition, 'output', 'output'>;

/** The type that the schema of one message takes or gives. */
export type MessageOf<Schema, Side extends 'input' | 'output'> = Schema extends StandardSchema
  ? NonNullable<Schema['~standard']['types']>[Side]
  : never;

/** A job whose definition has `messages`, which fix the names and types of its `send` and `waitFor`. */
export interface JobWithMessages<T, R, Messages> extends Job<T, R> {
  send<N extends keyof Messages & string>(
    name: N,
    value: MessageOf<Messages[N], 'input'>,
    options?: SendOptions,
  ): Promise<void>;
  send<N extends keyof Messages & string>(
    name: undefined extends MessageOf<Messages[N], 'input'> ? N : never,
  ): Promise<void>;
  waitFor<N extends keyof Messages & string>(
    name: N,
    options?: KeyOptions & { timeout?: undefined },
  ): Promise<MessageOf<Messages[N], 'output'>>;
  waitFor<N extends keyof Messages & string>(
    name: N,
    options: WaitForOptions,
  ): Promise<MessageOf<Messages[N], 'output'> | undefined>;
}

export type DefinedJob<Definition, T, R> = Definition extends { messages: infer Messages }
  ? JobWithMessages<T, R, Messages>
  : Job<T, R>;

export type JobOf<Definition> = DefinedJob<Definition, DataOf<Definition>, ResultOf<Definition>>;

export type HandlerOf<Definition, T, R> = (
  job: DefinedJob<Definition, T, R>,
  signal: AbortSignal,
) => R | PromiseLike<R>;

/** A handler gets what the `input` schema gives, and returns what the `output` schema takes. */
export type HandlersOf<D> = {
  [N in keyof D]?: HandlerOf<D[N], SchemaType<D[N], 'input', 'output'>, SchemaType<D[N], 'output', 'input'>>;
};

export type BatchHandlersOf<D> = {
  [N in keyof D]?: BatchHandler<SchemaType<D[N], 'input', 'output'>, SchemaType<D[N], 'output', 'input'>>;
};

export type BulkJobOf<D> = {
  [N in keyof D & string]: { name: N; data: DataOf<D[N]>; opts?: AddOptions };
}[keyof D & string];

/** A `Queue` on which a job's name fixes the types of its data and result. */
export interface TypedQueue<D> extends Queue {
  add<N extends keyof D & string>(name: N, data: DataOf<D[N]>, opts?: AddOptions): Promise<JobOf<D[N]>>;
  addBulk<const Jobs extends readonly BulkJobOf<D>[]>(
    jobs: Jobs,
    options?: TransactionOptions,
  ): Promise<{ -readonly [Nth in keyof Jobs]: JobOf<D[Jobs[Nth]['name']]> }>;
  now<N extends keyof D & string>(name: N, data: DataOf<D[N]>, opts?: AddOptions): Promise<JobOf<D[N]>>;
  schedule<N extends keyof D & string>(
    when: Duration | Date,
    name: N,
    data: DataOf<D[N]>,
    opts?: AddOptions,
  ): Promise<JobOf<D[N]>>;
  every<N extends keyof D & string>(
    interval: Duration,
    name: N,
    data: DataOf<D[N]>,
    opts?: JobOptions,
  ): Promise<JobOf<D[N]>>;
  cron<N extends keyof D & string>(
    pattern: string,
    name: N,
    data: DataOf<D[N]>,
    opts?: JobOptions,
  ): Promise<JobOf<D[N]>>;
}

/** What `defineQueue` returns. It holds no store, so producers and workers can import the same one. */
export interface QueueDefinition<D> {
  readonly name: string;
  /** The definitions, as they were given. */
  readonly jobs: D;
  queue(options: QueueOptions): TypedQueue<D>;
  /** A worker that claims only the names in `handlers`. */
  worker(
    handlers: HandlersOf<D>,
    options: WorkerOptions & { batch?: undefined },
  ): Worker<unknown, ResultOf<D[keyof D]>>;
  worker(handlers: BatchHandlersOf<D>, options: BatchWorkerOptions): Worker<unknown, ResultOf<D[keyof D]>>;
  /**
   * Wraps the handlers in their schema checks. Use the result as the default export of a module that runs in child
   * processes.
   */
  handlers(handlers: HandlersOf<D>): Record<string, Handler>;
  /** A checked entry for a flow or for `job.call`. */
  job<N extends keyof D & string>(
    name: N,
    data: DataOf<D[N]>,
    opts?: AddOptions,
  ): FlowJob<DataOf<D[N]>, ResultOf<D[N]>>;
}
