// The parent's store, as the job objects in a child see it. `store-relay.ts` is the other side.

import { encodeOptions } from '../../bridge/encode.js';
import { Warnings } from '../../bridge/logging.js';
import { type Closer, isLast, type Notice, type OnNotice, type StoreLink } from '../../bridge/store-link.js';
import type { JobRef } from '../../bridge/wire.js';
import type { Logger } from '../../model/logger.js';
import type { Channel } from './channel.js';
import type { ParentMethods } from './protocol.js';

export class RemoteStore implements StoreLink {
  readonly warnings: Warnings;
  readonly clock = undefined;
  /** These closers are never called, because a child always ends before its store closes. */
  readonly observers = new Set<Closer>();
  readonly #parent: Channel<ParentMethods>;
  readonly #subscriptions = new Map<number, OnNotice>();
  #lastSubscription = 0;

  constructor(parent: Channel<ParentMethods>, logger: Logger) {
    this.#parent = parent;
    this.warnings = new Warnings(logger);
  }

  async call<T>(name: string, args: object, payload?: string): Promise<T> {
    return (await this.#parent.ask('call', name, encodeOptions(args), payload ?? null, false)) as T;
  }

  async callNow<T>(name: string, args: object, payload?: string): Promise<T> {
    return (await this.#parent.ask('call', name, encodeOptions(args), payload ?? null, true)) as T;
  }

  subscribe(job: JobRef, isOutcomeOnly: boolean, onNotice: OnNotice): () => void {
    const subscription = ++this.#lastSubscription;
    this.#subscriptions.set(subscription, onNotice);
    this.#parent.tell('subscribe', subscription, job, isOutcomeOnly);
    return () => {
      if (this.#subscriptions.delete(subscription)) this.#parent.tell('unsubscribe', subscription);
    };
  }

  notice(subscription: number, type: Notice, value: unknown): void {
    const onNotice = this.#subscriptions.get(subscription);
    if (isLast(type)) this.#subscriptions.delete(subscription);
    onNotice?.(type, value);
  }

  closeOutput(reader: number): void {
    this.#parent.tell('closeOutput', reader);
  }
}
