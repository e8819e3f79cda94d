import { setTimeout as sleep } from 'node:timers/promises';
import type { LoggedEvent } from '@conveyor/core';
import { hasCode } from '../errors.js';
import type { IoredisListener } from '../queues/connected.js';
import { QueueBase } from '../queues/queue-base.js';
import type { JobProgress } from '../types/job-data.js';
import type { QueueEventsOptions, QueueEventsProducerOptions } from '../types/options.js';
import { translate } from './translation.js';

/** `id` can be given as `lastEventId`. */
type Listener<Fields> = (fields: Fields, id: string) => void;
type JobListener<Fields = unknown> = Listener<{ jobId: string } & Fields>;

export interface QueueEventsListener<Result = any> extends IoredisListener {
  active: JobListener<{ prev?: string }>;
  added: JobListener<{ name: string }>;
  cleaned: Listener<{ count: string }>;
  completed: JobListener<{ returnvalue: Result; prev?: string }>;
  debounced: JobListener<{ debounceId: string }>;
  deduplicated: JobListener<{ deduplicationId: string; deduplicatedJobId: string }>;
  /** `delay` is the time at which the job is due. */
  delayed: JobListener<{ delay: number }>;
  drained: (id: string) => void;
  duplicated: JobListener;
  error: (error: Error) => void;
  failed: JobListener<{ failedReason: string; prev?: string }>;
  paused: Listener<object>;
  progress: JobListener<{ data: JobProgress }>;
  removed: JobListener<{ prev: string }>;
  resumed: Listener<object>;
  'retries-exhausted': JobListener<{ attemptsMade: string }>;
  stalled: JobListener;
  waiting: JobListener<{ prev?: string }>;
  'waiting-children': JobListener;
}

type NameIn<Listeners> = Extract<keyof Listeners, string>;
type ArgumentsOf<Listener> = Listener extends (...args: infer Args) => void ? Args : never;

const RETRY_AFTER_MS = 1_000;
/** The form of BullMQ's own event ids, such as `'0-0'`. Those mean nothing in Conveyor's log, so its oldest event is next. */
const REDIS_STREAM_ID = /^(0|\d{9,})(-\d+)?$/;

/** Follows all that happens in a queue, in any process. The first one for a queue turns on its event log. */
export class QueueEvents<Result = any, Backend = unknown, Connection = unknown> extends QueueBase<
  Backend,
  Connection
