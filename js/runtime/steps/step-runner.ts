// Runs the steps and output of one run of a handler. Rust decides what happens to the steps, and in which order. This
// class calls their functions, settles their promises, and tells Rust when the handler is idle.

import { withCauses } from '../../bridge/describe-error.js';
import type { Warnings } from '../../bridge/logging.js';
import { afterCallbacks } from '../after-callbacks.js';
import { NativePromise } from '../native-promise.js';
import type { Turns } from '../turns.js';
import { Outbox } from './outbox.js';
import type { Answer, Link, Outcome, Start, StepEvents } from './protocol.js';
import { ReplayTimer } from './replay-timer.js';
import {
  currentStepContext,
  Step,
  type StepAttempt,
  type StepContext,
  type StepScope,
  sharedController,
} from './step.js';
import { StepAttempts } from './step-attempts.js';
import type { RaceMembers } from './step-promise.js';
import { encodeSpec, type StepSpec } from './step-spec.js';
import { type ErrorClasses, fromStoredError } from './stored-error.js';

/**
 * Outside a step, `job.write` waits for buffer space only after every this many characters. Waiting whenever the buffer
 * is full would depend on timing, and a replay must wait at the same points.
 */
const CHARS_BETWEEN_PAUSES = 256 << 10;
const settled = NativePromise.resolve();

/**
 * An `aborted` run still sends the results of its running steps. A `forgotten` run is suspended and will never be
 * resumed.
 */
type State = 'live' | 'suspended' | 'forgotten' | 'aborted' | 'over';

export interface StepSettings {
  warnings: Warnings;
  errors: ErrorClasses | undefined;
}

export class StepRunner {
  readonly #turns: Turns;
  readonly #events: StepEvents;
  readonly #settings: StepSettings;
  readonly #outbox: Outbox;
  #link: Link;
  #state: State = 'live';
  /**
   * A worker that was created inside another job's step calls its handlers in that step's context. It is remembered
   * here, so that it is not mistaken for context leaking between jobs.
   */
  readonly #inherited = currentStepContext.getStore();
  #rootContext: StepContext | undefined;
  #lastHandle = 0;
  /** The steps that have not settled yet, by handle. */
  readonly #open = new Map<number, Step>();
  /** The completed steps that have an `undo`. */
  readonly #undoable = new Map<number, Step>();
  readonly #attempts: StepAttempts;
  #openWaits = 0;
  #openScopes = 0;
  /** The steps whose promises are watched, so that a failure which nothing awaits can be reported. */
  readonly #watched = new Set<Step>();
  readonly #raceMembers: RaceMembers = new WeakMap();
  /** The handle of the step that each error came from. */
  readonly #thrownIn = new WeakMap<object, number>();
  #toStart: Start[] = [];
  #outcome: Outcome | undefined;
  #hasMissedTurn = false;
  readonly #replayTimer = new ReplayTimer();
  #charsSincePause = 0;
  /** Set after a cancel or a timeout. No new step can run after that, and opening one throws this reason. */
  #abortReason: [reason: unknown] | undefined;
  /** Set once the handler has ended. */
  #onEnded: (() => void) | undefined;
  #onResumed: (() => void)[] = [];
  #hasAskedToWake = false;
  #isRestarting = false;
  /**
   * Set while the job is suspended and its `run` middleware is returning. Calls that the middleware makes on the job
   * then do not mean that the handler has continued.
   */
  isUnwinding = false;

  constructor(link: Link, turns: Turns, events: StepEvents, settings: StepSettings) {
    this.#link = link;
    this.#turns = turns;
    this.#events = events;
    this.#settings = settings;
    this.#outbox = new Outbox(link, (answers, wasAwaited) => {
      this.receive(answers);
      if (wasAwaited && (this.#hasMissedTurn || !this.#outbox.isEmpty)) turns.scheduleTurn();
    });
    this.#attempts = new StepAttempts((request) => this.#request(request), settings.warnings);
    turns.takeOver = (isBlocked) => this.#takeTurn(isBlocked);
  }

  get isInStep(): boolean {
    return this.#currentAttempt !== undefined;
  }

  get isSuspended(): boolean {
    return this.#state === 'suspended' || this.#state === 'forgotten';
  }

  get mayBeResumed(): boolean {
    return this.#state === 'suspended';
  }

  open(spec: StepSpec): Promise<unknown> {
    return this.#register(spec)[1].outcome.promise;
  }

