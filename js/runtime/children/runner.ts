// Runs the handler in a child, one job or batch at a time, with the same job objects as in any worker.
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { encodeJobOptions, encodePayload } from '../../bridge/encode.js';
import { type Row, SEQ, TOKEN } from '../../model/job-row.js';
import type { Logger } from '../../model/logger.js';
import type { AnyHandler } from '../handler-map.js';
import { Run, warnContinuedAfterPostpone } from '../handler-run.js';
import {
  type JobContext,
  type JobFactory,
  type RuntimeJob,
  refuseSteps,
  type StepHooks,
} from '../job-context.js';
import { NativePromise } from '../native-promise.js';
import { checkBatchResults, valueOfResult } from '../outcome-encoding.js';
import type { Answer, Link } from '../steps/protocol.js';
import { refusingRepeatedOutput } from '../steps/step.js';
import type { ErrorClasses } from '../steps/stored-error.js';
import { type TraceCarrier, type TraceFields, UNTRACED } from '../trace-carrier.js';
import type { Channel } from './channel.js';
import { StepGuard } from './interruption.js';
import { isCopyOf, packError } from './packed-error.js';
import type { PackedResult, ParentMethods, Setup } from './protocol.js';
import { RemoteStore } from './remote-store.js';

/** A call of the handler, which outlasts its run if the job is suspended. */
interface HandlerCall<J extends RuntimeJob> {
  run: Run;
  job: J;
  results: Promise<PackedResult[]>;
}

/** The run that started the currently executing code, even if that was through a timer, a stream or a promise. */
const owningRun = new AsyncLocalStorage<Run>();

export class Runner<J extends RuntimeJob> {
  readonly store: RemoteStore;
  /** This process has been sent a signal to stop. */
  isSignalled = false;
  readonly #parent: Channel<ParentMethods>;
  readonly #setup: Setup;
  readonly #handler: AnyHandler<J>;
  readonly #createJob: JobFactory<J>;
  readonly #logger: Logger;
  /** The functions of steps whose middleware is running in the parent, which calls them back by number. */
  readonly #steps = new Map<number, (trace: TraceFields) => Promise<unknown>>();
  #lastStep = 0;
  readonly #errors: ErrorClasses;
  readonly #trace: TraceCarrier;
  #current: Run | undefined;
  /** The suspended handler calls that may still be resumed, by run id. */
  readonly #suspended = new Map<number, HandlerCall<J>>();

