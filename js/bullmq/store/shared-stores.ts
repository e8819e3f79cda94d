// Objects with the same connection share one store, which closes with the last of them.
import { createStore, loadConfig, MemoryStore, RedisStore, type Store } from '@conveyor/core';
import type { ConnectionOptions, RedisOptions } from '../types/options.js';
import { placeOf, redisOptionsOf } from './connection-options.js';

export interface StoreUse {
  readonly store: Store;
  /** Where the connection says that Redis is, if `CONVEYOR_STORE__URL` has overruled it. */
  readonly overruled?: string;
  /** Call this once. */
  end(): Promise<void>;
}

const shared = new Map<string, { store: Store; users: number }>();
const numbersOfFunctions = new WeakMap<object, number>();
let functionsSeen = 0;

export function useStore(connection: ConnectionOptions | undefined): StoreUse {
  if (isStore(connection)) return { store: connection, end: async () => {} };
  const config = loadConfig();
  const { url, ...settings } = config.store;
  const redis = url ? undefined : redisOptionsOf(connection as RedisOptions | string | undefined);
  const key = JSON.stringify([config.store, redis], numberFunctions);
  const create = () =>
    redis ? new RedisStore({ ...settings, events: config.events, connection: redis }) : createStore(config);
  const entry = shared.get(key) ?? { store: create(), users: 0 };
  shared.set(key, entry);
  entry.users++;
  return {
    store: entry.store,
    overruled: url && connection ? placeOf(connection as RedisOptions | string) : undefined,
    async end() {
      // A memory store would take its jobs with it, and holds nothing that needs closing.
      if (--entry.users > 0 || entry.store instanceof MemoryStore) return;
      shared.delete(key);
      await entry.store.disconnect();
    },
  };
}

function isStore(connection: unknown): connection is Store {
  return typeof Object(connection).watchEvents === 'function';
}

/** Two connections that differ only in their password functions are different connections. */
function numberFunctions(_: string, value: unknown): unknown {
  if (typeof value !== 'function') return value;
  if (!numbersOfFunctions.has(value)) numbersOfFunctions.set(value, ++functionsSeen);
  return numbersOfFunctions.get(value);
}
