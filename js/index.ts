/**
 * A job queue for Node.js with a Rust core.
 *
 * @packageDocumentation
 */

import { shareFirstEvaluation } from './bridge/shared-exports.js';

export { defineQueue } from './api/definitions/define-queue.js';
export type * from './api/definitions/types.js';
export type { Emitter } from './api/emitter.js';
export type { EventWatch } from './api/event-watch.js';
export { type FlowJob, FlowProducer, type FlowProducerOptions, type FlowResult } from './api/flow.js';
export { Job } from './api/job.js';
export type { OutputOptions, OutputPart } from './api/job-output.js';
export type { ClaimOptions, Lease } from './api/lease.js';
export type { Middleware } from './api/middleware.js';
export { JobObservable, type JobObserver, type JobUpdate, type TicketOptions } from './api/observable.js';
export { type Config, createStore, loadConfig, type OpenStoreOptions, openStore } from './api/open-store.js';
export { Queue } from './api/queue.js';
export type * from './api/queue-types.js';
export type * from './api/store-options.js';
export { MemoryStore, PgStore, RedisStore, SqliteStore, type Store } from './api/stores.js';
export { type AdvanceOptions, TestClock } from './api/test-clock.js';
export { Worker } from './api/worker.js';
export type * from './api/worker-types.js';
export { RetryError } from './bridge/retry-error.js';
export { type AdminHandlerOptions, adminHandler } from './integrations/admin-handler.js';
export { type AdminServer, serveAdmin } from './integrations/admin-server.js';
export { toNodeHandler } from './integrations/node-handler.js';
export { type WebhookHandlerOptions, webhookHandler } from './integrations/webhook-handler.js';
export type * from './model/admin-options.js';
export type * from './model/audit-log.js';
export type * from './model/change-options.js';
export type { JobDefinition, JobDefinitions } from './model/definitions.js';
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
} from './model/errors.js';
export type * from './model/handler-outcomes.js';
export type * from './model/job-data.js';
export type { JobFields } from './model/job-fields.js';
export type { NewJob } from './model/job-input.js';
export type * from './model/job-options.js';
export type * from './model/job-search.js';
export type * from './model/jsonified.js';
export type * from './model/lifecycle-events.js';
export type * from './model/logger.js';
export { type SchemaVerdict, type StandardSchema, typed } from './model/schema.js';
export type * from './model/settings.js';
export type * from './model/step-types.js';
export type * from './model/telemetry.js';
export type * from './model/time.js';

shareFirstEvaluation(module);
