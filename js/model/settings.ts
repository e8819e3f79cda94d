// A queue's stored settings, as plain types.

import type { Duration } from './time.js';

/** A finished job is removed once it exceeds either limit. */
export interface KeepOptions {
  age?: Duration | null;
  /** How many of the newest jobs are kept. */
  count?: number | null;
}

/** For the finished jobs that have no `removeOnComplete` or `removeOnFail` of their own. */
export interface RetentionOptions {
  completed?: KeepOptions | null;
  failed?: KeepOptions | null;
}

export interface StoreSettings {
  retention?: RetentionOptions | null;
}

/** Settings that apply to every worker of the queue. If a worker also has a limit of its own, both limits apply. */
export interface QueueSettings extends StoreSettings {
  maxGlobalConcurrency?: number | null;
  limiter?: LimiterOptions | null;
  group?: {
    concurrency?: number | null;
    limiter?: LimiterOptions | null;
    /**
     * Runs one job of each group at a time. Later jobs also wait while an earlier one is waiting for a retry and, with
     * `'strict'`, through its sleeps, waits and calls.
     */
    ordered?: boolean | 'strict' | null;
  } | null;
  /** Stores the queue's newest `count` events, up to 1,000,000, for `readEvents`. */
  eventLog?: {
    count: number;
    /** Also stores results, progress and earlier states, as each event's `details`. */
    details?: boolean | null;
  } | null;
}

/** One group's own settings. Each takes the place of the same setting in the queue's `group`. */
export interface GroupSettings {
  concurrency?: number | null;
  limiter?: LimiterOptions | null;
  /** How many jobs the group starts at each of its turns, from 1 to 100. Default: 1. */
  weight?: number | null;
}

/** A rate limit: at most `max` jobs start in any window of `duration`. */
export interface LimiterOptions {
  max: number;
  duration: Duration;
}
