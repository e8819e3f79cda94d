import * as conveyor from '@conveyor/core';

/** The durable store at `url`. Unlike `openStore`, it does not wait for a connection. */
export function storeAt(url, options) {
  if (url.startsWith('sqlite:'))
    return new conveyor.SqliteStore({ filename: url.slice('sqlite:'.length), ...options });
  return new (url.startsWith('redis:') ? conveyor.RedisStore : conveyor.PgStore)({
    connection: url,
    ...options,
  });
}
