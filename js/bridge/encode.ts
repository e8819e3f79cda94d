// Converts JavaScript values to JSON text. Rust checks what the values mean. This file catches the values that
// `JSON.stringify` would silently change.

import type { AddOptions, JobAddress, JobOptions } from '../model/job-options.js';
import type { Duration } from '../model/time.js';
import { addon, callAddon } from './addon.js';
import { checkObject, checkText, kindOf, wrongType } from './argument-checks.js';
import { describe } from './describe-error.js';
import { findLoss, mayBeLossy } from './json-loss.js';
import type { Warnings } from './logging.js';

const MAX_CUSTOM_DELAYS = 1000;

/**
 * Encodes a payload, and warns once if JSON loses part of it. A step's result is always searched for losses, even if
 * its text shows no sign of one, because the handler continues with the decoded copy.
 */
export function encodePayload(
  what: 'data' | 'result' | 'chunk' | 'message' | 'progress details',
  value: unknown,
  warnings?: Warnings,
  isOfStep = false,
): string {
  if (value === undefined) return 'null';
  if (what !== 'result' && (typeof value === 'function' || typeof value === 'symbol')) {
    throw wrongType(what, 'a value that JSON can hold', value);
  }
  try {
    const json = JSON.stringify(value) ?? 'null';
    const loss = (isOfStep || mayBeLossy(json)) && warnings?.has('lossy') === false && findLoss(what, value);
    if (loss)
      warnings?.once(
        'lossy',
        `${JSON.stringify(loss[0])} is ${loss[1]}, which JSON does not keep. Convert it first.`,
      );
    return json;
  } catch (cause) {
    throw new TypeError(`Invalid ${what}: it cannot be stored as JSON: ${describe(cause).message}`, {
      cause,
    });
  }
}

function strictReplacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  switch (typeof value) {
    case 'number':
      if (!Number.isFinite(value))
        throw new RangeError(`Invalid ${key}: expected a finite number, got ${value}`);
      return value;
    case 'string':
      return checkText(key, value);
    case 'bigint':
    case 'function':
    case 'symbol':
      throw new TypeError(`Invalid ${key}: it cannot be ${kindOf(value)}`);
    default:
      if (value === null && this[key] instanceof Date)
        throw new RangeError(`Invalid ${key}: it is an invalid Date`);
      return value;
  }
}

export function encodeOptions(options: object): string {
  return JSON.stringify(options, strictReplacer);
}

export function toMilliseconds(what: string, duration: Duration): number {
  return callAddon(() => addon.parseDuration(encodeOptions({ [what]: duration })));
}

/** Rust would take a number of 31 years or more for a timestamp given by mistake, so such a length is passed as text. */
export function toDuration(milliseconds: number): Duration {
  return milliseconds < 1e12 ? milliseconds : `${milliseconds}ms`;
}

/** Returns the defaults, overridden by the given options that are not `undefined`. It leaves out `tx`. */
export function mergeJobOptions(defaults: JobOptions, given: AddOptions = {}): JobOptions {
  const merged = { ...defaults };
  for (const [key, value] of Object.entries(checkObject('job options', given))) {
    if (value !== undefined && key !== 'tx')
      Object.defineProperty(merged, key, { value, enumerable: true, writable: true });
  }
  if (merged.parent) merged.parent = addressOf('parent', merged.parent);
  if (merged.dependsOn) {
    if (!Array.isArray(merged.dependsOn)) throw wrongType('dependsOn', 'an array of jobs', merged.dependsOn);
    merged.dependsOn = merged.dependsOn.map((job) => addressOf('dependsOn', job));
  }
  return merged;
}

/**
 * Merges and encodes a job's options. A custom backoff function cannot be stored, so it is called here for each
 * possible failure, and the delays are stored instead.
 */
export function encodeJobOptions(defaults: JobOptions, given?: AddOptions): string {
  const merged = mergeJobOptions(defaults, given);
  const { backoff, attempts } = merged;
  if (typeof backoff === 'object' && backoff !== null && 'customStrategy' in backoff) {
    const { customStrategy, ...rest } = backoff;
    if (typeof customStrategy !== 'function')
      throw wrongType('backoff.customStrategy', 'a function', customStrategy);
    const length = typeof attempts === 'number' ? Math.min(attempts - 1, MAX_CUSTOM_DELAYS) : 0;
    const delays = Array.from({ length }, (_, failures) =>
      toDuration(
        toMilliseconds(`backoff.customStrategy(${failures + 1})`, customStrategy(failures + 1) ?? null),
      ),
    );
    merged.backoff = { ...rest, delays };
  }
  const ofOutcome: JobOptions | undefined = merged.onOutcome?.opts;
  if (merged.onOutcome && (ofOutcome?.backoff || ofOutcome?.dependsOn || ofOutcome?.parent)) {
    const opts = JSON.parse(encodeJobOptions({}, ofOutcome));
    merged.onOutcome = { ...merged.onOutcome, opts };
  }
  return encodeOptions(merged);
}

/** Reduces a job to its queue and id. Any other value is left as it is, for Rust to refuse. */
function addressOf(option: string, job: JobAddress): JobAddress {
  if (Array.isArray(job) || typeof Object(job).then === 'function')
    throw new TypeError(`Invalid ${option}: expected a job, got a promise or a list`);
  return job?.queueName === undefined ? job : { queueName: job.queueName, id: job.id };
}
