// What follows a failed attempt. BullMQ decides that in the worker, with the error and the job at hand.
import * as Core from '@conveyor/core';
import { isErrorOf, UnrecoverableError } from '../errors.js';
import type { MinimalJob } from '../types/job-data.js';
import type { BackoffOptions } from '../types/job-options.js';
import type { BackoffStrategy, WorkerOptions } from '../types/options.js';
import { backoffOf, durationOf } from './native-options.js';

function jittered(wait: number, jitter = 0): number {
  return Math.round(wait * (1 - jitter * Math.random()));
}

export const Backoffs = {
  builtinStrategies: {
    fixed: (delay, jitter) => () => jittered(delay, jitter),
    exponential: (delay, jitter) => (attemptsMade) => jittered(delay * 2 ** (attemptsMade - 1), jitter),
  } as Record<string, (delay: number, jitter?: number) => BackoffStrategy>,

  normalize(backoff: number | BackoffOptions): BackoffOptions | undefined {
    return backoffOf({ backoff });
  },

  calculate(
    backoff: BackoffOptions | undefined,
    attemptsMade: number,
    error: Error,
    job: MinimalJob,
    custom?: BackoffStrategy,
  ): Promise<number> | number | undefined {
    if (!backoff) return undefined;
    const { type, delay = 0, jitter } = backoff;
    const strategy = Object.hasOwn(Backoffs.builtinStrategies, type)
      ? Backoffs.builtinStrategies[type](delay, jitter)
      : custom;
    if (strategy === undefined)
      throw new Error(`Unknown backoff strategy ${type}. Give the worker a settings.backoffStrategy for it.`);
    return strategy(attemptsMade, type, error, job);
  },
};

export type RetrySettings = Pick<WorkerOptions, 'settings' | 'maxStartedAttempts'>;

/** The wait before the job's next attempt, or `undefined` if there is to be none. */
export async function waitAfter(
  error: Error,
  job: MinimalJob,
  { settings, maxStartedAttempts }: RetrySettings,
): Promise<number | undefined> {
  const isLast =
    job.attemptsMade + 1 >= (job.opts.attempts ?? 0) ||
    job.attemptsStarted >= (maxStartedAttempts || Infinity);
  if (isLast || isErrorOf(error, UnrecoverableError)) return undefined;
  if (error instanceof Core.RetryError && error.after !== undefined) return error.after;
  const wait = await Backoffs.calculate(
    backoffOf(job.opts),
    job.attemptsMade + 1,
    error,
    job,
    settings?.backoffStrategy,
  );
  return wait === -1 ? undefined : Math.max(Number(wait) || 0, 0);
}

/** An error that makes Conveyor do as `waitAfter` has decided, and that is stored as `error` would be. */
export function toNativeFailure(error: Error, wait: number | undefined): Error {
  const { stack, cause } = error;
  const message = error.message || error.name;
  const native =
    wait === undefined
      ? new Core.UnrecoverableError(message, { cause })
      : new Core.RetryError(message, { after: durationOf(wait), cause });
  return Object.assign(native, { stack });
}
