// The pump is this thread's end of the boundary with Rust. Rust queues messages and *rings*, by scheduling a callback
// on the event loop. The pump then pulls the messages in a batch and delivers them in order. It uses no timers, so fake
// timers cannot stall it.

import { type AddonError, toError } from '../model/errors.js';
import type { Row } from '../model/job-row.js';
import { addon } from './addon.js';
import { SequentialIdMap } from './sequential-id-map.js';
import type { SlimRow } from './wire.js';

const RESOLVE = 0;
const REJECT = 1;
const RUN = 2;
const NOTICE = 3;
const MEMBER = 4;
/**
 * Rust never sends this kind. It stands in for a message that is not valid JSON, and holds that message's leading
 * numbers.
 */
const UNREADABLE = 5;

/**
 * The forms in which a run's outcome is reported: no result, one result, or a list of outcomes. `src/node/finished.rs`
 * reads them.
 */
export const NOTHING = 0;
export const RESULT = 1;
export const LIST = 2;
export type Form = typeof NOTHING | typeof RESULT | typeof LIST;

type Answer =
  | [kind: typeof RESOLVE, ticket: number, value: unknown]
  | [kind: typeof REJECT, ticket: number, error: AddonError];

type Message =
  | Answer
  | [kind: typeof RUN, worker: number, run: number, isTimed: 0 | 1, lastRow: Row | SlimRow]
  | [kind: typeof MEMBER, worker: number, row: Row | SlimRow]
  | [kind: typeof UNREADABLE, start: number[]]
  | [kind: typeof NOTICE, handle: number, name: string, value: unknown];

export interface Receiver {
  notice(name: string, value: unknown): void;
  /**
   * Starts a run. Only workers have this. For a batch, `last` is the final job and `others` holds the ones before it.
   */
  run?(run: number, isTimed: boolean, last: Row | SlimRow, others?: (Row | SlimRow)[]): void;
}

interface Call {
  resolve(value: unknown): void;
  reject(error: Error): void;
}

/** Results are sent to Rust early once they reach this length, to stay far below V8's maximum string length. */
const MAX_UNSENT_CHARS = 16 << 20;
const MAX_UNSENT_RUNS = 4096;
/**
 * If handlers or listeners have blocked for this long, the runs still in the batch may have been aborted meanwhile. The
 * pump then fetches new messages before it starts those runs.
 */
const STALE_AFTER_MS = 50;
const NO_MESSAGES: readonly Message[] = [];
const settled = Promise.resolve();

function parse(text: string): Message[] {
  try {
    return JSON.parse(text);
  } catch {
    // Each message is on its own line, so the lines are parsed separately and one bad message does not lose the others.
    return text.slice(1, -1).split(',\n').map(parseLine);
  }
}

function parseLine(line: string): Message {
  try {
    return JSON.parse(line);
  } catch {
    return [UNREADABLE, line.slice(1).split(',', 3).map(Number)];
  }
}

function abortedRuns(messages: readonly Message[]): Set<string> {
  const aborts = messages.filter((message) => message[0] === NOTICE && message[2] === 'abort');
  return new Set(aborts.map((abort) => `${abort[1]} ${(abort[3] as [run: number])[0]}`));
}

class Pump {
  // The callback is also the async resource of each ring. Without `hasRef`, Jest reports it as an open handle.
  readonly bridge = new addon.Bridge(Object.assign(() => this.#onRing(), { hasRef: () => this.#holds > 0 }));
  /**
   * Three numbers for each run that has ended and is not yet reported: its worker, its id and its `Form`. Rust reads
   * this array directly.
   */
  readonly #ended = new Float64Array(3 * MAX_UNSENT_RUNS);
  readonly #pull = this.bridge.puller(this.#ended);
  readonly receivers = new Map<number, Receiver>();
  readonly #calls = new SequentialIdMap<Call>();
  /** How many messages have come so far. */
  received = 0;
  #lastHandle = 0;
  #holds = 0;
  #inbox = NO_MESSAGES;
  #delivered = 0;
  #endedCount = 0;
  #endedLines = '';
  /** Set while completed adds are yielding to the event loop. It resolves once the event loop has turned. */
  turn: Promise<void> | undefined;
  #endTurn: (() => void) | undefined;
  /** The jobs collected so far for the next batch run. */
  #members: (Row | SlimRow)[] | undefined;
  /**
   * Whether an add has resolved since the last ring. The code that awaits an add must run before the job starts,
   * however many promises wrap the call. Only a ring proves that all promise callbacks have run, so runs wait for the
   * next one.
   */
  #hasAdded = false;
  /**
   * How many of the next messages have already waited for one ring. They do not wait again, or a loop of adds would
   * hold them back for ever.
   */
  #waited = 0;
  #waitingForRing = 0;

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

  /** Registers `call` to be settled by the reply that Rust will send for `ticket`. */
  expect(ticket: number, call: Call): void {
    this.#calls.add(ticket, call);
    this.hold();
  }

  /** Resolves after this much real time, and after every message that Rust has queued by then has been delivered. */
  ping(milliseconds: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const ticket = this.newHandle();
      this.expect(ticket, { resolve, reject });
      this.bridge.ping(ticket, milliseconds);
    });
  }

