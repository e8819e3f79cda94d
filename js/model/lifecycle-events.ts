// Lifecycle events, and the options for watching them or posting them to a webhook.

import type { FailedCode, JobState } from './job-data.js';
import type { Duration } from './time.js';

export type EventType =
  'enqueued' | 'scheduled' | 'leased' | 'completed' | 'retried' | 'archived' | 'canceled' | 'released';

/** A filter takes `archived`, `ARCHIVED` and `TASK_EVENT_TYPE_ARCHIVED` alike, and `cancelled` for `canceled`. */
export type EventTypeName =
  | EventType
  | 'cancelled'
  | Uppercase<EventType | 'cancelled'>
  | `TASK_EVENT_TYPE_${Uppercase<EventType | 'cancelled'>}`;

/** One transition of one job. It is the same JSON in the Admin API's stream and in the webhook. */
export interface LifecycleEvent {
  id: string;
  queue: string;
  /** The job's name. */
  type: string;
  /** The job's state after the transition. */
  state: JobState;
  event_type: EventType;
  /** ISO 8601. */
  occurred_at: string;
  /** The retries granted so far. */
  attempt: number;
  /** Set on `retried` and `archived`, and cut at 1 KiB. */
  last_error: string;
  /** Set on `retried`, `archived` and `canceled`. */
  reason: FailedCode | '';
}

/** What an event log with `details` adds to a job's event. A `leased` event has none. */
export interface EventDetails {
  /** `null` for the job's add. */
  previous_state: JobState | null;
  attempts_made: number;
  attempts: number;
  /** The job's lease had run out. */
  stalled?: true;
  /** When a delayed job is due, in ISO 8601. */
  delay_until?: string;
  /** A completed job's result, if it takes at most 16 KiB as JSON. */
  result?: unknown;
  /** The whole of `last_error`. */
  error?: string;
  /** Set if the event is a report of progress. */
  progress?: number;
  progress_details?: unknown;
}

/** An event from a queue's event log. */
export type LoggedEvent = Omit<LifecycleEvent, 'event_type' | 'state'> & {
  /** Pass this as `after`, in any process, to get the events that follow this one. */
  cursor: string;
} & (
    | { event_type: EventType | 'updated'; state: JobState; details?: EventDetails }
    /** From `publishEvent`: `type` is the event's name, `details` its data, and `id` is empty. */
    | { event_type: 'published'; state: null; details?: unknown }
  );

export interface ReadEventsOptions {
  /** An event's cursor, or `'oldest'`. Default: start now. */
  after?: string;
  /** Ends the reading. */
  signal?: AbortSignal;
}

/** Selects events by queue and type. An empty list matches everything. */
export interface EventFilter {
  queues?: string[];
  eventTypes?: EventTypeName[];
}

export interface WebhookOptions extends EventFilter {
  /** An empty URL turns the webhook off. */
  url?: string | null;
  /** The time limit for each delivery attempt. Default: 10 s. */
  timeout?: Duration;
  /** Default: 3. */
  maxRetries?: number;
  /** Sent as `Authorization: Bearer`. */
  secret?: string | null;
}

export interface EventOptions {
  /** Default: `false`. */
  enabled?: boolean;
  /** How many events a consumer may fall behind before it loses some. Default: 1024. */
  bufferSize?: number;
  webhook?: WebhookOptions | null;
}

export interface WatchOptions extends EventFilter {
  /** Ends the watch. */
  signal?: AbortSignal;
}
