// One call of a handler, in a worker's own process or in a child.
import type { EarlierCalls } from './calls.js';
import type { Home } from './job.js';
import { log } from './log.js';
import type { Link } from './steps/protocol.js';
import { Steps } from './steps/steps.js';
import { describe } from './thrown.js';
import type { AbortCode, AbortReason } from './worker-types.js';

const ABORT_MESSAGES: Record<AbortCode, string> = {
  cancelled: 'Job cancelled',
  timeout: 'Job timed out',
  shutdown: 'Worker is shutting down',
  lock_lost: 'Job lease was lost',
};

export class Run {
  declare readonly id: number;
  /** The handle of the worker that holds its leases. */
  declare readonly worker: number;
  /** The handler ended without being aborted. */
  isOver = false;
  /** How many of its calls on its job are under way. */
  calls = 0;
  /** Until the run ends, is aborted or is suspended. */
  #isOpen = true;
  /** Made on demand, and let go when the run closes: a signal is large, and a job object may be kept for long. */
  #controller: AbortController | undefined;

  // Few runs have these, so they are not made beforehand.
  /** The job object that it has postponed. */
  declare postponed: object | undefined;
  declare steps: Steps | undefined;
  declare earlierCalls: EarlierCalls | undefined;
  declare private abortedFor: AbortReason | undefined;
  declare private onSuspended: (() => void) | undefined;

  constructor(id: number, worker: number) {
    this.id = id;
    this.worker = worker;
  }

  /** To be read before the handler is called. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    return this.#controller.signal;
  }

  openSteps(home: Home, send: Link['send'], onSuspended?: () => void): Steps {
    const link: Link = {
      send,
      onUnheeded: (method, error) => reportUnheeded(home, method, error),
      onSuspended: () => {
        this.suspend();
        onSuspended?.();
      },
    };
    const steps = new Steps(link, home.connection.warnings, () => this.calls > 0);
    if (this.abortedFor) steps.abort(this.abortedFor);
    return steps;
  }

  /** A suspended handler never ends, so whatever must be released after it waits for this instead. */
  untilSuspended(handling: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.onSuspended = () => resolve(undefined);
      Promise.resolve(handling).then(resolve, reject);
    });
  }

  suspend(): void {
    this.close();
    this.onSuspended?.();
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
    this.steps?.end();
  }

  private close(): void {
    this.#isOpen = false;
    this.#controller = undefined;
  }
}

export function reportUnheeded({ logger }: Home, method: string, error: unknown): void {
  log(logger, 'error', `job.${method}() was not awaited, and failed: ${describe(error).message}`, error);
}

export function warnOfGoingOn({ connection }: Home): void {
  const message =
    'A handler went on after postpone() or moveToDelayed(), which do not end it. Its job is no longer its own.';
  connection.warnings.once('going on', `${message} Write "return job.postpone(…)".`);
}
