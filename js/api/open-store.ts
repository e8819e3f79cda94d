import { addon, callAddon, environment } from '../bridge/addon.js';
import { checkObject, checkText } from '../bridge/argument-checks.js';
import type { AdminOptions } from '../model/admin-options.js';
import type { EventOptions } from '../model/lifecycle-events.js';
import type { PgStoreOptions, RedisStoreOptions, SqliteStoreOptions } from './store-options.js';
import { MemoryStore, PgStore, RedisStore, SqliteStore, type Store } from './stores.js';

/** A node's settings. */
export interface Config {
  store: { url: string | null } & Pick<
    OpenStoreOptions,
    | 'autoMigrate'
    | 'maxPayloadBytes'
    | 'auditRetention'
    | 'ticketSecret'
    | 'encryption'
    | 'synchronous'
    | 'schema'
    | 'poolSize'
    | 'listen'
    | 'prefix'
    | 'durability'
  >;
  events: EventOptions;
  api: AdminOptions;
}

/** The options of whichever store the URL names. */
export type OpenStoreOptions = Omit<SqliteStoreOptions, 'filename'> &
  Omit<PgStoreOptions & RedisStoreOptions, 'connection'>;

/** Reads the YAML file at `path`, or else the one that `CONVEYOR_CONFIG` names, and then the environment. */
export function loadConfig(path?: string): Config {
  if (path !== undefined) checkText('config path', path);
  return JSON.parse(callAddon(() => addon.loadConfig(path, environment())));
}

/** Resolves with a connected store, from `'memory:'`, `'sqlite:PATH'`, `'postgres://…'`, `'redis://…'` or what `loadConfig` returns. */
export async function openStore(
  from: string | Partial<Config>,
  options: OpenStoreOptions = {},
): Promise<Store> {
  const store = createStore(from, options);
  await store.connect();
  return store;
}

/** Like `openStore`, but it returns at once, and the store connects at its first use. */
export function createStore(from: string | Partial<Config>, options: OpenStoreOptions = {}): Store {
  const config =
    typeof from === 'string'
      ? { store: { url: from } }
      : checkObject('store URL or config', from, ['store', 'events', 'api']);
  const { url, ...configured } = config.store ?? {};
  if (url === undefined || url === null) throw new TypeError('Invalid config: it has no store.url');
  const { kind, ...place } = JSON.parse(callAddon(() => addon.parseStoreUrl(checkText('store URL', url))));
  const StoreClass = { memory: MemoryStore, sqlite: SqliteStore, postgres: PgStore, redis: RedisStore }[
    kind as 'memory' | 'sqlite' | 'postgres' | 'redis'
  ];
  return new StoreClass({
    events: config.events,
    ...configured,
    ...checkObject('store options', options),
    ...place,
  });
}
