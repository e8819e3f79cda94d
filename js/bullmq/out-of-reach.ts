// The parts of BullMQ that are about its own Redis keys or its own internals. Each exists only to say that it does not.
import type { RedisClient } from './types/options.js';

const USE_OWN_CLIENT =
  "Conveyor's keys are not BullMQ's, so use the queue's methods, or a Redis client of your own";

export function outOfReach(what: string, advice: string): Error {
  return new Error(`${what} is not available in @conveyor/bullmq. ${advice}.`);
}

/** Libraries ask for the client just to see whether there is one, so only a command on it fails. */
export const NO_CLIENT: RedisClient = new Proxy(
  {},
  {
    get(_, name) {
      if (typeof name === 'symbol' || name === 'then' || name === 'isCluster') return undefined;
      throw outOfReach(`The raw Redis client, with its ${name},`, USE_OWN_CLIENT);
    },
  },
);

/** What `getBackend()` gives. */
export class RedisQueueBackend {
  get client(): Promise<RedisClient> {
    return Promise.resolve(NO_CLIENT);
  }
}

export type IQueueBackend = RedisQueueBackend;

export class RedisConnection {
  constructor(..._: unknown[]) {
    throw outOfReach('RedisConnection', USE_OWN_CLIENT);
  }
}

export class QueueKeys {
  constructor(..._: unknown[]) {
    throw outOfReach('QueueKeys', USE_OWN_CLIENT);
  }
}

export class JobScheduler {
  constructor(..._: unknown[]) {
    throw outOfReach('The class JobScheduler', "Use the queue's methods, such as upsertJobScheduler");
  }
}

function refuseStrategy(..._: unknown[]): never {
  throw outOfReach(
    "BullMQ's own repeat strategy",
    'Leave settings.repeatStrategy out, or work out the time yourself',
  );
}

export const defaultRepeatStrategy = refuseStrategy;
export const getNextMillis = refuseStrategy;

function refuseBackend(..._: unknown[]): never {
  throw outOfReach('A BullMQ backend', 'Pass a Conveyor store as the connection, or set CONVEYOR_STORE__URL');
}

export const createPostgresBackend = refuseBackend;
export const setDefaultBackendFactory = refuseBackend;
export const withBackend = refuseBackend;

/** BullMQ wraps a client for its own use. Here only a client's options are read, so the client serves as it is. */
function asItIs<Client>(client: Client): Client {
  return client;
}

export const createIORedisClient = asItIs;
export const createNodeRedisClient = asItIs;
