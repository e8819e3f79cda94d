// Generated from js/ by "npm run build:js". Do not edit.
/// <reference lib="esnext.disposable" />

/**
 * A job queue for Node.js with a Rust core.
 *
 * @packageDocumentation
 */

/** Why a handler's signal aborted. */
export declare type AbortCode = 'cancelled' | 'timeout' | 'shutdown' | 'lock_lost';

/** A handler's `signal.reason`. */
export declare interface AbortReason extends Error {
    code: AbortCode;
}

export declare interface AddOptions extends JobOptions, TransactionOptions {
}

/**
 * The Admin API and the dashboard as a function, to mount behind the application's own login. It asks for no
 * token, and refuses a request from another site that would change something.
 */
export declare function adminHandler(store: Store, options?: AdminHandlerOptions): (request: Request) => Promise<Response>;

export declare interface AdminHandlerOptions {
    /** The path that the handler is mounted at, as the application sees it, such as `'/ops'`. */
    basePath?: string;
    /** Refuses every request that would change something. */
    readOnly?: boolean;
    /** How many event streams may be open at once. Default: 10,000. */
    maxStreams?: number;
    /**
     * Says who has sent a request and what they may do, or gives `null` for a 401. It must not read the body. Without it,
     * every request that reaches the handler may do everything.
     */
    authorize?(request: Request): Grant | null | undefined | PromiseLike<Grant | null | undefined>;
}

export declare interface AdminOptions {
    /** `HOST:PORT`, where port 0 picks a free one. Default: `'127.0.0.1:8080'`. */
    listen?: string;
    /** Bearer tokens. One that is plain text allows everything. Without one, the server starts only with `allowUnauthenticated`. */
    authTokens?: (string | (Grant & {
        token: string;
    }))[];
    allowUnauthenticated?: boolean;
    /** Refuses every request that would change something. */
    readOnly?: boolean;
    /** How many event streams may be open at once. Default: 10,000. */
    maxStreams?: number;
    /** The origins whose pages may call the API, such as `'https://app.example.com'`. */
    corsOrigins?: string[];
}

/** A running Admin API server. It keeps Node alive until the server or its store is closed. */
export declare interface AdminServer extends AsyncDisposable {
    /** The base URL of the API and the dashboard. */
    readonly url: string;
    close(): Promise<void>;
}

export declare interface AdvanceOptions {
    /** How long, in real time, a handler may take before time moves on without it. Default: 1 s. */
    patience?: Duration;
}

/** One run of a handler. */
export declare interface AttemptLog {
    attempt: number;
    startedAt: Date;
    endedAt: Date | null;
    /** `null` while the run is in progress. Only `failed` spends an attempt. */
    status: 'completed' | 'failed' | 'cancelled' | 'stalled' | 'released' | 'postponed' | null;
    error: string | null;
    stacktrace: string | null;
    logs: string[];
    /** The worker that ran it. */
    workerId: string | null;
}

/** A change that came through the HTTP API, the dashboard or the CLI. */
export declare interface AuditEntry {
    at: Date;
    /** The name of the token or the user. */
    actor: string;
    /** The name of the operation, such as `'RetryJobs'`. */
    action: string;
    queueName: string | null;
    jobId: string | null;
    /** What selected the jobs, the schedule or the pause. Text that was searched for is left out. */
    filter: Record<string, unknown> | null;
    /** How many jobs a bulk change has changed. It is `null` for other changes, and for one that was cut off. */
    count: number | null;
}

export declare interface AuditLogOptions {
    since?: Moment;
    /** From 1 to 1,000. Default: 100. */
    limit?: number;
    /** The `cursor` of the page before. */
    cursor?: string | null;
}

/** How long a job waits between attempts. */
export declare type BackoffOptions = 
/** `exponential` doubles the delay each time, with ±25% jitter, up to 24 hours. */
    {
    type: 'fixed' | 'exponential';
    delay: Duration;
}
/**
* The function is called when the job is added, once for each of up to 1,000 failures. The delays are stored, so that
* any process can retry the job.
*/
| {
    type: 'custom';
    delay?: Duration;
    customStrategy: (attemptsMade: number) => Duration;
}
/** The stored form of a custom strategy. The last delay is used for all later failures. */
| {
    type: 'custom';
    delay?: Duration;
    delays: Duration[];
};

/**
 * Runs several jobs, and returns one result for each. `signal` aborts only once every job of the batch has been
 * aborted.
 */
export declare type BatchHandler<T = unknown, R = unknown> = (jobs: Job<T, R>[], signal: AbortSignal) => BatchResult<R>[] | PromiseLike<BatchResult<R>[]>;

export declare type BatchHandlerMap<T = unknown, R = unknown> = Record<string, {
    handle(jobs: Job<T, R>[], signal: AbortSignal): BatchResult<R>[] | PromiseLike<BatchResult<R>[]>;
}['handle']>;

export declare type BatchHandlersOf<D> = {
    [N in keyof D]?: BatchHandler<SchemaType<D[N], 'input', 'output'>, SchemaType<D[N], 'output', 'input'>>;
};

export declare type BatchResult<R = unknown> = {
    status: 'completed';
    value?: R;
} | {
    status: 'failed';
    error: unknown;
};

export declare interface BatchWorkerOptions extends WorkerOptions {
    /** A batch counts as one towards `concurrency`. The worker does not wait for a batch to fill up. */
    batch: {
        size: number;
    };
}

export declare interface BulkFilter extends JobFilter {
    /** The maximum number of jobs to change. */
    limit?: number;
}

export declare interface BulkJob<T = unknown> {
    name: string;
    data: T;
    opts?: AddOptions;
}

export declare type BulkJobOf<D> = {
    [N in keyof D & string]: {
        name: N;
        data: DataOf<D[N]>;
        opts?: AddOptions;
    };
}[keyof D & string];

/** The child that `job.call` adds. */
export declare interface CallJob<T = unknown, R = unknown> {
    /** Default: the caller's queue. */
    queueName?: string;
    name: string;
    data: T;
    opts?: Omit<JobOptions, 'repeat' | 'dependsOn' | 'parent' | 'onFailure'>;
    /** This is never set at run time. It carries the result type of an entry that a queue's definition made. */
    '~result'?: R;
}

export declare interface ChangeOptions {
    /** The call rejects with the code `invalid_job_state`, and changes nothing, unless the job is in one of these states. */
    ifState?: readonly JobStatus[];
}

export declare interface ChildrenOptions {
    /** From 1 to 1,000. Default: 100. */
    limit?: number;
    offset?: number;
    /** Only the failed children, without the cancelled ones. */
    failed?: boolean;
}

export declare interface ClaimOptions {
    /** The most jobs to lease, up to 1,000. Default: 1. */
    max?: number;
    /** How long a lease lasts from the claim, and from each renewal. Default: 30 s. */
    lockDuration?: Duration;
    /** How long to wait for a job, up to an hour. Default: 0. */
    wait?: Duration;
    /** Only the jobs with these names. */
    names?: readonly string[];
    /** When this claim finds expired leases, it fails the jobs that have stalled more often than this. Default: 1. */
    maxStalledCount?: number;
    /** Limits the rate at which jobs start, as a worker's `limiter` does. */
    limiter?: LimiterOptions;
    /** Lists the consumer among the workers, under this name. */
    worker?: string;
    /** Ends the wait. The claim then rejects with the signal's reason, and keeps no job. */
    signal?: AbortSignal;
}

/** A node's settings. */
export declare interface Config {
    store: {
        url: string | null;
    } & Pick<OpenStoreOptions, 'autoMigrate' | 'maxPayloadBytes' | 'auditRetention' | 'ticketSecret' | 'encryption' | 'synchronous' | 'schema' | 'poolSize' | 'listen' | 'prefix' | 'durability'>;
    events: EventOptions;
    api: AdminOptions;
}

/** The base of all of Conveyor's errors. A bad argument is a plain `TypeError` or `RangeError` instead. */
export declare class ConveyorError extends Error {
    readonly code: ErrorCode;
    constructor(message: string, code: ErrorCode, options?: {
        cause?: unknown;
    });
    name: string;
}

/** Like `openStore`, but it returns at once, and the store connects at its first use. */
export declare function createStore(from: string | Partial<Config>, options?: OpenStoreOptions): Store;

/** A job's data, as it is added and stored. */
export declare type DataOf<Definition> = SchemaType<Definition, 'input', 'input'>;

export declare interface DeduplicationOptions {
    key?: string;
    /** Uses a hash of the name and data as the key. The order of the data's keys does not matter. */
    hash?: boolean;
    /** A job that is older than this no longer counts as a duplicate of a new one. */
    ttl?: Duration;
    /** For this long after the add, another add with this key and a `window` is a duplicate, even if the job has ended. */
    window?: Duration;
    /** With `window`, the key is free once the window is over, even if the job has not ended. */
    windowOnly?: boolean;
    /** With `window`, each duplicate add starts the window again. */
    extend?: boolean;
    /** If the job that holds the key is delayed, the add removes that job and takes its place. */
    supersede?: boolean;
    /**
     * A duplicate add replaces the data of a job that has not started. Adds that come while the job runs make one
     * follow-up job, which starts when that job has ended.
     */
    replace?: boolean;
    /** Like `replace`, but each add also delays the job's start until this long after that add. */
    debounce?: Duration;
    /** With `debounce`, the job starts no later than this long after the first add. */
    maxWait?: Duration;
}

export declare type DefinedJob<Definition, T, R> = Definition extends {
    messages: infer Messages;
} ? JobWithMessages<T, R, Messages> : Job<T, R>;

/** Names a queue's jobs, each with optional schemas for its data and result, and its own default options. */
export declare function defineQueue<D extends JobDefinitions>(name: string, jobs: D): QueueDefinition<D>;

/** Milliseconds, or text such as `'250ms'`, `'5s'`, `'10 minutes'` or `'1 week'`. At most 100 years. */
export declare type Duration = number | string;

/**
 * A typed event emitter. If a listener throws, the error is emitted as `error`. If `error` has no listener, the error
 * is logged. Neither case ends the process.
 */
declare class Emitter<Events extends {
    error: Error;
}> {
    #private;
    /** This same emitter, for code that is written as `worker.events.on(…)`. */
    get events(): Emitter<Events>;
    on<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this;
    once<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this;
    off<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this;
    /** The same as `off`. The functions `once` and `on` from `node:events` need this name. */
    removeListener<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this;
}

export declare interface EncryptionKey {
    /** Up to 32 letters, digits, dots, hyphens or underscores. It is stored with each value. */
    id: string;
    /** 32 bytes in base64. `undefined`, as from a variable that is not set, is refused. */
    key: string | undefined;
}

export declare interface EncryptionOptions {
    /** The first key encrypts, and all of them decrypt. */
    keys: readonly EncryptionKey[];
    /** The ids of keys that are gone for good. What they have encrypted counts as damaged. */
    lostKeys?: readonly string[];
}

