// One child process, as its parent sees it.

import type { ChildProcess } from 'node:child_process';
import { clearTimeout, setImmediate, setTimeout } from 'node:timers';
import { log } from '../../bridge/logging.js';
import { pump } from '../../bridge/pump.js';
import { MAX_TIMER_MS } from '../../bridge/timers.js';
import type { BatchResult } from '../../model/handler-outcomes.js';
import { CapturedAsyncContext } from '../captured-async-context.js';
import { deferred } from '../deferred.js';
import { type JobOrBatch, jobsIn } from '../handler-map.js';
import type { Run } from '../handler-run.js';
import type { JobContext, RuntimeJob, StepHooks } from '../job-context.js';
import type { Answer } from '../steps/protocol.js';
import type { LocalLink, RunLinks } from '../steps/run-links.js';
import { type TraceCarrier, type TraceFields, UNTRACED } from '../trace-carrier.js';
import { Channel } from './channel.js';
import { launch } from './launch.js';
import { unpackError } from './packed-error.js';
import { listProcesses } from './process-table.js';
import { killDescendants, killGroup } from './process-tree.js';
import type { ChildMethods, PackedResult, ParentMethods, Setup } from './protocol.js';
import { isAbort, isStop } from './signals.js';
import { StoreRelay } from './store-relay.js';

const MAX_LOADING_MS = 60_000;
/** How long an idle child gets to exit before it is killed. It is asked first so that its `exit` listeners run. */
const MAX_EXITING_MS = 3000;
/**
 * A child that takes longer than this to begin a job is assumed to be stuck in work that an earlier job left running.
 */
const MAX_BEGINNING_MS = 10_000;
const IS_UNIX = process.platform !== 'win32';

export interface ChildSettings<J extends RuntimeJob> extends Pick<Setup, 'module' | 'worker' | 'isBatch'> {
  context: JobContext<J>;
  hooks: StepHooks<J>;
  trace: TraceCarrier | undefined;
  cancelTimeout: number;
}

/** The run that a child is busy with. */
interface Task<J extends RuntimeJob> {
  run: Run;
  job: J;
  /** The async context of the middleware around the run. */
  asyncContext: CapturedAsyncContext;
  request(requests: string): Answer[];
}

export class Child<J extends RuntimeJob> {
  /** Resolves once the module has loaded, with the job names that it has handlers for. */
  readonly loaded: Promise<string[] | undefined>;
  readonly ended: Promise<void>;
  /** Whether the child has been given a job, which may have left work running. */
  isUsed = false;
  /** Whether the child has begun the job that it was given last. */
  hasBegun = false;
  /**
   * Whether a stop signal, or work left by an earlier job, has disrupted the child. A failure is then not the fault of
   * the current job or of the module.
   */
  isInterrupted = false;
  readonly #settings: ChildSettings<J>;
  readonly #trace: TraceCarrier;
  readonly #onUnusable: () => void;
  readonly #process: ChildProcess;
  readonly #channel: Channel<ChildMethods>;
  #task: Task<J> | undefined;
  #links: RunLinks<J, Child<J>> | undefined;
  /** Set while the child is scheduled to be killed. */
  #killTimer: NodeJS.Timeout | undefined;
  /** Set while waiting for the child to answer a ping or to begin its job. */
  #responseTimer: NodeJS.Timeout | undefined;
  /** Once this is set, the child gets no further job. */
  #isUnusable = false;
  #isExiting = false;
  #hasExited = false;
  #exitReason: string | undefined;

