// Encoding for this process's store, which adds warnings and Rust's own checks to that of `js/model`.

import { wrongType } from '../model/checks.js';
import type { AddOptions, JobOptions } from '../model/job-options.js';
import * as json from '../model/json.js';
import type { Duration } from '../model/time.js';
import { addon, callAddon } from './addon.js';
import { findLoss, mayBeLossy } from './json-loss.js';
import type { Warnings } from './logging.js';

export { encodeOptions, mergeJobOptions, toDuration } from '../model/json.js';

/**
 * Encodes a payload, and warns once if JSON loses part of it. A step's result is always searched for losses, even if
 * its text shows no sign of one, because the handler continues with the decoded copy.
 */
export function encodePayload(
  what: json.PayloadKind,
  value: unknown,
  warnings?: Warnings,
  isOfStep = false,
): string {
  if (value === undefined) return 'null';
  const text = json.encodeValue(what, value);
  const loss = (isOfStep || mayBeLossy(text)) && warnings?.has('lossy') === false && findLoss(what, value);
  if (loss)
    warnings?.once(
      'lossy',
      `${JSON.stringify(loss[0])} is ${loss[1]}, which JSON does not keep. Convert it first.`,
    );
  return text;
}

export function toMilliseconds(what: string, duration: Duration): number {
  return callAddon(() => addon.parseDuration(json.encodeOptions({ [what]: duration })));
}

export function checkTimeout(what: string, timeout: Duration | undefined): Duration | undefined {
  return timeout === undefined ? timeout : json.toDuration(toMilliseconds(what, timeout));
}

export function encodeJobOptions(defaults: JobOptions, given?: AddOptions): string {
  const options = json.storedJobOptions(defaults, given, checkDelay);
  if (options.dependsOn) checkAreJobs('dependsOn', options.dependsOn);
  if (options.parent) checkAreJobs('parent', [options.parent]);
  return json.encodeOptions(options);
}

function checkDelay(delay: Duration, failures: number): Duration {
  return json.toDuration(toMilliseconds(`backoff.customStrategy(${failures})`, delay ?? null));
}

/** Rust sees only JSON, in which a forgotten `await` is an empty object. */
function checkAreJobs(option: string, jobs: unknown): void {
  if (!Array.isArray(jobs)) throw wrongType(option, 'an array of jobs', jobs);
  if (jobs.some((job) => Array.isArray(job) || typeof job?.then === 'function'))
    throw new TypeError(`Invalid ${option}: expected a job, got a promise or a list`);
}
