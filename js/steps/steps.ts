// The steps and output of one run of a handler. Rust decides what happens to them. This side calls their
// functions, settles their promises, and says when the handler has got as far as it can.
import { encodePayload } from '../encode.js';
import { ConveyorError } from '../errors.js';
import { afterCallbacks } from '../heeded.js';
import type { Warnings } from '../log.js';
import { describe } from '../thrown.js';
import { forgetLastAsked } from './awaited.js';
import { Chunks } from './chunks.js';
import { type Answer, fromStepError, type Link, type Outcome, toStepError } from './protocol.js';
import { currentTry, Step, type Try, type Work } from './step.js';

/** Requests go early once they are this long, to stay far from the longest possible string. */
const MOST_UNSENT_CHARS = 4 << 20;
const settled = Promise.resolve();

const orderOf = (outcome: Outcome): number =>
  ('resolved' in outcome ? outcome.resolved : outcome.rejected)[1];

/** What opens a step, or a function that gives that once there is nothing more to wait for. */
export type Request = string | (() => Promise<string>);

export class Steps {
  /** Set while a request is not ready. Until it is, the run neither goes on nor is suspended. */
  preparing: Promise<void> | undefined;
  readonly #link: Link;
  readonly #warnings: Warnings;
  readonly #isBusy: () => boolean;
  readonly #chunks = new Chunks((request) => this.#append(request));
  /** By handle, until they are settled. */
  readonly #open = new Map<number, Step>();
  #handles = 0;
  #unsent = '';
  #unanswered = 0;
  #toStart: [handle: number, attempt: number][] = [];
  /** In the order in which they first settled. Those before `#nextReady` have been handed out. */
  #ready: Outcome[] = [];
  #nextReady = 0;
  #outcomes = 0;
  /** The last place in the order that has been handed out, until a write has told Rust of it. */
  #reached: number | undefined;
  /** Failures that were thrown into the handler. They count as caught once it opens another step. */
  #thrownIn: number[] = [];
  #isTurnDue = false;
  #hasMissedTurn = false;
  #isSuspended = false;
  /** Nothing more is sent. */
  #isCutOff = false;
  /** Why no further step starts. */
  #stopped: [reason: unknown] | undefined;

  /** `isBusy` tells whether another of the handler's calls on its job is under way. */
  constructor(link: Link, warnings: Warnings, isBusy: () => boolean) {
    this.#link = link;
    this.#warnings = warnings;
    this.#isBusy = isBusy;
  }