export declare type ErrorClass = abstract new (...args: never[]) => object;

/** The kind of a {@link ConveyorError}. These codes are stable, so programs can rely on them. */
export declare type ErrorCode = 'job_not_found' | 'invalid_job_state' | 'unavailable' | 'unrecoverable' | 'retry' | 'group_full' | 'job_failed' | 'job_cancelled' | 'wait_timeout' | 'lock_lost' | 'conflict' | 'gone' | 'closed' | 'unauthenticated' | 'forbidden' | 'bad_reply' | 'store_error' | 'internal';

/** What an event log with `details` adds to a job's event. A `leased` event has none. */
export declare interface EventDetails {
    /** `null` for the job's add. */
    previous_state: JobState | null;
    attempts_made: number;
    attempts: number;
    /** The job's lease had run out. */
    stalled?: true;
    /** When a delayed job is due, in ISO 8601. */
    delay_until?: string;
    /** A completed job's result, if it takes at most 16 KiB as JSON. */
    result?: unknown;
    /** The whole of `last_error`. */
    error?: string;
    /** Set if the event is a report of progress. */
    progress?: number;
    progress_details?: unknown;
}

/** Selects events by queue and type. An empty list matches everything. */
export declare interface EventFilter {
    queues?: string[];
    eventTypes?: EventTypeName[];
}

export declare interface EventOptions {
    /** Default: `false`. */
    enabled?: boolean;
    /** How many events a consumer may fall behind before it loses some. Default: 1024. */
    bufferSize?: number;
    webhook?: WebhookOptions | null;
}

export declare type EventType = 'enqueued' | 'scheduled' | 'leased' | 'completed' | 'retried' | 'archived' | 'canceled' | 'released';

/** A filter takes `archived`, `ARCHIVED` and `TASK_EVENT_TYPE_ARCHIVED` alike, and `cancelled` for `canceled`. */
export declare type EventTypeName = EventType | 'cancelled' | Uppercase<EventType | 'cancelled'> | `TASK_EVENT_TYPE_${Uppercase<EventType | 'cancelled'>}`;

/** A subscription to lifecycle events. It keeps Node alive until it ends. */
declare class EventWatch implements AsyncIterableIterator<LifecycleEvent>, AsyncDisposable {
    #private;
    /** How many events were lost because they were not read in time. */
    get dropped(): number;
    next(): Promise<IteratorResult<LifecycleEvent, undefined>>;
    return(): Promise<IteratorResult<LifecycleEvent, undefined>>;
    /** Ends the watch. Breaking out of its loop does the same. */
    close(): void;
    [Symbol.asyncIterator](): this;
    [Symbol.asyncDispose](): Promise<void>;
}

export declare type FailedCode = 'error' | 'timeout' | 'stalled' | 'expired' | 'cancelled' | 'child_failed' | 'replay';

/** A group of failed attempts that had the same error. */
export declare interface FailureCount {
    /**
     * The first line of the error message. `null` stands for all the errors that were too rare to be counted separately.
     */
    error: string | null;
    count: number;
    /** How many of these attempts were retried. */
    retried: number;
    lastAt: Date;
    /** The id of the job that failed most recently. */
    jobId: string;
    jobName: string;
}

/** A page has up to 50 jobs by default. */
export declare interface FindOptions extends JobFilter, PageOptions {
}

/** A job to add, with the jobs that must end before it starts. */
export declare interface FlowJob<T = unknown, R = unknown> {
    name: string;
    queueName: string;
    data: T;
    opts?: AddOptions;
    children?: readonly FlowJob[];
    /** This is never set at run time. It carries the result type of an entry that a queue's definition made. */
    '~result'?: R;
}

