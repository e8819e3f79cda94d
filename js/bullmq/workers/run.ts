// One call of a processor, from the claim until the worker has reported how it ended.
import type * as Core from '@conveyor/core';
import type { Hold } from '../jobs/held-jobs.js';
import type { Job } from '../jobs/job.js';

interface RunOwner {
  noteOutliving(run: Run): void;
}

export class Run implements Hold {
  readonly job: Job;
  readonly native: Core.Job;
  readonly token: string;
  readonly owner: RunOwner;
  /** What the native handler returns. It may settle before the processor ends, if the processor ends the job itself. */
  readonly outcome: Promise<unknown>;
  isOver = false;
  mayHaveChildren: boolean;
  /** The job has been moved to a state in which it waits, or is on its way there. */
  declare leaving: Promise<unknown> | undefined;
  /** Only for a processor that takes a signal. */
  declare controller: AbortController | undefined;
  /** Resolves when the processor has ended. */
  declare processing: Promise<void> | undefined;
  declare result: unknown;
  declare error: Error | undefined;
  #resolve!: (result: unknown) => void;
  #reject!: (error: unknown) => void;
  #onReported: (() => void) | undefined;

  constructor(owner: RunOwner, job: Job, native: Core.Job, token: string) {
    this.owner = owner;
    this.job = job;
    this.native = native;
    this.token = token;
    this.mayHaveChildren = native.pendingChildrenCount > 0;
    this.outcome = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  /** Ends the native handler. Only the first ending counts. */
  succeed(result: unknown): void {
    if (!this.isOver) this.result = result;
    this.isOver = true;
    this.#resolve(this.leaving ? undefined : result);
  }

  abort(failure: unknown): void {
    this.isOver = true;
    this.#reject(failure);
  }

  complete(result: unknown): Promise<void> {
    this.succeed(result);
    return this.#untilReported();
  }

  fail(failure: Error): Promise<void> {
    this.abort(failure);
    return this.#untilReported();
  }

  async leave(how: (native: Core.Job) => Promise<unknown>): Promise<void> {
    this.leaving = how(this.native);
    this.isOver = true;
    try {
      await this.leaving;
    } catch (error) {
      [this.leaving, this.isOver] = [undefined, false];
      throw error;
    }
  }

  /** The worker renews the lease by itself. */
  async renew(): Promise<void> {}

  /** The worker has heard how the run ended, or never will. */
  noteReported(): void {
    this.#onReported?.();
  }

  /** The job's own record of the run's end also resolves this, for when the lease was lost and nothing is reported. */
  #untilReported(): Promise<void> {
    this.owner.noteOutliving(this);
    return new Promise((resolve) => {
      const unsubscribe = this.native
        .observe()
        .subscribe({ onWaiting: end, onCompleted: end, onFailed: end, onCancelled: end, onNotFound: end });
      this.#onReported = end;
      function end(): void {
        queueMicrotask(() => unsubscribe());
        resolve();
      }
    });
  }
}