> {
  declare opts: QueueEventsOptions;
  readonly #stop = new AbortController();
  #starting: Promise<string> | undefined;
  /** The cursor after which the next event is to be read, once it is known. */
  #after: string | undefined;
  #running: Promise<void> | undefined;

  constructor(name: string, opts?: QueueEventsOptions, backend?: unknown) {
    super(name, opts, backend);
    if (opts?.autorun !== false) this.run().catch((error) => this.#report(error));
  }

  override emit<
    Listeners extends QueueEventsListener<Result> = QueueEventsListener<Result>,
    Event extends NameIn<Listeners> = NameIn<Listeners>,
  >(event: Event, ...args: ArgumentsOf<Listeners[Event]>): boolean {
    return super.emit(event, ...args);
  }

  override on<
    Listeners extends QueueEventsListener<Result> = QueueEventsListener<Result>,
    Event extends NameIn<Listeners> = NameIn<Listeners>,
  >(event: Event, listener: Listeners[Event]): this {
    return super.on(event, listener as () => void);
  }

  override once<
    Listeners extends QueueEventsListener<Result> = QueueEventsListener<Result>,
    Event extends NameIn<Listeners> = NameIn<Listeners>,
  >(event: Event, listener: Listeners[Event]): this {
    return super.once(event, listener as () => void);
  }

  override off<
    Listeners extends QueueEventsListener<Result> = QueueEventsListener<Result>,
    Event extends NameIn<Listeners> = NameIn<Listeners>,
  >(event: Event, listener: Listeners[Event]): this {
    return super.off(event, listener as () => void);
  }

  override async waitUntilReady(): Promise<any> {
    await super.waitUntilReady();
    // A start that has failed because the store was not up yet is made again now, so that no later event is missed.
    await (this.#starting ?? this.queueLink.keepEvents()).catch(() => this.#start());
  }

  /** Resolves when the object is closed. */
  async run(): Promise<void> {
    if (this.#running) throw new Error('Queue Events is already running.');
    const { lastEventId = '$' } = this.opts;
    if (lastEventId !== '$') this.#after = REDIS_STREAM_ID.test(lastEventId) ? 'oldest' : lastEventId;
    this.#running = this.#follow();
    await this.#running;
  }

  /** @internal */
  protected override async releaseConveyor(): Promise<void> {
    this.#stop.abort();
    await this.#running?.catch(() => {});
    await super.releaseConveyor();
  }

  async #follow(): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      try {
        const after = await this.#start();
        for await (const event of this.queueLink.native.readEvents({ after, signal })) {
          await this.#deliver(event);
          this.#after = event.cursor;
        }
        return;
      } catch (error) {
        if (error instanceof RangeError) throw error;
        // The listener has fallen behind the log, or the queue has been obliterated. BullMQ goes on with what is left.
        if (hasCode(error, 'gone', 'conflict')) this.#after = 'oldest';
        else if (!signal.aborted) {
          this.#report(error);
          await sleep(RETRY_AFTER_MS, undefined, { signal }).catch(() => {});
        }
      }
    }
  }

  #start(): Promise<string> {
    const link = this.queueLink;
    this.#starting = link.keepEvents().then(async () => {
      const now = this.#after ?? (await link.native.getEventCursor());
      this.#after ??= now;
      return this.#after;
    });
    const all = Promise.allSettled([link.listenerStarting, this.#starting]).then(() => {
      if (link.listenerStarting === all) link.listenerStarting = undefined;
    });
    link.listenerStarting = all;
    return this.#starting;
  }

  async #deliver(event: LoggedEvent): Promise<void> {
    for (const [name, fields] of translate(event)) {
      const names = fields.jobId === undefined ? [name] : [name, `${name}:${fields.jobId}`];
      if (
        name === 'completed' &&
        fields.returnvalue === undefined &&
        names.some((each) => this.listenerCount(each) > 0)
      )
        fields.returnvalue = await this.#largeResultOf(event);
      const args = name === 'drained' ? [event.cursor] : [fields, event.cursor];
      for (const each of names) (this as QueueBase).emit(each, ...args);
    }
  }

  /** The log leaves out a large result. The job has it, even for a while after its removal, unless it has run again since. */
  async #largeResultOf({ id, occurred_at }: LoggedEvent): Promise<unknown> {
    try {
      for await (const { type, job } of this.queueLink.native.observe(id)) {
        if (type === 'completed' && job.completedAt?.getTime() === Date.parse(occurred_at))
          return job.returnvalue;
        break;
      }
    } catch (error) {
      if (!hasCode(error, 'job_not_found')) throw error;
    }
    this.#report(
      new Error(`The result of job ${id} is too large for the event log, and the job no longer has it`),
    );
    return undefined;
  }

  #report(error: unknown): void {
    (this as QueueBase).emit('error', error);
  }
}

/** Sends an application's own events to each `QueueEvents` of a queue. */
export class QueueEventsProducer<Backend = unknown, Connection = unknown> extends QueueBase<
  Backend,
  Connection
> {
  declare opts: QueueEventsProducerOptions;

  async publishEvent<Event extends { eventName: string }>(
    { eventName, ...fields }: Event,
    _maxEvents?: number,
  ): Promise<void> {
    // BullMQ's listeners get every field as text.
    const texts = Object.entries(fields).map(([name, value]) => [name, String(value)]);
    await this.queueLink.listenerStarting;
    await this.queueLink.native.publishEvent(eventName, Object.fromEntries(texts));
  }
}
