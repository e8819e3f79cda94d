import type { JobState } from './job-data.js';

/** The kind of a {@link ConveyorError}. These codes are stable, so programs can rely on them. */
export type ErrorCode =
  | 'job_not_found'
  | 'invalid_job_state'
  | 'unavailable'
  | 'unrecoverable'
  | 'retry'
  | 'group_full'
  | 'job_failed'
  | 'job_cancelled'
  | 'wait_timeout'
  | 'lock_lost'
  | 'conflict'
  | 'gone'
  | 'closed'
  | 'unauthenticated'
  | 'forbidden'
  | 'bad_reply'
  | 'store_error'
  | 'internal';

/** The base of all of Conveyor's errors. A bad argument is a plain `TypeError` or `RangeError` instead. */
export class ConveyorError extends Error {
  declare readonly code: ErrorCode;

  constructor(message: string, code: ErrorCode, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
  }

  override name = 'ConveyorError';
}

/** There is no such job. */
export class JobNotFoundError extends ConveyorError {
  override name = 'JobNotFoundError';

  constructor(message: string) {
    super(message, 'job_not_found');
  }
}

/** The job is not in a state that allows the call. */
export class InvalidJobStateError extends ConveyorError {
  override name = 'InvalidJobStateError';
  declare readonly currentState: JobState;
  declare readonly expectedStates: JobState[];

  constructor(message: string, currentState: JobState, expectedStates: JobState[]) {
    super(message, 'invalid_job_state');
    this.currentState = currentState;
    this.expectedStates = expectedStates;
  }
}

/**
 * The store cannot be reached at the moment, or events are turned off. A write that fails with this error may still
 * have been committed.
 */
export class UnavailableError extends ConveyorError {
  override name = 'UnavailableError';

  constructor(message: string) {
    super(message, 'unavailable');
  }
}

/** Throw it from a handler to fail the job at once, whatever attempts it has left. */
export class UnrecoverableError extends ConveyorError {
  override name = 'UnrecoverableError';

  constructor(message = 'Unrecoverable error', options?: { cause?: unknown }) {
    super(message, 'unrecoverable', options);
  }
}

/** The job's group already has `maxSize` jobs waiting. */
export class GroupFullError extends ConveyorError {
  override name = 'GroupFullError';

  constructor(message: string) {
    super(message, 'group_full');
  }
}

/** The job failed for good. The message is its `failedReason`. */
export class JobFailedError extends ConveyorError {
  override name = 'JobFailedError';

  constructor(message: string) {
    super(message, 'job_failed');
  }
}

/** The job was cancelled, or removed before it finished. */
export class JobCancelledError extends ConveyorError {
  override name = 'JobCancelledError';

  constructor(message = 'Job was cancelled') {
    super(message, 'job_cancelled');
  }
}

/** `waitUntilFinished` gave up. The job itself goes on. */
export class WaitTimeoutError extends ConveyorError {
  override name = 'WaitTimeoutError';

  constructor(message: string) {
    super(message, 'wait_timeout');
  }
}

/** @internal An error as Rust reports it. */
export interface AddonError {
  kind: ErrorCode | 'type' | 'range';
  message: string;
  currentState: JobState;
  expectedStates: JobState[];
}

/** @internal */
export function toError({ kind, message, currentState, expectedStates }: AddonError): Error {
  switch (kind) {
    case 'type':
      return new TypeError(message);
    case 'range':
      return new RangeError(message);
    case 'job_not_found':
      return new JobNotFoundError(message);
    case 'invalid_job_state':
      return new InvalidJobStateError(message, currentState, expectedStates);
    case 'unavailable':
      return new UnavailableError(message);
    case 'group_full':
      return new GroupFullError(message);
    default:
      return new ConveyorError(message, kind);
  }
}

/** @internal */
export function closedError(what: string): ConveyorError {
  return new ConveyorError(`The ${what} is closed`, 'closed');
}

/** @internal Makes a rejection handler that ignores errors with these codes and rethrows all others. */
export function ignoring(...codes: (ErrorCode | 'not_found')[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof ConveyorError && codes.includes(error.code))) throw error;
  };
}