/** Adds trees of jobs, across queues. A parent runs once its children have ended. */
export declare class FlowProducer implements AsyncDisposable {
    #private;
    constructor(options: FlowProducerOptions);
    /** Commits the whole tree or none of it. If the root's id or key is taken, it resolves with that job's tree. */
    add<T = unknown, R = unknown>(flow: FlowJob<T, R>, options?: TransactionOptions): Promise<FlowResult<T, R>>;
    /** Commits all of the trees or none, and resolves with what `add` would give for each. */
    addBulk(flows: readonly FlowJob[], options?: TransactionOptions): Promise<FlowResult[]>;
    /** Makes later adds reject. The store stays open. */
    close(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
}

export declare interface FlowProducerOptions {
    store: Store;
    /** Default: the store's logger. */
    logger?: Logger;
    /** Runs inside the store's middleware. */
    middleware?: readonly Middleware[];
}

/** A flow as it was added. */
export declare interface FlowResult<T = unknown, R = unknown> {
    job: Job<T, R>;
    children?: FlowResult[];
}

export declare interface FoundJobs<T = unknown, R = unknown> {
    /** Each call does bounded work, so a page may be short, or empty, before the end. */
    jobs: Job<T, R>[];
    /** Pass this to the next call to get the next page. It is `null` on the last page. */
    cursor: string | null;
}

export declare interface Grant {
    /** What the audit log calls the caller. */
    name: string;
    allow: readonly Permission[];
    /** Left out, it stands for all queues. */
    queues?: readonly string[];
}

/** The job's group already has `maxSize` jobs waiting. */
export declare class GroupFullError extends ConveyorError {
    name: string;
    constructor(message: string);
}

export declare interface GroupInfo {
    id: string;
    waiting: number;
    active: number;
    paused: boolean;
    /** `null` if the group is not paused, or is paused until it is resumed. */
    pausedUntil: Date | null;
    /** The group's own settings, from `configureGroup`. */
    settings: GroupSettings;
}

/** One group's own settings. Each takes the place of the same setting in the queue's `group`. */
export declare interface GroupSettings {
    concurrency?: number | null;
    limiter?: LimiterOptions | null;
    /** How many jobs the group starts at each of its turns, from 1 to 100. Default: 1. */
    weight?: number | null;
}

/** Runs a job. Once `signal` has aborted, what it returns or throws is ignored. */
export declare type Handler<T = unknown, R = unknown> = (job: Job<T, R>, signal: AbortSignal) => R | PromiseLike<R>;

/** A handler for each job name. They are methods, so that each may declare the type of its own job. */
export declare type HandlerMap<T = unknown, R = unknown> = Record<string, {
    handle(job: Job<T, R>, signal: AbortSignal): R | PromiseLike<R>;
}['handle']>;

export declare type HandlerOf<Definition, T, R> = (job: DefinedJob<Definition, T, R>, signal: AbortSignal) => R | PromiseLike<R>;

/** A handler gets what the `input` schema gives, and returns what the `output` schema takes. */
export declare type HandlersOf<D> = {
    [N in keyof D]?: HandlerOf<D[N], SchemaType<D[N], 'input', 'output'>, SchemaType<D[N], 'output', 'input'>>;
};

export declare interface HistoryOptions {
    since: Moment;
    /** Default: now. */
    until?: Moment;
    /** A whole number of minutes. Default: a minute if `since` is within two days, and otherwise an hour. */
    step?: Duration;
}

export declare interface HistoryStep {
    at: Date;
    added: number;
    completed: number;
    /** Jobs that failed for good, not counting cancelled ones. */
    failed: number;
    cancelled: number;
    /** Failed attempts that were retried. */
    retried: number;
    waitMs: Percentiles;
    runMs: Percentiles;
}

/** The job is not in a state that allows the call. */
export declare class InvalidJobStateError extends ConveyorError {
    name: string;
    readonly currentState: JobState;
    readonly expectedStates: JobState[];
    constructor(message: string, currentState: JobState, expectedStates: JobState[]);
}

/**
 * A job and the operations on it. The job object that a handler receives can change the job only while the worker holds
 * its lease.
 */
export declare class Job<T = unknown, R = unknown> extends JobFields<T, R> {
    #private;
    /** Whether `add` returned a job that existed already. */
    readonly deduplicated: boolean;
    /** Reports progress from 0 to 100. In a handler it is safe not to await it: a lost lease or an outage does not reject it. */
    updateProgress(progress: number, message?: string, details?: unknown): Promise<void>;
    /** Adds a line to `logs`. Like `updateProgress`, it is safe not to await it in a handler. */
    log(text: string): Promise<void>;
    /** Removes the log's lines, except for the newest `keep`. */
    clearLogs(options?: {
        keep?: number;
    }): Promise<void>;
    /**
     * Calls `work` and commits its result, as JSON, before it resolves. A later run of the handler gets that
     * result without the call.
     */
    step<V>(name: string, work: (signal: AbortSignal) => V | PromiseLike<V>, options?: StepOptions<[V][V extends unknown ? 0 : never]>): Promise<Jsonified<V>>;
    /**
     * Waits for a duration, or until a `Date` or its ISO text. The first run fixes the wake-up time, so a replay does not
     * extend it. The job does not occupy a worker while it sleeps.
     */
    sleep(name: string, until: Duration | Date, options?: KeyOptions): Promise<void>;
    /**
     * Resolves with the oldest unread message of this name, waiting for one if necessary, or with `undefined` at the
     * timeout.
     */
    waitFor<V = unknown>(name: string, options?: KeyOptions & {
        timeout?: undefined;
    }): Promise<Jsonified<V>>;
    waitFor<V = unknown>(name: string, options: WaitForOptions): Promise<Jsonified<V> | undefined>;
    /**
     * Adds a child job and resolves with its result. A replay does not add the child again. It rejects with
     * `JobFailedError` or `JobCancelledError` if the child fails or is cancelled. If the child's `jobId` or deduplication
     * key is taken, the call waits for the job that has it.
     */
    call<V = unknown>(name: string, child: CallJob<unknown, V>, options?: KeyOptions): Promise<Jsonified<V>>;
    /**
     * Waits for a place in the rate limit of this name, which all the store's queues and processes share. Jobs pass in the
     * order in which they asked, and do not occupy a worker while they wait.
     */
    throttle(name: string, options: ThrottleOptions): Promise<void>;
    /**
     * Runs `work` in a scope, whose steps are counted separately from steps of the same name outside it. Unlike a step's
     * function, `work` runs again on every replay.
     */
    scope<V>(name: string, work: (signal: AbortSignal) => V | PromiseLike<V>, options?: KeyOptions): Promise<V>;
    /**
     * Runs `work` for each item in a scope of its own, and gives the results in order. After a failure it starts no
     * new item, lets the started ones end, and throws the first error. The items must be the same on every run.
     */
    map<Item, V>(name: string, items: Iterable<Item>, work: (item: Item, index: number, signal: AbortSignal) => V | PromiseLike<V>, options?: MapOptions): Promise<V[]>;
    /**
     * Runs each branch in its own scope, and records which one ends first. The losing branches take no further message
     * and start no further step.
     */
    race<Branches extends Record<string, (signal: AbortSignal) => unknown>>(name: string, branches: Branches, options?: KeyOptions): Promise<RaceResult<Branches>>;
    /**
     * Guards a change to a handler that has jobs in progress. It resolves with `false` for a job that had passed this
     * point before the change was deployed, and with `true` for every other job.
     */
    patched(name: string, options?: KeyOptions): Promise<boolean>;
    /** Starts the job over with new data and no steps. The promise never resolves, so write `return job.restart(…)`. */
    restart(data: T): Promise<never>;
    /**
     * `PgStore` only. Writes a marker in the caller's transaction, and gives `false` if one of this name has been
     * committed for this job before.
     */
    once(name: string, options: {
        tx: Transaction;
    }): Promise<boolean>;
    /**
     * Adds a JSON value to the job's output. Awaiting it is optional, and gives backpressure: the promise stays pending
     * while too much output is waiting to be stored.
     */
    write(value: unknown): Promise<void>;
    /** The same as {@link JobObservable.send}. */
    send(name: string, value?: unknown, options?: SendOptions): Promise<void>;
    /** Reads the job's recorded steps, in the order in which they began. */
    getSteps(): Promise<StepData[]>;
    observe(): JobObservable<T, R>;
    /** The same as {@link JobObservable.cancel}. */
    cancel(options?: ChangeOptions): Promise<void>;
    /** Resolves with the result. It rejects with `JobFailedError`, `JobCancelledError` or, after `ttl`, `WaitTimeoutError`. */
    waitUntilFinished(ttl?: Duration): Promise<R>;
    /** Ends a delayed job's delay. */
    promote(options?: ChangeOptions): Promise<void>;
    /** Changes a delayed job's delay, counting from now. */
    changeDelay(delay: Duration): Promise<void>;
    /** Changes some of the job's options. A waiting job whose `priority` or `lifo` is set takes a new place in the queue. */
    updateOptions(changes: OptionChanges, options?: ChangeOptions): Promise<void>;
    /** Changes the priority of a waiting or delayed job. */
    changePriority(priority: number): Promise<void>;
    /** Replaces the data of an unfinished job, or of a failed job before `retry()`. */
    updateData(data: T, options?: ChangeOptions): Promise<void>;
    /**
     * Sends an active job back to wait without spending an attempt. A number is milliseconds, not seconds. This does not
     * end the handler, so write `return job.postpone(…)`. Later changes that the handler makes to the job are ignored.
     */
    postpone(duration: Duration): Promise<void>;
    /** Like `postpone`, until a moment in milliseconds since the epoch. One that has passed means now. */
    moveToDelayed(timestamp: number | Date): Promise<void>;
    /** Like `postpone`, but the job returns at once to the place that it had among the waiting jobs. */
    release(): Promise<void>;
    /**
     * Ends the run without spending an attempt. The handler runs again, from the top, once the job's children have ended,
     * which may be at once. This does not end the handler, so write `return job.waitForChildren()`.
     */
    waitForChildren(): Promise<never>;
    /** Takes the job from its parent, which then neither waits for it nor gets its result. */
    detach(): Promise<void>;
    /** Turns retries off: if the current attempt fails, the job fails for good. */
    discard(): Promise<void>;
    /** Fails an unfinished job for good. */
    moveToFailed(error: Error | string): Promise<void>;
    /** Runs a finished job again, with a fresh set of attempts. It clears a cancellation. A failed job goes on after its recorded steps. */
    retry(options?: RetryOptions): Promise<void>;
    /** Removes the job, unless it is unfinished and has steps to undo. Observers of an unfinished job are told that it was cancelled. */
    remove(options?: RemoveOptions): Promise<void>;
    /** Reads the job's current state from the store, and resolves with whether it is active. */
    isActive(): Promise<boolean>;
    /** Reads the job's current state from the store, and resolves with whether it has completed. */
    isCompleted(): Promise<boolean>;
    /** Reads the job's current state from the store, and resolves with whether it has failed. */
    isFailed(): Promise<boolean>;
    getParent<P = unknown, Q = unknown>(): Promise<Job<P, Q> | null>;
    /** The direct children and the dependencies that have not been removed. `removed` includes the removed children. */
    getDependencies<C = unknown, D = unknown>(options?: {
        removed?: boolean;
    }): Promise<Job<C, D>[]>;
    /** A page of the direct children, without data, results, logs and attempts, and how many there are in all. */
    getChildren(options?: ChildrenOptions): Promise<{
        jobs: JobData[];
        total: number;
    }>;
    /** The results of the completed children and dependencies by id, removed ones included. */
    getChildrenValues<V = unknown>(): Promise<Record<string, V>>;
}

/** Names a job. A `Job` will do. */
export declare interface JobAddress {
    queueName: string;
    id: string;
}

/** The job was cancelled, or removed before it finished. */
export declare class JobCancelledError extends ConveyorError {
    name: string;
    constructor(message?: string);
}

export declare type JobCounts = Record<JobState, number>;

/** A plain snapshot of a job. Fields that are not set are `null`. */
export declare interface JobData<T = unknown, R = unknown> {
    id: string;
    name: string;
    queueName: string;
    data: T;
    /** The options that the job was added with, merged over the queue's defaults. */
    opts: JobOptions;
    /** The option `meta`, or an empty map. */
    meta: Record<string, string>;
    state: JobState;
    /** Failed attempts so far. */
    attemptsMade: number;
    progress: number;
    progressMessage: string | null;
    /** The third argument of `updateProgress`, or `null`. */
    progressDetails: unknown;
    returnvalue: R | null;
    failedReason: string | null;
    failedCode: FailedCode | null;
    scheduleKey: string | null;
    /** One stack trace for each failed attempt. */
    stacktrace: string[];
    logs: string[];
    attemptLogs: AttemptLog[];
    deduplicationKey: string | null;
    groupId: string | null;
    discarded: boolean;
    parentId: string | null;
    parentQueueName: string | null;
    childrenIds: string[];
    pendingChildrenCount: number;
    /** The names of the messages that the suspended job is waiting for. */
    waitingFor: string[];
    /** How many messages have been sent to the job and not yet taken by a `waitFor`. */
    unreadMessages: number;
    /** Only over HTTP, and only on a job that has recorded steps, like the next two. */
    hasSteps?: boolean;
    /** How many completed steps have an `undo` that has not completed. */
    stepsToUndo?: number;
    /** Its steps are being undone. */
    undoing?: boolean;
    /** The id of the worker that is running it. */
    lockedBy: string | null;
    createdAt: Date;
    processedAt: Date | null;
    completedAt: Date | null;
    failedAt: Date | null;
    cancelledAt: Date | null;
    delayUntil: Date | null;
    lockUntil: Date | null;
    /** For a job that a schedule added, the time of the tick that it runs for. */
    scheduledFor: Date | null;
    /** Only over HTTP: `true` if the caller may not see the job's content, which is then left out. */
    contentHidden?: boolean;
}

export declare interface JobDefinition {
    /** Checks the data at each add, and parses it before each run. */
    input?: StandardSchema;
    /** Parses what the handler returns. */
    output?: StandardSchema;
    /**
     * The messages that the job accepts, by name. Each schema checks the value of a `send`, and parses the value that a
     * `waitFor` returns.
     */
    messages?: Record<string, StandardSchema>;
    /** Default options for this job. They override the queue's defaults, and the options of an add override them. */
    options?: JobOptions;
}

export declare type JobDefinitions = Record<string, JobDefinition>;

/** The job failed for good. The message is its `failedReason`. */
export declare class JobFailedError extends ConveyorError {
    name: string;
    constructor(message: string);
}

/** A job's fields, as of when it was read or last changed through this object. */
declare class JobFields<T = unknown, R = unknown> implements JobData<T, R> {
    #private;
    readonly id: string;
    readonly name: string;
    readonly queueName: string;
    get data(): T;
    get state(): JobState;
    /** Failed attempts so far. */
    get attemptsMade(): number;
    get progress(): number;
    get progressMessage(): string | null;
    get progressDetails(): unknown;
    get returnvalue(): R | null;
    get failedReason(): string | null;
    get failedCode(): FailedCode | null;
    get scheduleKey(): string | null;
    /** One stack trace for each failed attempt. */
    get stacktrace(): string[];
    get logs(): string[];
    get attemptLogs(): AttemptLog[];
    get deduplicationKey(): string | null;
    get groupId(): string | null;
    get discarded(): boolean;
    get parentId(): string | null;
    get parentQueueName(): string | null;
    get childrenIds(): string[];
    get pendingChildrenCount(): number;
    /** The names of the messages that the suspended job is waiting for. */
    get waitingFor(): string[];
    /** How many messages have been sent to the job and not yet taken by a `waitFor`. */
    get unreadMessages(): number;
    get lockedBy(): string | null;
    get createdAt(): Date;
    get processedAt(): Date | null;
    get completedAt(): Date | null;
    get failedAt(): Date | null;
    get cancelledAt(): Date | null;
    get delayUntil(): Date | null;
    get lockUntil(): Date | null;
    get scheduledFor(): Date | null;
    /** The options that the job was added with, merged over the queue's defaults. */
    get opts(): JobOptions;
    /** The option `meta`, or an empty map. */
    get meta(): Record<string, string>;
    toJSON(): JobData<T, R>;
}

export declare interface JobFilter {
    states?: readonly JobStatus[];
    name?: string;
    group?: string;
    /**
     * Only jobs from this moment on. A finished job's time is when it finished, and any other job's is when it was added.
     */
    since?: Moment;
    /** Only jobs from before this moment. */
    until?: Moment;
    /** Text to find in the job's id, data or error. The match ignores letter case, and there are no wildcards. */
    text?: string;
    /** The job's `meta` must have each of these keys, with exactly that value. */
    meta?: Readonly<Record<string, string>>;
    /** Paths into the job's data, such as `{ 'customer.id': 4711 }`. Each must lead to exactly that value. */
    data?: Readonly<Record<string, unknown>>;
}

/** There is no such job. */
export declare class JobNotFoundError extends ConveyorError {
    name: string;
    constructor(message: string);
}

/** Follows one job, from any process. Get one from `queue.observe(id)` or `job.observe()`. */
export declare class JobObservable<T = unknown, R = unknown> implements AsyncIterable<JobUpdate<T, R>>, Disposable {
    #private;
    /** Returns a function that unsubscribes. If the job has already ended, the observer is told at once. */
    subscribe(observer: JobObserver<T, R>): () => void;
    /**
     * Cancels the job. A job that is not running fails at once. A running job has its signal aborted, and fails when its
     * handler stops. A finished or unknown job is left alone.
     */
    cancel(options?: ChangeOptions): Promise<void>;
    /**
     * Sends a message to the job's `waitFor(name)`. The message is kept if the job has not reached that wait yet. The job
     * must be unfinished, unless it has already received a message with this `id`.
     */
    send(name: string, value?: unknown, options?: SendOptions): Promise<void>;
    /**
     * A signed token with which its holder can follow this one job over HTTP: its states, progress, output and result.
     * The store needs a `ticketSecret`.
     */
    ticket(options?: TicketOptions): string;
    /**
     * Yields the output that the job has written so far, and then new output as it is written. It ends when the job
     * completes, and otherwise throws as `waitUntilFinished` does.
     */
    output<C = unknown>(options?: OutputOptions): AsyncIterableIterator<OutputPart<C>>;
    /**
     * Streams the job's output, progress and outcome as server-sent events, for an `EventSource`. It does no
     * authorization, so check first that the client may see the job.
     */
    toResponse(request: Request): Promise<Response>;
    /**
     * Unsubscribes all observers. This also happens automatically when the job ends. New observers can subscribe
     * afterwards.
     */
    dispose(): void;
    [Symbol.dispose](): void;
    /** Yields updates up to the job's outcome. It throws `JobNotFoundError` if there is no such job. */
    [Symbol.asyncIterator](): AsyncIterator<JobUpdate<T, R>, void, undefined>;
}

/** Exactly one of `onCompleted`, `onFailed` and `onCancelled` is called, and it is the last call. */
export declare interface JobObserver<T = unknown, R = unknown> {
    /** Called once per attempt. */
    onActive?: (job: JobData<T, R>) => void;
    onProgress?: (job: JobData<T, R>, progress: number) => void;
    /** An active job has gone back to wait. */
    onWaiting?: (job: JobData<T, R>) => void;
    onCompleted?: (job: JobData<T, R>, result: R) => void;
    /** Called for the final failure only, and not for attempts that will be retried. */
    onFailed?: (job: JobData<T, R>, error: string) => void;
    /** Called when the job is cancelled, and also when it is removed before it finishes. */
    onCancelled?: (job: JobData<T, R>) => void;
    /** There is no such job. The observer stays subscribed, in case it is added. */
    onNotFound?: () => void;
}

export declare type JobOf<Definition> = DefinedJob<Definition, DataOf<Definition>, ResultOf<Definition>>;

export declare interface JobOptions {
    /** Default: 1. */
    attempts?: number;
    /** Default: none, so a failed attempt goes straight back to `waiting`. */
    backoff?: BackoffOptions;
    delay?: Duration;
    /** The job is delayed until this time, by the store's clock. With a `delay` too, the later time counts. */
    startAt?: Date;
    /** The `delay` of a job that waits for other jobs counts from the end of that wait, and not from the add. */
    delayAfterChildren?: boolean;
    /** Lower runs first. Default: 0. */
    priority?: number;
    /** Puts the job ahead of the others of the same priority, rather than behind them. */
    lifo?: boolean;
    /** The time limit for each attempt. When it passes, the handler's signal aborts and the attempt fails. */
    timeout?: Duration;
    /** If the job has not started within this time, it fails without running. */
    expiresIn?: Duration;
    /** Progress carries over from one attempt to the next, and through a retry. By default each starts from 0. */
    keepProgress?: boolean;
    /** If a job has this id, `add` returns that job unchanged. */
    jobId?: string;
    /** If an unfinished, uncancelled job has the same key, `add` returns that job. */
    deduplication?: DeduplicationOptions;
    /**
     * `true`, or the age at which the job is removed. With `{ count, age }`, the end of this job removes the queue's
     * completed jobs that exceed either limit. Default: keep.
     */
    removeOnComplete?: boolean | Duration | KeepOptions;
    /** Like `removeOnComplete`. */
    removeOnFail?: boolean | Duration | KeepOptions;
    /** Metadata that is stored with the job apart from its data, such as a tenant or a trace. At most 8 KiB. */
    meta?: Record<string, string>;
    /** Makes a schedule. */
    repeat?: RepeatOptions;
    /** `add` rejects with `GroupFullError` when `maxSize` jobs of the group are waiting. */
    group?: {
        id: string;
        maxSize?: number;
    };
    /** When this job ends, the same commit adds a job to another queue. That job's name is the outcome. */
    onOutcome?: OnOutcomeOptions;
    /** The job is `waiting-children` until these jobs have completed. They must exist, and may be in any queue. */
    dependsOn?: readonly JobAddress[];
    /** Adds the job as a child of this unfinished job. */
    parent?: JobAddress;
    /** What the failure of a child or a dependency does to this job. Default: `'fail'`. */
    failParentOnChildFailure?: 'fail' | 'ignore' | 'remove';
    /**
     * What this job's failure does to its parent and its dependants, in place of their `failParentOnChildFailure`. With
     * `'wait'` they wait for a retry, and with `'continue'` they run at once. With `'defer'` a parent fails as soon as a
     * worker takes it, so that the worker's `failed` event reports it.
     */
    onFailure?: 'fail' | 'ignore' | 'wait' | 'continue' | 'defer';
}

export declare type JobState = 'waiting' | 'waiting-children' | 'delayed' | 'active' | 'completed' | 'failed';

/** A job's state, with cancelled jobs told apart: here `'failed'` does not include them. */
export declare type JobStatus = JobState | 'cancelled';

/** What iterating over a {@link JobObservable} yields. */
export declare type JobUpdate<T = unknown, R = unknown> = {
    job: JobData<T, R>;
    progress?: number;
    result?: R;
    error?: string;
} & ({
    type: 'active' | 'waiting' | 'cancelled';
} | {
    type: 'progress';
    progress: number;
} | {
    type: 'completed';
    result: R;
} | {
    type: 'failed';
    error: string;
});

/** A job whose definition has `messages`, which fix the names and types of its `send` and `waitFor`. */
export declare interface JobWithMessages<T, R, Messages> extends Job<T, R> {
    send<N extends keyof Messages & string>(name: N, value: MessageOf<Messages[N], 'input'>, options?: SendOptions): Promise<void>;
    send<N extends keyof Messages & string>(name: undefined extends MessageOf<Messages[N], 'input'> ? N : never): Promise<void>;
    waitFor<N extends keyof Messages & string>(name: N, options?: KeyOptions & {
        timeout?: undefined;
    }): Promise<MessageOf<Messages[N], 'output'>>;
    waitFor<N extends keyof Messages & string>(name: N, options: WaitForOptions): Promise<MessageOf<Messages[N], 'output'> | undefined>;
}

/** What is left of a `T` after a trip through JSON: a `Date` is text, and methods are gone. `undefined` itself stays. */
export declare type Jsonified<T> = unknown extends T ? T : T extends {
    toJSON(): infer Json;
} ? Jsonified<Json> : T extends string | number | boolean | null | undefined | void ? T : T extends bigint ? never : T extends NotJson ? null : T extends ReadonlyMap<unknown, unknown> | ReadonlySet<unknown> | RegExp ? Record<string, never> : T extends readonly unknown[] ? T[number][] extends T ? JsonifiedItem<T[number]>[] : {
    -readonly [Nth in keyof T]: JsonifiedItem<T[Nth]>;
} : {
    [Key in keyof T as Key extends symbol ? never : unknown extends T[Key] ? Key : T[Key] extends NotJson ? never : Key]: Jsonified<T[Key]>;
};

/** In an array, what JSON cannot hold becomes `null`. */
export declare type JsonifiedItem<T> = unknown extends T ? T : T extends NotJson ? null : Jsonified<T>;

/** A finished job is removed once it exceeds either limit. */
export declare interface KeepOptions {
    age?: Duration | null;
    /** How many of the newest jobs are kept. */
    count?: number | null;
}

export declare interface KeyOptions {
    /**
     * Distinguishes steps or scopes that have the same name, so that the order in which they are reached does not matter.
     */
    key?: string | number;
}

/** The right to run one job, from `queue.claim`. Once the lease is gone, its methods reject with the code `lock_lost`. */
declare class Lease<T = unknown, R = unknown> {
    #private;
    readonly job: Job<T, R>;
    /** A secret, with which `queue.lease` gives this lease again in any process. */
    readonly token: string;
    /** When the lease runs out, unless it is renewed. */
    get until(): Date;
    /** Makes the lease last for `duration`, by default its `lockDuration`, from now. If the job has been cancelled, stop the work and end the lease. */
    renew(duration?: Duration): Promise<{
        cancelled: boolean;
    }>;
    /** Completes the job. It is safe to call again after an error that left the outcome unknown. */
    complete(result?: R): Promise<void>;
    /** Fails the attempt, as if a handler had thrown `error`. */
    fail(error: unknown): Promise<void>;
    /** Returns the job to the queue, without spending an attempt. */
    release(): Promise<void>;
}

/** One transition of one job. It is the same JSON in the Admin API's stream and in the webhook. */
export declare interface LifecycleEvent {
    id: string;
    queue: string;
    /** The job's name. */
    type: string;
    /** The job's state after the transition. */
    state: JobState;
    event_type: EventType;
    /** ISO 8601. */
    occurred_at: string;
    /** The retries granted so far. */
    attempt: number;
    /** Set on `retried` and `archived`, and cut at 1 KiB. */
    last_error: string;
    /** Set on `retried`, `archived` and `canceled`. */
    reason: FailedCode | '';
}

/** A rate limit: at most `max` jobs start in any window of `duration`. */
export declare interface LimiterOptions {
    max: number;
    duration: Duration;
}

/** Reads the YAML file at `path`, or else the one that `CONVEYOR_CONFIG` names, and then the environment. */
export declare function loadConfig(path?: string): Config;

/** An event from a queue's event log. */
export declare type LoggedEvent = Omit<LifecycleEvent, 'event_type' | 'state'> & {
    /** Pass this as `after`, in any process, to get the events that follow this one. */
    cursor: string;
} & ({
    event_type: EventType | 'updated';
    state: JobState;
    details?: EventDetails;
}
/** From `publishEvent`: `type` is the event's name, `details` its data, and `id` is empty. */
| {
    event_type: 'published';
    state: null;
    details?: unknown;
});

/** Where Conveyor reports what it cannot throw. By default `warn` and `error` go to the console. */
export declare interface Logger {
    debug?(message: string, ...details: unknown[]): void;
    info?(message: string, ...details: unknown[]): void;
    warn?(message: string, ...details: unknown[]): void;
    error?(message: string, ...details: unknown[]): void;
}

export declare interface MapOptions extends KeyOptions {
    /** How many items are under way at once. Default: all. */
    concurrency?: number;
}

/** Jobs in this process's memory. They are lost when it ends. */
export declare class MemoryStore extends Store {
    constructor(options?: MemoryStoreOptions);
}

export declare interface MemoryStoreOptions extends StoreOptions {
    /** For tests: the store and its workers go by this clock. */
    clock?: TestClock;
}

/** The type that the schema of one message takes or gives. */
export declare type MessageOf<Schema, Side extends 'input' | 'output'> = Schema extends StandardSchema ? NonNullable<Schema['~standard']['types']>[Side] : never;

/**
 * Hooks around adds, runs and steps. Each hook must call `next` or throw. The first middleware in a list is the
 * outermost, and a store's middleware wraps that of its queues and workers.
 */
export declare interface Middleware {
    /**
     * Wraps the adding of one call's jobs. `next` adds them and resolves with the jobs. For the child of a `job.call` it
     * resolves with an empty list, because the child is added later.
     */
    add?(jobs: readonly NewJob[], next: () => Promise<Job[]>): unknown;
    /**
     * Wraps a run of a handler. `next` resolves with the result, or with `undefined` once the job is suspended.
     * If the hook returns anything but `undefined`, that is the result instead.
     */
    run?(job: Job, signal: AbortSignal, next: () => Promise<unknown>): unknown;
    /**
     * Wraps each call of a step's function, as `run` wraps a handler. It is not called for a step that is replayed from
     * its record.
     */
    step?(job: Job, name: string, next: () => Promise<unknown>): unknown;
}

/** A `Date`, milliseconds since the epoch, an ISO date, or text such as `'8h'` for that long ago. */
export declare type Moment = Date | number | string;

/** A job that is about to be added. Middleware may change or replace its `data` and `meta`, which are copies of the caller's. */
export declare interface NewJob {
    readonly queueName: string;
    readonly name: string;
    /** The options that the job was added with, merged over the queue's defaults. */
    readonly opts: Readonly<Omit<JobOptions, 'meta'>>;
    data: unknown;
    meta: Record<string, string>;
}

/** What `JSON.stringify` leaves out of an object. */
export declare type NotJson = undefined | symbol | ((...args: never[]) => unknown);

export declare interface OnOutcomeOptions {
    queueName: string;
    /** Default: all. */
    outcomes?: ('completed' | 'failed' | 'cancelled')[];
    /** Default: 10 attempts, with exponential backoff from 1 s. */
    opts?: Omit<JobOptions, 'jobId' | 'deduplication' | 'repeat' | 'dependsOn' | 'parent'>;
}

/** Resolves with a connected store, from `'memory:'`, `'sqlite:PATH'`, `'postgres://…'`, `'redis://…'` or what `loadConfig` returns. */
export declare function openStore(from: string | Partial<Config>, options?: OpenStoreOptions): Promise<Store>;

/** The options of whichever store the URL names. */
export declare type OpenStoreOptions = Omit<SqliteStoreOptions, 'filename'> & Omit<PgStoreOptions & RedisStoreOptions, 'connection'>;

/** The options that can be changed after the add. A `null` removes an option. */
export declare type OptionChanges = {
    [Name in 'attempts' | 'backoff' | 'keepProgress' | 'lifo' | 'meta' | 'priority' | 'removeOnComplete' | 'removeOnFail']?: JobOptions[Name] | null;
};

/** The data of a job that `onOutcome` has added. */
export declare interface OutcomeData<T = unknown, R = unknown> {
    queueName: string;
    id: string;
    name: string;
    data: T;
    result: R | null;
    error: string | null;
    failedCode: FailedCode | null;
}

export declare interface OutputOptions {
    /**
     * Resumes after the part that had this cursor, which may have been read in another process. Default: from the
     * beginning.
     */
    after?: string;
    /** Ends the reading, not the job. */
    signal?: AbortSignal;
}

/**
 * One part of a job's output. After a `reset` the reader must discard the chunks that it has, because the output is
 * sent again from the beginning.
 */
export declare type OutputPart<C = unknown> = {
    type: 'chunk';
    value: C;
    cursor: string;
} | {
    type: 'reset';
    value?: undefined;
    cursor: string;
};

export declare interface PageOptions {
    /** From 1 to 1,000. */
    limit?: number;
    /** The `cursor` of the previous page. */
    cursor?: string | null;
}

/** A pause of the whole queue has neither a `jobName` nor a `group`. */
export declare interface PauseInfo {
    jobName: string | null;
    group: string | null;
    /** `null` for a pause that lasts until it is resumed. */
    until: Date | null;
}

export declare interface PauseOptions extends PauseScope {
    /** The pause ends by itself after this long. This never shortens a pause that is already in force. */
    for?: Duration;
}

export declare interface PauseScope {
    /** Only the jobs of this name, rather than the whole queue. */
    jobName?: string;
    /**
     * Only the jobs of this group. The type allows `null` so that a job's `groupId` can be passed, but the call then
     * rejects.
     */
    group?: string | null;
}

export declare interface PeekOptions {
    /** Default: `'waiting'`. */
    state?: JobState;
    /** Only for waiting jobs. */
    minPriority?: number;
    /** Only for waiting jobs. */
    maxPriority?: number;
    /** Lists from the other end. */
    reverse?: boolean;
    offset?: number;
    /** With 0, the jobs are only counted. Default: 50. */
    limit?: number;
}

/** In milliseconds, and `null` if nothing was timed. */
export declare interface Percentiles {
    p50: number | null;
    p95: number | null;
}

/** What a caller of the HTTP API may do. `payloads` includes `read`. */
export declare type Permission = 'add' | 'read' | 'payloads' | 'work' | 'change';

/** The fields of node-postgres, so its config can be passed as it is. Those about its own pool and queries are ignored. */
export declare interface PgConnectionOptions {
    /** The parts of this URL override the other fields. */
    connectionString?: string;
    /** A name, an address, or the folder of a Unix socket. */
    host?: string;
    port?: number | string;
    database?: string;
    user?: string;
    /** The same as `user`. */
    username?: string;
    /** A function is called for each new connection, which suits a token that expires. */
    password?: string | (() => string | PromiseLike<string>);
    ssl?: boolean | string | PgSslOptions;
    application_name?: string;
    options?: string;
    connectionTimeoutMillis?: number;
}

/** Certificates and keys are PEM. */
export declare interface PgSslOptions {
    ca?: string | Uint8Array | (string | Uint8Array)[];
    cert?: string | Uint8Array;
    key?: string | Uint8Array;
    /** With `false` the connection is encrypted, but the server is not checked. */
    rejectUnauthorized?: boolean;
}

/** Jobs in PostgreSQL 13 or later, for any number of hosts. */
export declare class PgStore extends Store {
    constructor(options: PgStoreOptions);
}

export declare interface PgStoreOptions extends StoreOptions {
    /** A `postgres://` URL, or its parts. */
    connection: string | PgConnectionOptions;
    /** Default: `'conveyor'`. */
    schema?: string;
    /** The maximum number of connections, not counting the one used for `LISTEN`. Default: 10. */
    poolSize?: number;
    /** `false` polls instead of using `LISTEN`. Behind a pooler, give a direct URL. Default: `true`. */
    listen?: boolean | string;
}

/** Adds jobs and manages them. `T` is their data and `R` their result. */
export declare class Queue<T = unknown, R = unknown> extends Emitter<QueueEvents<T, R>> implements AsyncDisposable {
    #private;
    readonly name: string;
    /** A name is 1 to 255 characters, none of them a control character. */
    constructor(name: string, options: QueueOptions);
    /** Resolves once the job is committed. */
    add(name: string, data: T, opts?: AddOptions): Promise<Job<T, R>>;
    /** Adds all of the jobs or none, and resolves with them in the order given. */
    addBulk(jobs: readonly BulkJob<T>[], options?: TransactionOptions): Promise<Job<T, R>[]>;
    /** Adds a job with no delay, whatever the queue's default. */
    now(name: string, data: T, opts?: AddOptions): Promise<Job<T, R>>;
    /** Adds a job for later. `when` is a duration, text such as `'in 10 minutes'`, or a `Date`. */
    schedule(when: Duration | Date, name: string, data: T, opts?: AddOptions): Promise<Job<T, R>>;
    /**
     * Registers a schedule that runs immediately and then at this interval. It resolves with the job for the next run.
     */
    every(interval: Duration, name: string, data: T, opts?: JobOptions): Promise<Job<T, R>>;
    /** Registers a schedule that runs at each tick of a cron pattern. It resolves with the next run. */
    cron(pattern: string, name: string, data: T, opts?: JobOptions): Promise<Job<T, R>>;
    getSchedules(): Promise<Schedule<T>[]>;
    /** Removes a schedule and its pending run. It resolves with whether there was one. */
    removeSchedule(key: string): Promise<boolean>;
    /** Adds a job as the schedule would, now, and leaves its ticks as they are. It resolves with `null` if there is no such schedule. */
    runSchedule(key: string): Promise<Job<T, R> | null>;
    /** Stops a schedule's ticks, even if it is registered again. It resolves with whether there is such a schedule. */
    pauseSchedule(key: string): Promise<boolean>;
    /** Lets a paused schedule go on at its next tick. It resolves with whether there is such a schedule. */
    resumeSchedule(key: string): Promise<boolean>;
    /** The id of the job that holds a deduplication key, or `null`. */
    getKeyHolder(key: string): Promise<string | null>;
    /**
     * Frees a deduplication key, so that the next add with it makes a new job. With `heldBy`, it does so only if the job
     * with that id holds the key. It resolves with whether it has freed the key.
     */
    releaseKey(key: string, options?: {
        heldBy?: string;
    }): Promise<boolean>;
    /** Takes `count` consecutive numbers from the queue's counter, which starts at 1, and resolves with the first. */
    takeNumbers(count?: number): Promise<number>;
    /** How many recent starts count against the queue's rate limit, and how long until the oldest stops counting. */
    getLimiterUse(): Promise<{
        starts: number;
        freesInMs: number;
    }>;
    /** Appends an event of the application's own to the queue's event log. Without such a log it does nothing. */
    publishEvent(name: string, data?: unknown): Promise<void>;
    /** The cursor after which `readEvents` gives the events that are yet to happen. */
    getEventCursor(): Promise<string>;
    /**
     * Lists waiting or delayed jobs in the order in which they will start, and other jobs by when they entered their
     * state. `total` is how many match in all.
     */
    peek(options?: PeekOptions): Promise<{
        jobs: Job<T, R>[];
        total: number;
    }>;
    /**
     * Leases waiting jobs, to run them without a `Worker`. It resolves as soon as it has any, or with none after `wait`.
     * Nothing renews a lease but its holder.
     */
    claim(options?: ClaimOptions): Promise<Lease<T, R>[]>;
    /** Gives one of this queue's leases again, in any process. It rejects with the code `lock_lost` if the lease is gone. */
    lease(token: string): Promise<Lease<T, R>>;
    /**
     * Follows the queue's event log, which `configure` turns on. It misses and repeats nothing, waits out an outage, and
     * throws an error with the code `gone` if it falls behind the log's oldest event. It ends when the store disconnects.
     */
    readEvents(options?: ReadEventsOptions): AsyncIterableIterator<LoggedEvent>;
    observe(id: string): JobObservable<T, R>;
    /**
     * Replays a stored job against a handler, to test a changed handler before a deploy. It calls no step's function and
     * writes nothing, but the handler's code between steps does run. A step that the job has no record of resolves with
     * `undefined`.
     */
    checkReplay(id: string, handler: Handler<T, R> | HandlerMap<T, R>, options?: Pick<WorkerOptions, 'errors'>): Promise<ReplayCheck>;
    getJob(id: string): Promise<Job<T, R> | null>;
    /** `end` is exclusive. Finished jobs come newest first, others oldest first. */
    getJobs(state: JobState, start?: number, end?: number): Promise<Job<T, R>[]>;
    /**
     * Returns one page of the jobs that match a filter. They are ordered by state, and within a state as in `getJobs`.
     */
    findJobs(options?: FindOptions): Promise<FoundJobs<T, R>>;
    /** Counts the jobs that match a filter, a page at a time. Add the counts up until `cursor` is `null`. */
    countJobs(options?: JobFilter & Pick<PageOptions, 'cursor'>): Promise<{
        count: number;
        cursor: string | null;
    }>;
    /** Returns the queue's counts and pauses. */
    getInfo(): Promise<QueueInfo>;
    /** Like `getInfo`, with the signs of trouble that the dashboard shows. */
    getOverview(): Promise<QueueOverview>;
    /** Returns a page of the groups that have a waiting or an active job, a pause or settings: by id, and up to 100 by default. */
    getGroups(options?: PageOptions): Promise<{
        groups: GroupInfo[];
        cursor: string | null;
    }>;
    /** Returns the pauses that are in force. */
    getPauses(): Promise<PauseInfo[]>;
    /**
     * Returns the queue's counts and timings over time, oldest first. They cover all nodes, and include jobs that have
     * since been removed.
     */
    getHistory(options: HistoryOptions): Promise<HistoryStep[]>;
    /** Failed attempts by error, the most frequent first. `since` is an hour ago by default. */
    getFailures(options?: {
        since?: Moment;
    }): Promise<FailureCount[]>;
    /** How many milliseconds the oldest waiting job has waited, or 0 if there is none. */
    getOldestWaitingAge(): Promise<number>;
    /** The `'failed'` jobs include the `'cancelled'` ones, as in `getJobCounts`. */
    count(state: JobStatus, ...further: []): Promise<number>;
    getJobCounts(): Promise<JobCounts>;
    /** Stops all workers, in every process, from starting jobs. Running jobs go on. */
    pause(...given: [options?: PauseOptions]): Promise<void>;
    resume(...given: [options?: PauseScope]): Promise<void>;
    isPaused(options?: PauseScope): Promise<boolean>;
    /** Merges these into the queue's stored settings, and resolves with the result. A `null` clears a setting. */
    configure(settings: QueueSettings): Promise<QueueSettings>;
    /** Returns the settings that have been set, with durations in milliseconds. An `age` from 10¹² ms comes as text. */
    getSettings(): Promise<QueueSettings>;
    /**
     * Merges these into one group's own settings, and resolves with the result. A `null` clears a setting, or all of them.
     * A setting that the group lacks comes from the queue's `group` settings.
     */
    configureGroup(id: string, settings: GroupSettings | null): Promise<GroupSettings>;
    /** Returns a group's own settings, with durations in milliseconds. */
    getGroupSettings(id: string): Promise<GroupSettings>;
    /** Removes the waiting and delayed jobs, except those that have recorded steps. */
    drain(...further: []): Promise<void>;
    /**
     * Removes the jobs in this state that are older than `olderThan`, and resolves with their number. A finished job's
     * age counts from when it finished, and any other job's from when it was added.
     */
    clean(state: JobState, olderThan: Duration, ...further: []): Promise<number>;
    /** Runs finished jobs again: by default the failed ones, but not the cancelled. It resolves with their number. */
    retryJobs(...given: [options?: BulkFilter & {
        state?: 'failed' | 'completed';
    }]): Promise<number>;
    /** Cancels the unfinished jobs that match a filter. It resolves with their number. */
    cancelJobs(...given: [filter?: BulkFilter]): Promise<number>;
    /** Removes the jobs that match a filter, in any state. It resolves with their number. */
    removeJobs(...given: [filter?: BulkFilter]): Promise<number>;
    /** Ends the delay of all delayed jobs, except those that are suspended in a step. It resolves with their number. */
    promoteJobs(...further: []): Promise<number>;
    /** Removes all of the queue's jobs, schedules, pauses, settings and history. Unless forced, it refuses while jobs are active. */
    obliterate(options?: {
        force?: boolean;
    }): Promise<void>;
    /** Waits for this object's calls that are in flight. Later calls reject. The store stays open. */
    close(): Promise<void>;
    [Symbol.asyncDispose](): Promise<void>;
}

/** What `defineQueue` returns. It holds no store, so producers and workers can import the same one. */
export declare interface QueueDefinition<D> {
    readonly name: string;
    /** The definitions, as they were given. */
    readonly jobs: D;
    queue(options: QueueOptions): TypedQueue<D>;
    /** A worker that claims only the names in `handlers`. */
    worker(handlers: HandlersOf<D>, options: WorkerOptions & {
        batch?: undefined;
    }): Worker<unknown, ResultOf<D[keyof D]>>;
    worker(handlers: BatchHandlersOf<D>, options: BatchWorkerOptions): Worker<unknown, ResultOf<D[keyof D]>>;
    /**
     * Wraps the handlers in their schema checks. Use the result as the default export of a module that runs in child
     * processes.
     */
    handlers(handlers: HandlersOf<D>): Record<string, Handler>;
    /** A checked entry for a flow or for `job.call`. */
    job<N extends keyof D & string>(name: N, data: DataOf<D[N]>, opts?: AddOptions): FlowJob<DataOf<D[N]>, ResultOf<D[N]>>;
}

/**
 * Events for the calls made on this queue object only. To follow the jobs of all processes, use `store.watchEvents`.
 */
export declare interface QueueEvents<T = unknown, R = unknown> {
    waiting: JobData<T, R>;
    delayed: JobData<T, R>;
    paused: {
        jobName: string | null;
        group?: string;
    };
    resumed: {
        jobName: string | null;
        group?: string;
    };
    drained: undefined;
    error: Error;
}

export declare interface QueueInfo {
    name: string;
    /** Whether the whole queue is paused. */
    paused: boolean;
    pausedNames: string[];
    /** The counts of a queue with over 50,000 jobs may be some seconds old. */
    counts: JobCounts;
    /** The jobs that this process has heard end, on any node, since the store was made. */
    totals: {
        completed: number;
        failed: number;
    };
}

export declare interface QueueOptions {
    store: Store;
    /** Default options for this queue's jobs. The options of an add override them. */
    defaultJobOptions?: JobOptions;
    /** Default: the store's logger. */
    logger?: Logger;
    /** Runs inside the store's middleware. */
    middleware?: readonly Middleware[];
}

/** A queue with its signs of trouble. */
export declare interface QueueOverview extends QueueInfo {
    /** How many of `counts.failed` were cancelled. */
    cancelled: number;
    oldestWaitingMs: number;
    /** How many of its groups are paused. */
    pausedGroups: number;
    /** The number of live workers. */
    workers: number;
    /** How many delays, sleeps, ticks and leases are past their time. */
    overdue: number;
    /** Jobs are waiting or overdue that no live worker would take. */
    unserved: boolean;
    /** The names of those jobs, if the queue has workers for other names. */
    unservedNames: string[];
    /** One of the jobs that were delayed last is waiting for a retry. */
    backingOff: boolean;
    /** What happened in the last 15 minutes. */
    recent: Pick<HistoryStep, 'added' | 'completed' | 'failed' | 'cancelled' | 'retried'>;
}

/** Settings that apply to every worker of the queue. If a worker also has a limit of its own, both limits apply. */
export declare interface QueueSettings extends StoreSettings {
    maxGlobalConcurrency?: number | null;
    limiter?: LimiterOptions | null;
    group?: {
        concurrency?: number | null;
        limiter?: LimiterOptions | null;
        /**
         * Runs one job of each group at a time. Later jobs also wait while an earlier one is waiting for a retry and, with
         * `'strict'`, through its sleeps, waits and calls.
         */
        ordered?: boolean | 'strict' | null;
    } | null;
    /** Stores the queue's newest `count` events, up to 1,000,000, for `readEvents`. */
    eventLog?: {
        count: number;
        /** Also stores results, progress and earlier states, as each event's `details`. */
        details?: boolean | null;
    } | null;
}

/** The name of the branch that ended first, and what it returned. */
export declare type RaceResult<Branches extends Record<string, (signal: AbortSignal) => unknown>> = {
    [Name in keyof Branches]: {
        winner: Name;
        value: Awaited<ReturnType<Branches[Name]>>;
    };
}[keyof Branches];

export declare interface ReadEventsOptions {
    /** An event's cursor, or `'oldest'`. Default: start now. */
    after?: string;
    /** Ends the reading. */
    signal?: AbortSignal;
}

/** The fields of ioredis, so BullMQ's `connection` can be passed as it is. Those about its own client are ignored. */
export declare interface RedisConnectionOptions {
    /** The parts of this URL override the other fields. */
    url?: string;
    /** A lone server, or any node of a cluster. Default: `'localhost'`. */
    host?: string;
    port?: number | string;
    /** A Unix socket, in place of the host. */
    path?: string;
    username?: string;
    /** A function is called for each new connection, which suits a token that expires. */
    password?: string | (() => string | PromiseLike<string>);
    db?: number | string;
    tls?: boolean | RedisTlsOptions;
    /** Further nodes of a cluster, in case the first is down. */
    nodes?: {
        host: string;
        port?: number | string;
    }[];
    sentinels?: {
        host: string;
        port?: number | string;
    }[];
    /** The master's name among the sentinels. */
    name?: string;
    /** It can only be `'master'`. */
    role?: string;
    /**
     * Maps each `host:port` that sentinels or a cluster announce to the address at which this process can reach that
     * server.
     */
    natMap?: Record<string, {
        host: string;
        port: number;
    }>;
    sentinelUsername?: string;
    sentinelPassword?: string;
    sentinelTLS?: boolean | RedisTlsOptions;
    /** An alias for `tls: true`, which is for the master. For the sentinels themselves, see `sentinelTLS`. */
    enableTLSForSentinelMode?: boolean;
    maxRetriesPerRequest?: number | null;
    enableReadyCheck?: boolean;
}

/** Jobs in Redis 7 or later, or in Valkey, for any number of hosts. */
export declare class RedisStore extends Store {
    constructor(options: RedisStoreOptions);
}

export declare interface RedisStoreOptions extends StoreOptions {
    /** A `redis://` or `rediss://` URL, or its parts. */
    connection: string | RedisConnectionOptions;
    /** Every key begins with this prefix in braces, as in `{conveyor}:`. Default: `'conveyor'`. */
    prefix?: string;
    /**
     * By default the store refuses a server that has neither an append-only file nor a replica, and where there is a
     * replica it waits until each write has reached one. `'unchecked'` turns both off. Use it for a server that is
     * durable by other means, or whose jobs may be lost.
     */
    durability?: 'checked' | 'unchecked';
}

/** Certificates and keys are PEM. */
export declare interface RedisTlsOptions extends PgSslOptions {
    /** The name that the server's certificate must have, if not the host's. */
    servername?: string;
}

export declare interface RemoveOptions extends ChangeOptions {
    /** A parent that waits for the job goes on without it. By default the removal counts as the job's failure. */
    detach?: boolean;
    /** Removes the job's descendants too. If one of them is active, the call rejects with the code `conflict`. */
    descendants?: boolean;
}

export declare interface RepeatOptions {
    /** 5 fields, 6 with seconds first, or 7 with the year last. */
    cron?: string;
    every?: Duration;
    /** An IANA time zone. Default: UTC. */
    tz?: string;
    /** The number of runs after the first. */
    limit?: number;
    /** The number of runs in all, in place of `limit`. */
    times?: number;
    startDate?: Date;
    endDate?: Date;
    /** What identifies the schedule in its queue. Default: the job's name. */
    key?: string;
    /** A tick runs even if the previous run has started and not ended. By default such a tick is skipped. */
    overlap?: boolean;
    /** Each run's id is this text, followed by the time of the tick that it was made for, in milliseconds. */
    idPrefix?: string;
}

/** How a handler differs from a job's recorded steps. Each list has one name per step, so a name may repeat. */
export declare interface ReplayCheck {
    /** Recorded, but not reached by the handler. */
    unreached: string[];
    /** Reached by the handler, but not recorded. */
    added: string[];
}

/** A job's result, as it is stored. */
export declare type ResultOf<Definition> = SchemaType<Definition, 'output', 'output'>;

/** For the finished jobs that have no `removeOnComplete` or `removeOnFail` of their own. */
export declare interface RetentionOptions {
    completed?: KeepOptions | null;
    failed?: KeepOptions | null;
}

/** Throw it from a handler or a step to fail the attempt, and to set the wait before the next attempt. */
export declare class RetryError extends ConveyorError {
    name: string;
    /** The wait in milliseconds. Without one, the job's backoff applies. */
    readonly after: number | undefined;
    constructor(message: string, options: {
        after: Duration | undefined;
        cause?: unknown;
    });
}

export declare interface RetryOptions extends ChangeOptions {
    /** Forgets the recorded steps, the messages and the output. */
    fromStart?: boolean;
    /** Forgets the first step or scope of this name, and all the steps that began after it. */
    fromStep?: string;
}

export declare interface RunUntilIdleOptions {
    /** When to stop taking jobs, even if more are due. Default: never. */
    timeout?: Duration;
    /** How long running jobs then get to finish, as in `close`. Default: 20 s. */
    closeTimeout?: Duration;
}

export declare interface Schedule<T = unknown> {
    key: string;
    name: string;
    queueName: string;
    data: T;
    opts: JobOptions;
    cron: string | null;
    /** The interval in milliseconds. */
    every: number | null;
    tz: string;
    limit: number | null;
    startDate: Date | null;
    endDate: Date | null;
    /** Runs so far. */
    runs: number;
    paused: boolean;
    /** `null` while the schedule is paused, and once `limit` or `endDate` is reached. */
    nextRunAt: Date | null;
}

/** The type that one of a job's schemas takes or gives. With no schema it is `unknown`. */
export declare type SchemaType<Definition, Which extends 'input' | 'output', Side extends 'input' | 'output'> = Definition extends Record<Which, StandardSchema> ? NonNullable<Definition[Which]['~standard']['types']>[Side] : unknown;

export declare type SchemaVerdict<Output = unknown> = {
    readonly value: Output;
    readonly issues?: undefined;
} | {
    readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | {
            readonly key: PropertyKey;
        })[] | undefined;
    }[];
};