  noteAdded(): void {
    this.#hasAdded = true;
  }

  /**
   * Sets `turn`, so that adds yield to the event loop. Rust asks for this, and rings once the event loop has turned.
   */
  giveWay(): void {
    if (this.turn !== undefined) return;
    this.turn = new Promise((resolve) => {
      this.#endTurn = resolve;
    });
    this.hold();
  }

  /** Reports that a run has ended. Runs that end at the same time are sent to Rust in one call. */
  finish(worker: number, run: number, form: Form, line?: string): void {
    const at = 3 * this.#endedCount++;
    this.#ended[at] = worker;
    this.#ended[at + 1] = run;
    this.#ended[at + 2] = form;
    if (at === 0) settled.then(this.#exchange);
    if (line !== undefined) {
      this.#endedLines = this.#endedLines === '' ? line : `${this.#endedLines}\n${line}`;
      if (this.#endedLines.length > MAX_UNSENT_CHARS) this.#exchange();
    }
    if (this.#endedCount === MAX_UNSENT_RUNS) this.#exchange();
  }

  #onRing(): void {
    this.#hasAdded = this.turn !== undefined;
    this.#waited = Math.max(this.#waited, this.#waitingForRing);
    this.#waitingForRing = 0;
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
    // An empty string means that the pump must yield to the event loop. Rust rings again afterwards.
    if (text === '') return;
    if (text !== null) {
      const messages = parse(text);
      this.received += messages.length;
      this.#inbox =
        this.#delivered < this.#inbox.length ? this.#inbox.slice(this.#delivered).concat(messages) : messages;
      this.#delivered = 0;
    }
    const isBatch = this.#delivered + 1 < this.#inbox.length;
    const staleAt = isBatch ? Date.now() + STALE_AFTER_MS : 0;
    let aborted: Set<string> | undefined;
    while (this.#delivered < this.#inbox.length) {
      const message = this.#inbox[this.#delivered];
      if (
        message[0] === RUN &&
        ((this.#hasAdded && this.#waited === 0) || (isBatch && Date.now() > staleAt))
      ) {
        this.#waitForRing();
        return;
      }
      this.#delivered++;
      if (this.#waited > 0) this.#waited--;
      if (this.#waitingForRing > 0) this.#waitingForRing--;
      if (message[0] === RUN) {
        const others = this.#members;
        this.#members = undefined;
        if (isBatch) aborted ??= abortedRuns(this.#inbox);
        // A run that was aborted while it waited here is reported as over, and its handler is never called.
        if (aborted?.size && aborted.has(`${message[1]} ${message[2]}`))
          this.finish(message[1], message[2], LIST, '[]');
        else this.receivers.get(message[1])?.run?.(message[2], message[3] === 1, message[4], others);
      } else if (message[0] === NOTICE) this.receivers.get(message[1])?.notice(message[2], message[3]);
      else if (message[0] === MEMBER) {
        this.#members ??= [];
        this.#members.push(message[2]);
      } else if (message[0] === UNREADABLE) this.#onUnreadable(message[1]);
      else this.#answer(message);
    }
    this.#inbox = NO_MESSAGES;
    this.#delivered = 0;
  };

  #waitForRing(): void {
    // Counts the messages that the next ring will release. None counts while `turn` is set, because the add that waits
    // for it resolves only at that ring. The count also stops at the next reply, which may belong to another add.
    let end = this.#delivered;
    while (this.turn === undefined && end < this.#inbox.length && this.#inbox[end][0] !== RESOLVE) end++;
    this.#waitingForRing = end - this.#delivered;
    this.bridge.ring();
  }

  /** Fails the call or the run that an unreadable message was for, so that it does not hang. */
  #onUnreadable([kind, handle, run]: number[]): void {
    const error = { kind: 'internal', message: 'A message from the addon could not be read' } as AddonError;
    if (kind === RESOLVE || kind === REJECT) this.#answer([REJECT, handle, error]);
    else if (kind === RUN) {
      this.#members = undefined;
      this.finish(handle, run, LIST, JSON.stringify([{ error }]));
    }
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
