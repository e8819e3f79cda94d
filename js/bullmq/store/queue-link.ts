// What all of a process's objects on one queue share: the native queue, a block of ids, and the jobs in hand.
import { Queue, type Store } from '@conveyor/core';
import { HeldJobs } from '../jobs/held-jobs.js';
import { durationOf } from '../jobs/native-options.js';
import { JobNumbers } from './job-numbers.js';
import { nativeNameOf, parseQueueName, type QueueName } from './queue-names.js';

export const DEFAULT_EVENT_COUNT = 10_000;

const linksByStore = new WeakMap<Store, Map<string, QueueLink>>();

export class QueueLink implements QueueName {
  readonly store: Store;
  readonly prefix: string;
  readonly name: string;
  readonly nativeName: string;
  readonly qualifiedName: string;
  readonly numbers = new JobNumbers((count) => this.native.takeNumbers(count));
  readonly held = new HeldJobs();
  /** Set while a `QueueEvents` is finding its place. Adds wait for it, so that it hears of a job added right after it. */
  listenerStarting: Promise<unknown> | undefined;
  #native: Queue | undefined;
  #users = 0;
  #overruled: string | undefined;

  private constructor(store: Store, { prefix, name }: QueueName) {
    [this.store, this.prefix, this.name] = [store, prefix, name];
    this.nativeName = nativeNameOf(this);
    this.qualifiedName = `${prefix}:${name}`;
  }

  /** The link that open objects share, or else a new one. */
  static to(store: Store, name: QueueName): QueueLink {
    return linksByStore.get(store)?.get(nativeNameOf(name)) ?? new QueueLink(store, name);
  }

  /** Takes a qualified name or a native name. */
  sibling(queueName: string): QueueLink {
    return QueueLink.to(this.store, parseQueueName(queueName));
  }

  /** Shares this link until each `open` has had its `close`. */
  open(overruled: string | undefined): this {
    this.#overruled ??= overruled;
    if (overruled !== undefined && overruled !== this.#overruled)
      throw new Error(
        `CONVEYOR_STORE__URL would merge the queue "${this.name}" at ${overruled} with the one at ${this.#overruled}. Give each its own prefix, or its own Conveyor store as its connection`,
      );
    const links = linksByStore.get(this.store) ?? new Map();
    linksByStore.set(this.store, links.set(this.nativeName, this));
    this.#users++;
    return this;
  }

  close(): void {
    if (--this.#users === 0) linksByStore.get(this.store)?.delete(this.nativeName);
  }

  get native(): Queue {
    this.#native ??= new Queue(this.nativeName, { store: this.store });
    return this.#native;
  }

  /** Turns on the event log that `QueueEvents` reads. Without `count`, an existing log keeps its length. */
  async keepEvents(count?: number): Promise<void> {
    const { eventLog } = await this.native.getSettings();
    const wanted = Math.min(Math.max(count ?? eventLog?.count ?? DEFAULT_EVENT_COUNT, 1), 1_000_000);
    if (eventLog?.details !== true || eventLog.count !== wanted)
      await this.native.configure({ eventLog: { count: wanted, details: true } });
  }

  /** A rate limit by hand is a pause with an end. */
  async holdBack(duration: number): Promise<void> {
    if (duration > 0) await this.native.pause({ for: durationOf(duration) });
  }

  /** Tells each `QueueEvents` of something that has happened. The call that caused it has succeeded whatever happens here. */
  async announce(name: string, fields: object = {}): Promise<void> {
    await this.listenerStarting;
    await this.native.publishEvent(name, fields).catch(() => {});
  }
}
