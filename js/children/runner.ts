// Runs the handler in a child, one job or batch at a time, with the same job objects as in any worker.
import { AsyncResource } from 'node:async_hooks';
import type { AnyHandler } from '../by-name.js';
import { encodeJobOptions, encodePayload } from '../encode.js';
import { type Home, type Hooks, Job, refuseSteps } from '../job.js';
import { checkBatchResults, valueOfResult } from '../outcomes.js';
import { Run, warnOfGoingOn } from '../run.js';
import type { Logger } from '../types.js';
import type { Row } from '../wire.js';
import type { Channel } from './channel.js';
import { packError } from './errors.js';
import type { PackedResult, ParentMethods, Setup } from './protocol.js';
import { RemoteStore } from './remote-store.js';

export class Runner {
  readonly store: RemoteStore;
  readonly #parent: Channel<ParentMethods>;
  readonly #setup: Setup;
  readonly #handler: AnyHandler;
  readonly #logger: Logger;
  /** The functions of the steps that are inside the parent's middleware. */
  readonly #steps = new Map<number, () => Promise<unknown>>();
  #lastStep = 0;
  #current: Run | undefined;

  constructor(parent: Channel<ParentMethods>, setup: Setup, handler: AnyHandler) {
    const at = (level: keyof Logger) => (message: string) => parent.tell('log', level, message);
    this.#parent = parent;
    this.#setup = setup;
    this.#handler = handler;
    this.#logger = { warn: at('warn'), error: at('error') };
    this.store = new RemoteStore(parent, this.#logger);
  }

  /** A message may be about a run that has ended since it was sent. */
  find(id: number): Run | undefined {
    return this.#current?.id === id ? this.#current : undefined;
  }

  async run(id: number, rows: Row[]): Promise<PackedResult[]> {
    const { worker, isBatch } = this.#setup;
    const run = new Run(id, worker);
    const home = this.#homeOf(run);
    const jobs = rows.map((row) => new Job(home, row, run));
    this.#current = run;
    try {
      const { signal } = run;
      const scope = new AsyncResource('ConveyorJob');
      const returned = await run.untilSuspended(
        scope.runInAsyncScope(this.#handler, undefined, isBatch ? jobs : jobs[0], signal),
      );
      if (isBatch)
        return Array.from(checkBatchResults(returned), (result) => this.#pack(() => valueOfResult(result)));
      if (returned !== undefined && run.postponed !== undefined) warnOfGoingOn(home);
      // What an aborted handler returns is ignored.
      return [signal.aborted ? {} : this.#pack(() => returned)];
    } finally {
      while (run.steps?.preparing) await run.steps.preparing;
      run.end();
      if (this.#current === run) this.#current = undefined;
    }
  }

  async perform(step: number): Promise<unknown> {
    return this.#steps.get(step)?.();
  }

  #homeOf(run: Run): Home {
    const { isBatch, wrapsAdds, wrapsSteps } = this.#setup;
    const send = (requests: string) => this.#parent.ask('request', run.id, requests);
    const home: Home = {
      connection: this.store,
      logger: this.#logger,
      openSteps: isBatch ? refuseSteps('in a batch handler') : () => run.openSteps(home, send),
      hooks: {
        call: wrapsAdds ? this.#wrapCall(run) : undefined,
        step: wrapsSteps ? this.#wrapStep(run) : undefined,
      },
    };
    return home;
  }

  #wrapCall(run: Run): Hooks['call'] {
    return ({ data, opts, ...child }) =>
      this.#parent.ask('wrapCall', run.id, {
        ...child,
        data: JSON.parse(encodePayload('data', data, this.store.warnings)),
        // A custom backoff is a function until it is encoded.
        opts: JSON.parse(encodeJobOptions({}, opts)),
      });
  }

  #wrapStep(run: Run): Hooks['step'] {
    return async (_job, name, perform) => {
      const step = ++this.#lastStep;
      let last: Promise<unknown> | undefined;
      this.#steps.set(
        step,
        AsyncResource.bind(() => (last = perform())),
      );
      try {
        return await this.#parent.ask('wrapStep', run.id, step, name);
      } catch (copy) {
        // The handler gets what its own function threw, with its class, rather than the copy that comes back.
        await last;
        throw copy;
      } finally {
        this.#steps.delete(step);
      }
    };
  }

  #pack(resultOf: () => unknown): PackedResult {
    let isUnstorable = false;
    try {
      const result = resultOf();
      isUnstorable = true;
      return result === undefined ? {} : { json: encodePayload('result', result, this.store.warnings) };
    } catch (thrown) {
      const error = packError(thrown);
      return { error: isUnstorable ? { ...error, isUnrecoverable: true } : error };
    }
  }
}