export declare interface SendOptions extends TransactionOptions {
    /** Makes the send idempotent: a message is ignored if the job has already received one with this id. */
    id?: string;
}

/** Serves the Admin API and the dashboard. They answer even while the event loop is blocked. */
export declare function serveAdmin(store: Store, options?: AdminOptions): Promise<AdminServer>;

/** Jobs in one file, which any processes on the host may share. */
export declare class SqliteStore extends Store {
    constructor(options: SqliteStoreOptions);
}

export declare interface SqliteStoreOptions extends StoreOptions {
    filename: string;
    /** `'full'`, the default, survives a power cut. `'normal'` survives the crash of a process. */
    synchronous?: 'full' | 'normal';
}

/** A schema of Zod, Valibot, ArkType or any other library that follows Standard Schema. */
export declare interface StandardSchema<Input = unknown, Output = Input> {
    readonly '~standard': {
        readonly version: 1;
        readonly vendor: string;
        readonly validate: (value: unknown) => SchemaVerdict<Output> | Promise<SchemaVerdict<Output>>;
        readonly types?: {
            readonly input: Input;
            readonly output: Output;
        } | undefined;
    };
}

export declare interface StepData {
    /** Its number among the job's steps and scopes, in the order in which they began. */
    index: number;
    name: string;
    kind: StepKind;
    /** The names of the scopes around it, outermost first. An item of a map is named by its index. */
    scope: string[];
    /** The same scopes. `nth` counts the earlier scopes of the same name and key. */
    scopes: {
        name: string;
        key: string | null;
        nth: number;
    }[];
    key: string | number | null;
    /** `cancelled` is for an open step of a branch that has lost a `job.race`. */
    state: 'running' | 'waiting' | 'completed' | 'failed' | 'cancelled';
    attempts: number;
    startedAt: Date;
    endedAt: Date | null;
    result: unknown;
    error: StepError | null;
    /** The job that a call added. */
    child: {
        queueName: string;
        id: string;
    } | null;
    /** A `waitFor` has ended with no message. */
    timedOut: boolean;
    hasUndo: boolean;
    /** For an undo, the `index` of the step that it undoes. */
    undoes: number | null;
}

