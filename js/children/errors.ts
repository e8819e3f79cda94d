// Errors on their way between processes.
import { ConveyorError, InvalidJobStateError, type Refusal, toError, UnrecoverableError } from '../errors.js';
import { fromStepError, toStepError } from '../steps/protocol.js';
import { describe } from '../thrown.js';
import type { StepError } from '../types.js';

export interface PackedError extends StepError {
  /** With its causes. */
  stack: string | undefined;
  isUnrecoverable: boolean | undefined;
  /** For an error of Conveyor's own, what its class is made from. */
  refusal: Partial<Refusal> | undefined;
}

export function packError(thrown: unknown): PackedError {
  const { stack, unrecoverable } = describe(thrown);
  const states = thrown instanceof InvalidJobStateError && {
    currentState: thrown.currentState,
    expectedStates: thrown.expectedStates,
  };
  const refusal = thrown instanceof ConveyorError ? { kind: thrown.code, ...states } : undefined;
  return { ...toStepError(thrown), stack, isUnrecoverable: unrecoverable, refusal };
}

export function unpackError(packed: PackedError): Error {
  const { name, message, stack, isUnrecoverable, refusal } = packed;
  let error: Error;
  if (isUnrecoverable) error = new UnrecoverableError(message);
  else if (refusal) error = toError({ ...refusal, message } as Refusal);
  else error = fromStepError(packed);
  return Object.assign(error, error.name !== name && { name }, { stack });
}