  /** Opens a scope. If the run is over, `scope` is `undefined` and the scope's function must not be called. */
  enter(spec: StepSpec): { scope: StepScope | undefined; promise: Promise<unknown> } {
    const [handle, step] = this.#register(spec);
    if (handle !== undefined) this.#openScopes++;
    const scope =
      handle === undefined ? undefined : { handle, controller: this.#stepContext.scope.controller };
    return { scope, promise: step.outcome.promise };
  }

  /** Opens the scope for one branch of the `job.race` that the running code is in. */
  enterBranch(name: string): StepScope | undefined {
    const [handle, step] = this.#register({ method: 'race', kind: 'scope', name });
    if (handle === undefined) return undefined;
    this.#openScopes++;
    this.#watched.delete(step);
    step.controller = sharedController();
    return { handle, controller: step.controller };
  }

  within<V>(scope: StepScope, work: () => V): V {
    return currentStepContext.run({ steps: this, scope }, work);
  }

  leave({ handle }: StepScope, hasThrown: boolean): void {
    this.#openScopes--;
    if (this.#open.get(handle)?.controller) this.#open.delete(handle);
    if (this.#isHandling) this.#request(`{"leave":[${handle},${hasThrown}]}`);
  }

  /** The promise settles only if the data is refused. */
  restart(data: string): Promise<unknown> {
    const [, step] = this.#register({ method: 'restart', kind: 'step', name: '' }, `{"restart":${data}}`);
    this.#isRestarting = true;
    return step.outcome.promise;
  }

  write(json: string): Promise<void> {
    const attempt = this.#currentAttempt;
    const isCutOff = this.#state === 'aborted' && attempt === undefined;
    if (this.#state === 'over' || isCutOff || this.isUnwinding) return settled;
    if (attempt !== undefined) attempt.hasWritten = true;
    const { chunks } = this.#outbox;
    if (chunks.add(attempt?.owner ?? 'null', json)) this.#outbox.send();
    this.#turns.scheduleTurn();
    if (attempt !== undefined) return chunks.room ?? settled;
    this.#charsSincePause += json.length;
    if (this.#charsSincePause < CHARS_BETWEEN_PAUSES) return settled;
    this.#charsSincePause = 0;
    return this.#turns.inOrder(chunks.room ?? settled, () => {});
  }

  /** Rust must know of the steps that were opened before a log line, to tell whether the line is a repeat. */
  flush(): void {
    this.#outbox.send();
  }

  receive(answers: Answer[]): void {
    for (const answer of answers) {
      if ('resolved' in answer || 'rejected' in answer) this.#outcome = answer;
      else if ('run' in answer || 'undo' in answer) this.#toStart.push(answer);
      else if ('written' in answer) this.#outbox.chunks.noteWritten(answer.written);
      else if ('timedOut' in answer)
        this.#attempts.timeOut(this.#open.get(answer.timedOut[0]), answer.timedOut[1]);
      else if ('abort' in answer) this.#open.get(answer.abort)?.abort(this.#reasonToAbort);
      else if ('wait' in answer) this.#wait(...answer.wait);
      else if ('suspended' in answer) this.#suspend();
      else if ('forgotten' in answer) this.#forget();
      else if ('gone' in answer) this.#loseLease();
      else if (!('ready' in answer)) this.#close();
    }
    if (answers.some((answer) => !('wait' in answer))) this.#turns.scheduleTurn();
  }

  /**
   * Called when the handler's signal aborts. After a cancel or a timeout, the open steps reject. After a shutdown or a
   * lost lease they never settle, so that a `catch` in the handler does not mistake a deploy for a failure.
   */
  abort(reason: Error & { code: string }): void {
    if (this.#state !== 'live' || this.#abortReason) return;
    this.#state = 'aborted';
    this.#replayTimer.stop();
    if (reason.code === 'cancelled' || reason.code === 'timeout') this.#abortReason = [reason];
    for (const step of this.#open.values()) if (this.#abortReason) step.reject(reason);
    this.#abortAll(reason);
    this.#turns.scheduleTurn();
  }

  /**
   * Called when the handler has returned or thrown. It resolves once the steps that the handler started are recorded.
   * It never resolves if the job is suspended and is not resumed in this run.
   */
  end(thrown?: [unknown]): Promise<void> {
    if (this.#state === 'over') return settled;
    const handles =
      thrown && [...withCauses(thrown[0])].flatMap((each) => this.#thrownIn.get(Object(each)) ?? []);
    if (this.#isHandling) this.#request(`{"end":${JSON.stringify(handles ?? null)}}`);
    this.#turns.scheduleTurn();
    return new NativePromise((resolve) => {
      this.#onEnded = resolve;
    });
  }

  /**
   * Asks for the suspended job to be woken. It resolves once this run has been resumed, or once that has become
   * impossible.
   */
  untilResumed(): Promise<void> {
    if (!this.isUnwinding) this.wake();
    if (this.isUnwinding || this.#state === 'forgotten') return settled;
    return new NativePromise((resolve) => this.#onResumed.push(resolve));
  }

  wake(): void {
    if (!this.isSuspended || this.#hasAskedToWake) return;
    this.#hasAskedToWake = true;
    this.#link.wake();
  }

  resume(link: Link): void {
    [this.#state, this.#link, this.#outbox.link, this.#hasAskedToWake] = ['live', link, link, false];
    for (const onResumed of this.#onResumed.splice(0)) onResumed();
    this.#turns.scheduleTurn();
  }

  /**
   * Marks a suspended run as never to be resumed. If its handler still continues on its own, the job is woken and
   * replayed.
   */
  #forget(): void {
    if (this.#state !== 'suspended') return;
    if (!this.#outbox.isEmpty) this.wake();
    this.#state = 'forgotten';
    this.#outbox.discard();
    for (const steps of [this.#open, this.#undoable, this.#watched]) steps.clear();
    for (const onResumed of this.#onResumed.splice(0)) onResumed();
  }

  get #isHandling(): boolean {
    return this.#onEnded === undefined && (this.#state === 'live' || this.isSuspended);
  }

  get #stepContext(): StepContext {
    const stepContext = currentStepContext.getStore();
    if (stepContext?.steps === this) return stepContext;
    if (stepContext !== undefined && stepContext !== this.#inherited && this.#openScopes > 0) {
      throw new TypeError(
        'A step was opened in the async context of another job, so its scope is unknown. Wrap the function that a shared limiter or pool calls in AsyncResource.bind()',
      );
    }
    this.#rootContext ??= { steps: this, scope: { handle: 0, controller: sharedController() } };
    return this.#rootContext;
  }

  get #currentAttempt(): StepAttempt | undefined {
    const stepContext = currentStepContext.getStore();
    // A socket or timer keeps the async context of the step that created it, so the context counts only until that step
    // has returned.
    return stepContext?.steps === this && stepContext.attempt?.hasReturned === false
      ? stepContext.attempt
      : undefined;
  }

  get #reasonToAbort(): Error {
    if (this.#onEnded !== undefined || this.#isRestarting) return new Error('The handler has ended');
    return Object.assign(new Error('The branch has lost its race'), { code: 'race_lost' });
  }

  /** Creates a step and tells Rust about it. The handle is `undefined` if the run is over. */
  #register(spec: StepSpec, request?: string): [handle: number | undefined, step: Step] {
    const encoded = request ?? encodeSpec(spec);
    if (this.isInStep) throw new TypeError(`job.${spec.method}() cannot be called inside a step's function`);
    if (this.#abortReason) throw this.#abortReason[0];
    const [stepContext, origin] = [this.#stepContext, this.#turns.origin];
    const step = new Step(spec, stepContext, origin, this.#raceMembers);
    const handle = ++this.#lastHandle;
    this.#open.set(handle, step);
    this.#turns.scheduleTurn();
    if (!this.#isHandling) return [undefined, step];
    origin.hasSteps = true;
    this.#request(request ?? `{"open":["${spec.kind}",${stepContext.scope.handle},${origin.id},${encoded}]}`);
    if (step.isWait) this.#addWait(handle, step);
    else if (this.#openWaits === 0) {
      step.outcome.promise.watch(true);
      this.#watched.add(step);
    }
    return [handle, step];
  }

  /**
   * Registers a wait. Any open step may now be raced against it, so all steps stop being watched, because a watched
   * promise cannot detect a race.
   */
  #addWait(handle: number, { outcome: { promise }, spec }: Step): void {
    this.#openWaits++;
    for (const other of this.#watched) other.outcome.promise.watch(false);
    this.#watched.clear();
    promise.onLost = (hasLost) => this.#isHandling && this.#request(`{"lost":[${handle},${hasLost}]}`);
    if (spec.kind === 'waitFor')
      promise.onLateUse = () => this.#state === 'live' && this.#request(`{"used":${handle}}`);
  }

  #takeTurn(isBlocked: boolean): void {
    if (this.isSuspended) {
      if (!this.#outbox.isEmpty) this.wake();
      if (this.#state === 'forgotten') this.#outbox.discard();
      return;
    }
    this.#hasMissedTurn = this.#outbox.isAwaitingAnswers;
    if (this.#state === 'over' || this.#hasMissedTurn) return;
    const hasNothingToDo = this.#outcome === undefined && this.#toStart.length === 0;
    if (this.#state === 'live' && hasNothingToDo && (!isBlocked || this.#onEnded))
      this.#outbox.add(
        `{"idle":{"isBusy":${this.#events.isBusy() || this.#outbox.chunks.room !== undefined}}}`,
      );
    this.#outbox.send();
    if (this.#state === 'aborted') this.#leaveIfDone();
    this.#hasMissedTurn = this.#outbox.isAwaitingAnswers && !hasNothingToDo;
    if (this.#state !== 'live' || this.#outbox.isAwaitingAnswers) return;
    if (this.#outcome !== undefined) this.#handOut(this.#outcome);
    else for (const start of this.#toStart.splice(0)) this.#start(start);
  }

  #start(start: Start): void {
    const [handle] = 'run' in start ? start.run : start.undo;
    const step = this.#open.get(handle) ?? this.#undoable.get(handle);
    if (step === undefined) return;
    this.#open.set(handle, step);
    this.#turns.scheduleTurn();
    this.#attempts.start(step, start);
  }

  #handOut(outcome: Outcome): void {
    this.#outcome = undefined;
    this.#turns.scheduleTurn();
    const handle = 'resolved' in outcome ? outcome.resolved[0] : outcome.rejected[0];
    const step = this.#open.get(handle);
    if (step === undefined || this.#onEnded) return;
    this.#open.delete(handle);
    this.#watched.delete(step);
    this.#openWaits -= Number(step.isWait);
    if (step.spec.undo) this.#undoable.set(handle, step);
    this.#turns.begin(step.origin);
    if ('rejected' in outcome) {
      const error = fromStoredError(outcome.rejected[1], this.#settings.errors);
      this.#thrownIn.set(error, handle);
      this.#reject(step, error);
      return;
    }
    try {
      this.#resolve(step, outcome.resolved[1][0]);
    } catch (error) {
      this.#reject(step, error);
    }
  }

  #resolve(step: Step, result: unknown): void {
    const { finish, parse } = step.spec;
    const value = finish ? finish(result) : result;
    const parsed = parse ? parse(value) : value;
    step.outcome.promise.watch(false);
    if (parse === undefined || !(parsed instanceof NativePromise)) step.outcome.resolve(parsed);
    else this.#turns.inOrder(parsed, () => {}).then(step.outcome.resolve, (error) => step.reject(error));
  }

  #reject(step: Step, error: unknown): void {
    const { promise } = step.outcome;
    const isWatched = promise.isWatched && !step.isWait;
    step.reject(error);
    afterCallbacks(() => {
      promise.watch(false);
      if (isWatched && !promise.isAwaited) this.#events.onUnawaitedFailure(step.spec.method, error);
    });
  }

  #wait(number: number, milliseconds: number): void {
    const onTime = () => this.#state === 'live' && this.#request(`{"waited":${number}}`);
    if (this.#state === 'live') this.#replayTimer.wait(number, milliseconds, onTime);
  }

  #suspend(): void {
    [this.#state, this.#outbox.link] = ['suspended', undefined];
    this.#replayTimer.stop();
    this.#events.onSuspended();
  }

  #loseLease(): void {
    this.#outbox.discard();
    // This is deferred because an abort with a more specific reason, such as a cancel, may be next in the same batch of
    // messages.
    afterCallbacks(() => {
      this.#events.onLeaseLost();
      this.#attempts.abandon();
      this.#turns.scheduleTurn();
    });
  }

  /** An aborted run is over once its running steps have ended, unless its handler can still end by itself. */
  #leaveIfDone(): void {
    const isStuck = this.#abortReason === undefined && this.#open.size > 0;
    if (!this.#attempts.isAnyRunning && (this.#onEnded || isStuck)) this.#close();
  }

  #close(): void {
    this.#state = 'over';
    this.#replayTimer.stop();
    this.#outbox.discard();
    if (this.#open.size > 0) this.#abortAll(new Error('The handler has ended'));
    this.#open.clear();
    (this.#onEnded ?? this.#events.onLeft)();
  }

  #abortAll(reason: unknown): void {
    for (const step of this.#open.values()) step.abort(reason);
    this.#rootContext?.scope.controller.abort(reason);
  }

  #request(request: string): void {
    if (this.#state === 'over') return;
    this.#outbox.add(request);
    this.#turns.scheduleTurn();
  }
}
