// This thread's end of the boundary. It pulls messages from Rust in batches and hands them out in order.
// It depends on no timer, so fake timers cannot stall it.
import { type Refusal, toError } from './errors.js';
import type { Freshness } from './freshness.js';
import { addon } from './native.js';
import { type Row, SEQ, type SlimRow } from './wire.js';

const RESOLVE = 0;
const REJECT = 1;
const RUN = 2;
const NOTICE = 3;
const SLIM_RUN = 4;

/** A run of one plain job, whose values start at {@link SLIM_START}. */
export type SlimRun = [kind: typeof SLIM_RUN, worker: number, run: number, isTimed: 0 | 1, ...SlimRow];
export const SLIM_START = 4;

/** How a run's outcome is told. `src/node/finished.rs` is the other side. */
export const NOTHING = 0;
export const RESULT = 1;
export const LIST = 2;
export type Form = typeof NOTHING | typeof RESULT | typeof LIST;

type Answer =
  | [kind: typeof RESOLVE, ticket: number, value: unknown]
  | [kind: typeof REJECT, ticket: number, error: Refusal];

type Run = [kind: typeof RUN, worker: number, run: number, isTimed: 0 | 1, rows: (Row | SlimRow)[]];

type Message = Answer | Run | SlimRun | [kind: typeof NOTICE, handle: number, name: string, value: unknown];

export interface Receiver {
  notice(name: string, value: unknown): void;
  /** A worker has these three. */
  freshness?: Freshness;
  run?(run: number, rows: (Row | SlimRow)[], isTimed: boolean): void;
  runSlim?(message: SlimRun): void;
}

