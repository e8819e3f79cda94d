// One step that a run has opened: its promise, and the calls of its function.
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { Awaited } from './awaited.js';

export type Work = (signal: AbortSignal) => unknown;

/** One call of a step's function. */
export interface Try {
  /** The run that it belongs to. */
  run: object;
  /** The step's handle and the try's number, as JSON. */
  owner: string;
  controller: AbortController;
  hasReturned: boolean;
}

export const currentTry = new AsyncLocalStorage<Try>();

export class Step {
  readonly method: string;
  readonly promise: Awaited<unknown>;
  resolve!: (result: unknown) => void;
  reject!: (error: unknown) => void;
  wasEverAwaited = false;
  underWay: Try | undefined;
  /** What the last try threw. A first run gets this itself, with its class and stack. */
  thrown: [unknown] | undefined;
  readonly #work: Work | undefined;
  readonly #context: AsyncResource | undefined;

  constructor(method: string, work?: Work) {
    this.method = method;
    this.promise = new Awaited((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    this.#work = work;
    this.#context = work && new AsyncResource('ConveyorStep');
  }

  /** Calls the function, in the async context in which the step was opened. */
  async call(attempt: Try): Promise<unknown> {
    this.underWay = attempt;
    this.thrown = undefined;
    const work = this.#work as Work;
    return this.#context?.runInAsyncScope(() => currentTry.run(attempt, work, attempt.controller.signal));
  }

  abort(reason: unknown): void {
    this.underWay?.controller.abort(reason);
  }
}
