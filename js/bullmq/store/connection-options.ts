// Reads where Redis is from the forms that BullMQ's `connection` can have.
import type { RedisConnectionOptions } from '@conveyor/core';
import type { RedisOptions } from '../types/options.js';

/** The options that say where the server is and how to log in. All others configure a client that is not used. */
const PLACE_AND_LOGIN = [
  'url',
  'host',
  'port',
  'path',
  'username',
  'password',
  'db',
  'tls',
  'sentinels',
  'name',
  'role',
  'natMap',
  'sentinelUsername',
  'sentinelPassword',
  'sentinelTLS',
  'enableTLSForSentinelMode',
  'nodes',
];

const DEFAULTS: RedisOptions = { host: '127.0.0.1', port: 6379 };

/** Equal places give equal options, with their keys in one order. */
export function redisOptionsOf(connection: RedisOptions | string = {}): RedisConnectionOptions {
  if (typeof connection === 'string') return { url: connection };
  const isClient = typeof connection.duplicate === 'function';
  if (isClient && connection.options === undefined)
    throw new TypeError(
      'Invalid connection: this client does not show its options; give those, or its URL, instead',
    );
  const given: RedisOptions = isClient ? optionsOfClient(connection) : connection;
  if (given.keyPrefix)
    throw new Error('BullMQ: ioredis does not support ioredis prefixes, use the prefix option instead.');
  const isLoneServer = !(given.url || given.path || given.sentinels || given.nodes);
  const entries = PLACE_AND_LOGIN.map((name) => [name, given[name] || (isLoneServer && DEFAULTS[name])]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

function optionsOfClient({ options, isCluster, startupNodes }: RedisOptions): RedisOptions {
  if (isCluster) {
    const [first, ...nodes] = startupNodes.map(clusterNode);
    return { ...options.redisOptions, natMap: options.natMap, ...first, nodes: nodes.map(addressOf) };
  }
  // node-redis has its own names for the options.
  const { socket, database } = options;
  if (socket === undefined && database === undefined)
    return { ...options, role: options.sentinels && options.role };
  const { host, port, path, tls, ca, cert, key, servername, rejectUnauthorized } = socket ?? {};
  return {
    ...options,
    // Conveyor reads no `unix:` URL, and node-redis has already split such a URL into the other options.
    url: path ? undefined : options.url,
    host,
    port,
    path,
    db: database,
    tls: tls && { ca, cert, key, servername, rejectUnauthorized },
  };
}

function clusterNode(node: RedisOptions | string | number): RedisOptions {
  if (typeof node === 'string') return { url: node.includes('://') ? node : `redis://${node}` };
  return { ...DEFAULTS, ...(typeof node === 'number' ? { port: node } : node) };
}

function addressOf({ url, host, port }: RedisOptions): RedisOptions {
  if (url === undefined) return { host, port };
  const parsed = new URL(url);
  return { host: parsed.hostname, port: Number(parsed.port) || DEFAULTS.port };
}

/** The server and the database, in one spelling, or `undefined` if the connection does not name one server. */
export function placeOf(connection: RedisOptions | string): string | undefined {
  const given: RedisOptions = typeof connection === 'string' ? { url: connection } : connection;
  const isClient = typeof given.duplicate === 'function';
  if (isClient && (given.isCluster || given.options === undefined)) return undefined;
  const { url = '', host, port, db } = isClient ? optionsOfClient(given) : given;
  const parsed = URL.canParse(url) ? new URL(url) : { hostname: host, port, pathname: `/${db ?? ''}` };
  if (!parsed.hostname) return undefined;
  const name = parsed.hostname === 'localhost' ? DEFAULTS.host : parsed.hostname;
  return `${name}:${Number(parsed.port) || DEFAULTS.port}/${Number(parsed.pathname.slice(1)) || 0}`;
}
