// Lets queues, workers and handlers reach the private parts of the store object that they were given.
import { wrongType } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import type { MiddlewareChain } from '../runtime/middleware-chain.js';
import type { Job } from './job.js';

interface StoreInternals {
  connection: Connection;
  middleware: MiddlewareChain<Job>;
}

const registry = new WeakMap<object, StoreInternals>();

export function registerStore(store: object, internals: StoreInternals): void {
  registry.set(store, internals);
}

function internalsOf(store: unknown): StoreInternals {
  const internals = registry.get(store as object);
  if (internals === undefined)
    throw wrongType('store', 'a MemoryStore, SqliteStore, PgStore or RedisStore', store);
  return internals;
}

export function connectionOf(store: unknown): Connection {
  return internalsOf(store).connection;
}

export function middlewareOf(store: unknown): MiddlewareChain<Job> {
  return internalsOf(store).middleware;
}
