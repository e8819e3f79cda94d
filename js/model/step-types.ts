// The options and stored records of durable steps.

import type { BackoffOptions, JobOptions } from './job-options.js';
import type { Jsonified } from './jsonified.js';
import type { Duration } from './time.js';

export type StepKind = 'step' | 'sleep' | 'waitFor' | 'call' | 'throttle' | 'race' | 'patch' | 'undo';

export interface KeyOptions {
  /**
   * Distinguishes steps or scopes that have the same name, so that the order in which they are reached does not matter.
   */
  key?: string | number;
}

export interface StepOptions<V = unknown> extends KeyOptions {
  /** How many times the step is tried. These attempts do not count against the job's. Default: 1. */
  attempts?: number;
  /** The wait between the step's attempts. It also applies to `undo`, whose default is exponential backoff from 1 s. */
  backoff?: BackoffOptions;
  /** Aborts the signal of the step, or of its `undo`, and fails that attempt. */
  timeout?: Duration;
  /** Runs if the step has completed, and the job is then cancelled or fails for good. */
  undo?: (result: Jsonified<V>, signal: AbortSignal) => unknown;
  /** Default: 10. */
  undoAttempts?: number;
}

export interface WaitForOptions extends KeyOptions {
  /** Default: none. */
  timeout?: Duration;
}

/** A rate limit: the costs of the jobs that pass in any window of `duration` add up to at most `max`. */
export interface ThrottleOptions extends KeyOptions {
  max: number;
  duration: Duration;
  /** A whole number from 0 to `max`. Default: 1. */
  cost?: number;
}

export interface MapOptions extends KeyOptions {
  /** How many items are under way at once. Default: all. */
  concurrency?: number;
}

/** The name of the branch that ended first, and what it returned. */
export type RaceResult<Branches extends Record<string, (signal: AbortSignal) => unknown>> = {
  [Name in keyof Branches]: { winner: Name; value: Awaited<ReturnType<Branches[Name]>> };
}[keyof Branches];

/** How a handler differs from a job's recorded steps. Each list has one name per step, so a name may repeat. */
export interface ReplayCheck {
  /** Recorded, but not reached by the handler. */
  unreached: string[];
  /** Reached by the handler, but not recorded. */
  added: string[];
}

export type ErrorClass = abstract new (...args: never[]) => object;

/** The child that `job.call` adds. */
export interface CallJob<T = unknown, R = unknown> {
  /** Default: the caller's queue. */
  queueName?: string;
  name: string;
  data: T;
  opts?: Omit<JobOptions, 'repeat' | 'dependsOn' | 'parent' | 'onFailure'>;
  /** This is never set at run time. It carries the result type of an entry that a queue's definition made. */
  '~result'?: R;
}

/** What is recorded of a step's error. */
export interface StepError {
  name: string;
  message: string;
  code?: string | number;
}

export interface StepData {
  /** Its number among the job's steps and scopes, in the order in which they began. */
  index: number;
  name: string;
  kind: StepKind;
  /** The names of the scopes around it, outermost first. An item of a map is named by its index. */
  scope: string[];
  /** The same scopes. `nth` counts the earlier scopes of the same name and key. */
  scopes: { name: string; key: string | null; nth: number }[];
  key: string | number | null;
  /** `cancelled` is for an open step of a branch that has lost a `job.race`. */
  state: 'running' | 'waiting' | 'completed' | 'failed' | 'cancelled';
  attempts: number;
  startedAt: Date;
  endedAt: Date | null;
  result: unknown;
  error: StepError | null;
  /** The job that a call added. */
  child: { queueName: string; id: string } | null;
  /** A `waitFor` has ended with no message. */
  timedOut: boolean;
  hasUndo: boolean;
  /** For an undo, the `index` of the step that it undoes. */
  undoes: number | null;
}
