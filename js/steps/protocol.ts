// What a handler's steps and Rust's replay say to each other. `src/job/steps/protocol.rs` is the other side.
import { ConveyorError, JobCancelledError, JobFailedError, UnrecoverableError } from '../errors.js';
import { describe, shortened } from '../thrown.js';
import type { StepError } from '../types.js';

export type Outcome =
  | { resolved: [handle: number, order: number, result: [unknown?]] }
  | { rejected: [handle: number, order: number, error: StepError] };

export type Answer =
  | Outcome
  | { run: [handle: number, attempt: number] }
  | { timedOut: [handle: number, error: StepError] }
  | { written: number }
  | { suspended: null }
  | { gone: null };

/** The way from one run of a handler to its worker, which may be in another process. */
export interface Link {
  /** Takes a JSON array, and gives the answers that need no commit. The others go to `Steps.receive`. */
  send(requests: string): Answer[] | Promise<Answer[]>;
  /** The run has ended without an outcome, because all that it has open is waiting. */
  onSuspended(): void;
  /** A call failed that nothing waits for. */
  onUnheeded(method: string, error: unknown): void;
}

const MOST_NAME_CHARS = 256;

export function toStepError(thrown: unknown): StepError {
  const { message } = describe(thrown);
  try {
    const { name, code } = Object(thrown);
    return {
      name: typeof name === 'string' ? shortened(name, MOST_NAME_CHARS) : 'Error',
      message,
      code:
        typeof code === 'string'
          ? shortened(code, MOST_NAME_CHARS)
          : Number.isFinite(code)
            ? code
            : undefined,
    };
  } catch {
    return { name: 'Error', message };
  }
}

const KNOWN_ERRORS = { TypeError, RangeError, JobFailedError, JobCancelledError, UnrecoverableError };

export function fromStepError({ name, message, code }: StepError): Error {
  if (name === 'ConveyorError') return new ConveyorError(message, code as ConveyorError['code']);
  const kind = Object.hasOwn(KNOWN_ERRORS, name) ? KNOWN_ERRORS[name as keyof typeof KNOWN_ERRORS] : Error;
  return Object.assign(
    new kind(message),
    kind.name === name ? {} : { name },
    code === undefined ? {} : { code },
  );
}