interface Call {
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** Results go to Rust early once they are this long, to stay far from the longest possible string. */
const MOST_UNSENT_CHARS = 16 << 20;
const MOST_UNSENT_RUNS = 4096;
/** After handlers or listeners have blocked for this long, the runs behind them may have been aborted meanwhile. */
const STALE_AFTER_MS = 50;
const NO_MESSAGES: readonly Message[] = [];
const settled = Promise.resolve();

class Pump {
  // The callback is also the doorbell's async resource. Without `hasRef`, Jest reports it as an open handle.
  readonly bridge = new addon.Bridge(Object.assign(() => this.#onRing(), { hasRef: () => this.#holds > 0 }));
  /** The worker, run and form of each run that has ended. */
  readonly #ended = new Float64Array(3 * MOST_UNSENT_RUNS);
  readonly #pull = this.bridge.puller(this.#ended);
  readonly receivers = new Map<number, Receiver>();
  readonly #calls = new Map<number, Call>();
  #lastHandle = 0;
  #holds = 0;
  #inbox = NO_MESSAGES;
  #delivered = 0;
  #endedCount = 0;
  #endedLines = '';
  /** Set while adds that are done wait for the event loop to have its turn. */
  turn: Promise<void> | undefined;
  #endTurn: (() => void) | undefined;
  #rings = 0;

  newHandle(): number {
    return ++this.#lastHandle;
  }

  /** Keeps Node alive until the matching `release`. */
  hold(): void {
    if (this.#holds++ === 0) this.bridge.keepAlive(true);
  }

  release(): void {
    if (--this.#holds === 0) this.bridge.keepAlive(false);
  }

  /** Has `call` told of the answer that Rust will post for `ticket`. */
  expect(ticket: number, call: Call): void {
    this.#calls.set(ticket, call);
    this.hold();
  }

  noteAdded(freshness: Freshness, seq: number): void {
    freshness.note(seq, this.#rings, this.turn !== undefined);
  }

  /** Sets `turn`. Rust has asked for it, and rings when the event loop has turned. */
  giveWay(): void {
    if (this.turn !== undefined) return;
    this.turn = new Promise((resolve) => {
      this.#endTurn = resolve;
    });
    this.hold();
  }

  /** Reports a run. Runs that end together go to Rust together. */
  finish(worker: number, run: number, form: Form, line?: string): void {
    const at = 3 * this.#endedCount++;
    this.#ended[at] = worker;
    this.#ended[at + 1] = run;
    this.#ended[at + 2] = form;
    if (at === 0) settled.then(this.#exchange);
    if (line !== undefined) {
      this.#endedLines = this.#endedLines === '' ? line : `${this.#endedLines}\n${line}`;
      if (this.#endedLines.length > MOST_UNSENT_CHARS) this.#exchange();
    }
    if (this.#endedCount === MOST_UNSENT_RUNS) this.#exchange();
  }

  #onRing(): void {
    this.#rings++;
    if (this.turn !== undefined) {
      this.turn = undefined;
      this.#endTurn?.();
      this.release();
    }
    this.#exchange();
  }

  readonly #exchange = (): void => {
    const count = this.#endedCount;
    const lines = this.#endedLines;
    this.#endedCount = 0;
    this.#endedLines = '';
    const text = this.#pull(count, lines);
    // It is the event loop's turn, and Rust rings when that is over.
    if (text === '') return;
    if (text !== null) {
      const messages: Message[] = JSON.parse(text);
      this.#inbox =
        this.#delivered < this.#inbox.length ? this.#inbox.slice(this.#delivered).concat(messages) : messages;
      this.#delivered = 0;
    }
    const isBatch = this.#delivered + 1 < this.#inbox.length;
    const staleAt = isBatch ? Date.now() + STALE_AFTER_MS : 0;
    let mayHaveAborted = isBatch;
    while (this.#delivered < this.#inbox.length) {
      const message = this.#inbox[this.#delivered];
      const kind = message[0];
      if (kind === SLIM_RUN || kind === RUN) {
        if (this.#isFresh(message) || (isBatch && Date.now() > staleAt)) {
          // All promise callbacks have run by the time that a ring is answered.
          this.bridge.ring();
          return;
        }
        if (mayHaveAborted && this.#delivered + 1 < this.#inbox.length) {
          mayHaveAborted = false;
          this.#dropAbortedRuns();
          continue;
        }
      }
      this.#delivered++;
      if (kind === SLIM_RUN) this.receivers.get(message[1])?.runSlim?.(message);
      else if (kind === NOTICE) this.receivers.get(message[1])?.notice(message[2], message[3]);
      else if (kind === RUN) this.receivers.get(message[1])?.run?.(message[2], message[4], message[3] === 1);
      else this.#answer(message);
    }
    this.#inbox = NO_MESSAGES;
    this.#delivered = 0;
  };

  /** A run that was aborted while it waited here is reported as over, and its handler is never called. */
  #dropAbortedRuns(): void {
    const aborts = this.#inbox.filter((message) => message[0] === NOTICE && message[2] === 'abort');
    if (aborts.length === 0) return;
    const aborted = new Set(aborts.map((abort) => `${abort[1]} ${(abort[3] as [run: number])[0]}`));
    const isAborted = ([kind, worker, run]: Message) =>
      (kind === RUN || kind === SLIM_RUN) && aborted.has(`${worker} ${run}`);
    const waiting = this.#inbox.slice(this.#delivered);
    const dropped = waiting.filter(isAborted);
    this.#inbox = waiting.filter((message) => !isAborted(message));
    this.#delivered = 0;
    for (const [, worker, run] of dropped) this.finish(worker, run as number, LIST, '[]');
  }

  #isFresh(run: Run | SlimRun): boolean {
    const freshness = this.receivers.get(run[1])?.freshness;
    if (freshness === undefined) return false;
    if (run[0] === SLIM_RUN) return freshness.covers(run[SLIM_START], this.#rings);
    return run[4].some((row) => freshness.covers(row[SEQ], this.#rings));
  }

  #answer(answer: Answer): void {
    const call = this.#calls.get(answer[1]);
    this.#calls.delete(answer[1]);
    this.release();
    if (answer[0] === RESOLVE) call?.resolve(answer[2]);
    else call?.reject(toError(answer[2]));
  }
}

export const pump = new Pump();
