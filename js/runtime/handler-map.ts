// Turns a handler, or a map of handlers by job name, into one function and the job names that its worker may claim.

import { checkFunction, checkText, wrongType } from '../bridge/argument-checks.js';
import type { RuntimeJob } from './job-context.js';

/** What one call of a handler gets: a job, or a batch of them. */
export type JobOrBatch<J> = J | J[];
export type AnyHandler<J> = (work: JobOrBatch<J>, signal: AbortSignal) => unknown;

export function jobsIn<J>(work: JobOrBatch<J>): J[] {
  return Array.isArray(work) ? work : [work];
}

export interface ResolvedHandler<J> {
  handler: AnyHandler<J>;
  /** The job names that it handles, or `undefined` if it handles every name. */
  names?: string[];
}

export function resolveHandler<J extends RuntimeJob>(given: unknown, what = 'handler'): ResolvedHandler<J> {
  if (typeof given === 'function') return { handler: given as AnyHandler<J> };
  const handlers = new Map(handlersIn<J>(given, what));
  return {
    names: [...handlers.keys()],
    handler(work, signal) {
      const { name } = Array.isArray(work) ? work[0] : work;
      const handler = handlers.get(name);
      // A module may have changed on disk since its names were read.
      if (handler === undefined) throw new Error(`There is no handler for ${JSON.stringify(name)}`);
      return handler.call(given, work, signal);
    },
  };
}

export function handlersIn<J>(map: unknown, what: string): [name: string, handler: AnyHandler<J>][] {
  if (typeof map !== 'object' || map === null || Array.isArray(map))
    throw wrongType(what, 'a function, or an object of functions by job name', map);
  const entries = Object.entries(map);
  if (entries.length === 0)
    throw new TypeError(`Invalid ${what}: expected a function for at least one job name, got none`);
  for (const [name, handler] of entries) {
    checkText('job name', name);
    checkFunction(`handler ${JSON.stringify(name)}`, handler);
  }
  return entries;
}