  open(method: string, request: Request, work?: Work): Promise<unknown> {
    if (this.#currentTry !== undefined)
      throw new TypeError(`job.${method}() cannot be called inside a step's function`);
    if (this.#stopped) throw this.#stopped[0];
    const step = new Step(method, work);
    if (this.#isSuspended) return step.promise;
    if (typeof request === 'string') this.#register(step, request);
    else this.#registerWhenReady(step, request());
    return step.promise;
  }

  write(json: string): Promise<void> {
    if (this.#isCutOff) return settled;
    if (this.#reached !== undefined) this.#request(`{"reached":${this.#reached}}`);
    this.#reached = undefined;
    if (this.#chunks.add(this.#currentTry?.owner ?? 'null', json)) this.#send();
    this.lookAgain();
    return this.#chunks.room ?? settled;
  }

  receive(answers: Answer[]): void {
    for (const answer of answers) {
      if ('run' in answer) this.#toStart.push(answer.run);
      else if ('written' in answer) this.#chunks.noteWritten(answer.written);
      else if ('timedOut' in answer) this.#timeOut(answer.timedOut[0], fromStepError(answer.timedOut[1]));
      else if ('suspended' in answer) this.#suspend();
      else if ('gone' in answer) this.#loseLease();
      else this.#keepInOrder(answer);
    }
    if (answers.length > 0) this.lookAgain();
  }

  /** Rejects all open steps at once, without waiting for their functions to heed their signals. */
  abort(reason: unknown): void {
    this.#stopped ??= [reason];
    this.#cutOff();
    for (const [handle, step] of this.#open) {
      this.#drop(handle, this.#stopped[0]);
      step.abort(this.#stopped[0]);
    }
  }

  /** The handler has ended. What it wrote goes ahead of its outcome, and the steps that it left open never settle. */
  end(): void {
    this.#send();
    const left = [...this.#open.values()];
    this.#open.clear();
    this.#cutOff();
    for (const step of left) step.abort(new Error('The handler has ended'));
  }

  /** Has the next turn taken once the handler has done all that it can do now. */
  lookAgain(): void {
    if (this.#isTurnDue) return;
    this.#isTurnDue = true;
    afterCallbacks(this.#takeTurn);
  }

  #register(step: Step, request: string): void {
    const handle = this.#handles++;
    this.#open.set(handle, step);
    for (const failed of this.#thrownIn.splice(0)) this.#request(`{"caught":${failed}}`);
    this.#request(request);
    step.promise.onChange = (isAwaited) => {
      step.wasEverAwaited = true;
      if (this.#open.has(handle)) this.#request(`{"heeded":[${handle},${isAwaited}]}`);
    };
  }

  /** In the order in which they were opened, which is part of their identity. */
  #registerWhenReady(step: Step, request: Promise<string>): void {
    let isAwaited = false;
    step.promise.onChange = (isAwaitedNow) => {
      [step.wasEverAwaited, isAwaited] = [true, isAwaitedNow];
    };
    const preparing = Promise.allSettled([request, this.preparing]).then(([ready]) => {
      if (this.preparing === preparing) this.preparing = undefined;
      this.lookAgain();
      if (ready.status === 'fulfilled' && !this.#stopped) {
        this.#register(step, ready.value);
        if (isAwaited) step.promise.onChange?.(true);
        return;
      }
      step.promise.tolerateRejection();
      step.reject(ready.status === 'rejected' ? ready.reason : this.#stopped?.[0]);
      if (ready.status === 'rejected' && !step.wasEverAwaited)
        this.#link.onUnheeded(step.method, ready.reason);
    });
    this.preparing = preparing;
  }

  get #hasAnswers(): boolean {
    return this.#toStart.length > 0 || this.#nextReady < this.#ready.length;
  }

  get #currentTry(): Try | undefined {
    const current = currentTry.getStore();
    // A socket or timer keeps the context that it was made in, long after that step.
    return current?.run === this && !current.hasReturned ? current : undefined;
  }

  /** One outcome a turn, so that the steps which it leads to are known before the next is chosen. */
  readonly #takeTurn = (): void => {
    this.#isTurnDue = false;
    forgetLastAsked();
    this.#hasMissedTurn = this.#unanswered > 0;
    if (this.#isSuspended || this.#hasMissedTurn || this.preparing) return;
    if (!this.#hasAnswers) {
      const isBusy = this.#isBusy() || this.#chunks.room !== undefined;
      this.#chunks.seal();
      this.#append(`{"idle":{"outcomes":${this.#outcomes},"isBusy":${isBusy}}}`);
    }
    this.#send();
    if (this.#isSuspended || this.#unanswered > 0) return;
    if (this.#toStart.length > 0) for (const start of this.#toStart.splice(0)) this.#start(...start);
    else if (this.#nextReady < this.#ready.length) this.#settle(this.#ready[this.#nextReady++]);
    else return;
    this.lookAgain();
  };

  #keepInOrder(outcome: Outcome): void {
    if (this.#nextReady === this.#ready.length) [this.#ready, this.#nextReady] = [[], 0];
    let [low, high] = [this.#nextReady, this.#ready.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (orderOf(this.#ready[middle]) <= orderOf(outcome)) low = middle + 1;
      else high = middle;
    }
    this.#ready.splice(low, 0, outcome);
  }

  #start(handle: number, number: number): void {
    const step = this.#open.get(handle);
    if (step === undefined) return;
    const owner = `${handle},${number}`;
    const attempt = { run: this, owner: `[${owner}]`, controller: new AbortController(), hasReturned: false };
    const fail = (thrown: unknown, isFinal = describe(thrown).unrecoverable === true) => {
      if (step.underWay !== attempt) return;
      [step.underWay, step.thrown] = [undefined, [thrown]];
      this.#request(`{"threw":[${owner},${JSON.stringify(toStepError(thrown))},${isFinal}]}`);
    };
    step.call(attempt).then((result) => {
      if (step.underWay !== attempt) return;
      try {
        const json = result === undefined ? '' : encodePayload('result', result, this.#warnings);
        attempt.hasReturned = true;
        step.underWay = undefined;
        this.#request(`{"returned":[${owner},[${json}]]}`);
      } catch (error) {
        fail(error, true);
      }
    }, fail);
  }

  #timeOut(handle: number, error: Error): void {
    const step = this.#open.get(handle);
    if (step === undefined) return;
    step.abort(error);
    [step.underWay, step.thrown] = [undefined, [error]];
  }

  #settle(outcome: Outcome): void {
    this.#outcomes++;
    this.#reached = Math.max(this.#reached ?? -1, orderOf(outcome));
    if ('resolved' in outcome) {
      this.#open.get(outcome.resolved[0])?.resolve(outcome.resolved[2][0]);
      this.#open.delete(outcome.resolved[0]);
      return;
    }
    const [handle, , recorded] = outcome.rejected;
    const step = this.#open.get(handle);
    if (step === undefined) return;
    const error = step.thrown ? step.thrown[0] : fromStepError(recorded);
    this.#thrownIn.push(handle);
    this.#drop(handle, error);
    afterCallbacks(() => step.wasEverAwaited || this.#link.onUnheeded(step.method, error));
  }

  #drop(handle: number, reason: unknown): void {
    const step = this.#open.get(handle);
    this.#open.delete(handle);
    step?.promise.tolerateRejection();
    step?.reject(reason);
  }

  #suspend(): void {
    this.#isSuspended = this.#isCutOff = true;
    this.#open.clear();
    this.#link.onSuspended();
  }

  #loseLease(): void {
    this.#cutOff();
    // An abort may be just behind, with a better reason.
    afterCallbacks(
      () => this.#isSuspended || this.abort(new ConveyorError('Job lease was lost', 'lock_lost')),
    );
  }

  #cutOff(): void {
    this.#isCutOff = true;
    this.#chunks.noteWritten();
  }

  #request(request: string): void {
    this.#chunks.seal();
    this.#append(request);
    if (this.#unsent.length > MOST_UNSENT_CHARS) this.#send();
    this.lookAgain();
  }

  #append(request: string): void {
    this.#unsent = this.#unsent === '' ? request : `${this.#unsent},${request}`;
  }

  #send(): void {
    this.#chunks.seal();
    const requests = this.#unsent;
    this.#unsent = '';
    if (requests === '' || this.#isCutOff) return;
    const answers = this.#link.send(`[${requests}]`);
    if (Array.isArray(answers)) this.receive(answers);
    else this.#expect(answers);
  }

  async #expect(answers: Promise<Answer[]>): Promise<void> {
    this.#unanswered++;
    this.receive(await answers);
    this.#unanswered--;
    if (this.#hasMissedTurn || this.#hasAnswers) this.lookAgain();
  }
}
