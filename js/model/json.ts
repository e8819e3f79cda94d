// Converts JavaScript values to JSON text. Rust checks what the values mean. This file catches the values that
// `JSON.stringify` would silently change.

import { checkIsObject, checkText, invalid, kindOf, messageOf, outOfRange, wrongType } from './checks.js';
import type { AddOptions, JobAddress, JobOptions } from './job-options.js';
import type { Duration } from './time.js';

const { stringify } = JSON;
const MAX_CUSTOM_DELAYS = 1000;

export type PayloadKind = 'data' | 'result' | 'chunk' | 'message' | 'progress details';

export function encodeValue(what: PayloadKind, value: unknown): string {
  if (what !== 'result' && (typeof value === 'function' || typeof value === 'symbol')) {
    throw wrongType(what, 'a value that JSON can hold', value);
  }
  try {
    return stringify(value) ?? 'null';
  } catch (cause) {
    throw new TypeError(`Invalid ${what}: it cannot be stored as JSON: ${messageOf(cause)}`, { cause });
  }
}

function strictReplacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const type = typeof value;
  if (type === 'number' && !Number.isFinite(value))
    throw outOfRange(key, `expected a finite number, got ${value}`);
  if (value === null && this[key] instanceof Date) throw outOfRange(key, `it is an invalid Date`);
  if (type === 'bigint' || type === 'function' || type === 'symbol')
    throw invalid(key, `it cannot be ${kindOf(value)}`);
  return type === 'string' ? checkText(key, value) : value;
}

export function encodeOptions(options: object): string {
  return stringify(options, strictReplacer);
}

/** Encodes a filter's `meta` or `data`. A value that JSON would drop or change is refused, since that would widen the filter. */
export function encodeMatch(what: string, fields: unknown): string {
  return stringify(fields, function (this: Record<string, unknown>, key, value) {
    if (value === undefined) throw invalid(what, `${key} is undefined`);
    return strictReplacer.call(this, key, value);
  });
}

/** Rust would take a number of 31 years or more for a timestamp given by mistake, so such a length is passed as text. */
export function toDuration(milliseconds: number): Duration {
  return milliseconds < 1e12 ? milliseconds : `${milliseconds}ms`;
}

/** Returns the defaults, overridden by the given options that are not `undefined`. It leaves out `tx`. */
export function mergeJobOptions(defaults: JobOptions, given: AddOptions = {}): JobOptions {
  const own = Object.entries(checkIsObject('job options', given));
  const merged = {
    ...defaults,
    ...Object.fromEntries(own.filter(([key, value]) => value !== undefined && key !== 'tx')),
  };
  if (merged.parent) merged.parent = addressOf(merged.parent);
  if (Array.isArray(merged.dependsOn)) merged.dependsOn = merged.dependsOn.map(addressOf);
  return merged;
}

/**
 * Merges a job's options into their stored form. A custom backoff function cannot be stored, so it is called here for
 * each possible failure, and the delays are stored instead.
 */
export function storedJobOptions(
  defaults: JobOptions,
  given?: AddOptions,
  checkDelay = (delay: Duration, _failures: number): Duration => delay,
): JobOptions {
  const merged = mergeJobOptions(defaults, given);
  const { backoff, attempts = 1, onOutcome } = merged;
  if (backoff && 'customStrategy' in Object(backoff)) {
    const { customStrategy, ...rest } = Object(backoff);
    if (typeof customStrategy !== 'function')
      throw wrongType('backoff.customStrategy', 'a function', customStrategy);
    const length = Math.min(Number(attempts) - 1, MAX_CUSTOM_DELAYS);
    merged.backoff = {
      ...rest,
      delays: Array.from({ length }, (_, nth) => checkDelay(customStrategy(nth + 1), nth + 1)),
    };
  }
  const ofOutcome: JobOptions | undefined = onOutcome?.opts;
  if (onOutcome && (ofOutcome?.backoff || ofOutcome?.dependsOn || ofOutcome?.parent))
    merged.onOutcome = { ...onOutcome, opts: storedJobOptions({}, ofOutcome, checkDelay) };
  return merged;
}

/** Reduces a job to its queue and id. Any other value is left as it is, for Rust to refuse. */
function addressOf(job: JobAddress): JobAddress {
  return job?.queueName === undefined ? job : { queueName: job.queueName, id: job.id };
}
