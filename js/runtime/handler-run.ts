// One call of a handler, in a worker's own process or in a child.

import { describe } from '../bridge/describe-error.js';
import { log } from '../bridge/logging.js';
import type { StoreLink } from '../bridge/store-link.js';
import type { AbortCode, AbortReason } from '../model/handler-outcomes.js';
import type { Logger } from '../model/logger.js';
import { NativePromise } from './native-promise.js';
import { SignalController } from './signal-controller.js';
import type { Link, StepEvents } from './steps/protocol.js';
import { StepRunner } from './steps/step-runner.js';
import type { ErrorClasses } from './steps/stored-error.js';
import { currentBurst, Turns } from './turns.js';

const ABORT_MESSAGES: Record<AbortCode, string> = {
  cancelled: 'Job cancelled',
  timeout: 'Job timed out',
  shutdown: 'Worker is shutting down',
  lock_lost: 'Job lease was lost',
};

/** What a run needs from the worker that started it. */
export interface RunContext {
  connection: StoreLink;
  logger: Logger;
  errors?: ErrorClasses | undefined;
}

export class Run {
  /** A run gets a new id each time that it is resumed. */
  declare id: number;
  /** The handle of the worker that holds its leases. */
  declare readonly worker: number;
  /** The handler ended without being aborted. */
  isOver = false;
  /** How many of the handler's calls on its job object are in progress. */
  calls = 0;
  /** True until the run ends, is aborted or is suspended. */
  #isOpen = true;
  /**
   * Created on first use and dropped when the run closes, because a signal is large and the application may keep the
   * job object for a long time.
   */
  #controller: SignalController | undefined;
  /** The burst of promise callbacks in which the handler was called. */
  #startedIn: object | undefined;

  // Few runs need the following fields, so they are only declared, and cost nothing until they are set.
  /** The job object on which the handler has called `postpone`. */
  declare postponed: object | undefined;
  /**
   * Set while the handler has ended but its middleware has not. A wait that the handler left open must not suspend the
   * job during that time.
   */
  declare isReturning: boolean | undefined;
  declare steps: StepRunner | undefined;
  /**
   * Set in the parent when a handler in a child process has used steps. The parent's `steps` stays unset in that case.
   */
  declare hasStepsInChild: boolean | undefined;
  declare private ownTurns: Turns | undefined;
  declare private abortedFor: AbortReason | undefined;
  declare private onLeft: (() => void) | undefined;

  constructor(id: number, worker: number) {
    this.id = id;
    this.worker = worker;
  }

  /** Read this before calling the handler. A signal that is first read after an abort would never fire. */
  get signal(): AbortSignal {
    this.#controller ??= new SignalController();
    return this.#controller.signal;
  }

  get turns(): Turns {
    this.ownTurns ??= new Turns(this.#startedIn);
    return this.ownTurns;
  }

  /** Call this immediately before calling the handler, after any middleware and schema checks. */
  noteStart(): void {
    this.#startedIn = currentBurst();
    this.ownTurns?.beginAnew();
  }

  /**
   * Sets up the run's steps. `onLeft` is called if the handler will never end. It is not called when the job is
   * suspended.
   */
  openSteps(context: RunContext, link: Link, onLeft?: () => void): StepRunner {
    const events: StepEvents = {
      isBusy: () => this.calls > 0 || this.isReturning === true,
      onUnawaitedFailure: (method, error) => reportUnawaitedFailure(context, method, error),
      onLeaseLost: () => this.abort('lock_lost'),
      onSuspended: () => this.suspend(),
      onLeft: () => {
        this.close();
        (this.onLeft ?? onLeft)?.();
      },
    };
    this.steps = new StepRunner(link, this.turns, events, {
      warnings: context.connection.warnings,
      errors: context.errors,
    });
    if (this.abortedFor) this.steps.abort(this.abortedFor);
    return this.steps;
  }

  /**
   * Settles as `handling` does, or resolves with `undefined` once the run is suspended or abandoned. The handler may
   * never end in those cases, so code that must clean up after it awaits this instead.
   */
  untilLeft<V>(handling: V): Promise<Awaited<V> | undefined> {
    return new NativePromise((resolve, reject) => {
      this.onLeft = () => resolve(undefined);
      NativePromise.resolve(handling).then(resolve, reject);
    });
  }

  /** The signal is kept, since the handler still has it if the run is resumed. */
  suspend(): void {
    this.#isOpen = false;
    this.onLeft?.();
  }

  resume(id: number, link: Link): void {
    [this.id, this.#isOpen] = [id, true];
    this.steps?.resume(link);
  }

  abort(code: AbortCode): void {
    if (!this.#isOpen) return;
    const controller = this.#controller;
    this.close();
    this.abortedFor = Object.assign(new Error(ABORT_MESSAGES[code]), { code });
    this.steps?.abort(this.abortedFor);
    controller?.abort(this.abortedFor);
  }

  end(): void {
    this.isOver = this.#isOpen;
    this.close();
  }

  private close(): void {
    this.#isOpen = false;
    this.#controller = undefined;
  }
}

export function reportUnawaitedFailure({ logger }: RunContext, method: string, error: unknown): void {
  log(logger, 'error', `job.${method}() was not awaited, and failed: ${describe(error).message}`, error);
}

export function warnContinuedAfterPostpone({ connection }: RunContext): void {
  const message =
    'A handler went on after postpone(), moveToDelayed() or waitForChildren(), which do not end it. Its job is no longer its own.';
  connection.warnings.once('going on', `${message} Write "return job.postpone(…)".`);
}