/** What is recorded of a step's error. */
export declare interface StepError {
    name: string;
    message: string;
    code?: string | number;
}

export declare type StepKind = 'step' | 'sleep' | 'waitFor' | 'call' | 'throttle' | 'race' | 'patch' | 'undo';

export declare interface StepOptions<V = unknown> extends KeyOptions {
    /** How many times the step is tried. These attempts do not count against the job's. Default: 1. */
    attempts?: number;
    /** The wait between the step's attempts. It also applies to `undo`, whose default is exponential backoff from 1 s. */
    backoff?: BackoffOptions;
    /** Aborts the signal of the step, or of its `undo`, and fails that attempt. */
    timeout?: Duration;
    /** Runs if the step has completed, and the job is then cancelled or fails for good. */
    undo?: (result: Jsonified<V>, signal: AbortSignal) => unknown;
    /** Default: 10. */
    undoAttempts?: number;
}

/** Where jobs are kept. It connects by itself on first use, and while idle does not keep Node alive. */
declare abstract class Store implements AsyncDisposable {
    #private;
    /** Connects and migrates. It may be called twice, and again after `disconnect`. */
    connect(): Promise<void>;
    /** Closes the store's workers, giving their jobs `timeout` to finish, and then the store. */
    disconnect(options?: {
        timeout?: Duration;
    }): Promise<void>;
    getJob<T = unknown, R = unknown>(queue: string, id: string): Promise<JobData<T, R> | null>;
    /** Finds the jobs of all queues that have this id, or else those whose id starts or ends with it. They come without data, results, logs and attempts. */
    locateJobs(id: string, options?: Pick<PageOptions, 'cursor'>): Promise<{
        jobs: JobData[];
        cursor: string | null;
    }>;
    /** `end` is exclusive. Finished jobs come newest first, others oldest first. */
    listJobs<T = unknown, R = unknown>(queue: string, state: JobState, start?: number, end?: number): Promise<JobData<T, R>[]>;
    countJobs(queue: string, state: JobState): Promise<number>;
    /** The queues that have a job, a schedule or a pause, or have had a worker. */
    listQueues(): Promise<string[]>;
    /** The same queues as `listQueues`, with their counts and pauses. */
    getQueues(): Promise<QueueInfo[]>;
    /** Like `getQueues`, with the signs of trouble that the dashboard shows. `now` is by the store's clock. */
    getOverview(): Promise<{
        now: Date;
        queues: QueueOverview[];
    }>;
    /** Lists the live workers of all processes. A worker that has died leaves the list within its `lockDuration`. */
    listWorkers(): Promise<WorkerInfo[]>;
    /** The changes that came through the HTTP API, the dashboard or the CLI, newest first. Go on until `cursor` is `null`. */
    getAuditLog(options?: AuditLogOptions): Promise<{
        entries: AuditEntry[];
        cursor: string | null;
    }>;
    /**
     * Cancels and deletes the jobs of all queues that match, with their descendants and every copy that the store has of
     * their content. It runs no undo and adds no outcome job. It resolves with the number of jobs.
     */
    erase(filter: JobFilter): Promise<number>;
    /** Like `queue.configure`, but sets the default retention for queues that have none of their own. */
    configure(settings: StoreSettings): Promise<StoreSettings>;
    getSettings(): Promise<StoreSettings>;
    /** The lifecycle events of all nodes, from this call on. It throws `UnavailableError` while events are off. */
    watchEvents(options?: WatchOptions): EventWatch;
    /** This process's metrics and the store's current gauges, in Prometheus' text format. During an outage it leaves the gauges out. */
    collectMetrics(): Promise<string>;
    /**
     * Like `collectMetrics`, but synchronous. It cannot wait for a durable store, so there the gauges have the values
     * that the previous call read.
     */
    metrics(): string;
    [Symbol.asyncDispose](): Promise<void>;
}

