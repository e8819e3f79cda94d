// What queues, workers, listeners and flow producers have in common: a store, and events.
import { EventEmitter } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Store } from '@conveyor/core';
import { hasCode } from '../errors.js';
import { NO_CLIENT, RedisQueueBackend } from '../out-of-reach.js';
import { type StoreUse, useStore } from '../store/shared-stores.js';
import type { ConnectionOptions, RedisClient } from '../types/options.js';

export interface IoredisListener {
  'ioredis:close': () => void;
}

const LONGEST_RETRY_MS = 2_000;

/** Programs extend these classes, so what the classes share has names that a subclass is unlikely to use. */
export class Connected extends EventEmitter {
  closing: Promise<void> | undefined;
  readonly backend = new RedisQueueBackend();
  /** @internal */
  readonly storeUse: StoreUse;
  readonly #closed = new AbortController();
  #connecting: Promise<void> | undefined;

  protected constructor(connection: ConnectionOptions | undefined) {
    super();
    this.storeUse = useStore(connection);
  }

  /** @internal */
  get conveyorStore(): Store {
    return this.storeUse.store;
  }

  get client(): Promise<RedisClient> {
    return Promise.resolve(NO_CLIENT);
  }

  getBackend(): RedisQueueBackend {
    return this.backend;
  }

  /** Waits for a store that cannot be reached, as BullMQ does, and reports that once as an `error` event. */
  waitUntilReady(): Promise<any> {
    this.#connecting ??= this.#connect().finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  async #connect(): Promise<void> {
    for (let failures = 0; ; failures++) {
      try {
        return await this.conveyorStore.connect();
      } catch (error) {
        if (!hasCode(error, 'unavailable') || this.closing) throw error;
        if (failures === 0) this.emit('error', error);
        const { signal } = this.#closed;
        await sleep(Math.min(50 * 2 ** failures, LONGEST_RETRY_MS), undefined, { signal }).catch(() =>
          Promise.reject(error),
        );
      }
    }
  }

  /** What a listener throws becomes an `error` event, and an `error` that nothing hears is printed. */
  override emit(event: string | symbol, ...args: any[]): boolean {
    try {
      return super.emit(event, ...args);
    } catch (error) {
      if (event === 'error') console.error(error);
      else this.emit('error', error);
      return false;
    }
  }

  close(): Promise<void> {
    this.closing ??= this.releaseConveyor();
    this.#closed.abort();
    return this.closing;
  }

  disconnect(): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected releaseConveyor(): Promise<void> {
    return this.storeUse.end();
  }
}
