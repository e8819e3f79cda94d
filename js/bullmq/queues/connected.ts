// What queues, workers, listeners and flow producers have in common: a store, and events.
import { EventEmitter } from 'node:events';
import type { Store } from '@conveyor/core';
import { NO_CLIENT, RedisQueueBackend } from '../out-of-reach.js';
import { type StoreUse, useStore } from '../store/shared-stores.js';
import type { ConnectionOptions, RedisClient } from '../types/options.js';

export interface IoredisListener {
  'ioredis:close': () => void;
}

export class Connected extends EventEmitter {
  closing: Promise<void> | undefined;
  readonly backend = new RedisQueueBackend();
  /** @internal */
  readonly storeUse: StoreUse;

  protected constructor(connection: ConnectionOptions | undefined) {
    super();
    this.storeUse = useStore(connection);
  }

  /** @internal */
  get store(): Store {
    return this.storeUse.store;
  }

  get client(): Promise<RedisClient> {
    return Promise.resolve(NO_CLIENT);
  }

  getBackend(): RedisQueueBackend {
    return this.backend;
  }

  async waitUntilReady(): Promise<any> {
    await this.store.connect();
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
    this.closing ??= this.shutDown();
    return this.closing;
  }

  disconnect(): Promise<void> {
    return this.close();
  }

  /** @internal */
  protected shutDown(): Promise<void> {
    return this.storeUse.end();
  }
}
