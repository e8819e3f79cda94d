// Checks the filter that selects which jobs a call changes. A field that is `undefined` by accident is rejected,
// because ignoring it would make the call change more jobs than the caller meant.
import { checkObject, wrongType } from '../bridge/argument-checks.js';
import type { ChangeOptions } from '../model/change-options.js';
import type { JobFilter, JobStatus } from '../model/job-search.js';
import { encodeMatch } from '../model/json.js';

/** A Map, a promise or URLSearchParams would look like an empty object, which narrows nothing. */
export function checkPlainObject<F extends object>(what: string, given: F, known: string[]): F {
  const options = checkObject(what, given, known);
  if (Object.prototype.toString.call(options) !== '[object Object]')
    throw wrongType(what, 'a plain object', options);
  return options;
}

/**
 * Returns the filter as a plain object. `given` is the call's list of arguments, so that an explicit `undefined`, which
 * is probably a mistake, can be told from no argument.
 */
export function checkFilterArgument<F extends object>(
  what: string,
  given: [options?: F],
  known: string[],
): F {
  if (given.length === 0) return {} as F;
  const options = checkPlainObject(what, given[0] as F, known);
  const parts = known.filter((key) => key in options).map((key) => [key, options[key as keyof F]] as const);
  for (const [key, value] of parts) {
    if (value === undefined || value === null)
      throw new TypeError(
        `Invalid ${key}: it is ${value}, which would widen the call. Leave it out to mean that`,
      );
  }
  return Object.fromEntries(parts) as F;
}

/**
 * Throws if a bulk call that takes no filter is given extra arguments, such as a filter or BullMQ's limit or flag.
 * Ignoring them would change more jobs than the caller meant.
 */
export function refuseFurtherArguments(method: string, further: unknown[], instead: string): void {
  if (further.length > 0)
    throw new TypeError(
      `Invalid arguments: ${method} takes no filter, limit or flag. To narrow it, use ${instead}`,
    );
}

export const FILTER_KEYS = ['states', 'name', 'group', 'since', 'until', 'text', 'meta', 'data'];

/**
 * Returns a filter as Rust takes it. A search may leave some parts `undefined`, as a form does, but without its group,
 * `meta` or `data` it would show every customer's jobs.
 */
export function encodeFilter(
  filter: JobFilter,
): Omit<JobFilter, 'meta' | 'data'> & { meta?: string; data?: string } {
  if ('group' in filter && filter.group === undefined)
    throw new TypeError(
      'Invalid group: it is undefined, which would match the jobs of every group. Leave it out to mean that',
    );
  const [meta, data] = (['meta', 'data'] as const).map((part) =>
    part in filter ? encodeMatch(part, filter[part]) : undefined,
  );
  return { ...filter, meta, data };
}

/** Returns the states that a change of one job is meant for. An empty list would otherwise allow every state. */
export function checkIfState(options: ChangeOptions): { ifState?: JobStatus[] } {
  if (!('ifState' in options)) return {};
  if (!Array.isArray(options.ifState)) throw wrongType('ifState', 'an array of states', options.ifState);
  if (options.ifState.length === 0) throw new RangeError('Invalid ifState: it must name at least one state');
  return { ifState: options.ifState };
}

/**
 * Like `checkIfState`, for a method whose only option it is. Such a method may serve as a listener, so an argument that
 * cannot be options, such as an event or a signal's name, is ignored.
 */
export function checkChangeOptions(
  method: string,
  given: unknown,
  further: string[] = [],
): { ifState?: JobStatus[] } {
  if (Array.isArray(given)) throw wrongType(`${method} options`, 'an object', given);
  if (typeof given !== 'object' || given === null || given instanceof Event || given instanceof Error)
    return {};
  const options = checkObject(`${method} options`, given, ['ifState', ...further]);
  return { ...options, ...checkIfState(options) };
}