/** The options that all stores take. */
export declare interface StoreOptions {
    /** Lifecycle events and their webhook. Off by default. */
    events?: EventOptions;
    logger?: Logger;
    /** Wraps the middleware of this store's queues, flow producers and workers. */
    middleware?: readonly Middleware[];
    /** With `false`, connecting only checks the schema; `conveyor migrate` creates it. Default: `true`. */
    autoMigrate?: boolean;
    /** The most that a job's data, or its result, may take as JSON. Default: 16 MiB. */
    maxPayloadBytes?: number;
    /** How long the audit log keeps the entries that this process writes; at least a day. Default: 90 days. */
    auditRetention?: Duration;
    /** Signs and checks tickets. It must have at least 32 characters. */
    ticketSecret?: string;
    /** Encrypts jobs' content in the store. A `MemoryStore` has nothing at rest, and only checks the option. */
    encryption?: EncryptionOptions;
}

export declare interface StoreSettings {
    retention?: RetentionOptions | null;
}

/**
 * A clock that a test moves by hand, for `new MemoryStore({ clock })`. Between calls to `advance` time stands still,
 * and jobs that are ready run as usual.
 */
export declare class TestClock {
    #private;
    constructor(start?: Date);
    now(): Date;
    /**
     * Moves time forward. It stops at each moment at which something is due, and lets the workers finish all ready jobs
     * before it goes on.
     */
    advance(by: Duration, options?: AdvanceOptions): Promise<void>;
    /** The same as `advance(0)`. */
    settle(): Promise<void>;
}

