// One step or scope that a run has opened: its promise, and the calls of its function.
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';
import type { Origin } from '../turns.js';
import { type RaceMembers, type Settleable, StepPromise } from './step-promise.js';
import type { StepFunction, StepSpec } from './step-spec.js';

/** One call of a step's function, or of its `undo`. */
export interface StepAttempt {
  /** The step's handle and the attempt's number, as JSON. It identifies the output that this attempt writes. */
  owner: string;
  controller: AbortController;
  hasReturned: boolean;
  hasWritten?: boolean;
}

export interface StepScope {
  handle: number;
  /** Shared with the scope around it, except for a branch of a race. */
  controller: AbortController;
}

/** Where in a handler the running code is. */
export interface StepContext {
  /** The `StepRunner` of the run that the code belongs to. It is only compared by identity. */
  steps: object;
  scope: StepScope;
  attempt?: StepAttempt;
}

export const currentStepContext = new AsyncLocalStorage<StepContext>();

/**
 * Guards against middleware that calls a step's function again after it has written output. Only a new attempt
 * withdraws earlier output, so readers would see it twice.
 */
export function refusingRepeatedOutput(perform: () => Promise<unknown>): () => Promise<unknown> {
  const attempt = currentStepContext.getStore()?.attempt;
  let calls = 0;
  return async () => {
    if (++calls > 1 && attempt?.hasWritten)
      throw new TypeError(
        'Invalid middleware: its step() called next() again, after the step had written output',
      );
    return perform();
  };
}

/**
 * Makes a controller with no limit on listeners, because all the items of a `job.map` share one signal and each may
 * listen to it.
 */
export function sharedController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

export class Step {
  readonly spec: StepSpec;
  readonly origin: Origin;
  readonly outcome: Settleable<unknown>;
  /** Set for a branch of a race. */
  controller: AbortController | undefined;
  underWay: StepAttempt | undefined;
  readonly #stepContext: StepContext;
  readonly #asyncContext: AsyncResource | undefined;

  constructor(spec: StepSpec, stepContext: StepContext, origin: Origin, raceMembers: RaceMembers) {
    this.spec = spec;
    this.origin = origin;
    this.outcome = StepPromise.create(raceMembers);
    this.#stepContext = stepContext;
    this.#asyncContext = spec.work && new AsyncResource('ConveyorStep');
  }

  /**
   * Whether this is a sleep, `waitFor`, call or throttle. Only those can lose a native race. A step or a scope continues whether
   * or not anything awaits it.
   */
  get isWait(): boolean {
    const { kind } = this.spec;
    return kind === 'sleep' || kind === 'waitFor' || kind === 'call' || kind === 'throttle';
  }

  /** Calls `work` in the async context in which the step was opened. */
  async call(attempt: StepAttempt, work: StepFunction): Promise<unknown> {
    this.underWay = attempt;
    const stepContext = { steps: this.#stepContext.steps, scope: this.#stepContext.scope, attempt };
    return this.#asyncContext?.runInAsyncScope(() =>
      currentStepContext.run(stepContext, work, attempt.controller.signal),
    );
  }

  reject(reason: unknown): void {
    this.outcome.promise.tolerateRejection();
    this.outcome.reject(reason);
  }

  abort(reason: unknown): void {
    this.underWay?.controller.abort(reason);
    this.controller?.abort(reason);
  }
}
