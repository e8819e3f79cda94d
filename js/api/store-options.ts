// The options of each kind of store.

import type { EventOptions } from '../model/lifecycle-events.js';
import type { Logger } from '../model/logger.js';
import type { Duration } from '../model/time.js';
import type { Middleware } from './middleware.js';
import type { TestClock } from './test-clock.js';

/** The options that all stores take. */
export interface StoreOptions {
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

export interface EncryptionOptions {
  /** The first key encrypts, and all of them decrypt. */
  keys: readonly EncryptionKey[];
  /** The ids of keys that are gone for good. What they have encrypted counts as damaged. */
  lostKeys?: readonly string[];
}

export interface EncryptionKey {
  /** Up to 32 letters, digits, dots, hyphens or underscores. It is stored with each value. */
  id: string;
  /** 32 bytes in base64. `undefined`, as from a variable that is not set, is refused. */
  key: string | undefined;
}

export interface MemoryStoreOptions extends StoreOptions {
  /** For tests: the store and its workers go by this clock. */
  clock?: TestClock;
}

export interface SqliteStoreOptions extends StoreOptions {
  filename: string;
  /** `'full'`, the default, survives a power cut. `'normal'` survives the crash of a process. */
  synchronous?: 'full' | 'normal';
}

/** Certificates and keys are PEM. */
export interface PgSslOptions {
  ca?: string | Uint8Array | (string | Uint8Array)[];
  cert?: string | Uint8Array;
  key?: string | Uint8Array;
  /** With `false` the connection is encrypted, but the server is not checked. */
  rejectUnauthorized?: boolean;
}

/** The fields of node-postgres, so its config can be passed as it is. Those about its own pool and queries are ignored. */
export interface PgConnectionOptions {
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

export interface PgStoreOptions extends StoreOptions {
  /** A `postgres://` URL, or its parts. */
  connection: string | PgConnectionOptions;
  /** Default: `'conveyor'`. */
  schema?: string;
  /** The maximum number of connections, not counting the one used for `LISTEN`. Default: 10. */
  poolSize?: number;
  /** `false` polls instead of using `LISTEN`. Behind a pooler, give a direct URL. Default: `true`. */
  listen?: boolean | string;
}

/** Certificates and keys are PEM. */
export interface RedisTlsOptions extends PgSslOptions {
  /** The name that the server's certificate must have, if not the host's. */
  servername?: string;
}

/** The fields of ioredis, so BullMQ's `connection` can be passed as it is. Those about its own client are ignored. */
export interface RedisConnectionOptions {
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
  nodes?: { host: string; port?: number | string }[];
  sentinels?: { host: string; port?: number | string }[];
  /** The master's name among the sentinels. */
  name?: string;
  /** It can only be `'master'`. */
  role?: string;
  /**
   * Maps each `host:port` that sentinels or a cluster announce to the address at which this process can reach that
   * server.
   */
  natMap?: Record<string, { host: string; port: number }>;
  sentinelUsername?: string;
  sentinelPassword?: string;
  sentinelTLS?: boolean | RedisTlsOptions;
  /** An alias for `tls: true`, which is for the master. For the sentinels themselves, see `sentinelTLS`. */
  enableTLSForSentinelMode?: boolean;
  maxRetriesPerRequest?: number | null;
  enableReadyCheck?: boolean;
}

export interface RedisStoreOptions extends StoreOptions {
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
