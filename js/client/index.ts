/**
 * Conveyor over its HTTP API, for edge functions and browsers. It needs only `fetch` and web streams.
 *
 * @packageDocumentation
 */

export type { Duration, ErrorCode, JobData, JobOptions, JobState, QueueDefinition } from '../index.js';
export {
  ConveyorError,
  GroupFullError,
  InvalidJobStateError,
  JobCancelledError,
  JobFailedError,
  JobNotFoundError,
  UnavailableError,
  UnrecoverableError,
  WaitTimeoutError,
} from '../model/errors.js';
export { typed } from '../model/schema.js';
export { Client } from './client.js';
export { defineQueue } from './define-queue.js';
export type * from './options.js';
export type * from './types.js';
