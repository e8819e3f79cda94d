// Turns the `connection` of a PostgreSQL or Redis store into values that can be sent to Rust as JSON.

import { wrongType } from '../bridge/argument-checks.js';
import type { ConnectionSettings, PasswordFunction } from '../bridge/connection.js';
import type { PgSslOptions } from './store-options.js';

/** Options of node-postgres and ioredis that hold callbacks or classes for those clients. They are dropped. */
const HOOKS = /^(types|Promise|Client|log|onConnect|verify|reconnectOnError|\w*[rR]e(try|connect)Strategy)$/;
const TLS_FIELDS = ['ssl', 'tls', 'sentinelTLS'];

/**
 * Converts connection options to values that JSON can hold. A password function is returned separately, since it stays
 * in JavaScript.
 */
export function withPlainConnection<O extends { connection: string | object }>(
  options: O,
): [O, Partial<ConnectionSettings>] {
  const given = options.connection;
  if (typeof given === 'string') return [options, {}];
  if (typeof given !== 'object' || given === null) throw wrongType('connection', 'a URL or an object', given);
  if ('defineCommand' in given)
    throw new TypeError('Invalid connection: it is a Redis client; give its options or its URL instead');
  // The password is read by name, because a node-postgres pool makes it non-enumerable and a spread would miss it.
  const { password }: { password?: unknown } = given;
  const isAsked = typeof password === 'function';
  // NaN counts as unset, since that is what `Number(process.env.PORT)` gives for a missing variable.
  const fields = Object.entries({ ...given, password: isAsked ? undefined : password }).filter(
    ([name, value]) => !HOOKS.test(name) && !Number.isNaN(value),
  );
  const plain = fields.map(([name, value]) => [name, TLS_FIELDS.includes(name) ? withPemText(value) : value]);
  const connection = Object.fromEntries(plain);
  return [{ ...options, connection }, { password: isAsked ? (password as PasswordFunction) : undefined }];
}

function withPemText(tls: unknown): unknown {
  if (typeof tls !== 'object' || tls === null) return tls;
  const text = (pem: PgSslOptions['ca']) =>
    pem &&
    [pem]
      .flat()
      .map((part) => Buffer.from(part).toString())
      .join('\n');
  const { ca, cert, key }: PgSslOptions = tls;
  return { ...tls, ca: text(ca), cert: text(cert), key: text(key) };
}
