// This thread's end of the boundary. It pulls messages from Rust in batches and hands them out in order.
// It depends on no timer, so fake timers cannot stall it.
import { type Refusal, toError } from './errors.js';
import { addon } from './native.js';
import { type Row, SEQ, type SlimRow } from './wire.js';

const RESOLVE = 0;
const REJECT = 1;
const RUN = 2;
const NOTICE = 3;

type Message =
  | [kind: typeof RESOLVE, ticket: number, value: unknown]
  | [kind: typeof REJECT, ticket: number, error: Refusal]
  | [kind: typeof RUN, worker: number, run: number, isTimed: 0 | 1, rows: (Row | SlimRow)[]]
  | [kind: typeof NOTICE, handle: number, name: string, value: unknown];

export interface Receiver {
  notice(name: string, value: unknown): void;
  run?(run: number, rows: (Row | SlimRow)[], isTimed: boolean): void;
}

interface Call {
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** Results go to Rust early once they are this long, to stay far from the longest possible string. */
const MOST_UNSENT_CHARS = 16 << 20;
/** After handlers have blocked for this long, the runs behind them may have been aborted meanwhile. */
const STALE_AFTER_MS = 50;
const NO_MESSAGES: readonly Message[] = [];
const settled = Promise.resolve();
const { nextTick } = process;

class Pump {
  // The callback is also the doorbell's async resource. Without `hasRef`, Jest reports it as an open handle.
  readonly bridge = new addon.Bridge(Object.assign(() => this.#onRing(), { hasRef: () => this.#holds > 0 }));
  readonly #pull = this.bridge.puller();
  readonly receivers = new Map<number, Receiver>();
  readonly #calls = new Map<number, Call>();
  #lastHandle = 0;
  #holds = 0;
  #inbox = NO_MESSAGES;
  #delivered = 0;
  #finished = '';
  /** Set while adds that are done wait for the event loop to have its turn. */
  turn: Promise<void> | undefined;
  #endTurn: (() => void) | undefined;
  /** Jobs from this row number on have only just been added, and whoever awaits them goes first. */
  #freshFrom = Number.POSITIVE_INFINITY;
  /** The same for the adds that wait for `turn`. */
  #waitingFrom = Number.POSITIVE_INFINITY;
  #isSettling = false;
  #isHurrying = false;
  /** How many of this thread's workers are running. */
  workers = 0;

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

  noteAdded(seq: number): void {
    if (seq < this.#freshFrom) this.#freshFrom = seq;
    if (this.turn !== undefined && seq < this.#waitingFrom) this.#waitingFrom = seq;
    if (this.workers === 0 || this.#isSettling) return;
    this.#isSettling = true;
    settled.then(this.#hurrySoon);
  }

  /** A tick that a promise callback asks for comes after all promise callbacks, and sooner than a ring. */
  readonly #hurrySoon = (): void => {
    this.#isSettling = false;
    if (!this.#isHurrying) nextTick(this.#hurry);
    this.#isHurrying = true;
  };

  readonly #hurry = (): void => {
    this.#isHurrying = false;
    if (this.#isSettling) return;
    this.#freshFrom = this.#waitingFrom;
    this.#exchange();
  };

  /** Sets `turn`. Rust has asked for it, and rings when the event loop has turned. */
  giveWay(): void {
    if (this.turn !== undefined) return;
    this.turn = new Promise((resolve) => {
      this.#endTurn = resolve;
    });
    this.hold();
  }

  /** Reports a run. Runs that end together go to Rust together. */
  finish(worker: number, run: number, outcomes: string): void {
    if (this.#finished === '') settled.then(this.#exchange);
    this.#finished += `${this.#finished === '' ? '[' : ','}[${worker},${run},[${outcomes}]]`;
    if (this.#finished.length > MOST_UNSENT_CHARS) this.#exchange();
  }

  #onRing(): void {
    this.#freshFrom = this.#waitingFrom;
    if (this.turn !== undefined) {
      this.turn = undefined;
      this.#waitingFrom = Number.POSITIVE_INFINITY;
      this.#endTurn?.();
      this.release();
    }
    this.#exchange();
  }

  readonly #exchange = (): void => {
    const finished = this.#finished;
    this.#finished = '';
    const text = this.#pull(finished === '' ? undefined : `${finished}]`);
    // It is the event loop's turn, and Rust rings when that is over.
    if (text === '') return;
    if (text !== null) {
      const messages: Message[] = JSON.parse(text);
      this.#inbox =
        this.#delivered < this.#inbox.length ? this.#inbox.slice(this.#delivered).concat(messages) : messages;
      this.#delivered = 0;
      if (this.#inbox.length > 1) this.#dropAbortedRuns();
    }
    const staleAt = this.#inbox.length > 1 ? Date.now() + STALE_AFTER_MS : undefined;
    while (this.#delivered < this.#inbox.length) {
      const message = this.#inbox[this.#delivered];
      if (message[0] === RUN && (message[4].some(this.#isFresh) || (staleAt && Date.now() > staleAt))) {
        // All promise callbacks have run by the time that a ring is answered.
        this.bridge.ring();
        return;
      }
      this.#delivered++;
      this.#deliver(message);
    }
    this.#inbox = NO_MESSAGES;
    this.#delivered = 0;
  };

  /** A run that was aborted while it waited here is reported as over, and its handler is never called. */
  #dropAbortedRuns(): void {
    const aborts = this.#inbox.filter((message) => message[0] === NOTICE && message[2] === 'abort');
    if (aborts.length === 0) return;
    const aborted = new Set(aborts.map((abort) => `${abort[1]} ${(abort[3] as [run: number])[0]}`));
    this.#inbox = this.#inbox.filter((message) => {
      const isAborted = message[0] === RUN && aborted.has(`${message[1]} ${message[2]}`);
      if (isAborted) this.finish(message[1], message[2], '');
      return !isAborted;
    });
  }

  readonly #isFresh = (row: Row | SlimRow): boolean => row[SEQ] >= this.#freshFrom;

  #deliver(message: Message): void {
    const handle = message[1];
    if (message[0] === RUN) {
      this.receivers.get(handle)?.run?.(message[2], message[4], message[3] === 1);
    } else if (message[0] === NOTICE) {
      this.receivers.get(handle)?.notice(message[2], message[3]);
    } else {
      const call = this.#calls.get(handle);
      this.#calls.delete(handle);
      this.release();
      if (message[0] === RESOLVE) call?.resolve(message[2]);
      else call?.reject(toError(message[2]));
    }
  }
}

export const pump = new Pump();
