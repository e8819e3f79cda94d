// Runs the application's middleware around adds, runs and steps.

import { checkFunction, checkObject, wrongType } from '../bridge/argument-checks.js';
import type { JobInput, NewJob } from '../model/job-input.js';
import type { RuntimeJob, StepHooks } from './job-context.js';
import { snapshotJob } from './job-snapshot.js';
import { refusingRepeatedOutput } from './steps/step.js';
import type { TraceCarrier } from './trace-carrier.js';
import { TrackedPromise } from './tracked-promise.js';

/** The public `Middleware` interface, for any class of job. The hooks are documented there. */
interface MiddlewareOf<J> {
  add?: (jobs: readonly NewJob[], next: () => Promise<J[]>) => unknown;
  run?: (job: J, signal: AbortSignal, next: () => Promise<unknown>) => unknown;
  step?: (job: J, name: string, next: () => Promise<unknown>) => unknown;
  trace?: TraceCarrier;
}

type Hook = 'add' | 'run' | 'step';
type Having<J, H extends Hook> = Required<Pick<MiddlewareOf<J>, H>>;
const HOOKS: Hook[] = ['add', 'run', 'step'];

/** A list of middleware, checked and sorted by hook. */
export class MiddlewareChain<J extends RuntimeJob> {
  readonly wrapsAdds: boolean;
  readonly wrapsRuns: boolean;
  readonly hooks: StepHooks<J>;
  readonly trace: TraceCarrier | undefined;
  readonly #all: readonly MiddlewareOf<J>[];

  static empty<J extends RuntimeJob>(): MiddlewareChain<J> {
    return new MiddlewareChain<J>([]);
  }

  private constructor(all: readonly MiddlewareOf<J>[]) {
    this.#all = all;
    this.wrapsAdds = this.#having('add').length > 0;
    this.wrapsRuns = this.#having('run').length > 0;
    this.trace = all.find((each) => each.trace?.capture)?.trace;
    this.hooks = {
      call: this.wrapsAdds ? (child) => this.#call(child) : undefined,
      step: this.#having('step').length > 0 ? (...args) => this.#step(...args) : undefined,
    };
  }

  /** Returns a chain in which the middleware of a `middleware` option runs inside this chain's. */
  around(given: readonly MiddlewareOf<J>[] | undefined): MiddlewareChain<J> {
    if (given === undefined) return this;
    if (!Array.isArray(given)) throw wrongType('middleware', 'an array', given);
    for (const [nth, each] of given.entries()) checkMiddleware(`middleware[${nth}]`, each);
    return new MiddlewareChain([...this.#all, ...given]);
  }

  /** Resolves as `commit` does, whatever the hooks return. */
  async add(given: JobInput[], commit: (entries: JobInput[]) => Promise<J[]>): Promise<J[]> {
    const entries = given.map(snapshotJob);
    const jobs = Object.freeze(entries.map(toNewJob));
    const call = async (each: Having<J, 'add'>, next: () => Promise<J[]>) =>
      void (await each.add(jobs, next));
    let isAdded = false;
    return nest('add', this.#having('add'), call, async () => {
      if (isAdded) throw misuse('add', 'called next() again, after the jobs were added');
      const added = await commit(entries.map((entry, nth) => changed(entry, jobs[nth])));
      isAdded = true;
      return added;
    });
  }

  run(job: J, signal: AbortSignal, handle: () => Promise<unknown>): Promise<unknown> {
    // A hook may skip `next` if it has postponed the job or the signal has aborted.
    const maySkip = () => signal.aborted || job.state !== 'active';
    return nest('run', this.#having('run'), (each, next) => each.run(job, signal, next), handle, maySkip);
  }

  /**
   * Runs the `add` hooks for the child of a `job.call` without adding it. The child is added afterwards, in the same
   * commit as its step's record.
   */
  async #call(child: JobInput): Promise<JobInput> {
    let wrapped = child;
    await this.add([child], async (entries) => {
      [wrapped] = entries;
      return [];
    });
    return wrapped;
  }

  #step(job: J, name: string, perform: () => Promise<unknown>): Promise<unknown> {
    return nest(
      'step',
      this.#having('step'),
      (each, next) => each.step(job, name, next),
      refusingRepeatedOutput(perform),
    );
  }

  #having<H extends Hook>(hook: H): Having<J, H>[] {
    return this.#all.filter((each): each is Having<J, H> => each[hook] !== undefined);
  }
}

function checkMiddleware<J>(what: string, middleware: MiddlewareOf<J>): void {
  const hooks = HOOKS.filter((hook) => checkObject(what, middleware)[hook] !== undefined);
  if (hooks.length === 0) throw new TypeError(`Invalid ${what}: it must have an add, run or step function`);
  for (const hook of hooks) checkFunction(`${what}.${hook}`, middleware[hook]);
}

/**
 * Calls each layer of middleware around the next one. A layer counts as ended only once its `next()` has settled, even
 * if the layer did not await it. A layer's return value can replace an error only if the layer awaited that error.
 * Otherwise a job could count as done while its handler was still running, or after its handler had thrown.
 */
function nest<Layer, V>(
  hook: Hook,
  layers: Layer[],
  call: (layer: Layer, next: () => Promise<V>) => unknown,
  core: () => Promise<V>,
  maySkip = () => false,
): Promise<V> {
  const enter = async (depth: number): Promise<V> => {
    if (depth === layers.length) return core();
    let inner: Promise<V> | undefined;
    let given: TrackedPromise<V> | undefined;
    let [isRunning, hasReturned] = [false, false];
    const next = (): Promise<V> => {
      if (hasReturned) return refusal(hook, 'called next() after it had returned');
      if (isRunning) return refusal(hook, 'called next() again before the last call had ended');
      isRunning = true;
      const entered = enter(depth + 1).finally(() => {
        isRunning = false;
      });
      inner = entered;
      given = new TrackedPromise<V>((resolve, reject) => entered.then(resolve, reject)).reportingTo(() => {});
      return given;
    };
    let own: unknown;
    try {
      own = await call(layers[depth], next);
    } catch (thrown) {
      hasReturned = true;
      await inner?.catch(() => {});
      throw thrown;
    }
    hasReturned = true;
    if (inner === undefined && !maySkip()) throw misuse(hook, 'returned without calling next()');
    if (own === undefined) return inner as V;
    if (isRunning || !given?.isAwaited) await inner;
    return own as V;
  };
  return enter(0);
}

export function misuse(hook: Hook, mistake: string, cause?: unknown): TypeError {
  return new TypeError(`Invalid middleware: its ${hook}() ${mistake}`, cause === undefined ? {} : { cause });
}

/** Returns a rejected promise that is marked as handled, so that it does not end the process if the hook ignores it. */
function refusal(hook: Hook, mistake: string): Promise<never> {
  const refused = Promise.reject(misuse(hook, mistake));
  refused.catch(() => {});
  return refused;
}

function toNewJob({ queueName, name, data, opts = {} }: JobInput): NewJob {
  const { meta = {}, tx: _, ...rest } = checkObject('job options', opts);
  return { queueName, name, data, opts: Object.freeze(rest), meta: { ...checkObject('meta', meta) } };
}

function changed(entry: JobInput, { data, meta }: NewJob): JobInput {
  // A job with no options at all is the cheapest to store.
  const isBare = entry.opts?.meta === undefined && Object.keys(checkObject('meta', meta)).length === 0;
  return { ...entry, data, opts: isBare ? entry.opts : { ...entry.opts, meta } };
}