/** A rate limit: the costs of the jobs that pass in any window of `duration` add up to at most `max`. */
export declare interface ThrottleOptions extends KeyOptions {
    max: number;
    duration: Duration;
    /** A whole number from 0 to `max`. Default: 1. */
    cost?: number;
}

export declare interface TicketOptions {
    /** At most 30 days. Default: an hour. */
    expiresIn?: Duration;
    /** What the holder may also do to the job. */
    allow?: readonly ('cancel' | 'send')[];
}

/**
 * Turns a function from a web `Request` to a `Response` into a handler for `node:http`, Express or Fastify.
 * A client that leaves aborts `request.signal` and cancels the response's body. What `fn` throws is logged
 * and answered with an empty 500, so the handler's promise never rejects.
 */
export declare function toNodeHandler(fn: (request: Request) => Response | Promise<Response>): (req: {
    headers: object;
}, res: {
    statusCode: number;
}) => Promise<void>;

/** A PostgreSQL transaction of the caller's: a `pg` client, or a function that runs SQL and returns its rows. */
export declare type Transaction = {
    query(sql: string, params: string[]): Promise<{
        rows: unknown[];
    }>;
} | ((sql: string, params: string[]) => PromiseLike<readonly unknown[] | {
    rows: unknown[];
}>);

