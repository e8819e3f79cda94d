// The client's types. Each is derived from the type of the main entry, so that the two cannot drift apart.
import type * as Core from '../index.js';

export type ClientQueueOptions = Pick<Core.QueueOptions, 'defaultJobOptions'>;

export interface ClientJobObserver<T = unknown, R = unknown> extends Core.JobObserver<T, R> {
  /** Called if the server refuses the stream for good, as for a wrong token, or if a callback throws. Default: `console.error`. */
  onError?: (error: unknown) => void;
}

/** A `JobObservable`, without `toResponse` and `ticket`. */
export interface ClientJobObservable<T = unknown, R = unknown>
  extends Omit<Core.JobObservable<T, R>, 'toResponse' | 'ticket' | 'subscribe'> {
  subscribe(observer: ClientJobObserver<T, R>): () => void;
}

type HandlerMethod =
  | 'step'
  | 'sleep'
  | 'waitFor'
  | 'call'
  | 'throttle'
  | 'scope'
  | 'map'
  | 'race'
  | 'patched'
  | 'restart'
  | 'once'
  | 'write'
  | 'postpone'
  | 'moveToDelayed'
  | 'waitForChildren'
  | 'discard'
  | 'beginHandler';

/** A `Job`, without the methods that are for its handler. */
export interface ClientJob<T = unknown, R = unknown>
  extends Readonly<Core.JobData<T, R>>,
    Omit<
      Core.Job<T, R>,
      | keyof Core.JobFields
      | HandlerMethod
      | 'observe'
      | 'getParent'
      | 'getDependencies'
      | 'clearLogs'
      | 'remove'
      | 'release'
      | 'updateOptions'
    > {
  clearLogs(): Promise<void>;
  remove(options?: Core.ChangeOptions): Promise<void>;
  toJSON(): Core.JobData<T, R>;
  observe(): ClientJobObservable<T, R>;
  getParent<P = unknown, Q = unknown>(): Promise<ClientJob<P, Q> | null>;
  getDependencies<C = unknown, D = unknown>(): Promise<ClientJob<C, D>[]>;
}

type AddMethod = 'add' | 'now' | 'schedule' | 'every' | 'cron';
type LocalMember =
  | keyof Core.Emitter<{ error: Error }>
  | 'checkReplay'
  | 'claim'
  | 'lease'
  | 'peek'
  | 'takeNumbers'
  | 'getKeyHolder'
  | 'releaseKey'
  | 'getLimiterUse'
  | 'getEventCursor'
  | 'publishEvent'
  | 'close'
  | typeof Symbol.asyncDispose;
type Resolving<Method, Value> = Method extends (...given: infer Given) => unknown
  ? (...given: Given) => Promise<Value>
  : never;
type JobMethod = 'addBulk' | 'runSchedule' | 'observe' | 'getJob' | 'getJobs' | 'findJobs';
type AddMethods<T, R> = { [Name in AddMethod]: Resolving<Core.Queue<T, R>[Name], ClientJob<T, R>> };

/** A `Queue`, without its local events, leases, `checkReplay` and `close`. */
export interface ClientQueue<T = unknown, R = unknown>
  extends Omit<Core.Queue<T, R>, LocalMember | AddMethod | JobMethod>,
    AddMethods<T, R> {
  addBulk(jobs: readonly Core.BulkJob<T>[]): Promise<ClientJob<T, R>[]>;
  runSchedule(key: string): Promise<ClientJob<T, R> | null>;
  releaseKey(key: string): Promise<boolean>;
  observe(id: string): ClientJobObservable<T, R>;
  getJob(id: string): Promise<ClientJob<T, R> | null>;
  getJobs(state: Core.JobState, start?: number, end?: number): Promise<ClientJob<T, R>[]>;
  findJobs(options?: Core.FindOptions): Promise<{ jobs: ClientJob<T, R>[]; cursor: string | null }>;
}

/** A job whose definition fixes the types of its data, its result and its messages. */
export type ClientJobOf<Definition> = Omit<
  ClientJob<Core.DataOf<Definition>, Core.ResultOf<Definition>>,
  'send'
> &
  Pick<Core.JobOf<Definition>, 'send'>;

type TypedAdd<D, Before extends unknown[] = []> = <N extends keyof D & string>(
  ...given: [...Before, name: N, data: Core.DataOf<D[N]>, opts?: Core.JobOptions]
) => Promise<ClientJobOf<D[N]>>;

/** A queue on which a job's name fixes the types of its data and result. */
export interface TypedClientQueue<D> extends Omit<ClientQueue, AddMethod | 'addBulk'> {
  add: TypedAdd<D>;
  now: TypedAdd<D>;
  schedule: TypedAdd<D, [when: Core.Duration | Date]>;
  every: TypedAdd<D, [interval: Core.Duration]>;
  cron: TypedAdd<D, [pattern: string]>;
  addBulk<const Jobs extends readonly Core.BulkJobOf<D>[]>(
    jobs: Jobs,
  ): Promise<{ -readonly [Nth in keyof Jobs]: ClientJobOf<D[Jobs[Nth]['name']]> }>;
}

export interface ClientFlowResult<T = unknown, R = unknown> {
  job: ClientJob<T, R>;
  children?: ClientFlowResult[];
}

export interface ClientFlows {
  add<T = unknown, R = unknown>(flow: Core.FlowJob<T, R>): Promise<ClientFlowResult<T, R>>;
  addBulk(flows: readonly Core.FlowJob[]): Promise<ClientFlowResult[]>;
}
