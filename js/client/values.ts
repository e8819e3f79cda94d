// Conversions between the values that users give and get, and those of the HTTP API.

import { outOfRange, wrongType } from '../model/checks.js';
import { ignoring } from '../model/errors.js';
import type { JobData } from '../model/job-data.js';
import type { Duration } from '../model/time.js';

const MS_PER_UNIT: Record<string, number> = { s: 1e3, m: 6e4, h: 36e5, d: 864e5, w: 6048e5 };
/** A number with a unit. Milliseconds capture no unit, and months and microseconds match nothing. */
const DURATION_PART = /(\d+\.?\d*) *(?:ms|milli|([smhdw])(?!on|ic)|$)[a-z]* */g;
const DATE_FIELD = /(At|[uU]ntil|For|Date|^at|^now)$/;

/** The server reads every other duration. These are timed by the client, which may not be able to reach the server. */
export function toMilliseconds(what: string, duration: Duration): number {
  let total = 0;
  const rest = `${duration}`.replace(DURATION_PART, (_, count, unit) => {
    total += count * (MS_PER_UNIT[unit] ?? 1);
    return '';
  });
  if (rest || duration === '') throw outOfRange(what, `${duration} is not a duration`);
  return total;
}

/** Turns the fields of an object from the server that hold times into `Date`s. */
export function dated<V>(fields: object): V {
  for (const [key, value] of Object.entries(fields))
    if (typeof value === 'string' && DATE_FIELD.test(key)) Object(fields)[key] = new Date(value);
  return fields as V;
}

/** Also serves for a schedule, which has options too. */
export function toJobData<V = JobData>({ seq: _seq, ...job }: Partial<JobData> & { seq?: number }): V {
  [job.opts?.repeat ?? {}, ...(job.attemptLogs ?? [])].forEach(dated);
  return dated(job);
}

/** A Map, a promise or a missing object would look like an empty filter, which narrows nothing. */
export function checkFilter<F extends object>(given: [filter?: F]): F {
  const [filter] = [...given, {}];
  if ({}.toString.call(filter) !== '[object Object]') throw wrongType('options', 'a plain object', filter);
  return filter as F;
}

/** Returns a function that makes its calls one after another, so that unawaited calls arrive in order. */
export function inOrder(): <V>(call: () => Promise<V>) => Promise<V> {
  let last: Promise<unknown> = Promise.resolve();
  return (call) => {
    last = last.then(call, call);
    return last as ReturnType<typeof call>;
  };
}

/** `crypto.randomUUID` is missing from pages that are not served over HTTPS. */
export const randomKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');

/** Puts the JSON text of a user's own value into the JSON text of an object. */
export const withField = (object: string, name: string, json: string): string =>
  `{"${name}":${json}${object === '{}' ? '' : ','}${object.slice(1)}`;

export const unlessJobIsMissing = ignoring('job_not_found');

/** `rest` is what is left of a method's options once the known ones have been taken out. */
export function refuseOptions(rest: object): void {
  for (const key in rest) throw new TypeError(`Unknown option "${key}"`);
}