export declare interface TransactionOptions {
    /** `PgStore` only. The jobs or the message exist once this transaction commits, and not otherwise. */
    tx?: Transaction;
}

/** A schema that gives a type and checks nothing. */
export declare function typed<T>(): StandardSchema<T>;

/** A `Queue` on which a job's name fixes the types of its data and result. */
export declare interface TypedQueue<D> extends Queue {
    add<N extends keyof D & string>(name: N, data: DataOf<D[N]>, opts?: AddOptions): Promise<JobOf<D[N]>>;
    addBulk<const Jobs extends readonly BulkJobOf<D>[]>(jobs: Jobs, options?: TransactionOptions): Promise<{
        -readonly [Nth in keyof Jobs]: JobOf<D[Jobs[Nth]['name']]>;
    }>;
    now<N extends keyof D & string>(name: N, data: DataOf<D[N]>, opts?: AddOptions): Promise<JobOf<D[N]>>;
    schedule<N extends keyof D & string>(when: Duration | Date, name: N, data: DataOf<D[N]>, opts?: AddOptions): Promise<JobOf<D[N]>>;
    every<N extends keyof D & string>(interval: Duration, name: N, data: DataOf<D[N]>, opts?: JobOptions): Promise<JobOf<D[N]>>;
    cron<N extends keyof D & string>(pattern: string, name: N, data: DataOf<D[N]>, opts?: JobOptions): Promise<JobOf<D[N]>>;
}

/**
 * The store cannot be reached at the moment, or events are turned off. A write that fails with this error may still
 * have been committed.
 */
export declare class UnavailableError extends ConveyorError {
    name: string;
    constructor(message: string);
}

/** Throw it from a handler to fail the job at once, whatever attempts it has left. */
export declare class UnrecoverableError extends ConveyorError {
    name: string;
    constructor(message?: string, options?: {
        cause?: unknown;
    });
}

export declare interface WaitForOptions extends KeyOptions {
    /** Default: none. */
    timeout?: Duration;
}

/** `waitUntilFinished` gave up. The job itself goes on. */
export declare class WaitTimeoutError extends ConveyorError {
    name: string;
    constructor(message: string);
}

export declare interface WatchOptions extends EventFilter {
    /** Ends the watch. */
    signal?: AbortSignal;
}

/**
 * Makes a handler that posts each job's name and data to an endpoint. A 2xx response completes the job, and a 410 fails
 * it for good. Any other response postpones the job if it has a `Retry-After`, and otherwise fails the attempt, as does
 * getting no response.
 */
export declare function webhookHandler<T = unknown>(options: WebhookHandlerOptions): Handler<T, void>;

export declare interface WebhookHandlerOptions {
    /** `http:` or `https:`. A user and password in it are sent as Basic authorization. */
    url: string | URL;
    /** `whsec_` and a key of at least 24 bytes, in base64. */
    secret: string;
    /** Sent with every request. */
    headers?: Record<string, string>;
    /** How long the endpoint has to answer. Default: 15 s. */
    timeout?: Duration;
}

export declare interface WebhookOptions extends EventFilter {
    /** An empty URL turns the webhook off. */
    url?: string | null;
    /** The time limit for each delivery attempt. Default: 10 s. */
    timeout?: Duration;
    /** Default: 3. */
    maxRetries?: number;
    /** Sent as `Authorization: Bearer`. */
    secret?: string | null;
}

/** Runs the jobs of one queue, in the async context in which it was made. It starts by itself. */
export declare class Worker<T = unknown, R = unknown> extends Emitter<WorkerEvents<T, R>> implements AsyncDisposable {
    #private;
    readonly id: string;
    readonly queueName: string;
    constructor(queueName: string, handler: Handler<T, R>, options: WorkerOptions & {
        batch?: undefined;
    });
    constructor(queueName: string, handler: BatchHandler<T, R>, options: BatchWorkerOptions);
    /** Claims only the jobs whose names are in the map. */
    constructor(queueName: string, handlers: NoInfer<HandlerMap<T, R>>, options: WorkerOptions & {
        batch?: undefined;
    });
    constructor(queueName: string, handlers: NoInfer<BatchHandlerMap<T, R>>, options: BatchWorkerOptions);
    /** Runs each job in a child process. The module's default export is a handler, or a map of them. */
    constructor(queueName: string, module: URL, options: WorkerOptions | BatchWorkerOptions);
    /** How many handlers run at once. It can be changed while the worker runs. Lowering it does not stop running jobs. */
    get concurrency(): number;
    set concurrency(concurrency: number);
    /** Starts a worker that was made with `autoStart: false`. It does nothing if the worker is already running. */
    start(): void;
    /** Stops this worker from starting jobs. Running ones go on. */
    pause(): void;
    resume(): void;
    /**
     * Waits for running jobs and for their results to be recorded. After `timeout` (default 20 s) it aborts
     * them, gives them `cancelTimeout` to stop, and hands them back with no attempt spent.
     */
    close(timeout?: Duration): Promise<void>;
    /**
     * Aborts the running jobs and closes at once, as a crash would. The jobs run again when their leases have run out,
     * and each counts a stall.
     */
    abandon(): Promise<void>;
    /** Resolves once no job is running and every result has been recorded. After `pause()`, the worker stays so. */
    waitForRunningJobs(): Promise<void>;
    /**
     * Runs what is due, including overdue schedules and sleeps, and then closes the worker. At `timeout` it calls `close`.
     * It resolves with the numbers of jobs that have completed, and failed for good, on this worker.
     */
    runUntilIdle(options?: RunUntilIdleOptions): Promise<WorkerTally>;
    [Symbol.asyncDispose](): Promise<void>;
}

/** A worker's events. They fire after the change is committed. */
export declare interface WorkerEvents<T = unknown, R = unknown> {
    active: Job<T, R>;
    progress: {
        job: Job<T, R>;
        progress: number;
    };
    completed: {
        job: Job<T, R>;
        result: R;
    };
    /** Fires for each failed attempt, including timeouts. For the last attempt it fires just before `failed`. */
    attemptFailed: {
        job: Job<T, R>;
        error: Error;
        willRetry: boolean;
    };
    /** Fires for the final failure only. */
    failed: {
        job: Job<T, R>;
        error: Error;
    };
    cancelled: Job<T, R>;
    /** The id of a job whose lease this worker found to have run out. */
    stalled: string;
    /** The worker has finished its jobs and found no more. */
    drained: undefined;
    error: Error;
}

export declare interface WorkerInfo {
    id: string;
    queueName: string;
    /** `null` for a worker that takes every name. */
    names: string[] | null;
    host: string;
    pid: number;
    version: string;
    concurrency: number;
    active: number;
    /** It takes no new jobs, because it has been paused or is closing. */
    paused: boolean;
    startedAt: Date;
    seenAt: Date;
}

export declare interface WorkerOptions {
    store: Store;
    /** The worker's `id` begins with this name. Default: `'worker'`. */
    name?: string;
    /** Default: the store's logger. */
    logger?: Logger;
    /** Runs inside the store's middleware. */
    middleware?: readonly Middleware[];
    /**
     * Error classes that steps may throw. A step's error is stored and rebuilt, and listing its class here makes
     * `instanceof` work on the rebuilt error. A module that runs in child processes must also export these classes.
     */
    errors?: readonly ErrorClass[];
    /** How many handlers run at once. Default: 1. */
    concurrency?: number;
    /** With `false`, the worker does nothing until `start()` is called. Default: `true`. */
    autoStart?: boolean;
    /** How long a lease lasts. It is renewed off the event loop, so a busy loop keeps its jobs. Default: 30 s. */
    lockDuration?: Duration;
    /** How often to look for leases that have run out. Default: 30 s. */
    stalledInterval?: Duration;
    /** Renewal stops when the event loop has been stuck this long. Default: 5 minutes. */
    maxBlockedTime?: Duration;
    /** How often a job may lose its lease and still run again. Default: 1. */
    maxStalledCount?: number;
    /** How long a handler and its running steps get to stop, after a cancel or at shutdown, before its job moves on and its child is killed. Default: 5 s. */
    cancelTimeout?: Duration;
    /** The maximum number of active jobs, across all workers of the queue. */
    maxGlobalConcurrency?: number;
    /** Limits the rate at which jobs start. Starts are counted across all workers of the queue that have a limiter. */
    limiter?: LimiterOptions;
    /** Makes groups take turns. The limits are per group, over all workers. */
    group?: {
        concurrency?: number;
        limiter?: LimiterOptions;
    };
    /** Takes the newest jobs first. */
    lifo?: boolean;
    /**
     * How many jobs the worker may reserve in addition to those that it is running, so that short jobs share round trips
     * to the store. A reserved job has not started. This cannot be combined with `maxGlobalConcurrency`, `limiter`,
     * `group`, `batch` or `lifo`. Default: 0.
     */
    prefetch?: number;
}

/** A cancelled job counts as neither, and nor does an attempt that will be retried. */
export declare interface WorkerTally {
    completed: number;
    failed: number;
}

export { }
export type { Emitter, EventWatch, JobFields, Lease, Store };