  constructor(
    parent: Channel<ParentMethods>,
    setup: Setup,
    handler: AnyHandler<J>,
    createJob: JobFactory<J>,
    errors: ErrorClasses,
    trace = UNTRACED,
  ) {
    const at = (level: keyof Logger) => (message: string) => parent.tell('log', level, message);
    this.#parent = parent;
    this.#setup = setup;
    this.#handler = handler;
    this.#createJob = createJob;
    this.#errors = errors;
    this.#trace = trace;
    this.#logger = { warn: at('warn'), error: at('error') };
    this.store = new RemoteStore(parent, this.#logger);
  }

  get isBusy(): boolean {
    return this.#current !== undefined;
  }

  /** Whether the code that is running was left behind by a run that has ended or is suspended. */
  get isInLeftover(): boolean {
    const run = owningRun.getStore();
    return run !== undefined && run !== this.#current;
  }

  /** Returns the current run if it has this id. A message may refer to a run that has ended since it was sent. */
  find(id: number): Run | undefined {
    return this.#current?.id === id ? this.#current : undefined;
  }

  answer(id: number, answers: Answer[]): void {
    (this.find(id) ?? this.#suspended.get(id)?.run)?.steps?.receive(answers);
    if (answers.some((answer) => 'forgotten' in answer)) this.#suspended.delete(id);
  }

  async run(id: number, rows: Row[], resumed: number | null, trace: TraceFields): Promise<PackedResult[]> {
    const call =
      resumed === null
        ? this.#trace.resume(trace, () => this.#start(id, rows))
        : this.#resume(id, rows[0], resumed);
    const { run } = call;
    this.#suspended.set(id, call);
    try {
      return (await run.untilLeft(call.results)) ?? [{}];
    } catch (thrown) {
      const error = packError(thrown);
      return rows.map(() => ({ error }));
    } finally {
      if (!run.steps?.mayBeResumed) this.#suspended.delete(id);
      if (this.#current === run) this.#current = undefined;
    }
  }

  #start(id: number, rows: Row[]): HandlerCall<J> {
    const run = new Run(id, this.#setup.worker);
    const guard = new StepGuard(() => this.isSignalled);
    const context = this.#contextOf(run, guard);
    const jobs = rows.map((row) => this.#createJob(context, row, run));
    this.#current = run;
    const handled = owningRun.run(run, () => this.#handle(run, context, jobs));
    const broken = guard.broken.then(async (error) => {
      // The results of the other steps can be sent only once the parent has answered the requests before them.
      await this.#parent.ask('ping');
      run.steps?.flush();
      throw error;
    });
    return { run, job: jobs[0], results: NativePromise.race([handled, broken]) };
  }

  #resume(id: number, row: Row, resumed: number): HandlerCall<J> {
    const call = this.#suspended.get(resumed) as HandlerCall<J>;
    this.#suspended.delete(resumed);
    this.#current = call.run;
    call.job.resumeWith(row);
    call.run.resume(id, this.#linkOf(id, row));
    return call;
  }

  async #handle(run: Run, context: JobContext<J>, jobs: J[]): Promise<PackedResult[]> {
    const [{ isBatch }, { signal }] = [this.#setup, run];
    let thrown: [unknown] | undefined;
    try {
      run.noteStart();
      const scope = new AsyncResource('ConveyorJob');
      const returned = await scope.runInAsyncScope(
        this.#handler,
        undefined,
        isBatch ? jobs : jobs[0],
        signal,
      );
      if (isBatch)
        return Array.from(checkBatchResults(returned), (result) => this.#pack(() => valueOfResult(result)));
      if (returned !== undefined && run.postponed !== undefined) warnContinuedAfterPostpone(context);
      // What an aborted handler returns is ignored.
      return [signal.aborted ? {} : this.#pack(() => returned)];
    } catch (error) {
      thrown = [error];
      throw error;
    } finally {
      if (run.steps) await run.steps.end(thrown);
      run.end();
    }
  }

  #linkOf(id: number, row: Row): Link {
    return {
      send: (requests) => this.#parent.ask('request', id, requests),
      wake: () => this.#parent.tell('wake', row[SEQ], row[TOKEN]),
    };
  }

  async perform(step: number, trace: TraceFields): Promise<unknown> {
    return this.#steps.get(step)?.(trace);
  }

  #contextOf(run: Run, guard: StepGuard): JobContext<J> {
    const { isBatch, wrapsAdds, wrapsSteps } = this.#setup;
    const wrapStep = wrapsSteps ? this.#wrapStep(run) : undefined;
    const context: JobContext<J> = {
      connection: this.store,
      logger: this.#logger,
      openSteps: isBatch
        ? refuseSteps('in a batch handler')
        : (_, job) => run.openSteps(context, this.#linkOf(run.id, job.row)),
      errors: this.#errors,
      hooks: {
        call: wrapsAdds ? this.#wrapCall(run) : undefined,
        step: (job, name, perform) => guard.around(wrapStep ? () => wrapStep(job, name, perform) : perform),
      },
    };
    return context;
  }

  #wrapCall(run: Run): StepHooks<J>['call'] {
    return ({ data, opts, ...child }) =>
      this.#parent.ask(
        'wrapCall',
        run.id,
        {
          ...child,
          data: JSON.parse(encodePayload('data', data, this.store.warnings)),
          // A custom backoff is a function until it is encoded.
          opts: JSON.parse(encodeJobOptions({}, opts)),
        },
        this.#trace.capture(),
      );
  }

  #wrapStep(run: Run): StepHooks<J>['step'] {
    return async (_job, name, perform) => {
      const step = ++this.#lastStep;
      const call = refusingRepeatedOutput(perform);
      let last: Promise<unknown> | undefined;
      this.#steps.set(
        step,
        AsyncResource.bind((trace: TraceFields) => (last = this.#trace.resume(trace, call))),
      );
      try {
        return await this.#parent.ask('wrapStep', run.id, step, name, this.#trace.capture());
      } catch (copy) {
        // The handler gets what its own function threw, with its class, rather than the copy that comes back.
        await last?.catch((thrown) => {
          if (isCopyOf(thrown, copy)) throw thrown;
        });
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
      return { error: isUnstorable ? { ...error, unrecoverable: true } : error };
    }
  }
}
