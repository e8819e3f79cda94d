/**
 * A job queue for Node.js with a Rust core.
 *
 * @packageDocumentation
 */

import { shareFirstEvaluation } from './evaluations.js';

export { type AdminOptions, type AdminServer, serveAdmin } from './admin.js';
export { type AdminHandlerOptions, adminHandler } from './admin-handler.js';
export { type Config, loadConfig, type OpenStoreOptions, openStore } from './config.js';
export { defineQueue } from './definitions/define.js';
export { type SchemaVerdict, type StandardSchema, typed } from './definitions/schema.js';
export type * from './definitions/types.js';
export type { Emitter } from './emitter.js';
export {
  ConveyorError,
  type ErrorCode,
  GroupFullError,
  InvalidJobStateError,
  JobCancelledError,
  JobFailedError,
  JobNotFoundError,
  UnavailableError,
  UnrecoverableError,
  WaitTimeoutError,
} from './errors.js';
export type {
  EventFilter,
  EventOptions,
  EventType,
  EventTypeName,
  EventWatch,
  LifecycleEvent,
  WatchOptions,
  WebhookOptions,
} from './events.js';
export { type FlowJob, FlowProducer, type FlowProducerOptions, type FlowResult } from './flow.js';
export { Job } from './job.js';
export type { JobFields } from './job-fields.js';
export type { Middleware, NewJob } from './middleware.js';
export { toNodeHandler } from './node-handler.js';
export { JobObservable, type JobObserver, type JobUpdate } from './observable.js';
export type * from './operations.js';
export type { OutputOptions, OutputPart } from './output.js';
export {
  type BulkJob,
  type PauseOptions,
  type PauseScope,
  Queue,
  type QueueEvents,
  type QueueOptions,
} from './queue.js';
export type * from './settings.js';
export {
  MemoryStore,
  type MemoryStoreOptions,
  type PgConnectionOptions,
  type PgSslOptions,
  PgStore,
  type PgStoreOptions,
  type RedisConnectionOptions,
  RedisStore,
  type RedisStoreOptions,
  type RedisTlsOptions,
  SqliteStore,
  type SqliteStoreOptions,
  type Store,
  type StoreOptions,
} from './stores.js';
export { type AdvanceOptions, TestClock } from './test-clock.js';
export type * from './types.js';
export { type WebhookHandlerOptions, webhookHandler } from './webhook-handler.js';
export { Worker } from './worker.js';
export type * from './worker-types.js';

shareFirstEvaluation(module);