  /** `onUnusable` is called if the child itself reports that it must get no further job. */
  constructor(settings: ChildSettings<J>, onUnusable: () => void) {
    const ended = deferred();
    const relay = new StoreRelay(settings.context.connection, (...notice) =>
      this.#channel.tell('notice', ...notice),
    );
    this.#settings = settings;
    this.#trace = settings.trace ?? UNTRACED;
    this.#onUnusable = onUnusable;
    this.ended = ended.promise;
    // A message to a dead child is dropped. Any call that waits for a reply is rejected when the exit is noticed.
    const send = (message: object) => this.#process.connected && this.#process.send(message, () => {});
    const channelId = Math.random().toString(36).slice(2);
    this.#channel = new Channel(channelId, send, this.#methods(relay));
    this.#process = launch(channelId, settings.context.connection.warnings);
    const end = (error: Error) => {
      this.#hasExited = true;
      this.#cancelKill();
      relay.close();
      this.#links?.wakeRunsOf(this);
      this.#channel.break(error);
      ended.resolve();
    };
    this.#process
      .on('message', (message) => this.#channel.receive(message))
      .on('error', end)
      .on('exit', (code, signal) => {
        // A child that is still starting does not listen for these signals yet.
        if (isStop(code, signal)) this.isInterrupted = true;
        this.#hasExited = true;
        if (IS_UNIX) killGroup(this.#process.pid as number);
      })
      // Unlike `exit`, `close` fires only after the child's last message has been received.
      .on('close', (code, signal) => end(this.#exitError(code, signal)));
    this.loaded = this.#load();
  }

  get isReusable(): boolean {
    return this.#isIdle && !this.#isUnusable;
  }

  /**
   * Pings the child, and resolves with whether it is ready for a job. A child that is not ready is never used again.
   */
  async isResponsive(): Promise<boolean> {
    this.#expectAnswer();
    if (!(await this.#channel.ask('ping').catch(() => false))) this.#isUnusable = true;
    this.#stopExpecting();
    return this.isReusable;
  }

  /**
   * Runs a job or batch in this child. If `resumed` is given, that suspended run continues instead of the handler being
   * called again.
   */
  async run(
    run: Run,
    work: JobOrBatch<J>,
    signal: AbortSignal,
    links: RunLinks<J, Child<J>>,
    resumed?: Run,
  ): Promise<unknown> {
    const jobs = jobsIn(work);
    const rows = jobs.map((job) => job.wholeRow);
    const onAbort = () => {
      this.#channel.tell('abort', run.id, signal.reason.code);
      this.#killAfter(this.#settings.cancelTimeout);
    };
    const suspended = deferred<undefined>();
    const noteSuspension = (answers: Answer[]) => {
      if (!answers.some((answer) => 'suspended' in answer || 'over' in answer)) return answers;
      run.suspend();
      suspended.resolve(undefined);
      return answers;
    };
    const tell = (answers: Answer[]) => this.#channel.tell('answers', run.id, noteSuspension(answers));
    let link: LocalLink | undefined;
    const connect = () => {
      [run.hasStepsInChild, this.#links] = [true, links];
      link ??= links.connect(run, jobs[0], tell, this);
      return link;
    };
    const request = (requests: string) => noteSuspension(connect().send(requests));
    if (resumed) connect();
    this.#task = { run, job: jobs[0], asyncContext: new CapturedAsyncContext('ConveyorChild'), request };
    signal.addEventListener('abort', onAbort);
    if (this.isUsed) this.#expectAnswer();
    [this.isUsed, this.hasBegun] = [true, false];
    let hasFailed = true;
    try {
      const results = await Promise.race([
        this.#channel.ask('run', run.id, rows, resumed?.id ?? null, this.#trace.capture()),
        suspended.promise,
      ]);
      hasFailed = results?.some((result) => 'error' in result) === true || signal.reason?.code === 'timeout';
      return results && unpackResults(results, Array.isArray(work));
    } finally {
      // The child is not reused after a failure, because a failed handler is likely to have left streams, timers or
      // promises running.
      if (hasFailed) this.#isUnusable = true;
      this.#stopExpecting();
      this.#task = undefined;
      signal.removeEventListener('abort', onAbort);
      if (signal.aborted && !this.#hasExited) await this.#spareIfAlone();
    }
  }

  /**
   * Stops a child that will get no more runs. If its run was aborted, the child keeps the rest of its `cancelTimeout`.
   */
  retire(): void {
    if (this.#killTimer === undefined) this.stop();
  }

  stop(): Promise<void> {
    if (this.#isIdle) {
      this.#isExiting = true;
      this.#channel.tell('exit');
      this.#killAfter(MAX_EXITING_MS);
    } else if (!this.#isExiting) this.#kill();
    return this.ended;
  }

  get #isIdle(): boolean {
    return !this.#hasExited && this.#killTimer === undefined && this.#task === undefined;
  }

  async #load(): Promise<string[] | undefined> {
    this.#killAfter(MAX_LOADING_MS, 'it was still loading after a minute');
    const { module, worker, isBatch, hooks, context, trace } = this.#settings;
    const setup = {
      module,
      worker,
      isBatch,
      errors: [...(context.errors?.keys() ?? [])],
      wrapsAdds: hooks.call !== undefined,
      wrapsSteps: hooks.step !== undefined,
      isTraced: trace !== undefined,
    };
    const names = await this.#channel.ask('load', setup);
    this.#cancelKill();
    return names;
  }

  #methods(relay: StoreRelay): ParentMethods {
    const inContextOf = <V>(
      id: number,
      trace: TraceFields,
      wrap: (hooks: Required<StepHooks<J>>, job: J) => V,
    ): V => {
      const task = this.#task;
      if (task?.run.id !== id) throw new Error('The handler has ended');
      const hooks = this.#settings.hooks as Required<StepHooks<J>>;
      return task.asyncContext.runInAsyncScope(() => this.#trace.resume(trace, () => wrap(hooks, task.job)));
    };
    const unusable = () => {
      this.#isUnusable = true;
      this.#onUnusable();
    };
    return {
      call: (...args) => relay.call(...args),
      subscribe: (...args) => relay.subscribe(...args),
      unsubscribe: (subscription) => relay.unsubscribe(subscription),
      closeOutput: (reader) => relay.closeOutput(reader),
      request: (id, requests) =>
        this.#task?.run.id === id ? this.#task.request(requests) : [{ gone: null }],
      wake: (seq, token) => pump.bridge.wake(this.#settings.worker, seq, token),
      wrapCall: (id, child, trace) => inContextOf(id, trace, (hooks) => hooks.call(child)),
      wrapStep: (id, step, name, trace) =>
        inContextOf(id, trace, (hooks, job) =>
          hooks.step(job, name, () => this.#channel.ask('perform', step, this.#trace.capture())),
        ),
      ping: () => {},
      begun: () => {
        this.hasBegun = true;
        this.#stopExpecting();
      },
      unusable,
      interrupted: () => {
        this.isInterrupted = true;
        unusable();
      },
      log: (level, message) => log(this.#settings.context.logger, level, message),
      dying: (message) => {
        this.#exitReason = message;
      },
    };
  }

  #expectAnswer(): void {
    const giveUp = () => {
      if (this.#responseTimer !== timer) return;
      this.isInterrupted = true;
      this.#kill();
    };
    // The timer can also fire because this process was blocked. The `setImmediate` lets a reply that has already
    // arrived be read first.
    const timer = setTimeout(() => setImmediate(giveUp), MAX_BEGINNING_MS);
    this.#responseTimer = timer;
  }

  #stopExpecting(): void {
    clearTimeout(this.#responseTimer);
    this.#responseTimer = undefined;
  }

  #killAfter(milliseconds: number, reason?: string): void {
    if (this.#hasExited) return;
    const kill = () => {
      this.#exitReason ??= reason;
      this.#kill();
    };
    this.#killTimer ??= setTimeout(kill, Math.min(milliseconds, MAX_TIMER_MS));
  }

  #cancelKill(): void {
    clearTimeout(this.#killTimer);
    this.#killTimer = undefined;
  }

  /** The child does the looking, because reading the process table would hold up this process's other jobs. */
  async #spareIfAlone(): Promise<void> {
    if (!(await this.#channel.ask('hasDescendants').catch(() => true))) this.#cancelKill();
  }

  async #kill(): Promise<void> {
    const { pid } = this.#process;
    if (this.#hasExited || pid === undefined) return;
    this.#hasExited = true;
    // The descendants go first, because those outside the child's group can be found only while the child lives.
    if (IS_UNIX) killDescendants(pid, await listProcesses());
    this.#process.kill('SIGKILL');
  }

  #exitError(code: number | null, signal: NodeJS.Signals | null): Error {
    const status = signal === null ? `exit code ${code}` : `signal ${signal}`;
    // V8 aborts when its heap is full, and the kernel sends SIGKILL when the machine runs out of memory.
    const guess = isAbort(code, signal) || signal === 'SIGKILL' ? 'it may have run out of memory' : undefined;
    const reason = this.#exitReason ?? guess;
    const message = `The handler's process ended with ${status}${reason === undefined ? '' : `: ${reason}`}`;
    return Object.assign(new Error(message), { exitCode: code, signal });
  }
}

/** Returns or throws a child's results in the same way as the handler would have done in this process. */
function unpackResults(packed: PackedResult[], isBatch: boolean): unknown {
  const results = packed.map(
    (result): BatchResult =>
      'error' in result
        ? { status: 'failed', error: unpackError(result.error) }
        : { status: 'completed', value: result.json === undefined ? undefined : JSON.parse(result.json) },
  );
  if (isBatch) return results;
  if (results[0].status === 'failed') throw results[0].error;
  return results[0].value;
}
