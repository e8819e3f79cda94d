// This error is apart from those of `js/model`, because its constructor needs Rust to read a duration.
import { ConveyorError } from '../model/errors.js';
import type { Duration } from '../model/time.js';
import { addon, callAddon } from './addon.js';
import { checkObject } from './argument-checks.js';
import { encodeOptions } from './encode.js';

/** Throw it from a handler or a step to fail the attempt, and to set the wait before the next attempt. */
export class RetryError extends ConveyorError {
  override name = 'RetryError';
  /** The wait in milliseconds. Without one, the job's backoff applies. */
  readonly after: number | undefined;

  constructor(message: string, options: { after: Duration | undefined; cause?: unknown }) {
    const { after } = checkObject('RetryError options', options, ['after', 'cause']);
    super(message, 'retry', options);
    const isUnknown = after === undefined && 'after' in options;
    this.after = isUnknown
      ? after
      : callAddon(() => addon.parseRetryAfter(encodeOptions({ after: after ?? null })));
  }
}
