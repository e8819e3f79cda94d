/**
 * BullMQ's API, of versions 5 and 6, on Conveyor.
 *
 * @packageDocumentation
 */

export { randomUUID } from 'node:crypto';
export * from './enums.js';
export {
  CONNECTION_CLOSED_ERROR_MSG,
  ConnectionClosedError,
  DELAYED_ERROR,
  DelayedError,
  RATE_LIMIT_ERROR,
  RateLimitError,
  UNRECOVERABLE_ERROR,
  UnrecoverableError,
  WAITING_CHILDREN_ERROR,
  WAITING_ERROR,
  WaitingChildrenError,
  WaitingError,
} from './errors.js';
export { QueueEvents, type QueueEventsListener, QueueEventsProducer } from './events/queue-events.js';
export { Backoffs } from './jobs/backoffs.js';
export { Job } from './jobs/job.js';
export { PRIORITY_LIMIT } from './jobs/native-options.js';
export {
  createIORedisClient,
  createNodeRedisClient,
  createPostgresBackend,
  defaultRepeatStrategy,
  getNextMillis,
  type IQueueBackend,
  JobScheduler,
  QueueKeys,
  RedisConnection,
  RedisQueueBackend,
  setDefaultBackendFactory,
  withBackend,
} from './out-of-reach.js';
export type { IoredisListener } from './queues/connected.js';
export * from './queues/flow-producer.js';
export * from './queues/queue.js';
export * from './queues/queue-base.js';
export * from './queues/queue-getters.js';
export type * from './types/job-data.js';
export type * from './types/job-options.js';
export type * from './types/options.js';
export type * from './types/telemetry.js';
export * from './workers/worker.js';

export function delay(milliseconds: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
