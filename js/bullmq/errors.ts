// Programs match on these names, codes and messages, so they are BullMQ's.
import { ErrorCode } from './enums.js';

export const UNRECOVERABLE_ERROR = 'bullmq:unrecoverable';
export const DELAYED_ERROR = 'bullmq:movedToDelayed';
export const WAITING_ERROR = 'bullmq:movedToWait';
export const WAITING_CHILDREN_ERROR = 'bullmq:movedToWaitingChildren';
export const RATE_LIMIT_ERROR = 'bullmq:rateLimitExceeded';
export const CONNECTION_CLOSED_ERROR_MSG = 'Connection is closed.';

class NamedError extends Error {
  override name: string = this.constructor.name;
}

/** Thrown from a processor, it fails the job whatever attempts are left. */
export class UnrecoverableError extends NamedError {
  constructor(message: string = UNRECOVERABLE_ERROR) {
    super(message);
  }
}

/** Ends a processor that has called `job.moveToDelayed`. */
export class DelayedError extends NamedError {
  constructor(message: string = DELAYED_ERROR) {
    super(message);
  }
}

/** Ends a processor that has called `job.moveToWait`. */
export class WaitingError extends NamedError {
  constructor(message: string = WAITING_ERROR) {
    super(message);
  }
}

/** Ends a processor that has called `job.moveToWaitingChildren`. */
export class WaitingChildrenError extends NamedError {
  constructor(message: string = WAITING_CHILDREN_ERROR) {
    super(message);
  }
}

/** Thrown from a processor after `queue.rateLimit`, it returns the job to its place in the queue. */
export class RateLimitError extends NamedError {
  constructor(message: string = RATE_LIMIT_ERROR) {
    super(message);
  }
}

export class ConnectionClosedError extends NamedError {
  constructor(message: string = CONNECTION_CLOSED_ERROR_MSG, cause?: unknown) {
    super(message, { cause });
  }
}

/** The name is tested too, because an error from a child process or another copy of the package has another class. */
export function isErrorOf(thrown: unknown, ...classes: (new () => Error)[]): boolean {
  return classes.some((each) => thrown instanceof each || Object(thrown).name === each.name);
}

/** Whether a processor has thrown one of the errors which say that the processor has moved its job itself. */
export function isMovedJobError(thrown: unknown): boolean {
  return isErrorOf(thrown, DelayedError, WaitingError, WaitingChildrenError);
}

export function isRateLimitError(thrown: unknown): boolean {
  return isErrorOf(thrown, RateLimitError) || Object(thrown).message === RATE_LIMIT_ERROR;
}

/** Whether `error` is a Conveyor error with one of these codes. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes(Object(error).code);
}

function coded(
  code: ErrorCode,
  fault: string,
  call: string,
  Class: new (message: string) => Error = Error,
): Error {
  return Object.assign(new Class(`${fault}. ${call}`), { code });
}

/** Each takes the name that BullMQ gives to the refused call. */
export const refusals = {
  noJob: (id: string, call: string) => coded(ErrorCode.JobNotExist, `Missing key for job ${id}`, call),
  noParent: (key: string, call: string) =>
    coded(ErrorCode.ParentJobNotExist, `Missing key for parent job ${key}`, call),
  noLock: (id: string, call: string) => coded(ErrorCode.JobLockNotExist, `Missing lock for job ${id}`, call),
  otherLock: (id: string, call: string) =>
    coded(ErrorCode.JobLockMismatch, `Lock mismatch for job ${id}`, `Cmd ${call} from active`),
  otherState: (id: string, state: string, call: string) =>
    coded(ErrorCode.JobNotInState, `Job ${id} is not in the ${state} state`, call),
  otherParent: (key: string, call: string) =>
    coded(ErrorCode.ParentJobCannotBeReplaced, `The parent job ${key} cannot be replaced`, call),
  scheduled: (id: string, call: string) =>
    coded(
      ErrorCode.JobBelongsToJobScheduler,
      `Job ${id} belongs to a job scheduler and cannot be removed directly`,
      call,
    ),
  pendingChildren: (id: string, call: string) =>
    coded(ErrorCode.JobPendingChildren, `Job ${id} has pending dependencies`, call),
  failedChild: (id: string, call: string) =>
    coded(
      ErrorCode.JobHasFailedChildren,
      `Cannot complete job ${id} because it has at least one failed child`,
      call,
      UnrecoverableError,
    ),
};

export function asError(thrown: unknown): Error {
  return typeof Object(thrown).message === 'string'
    ? (thrown as Error)
    : new Error(String(thrown), { cause: thrown });
}
