// The private side of a store: its Rust object, whether it is connected, and the workers, servers and observers that
// use it.

import { closedError } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { Duration } from '../model/time.js';
import { addon, callAddon, type NativeStore, unwrap } from './addon.js';
import { checkText } from './argument-checks.js';
import { describe } from './describe-error.js';
import { encodeOptions } from './encode.js';
import { log, Warnings } from './logging.js';
import { pump } from './pump.js';
import { type Closer, isLast, type OnNotice, type StoreClock, type StoreLink } from './store-link.js';
import type { AddedRow, AddedRows, JobRef } from './wire.js';

/**
 * When an add completes synchronously, Rust writes the numeric parts of its reply into this array, which saves parsing
 * JSON.
 */
const numbers = new Float64Array(3);
const PLAIN_SEQ = 0;
const CREATED_AT = 1;
const MUST_GIVE_WAY = 2;

const collected = new FinalizationRegistry<number>((handle) => pump.receivers.delete(handle));

export type PasswordFunction = () => string | PromiseLike<string>;

/** The store options that stay in JavaScript, because they cannot be sent to Rust as JSON. */
export interface ConnectionSettings {
  logger: Logger;
  clock: StoreClock | undefined;
  password: PasswordFunction | undefined;
}

async function answerPassword(question: number, password: PasswordFunction): Promise<void> {
  try {
    pump.bridge.answerPassword(question, checkText('password', await password()), false);
  } catch (error) {
    pump.bridge.answerPassword(question, describe(error).message, true);
  }
}

/**
 * Receives the store's log lines and password requests. The listener is made outside the class so that it does not
 * capture `this`, which would keep the store from being garbage collected.
 */
function listenForNotices(logger: Logger, password: PasswordFunction | undefined): number {
  const handle = pump.newHandle();
  pump.receivers.set(handle, {
    notice(type, value) {
      if (type !== 'password') log(logger, type as keyof Logger, value as string);
      else if (password) answerPassword(value as number, password);
    },
  });
  return handle;
}

export class Connection implements StoreLink {
  /** Workers and servers are closed first, while they can still use the store. */
  readonly workers = new Set<Closer>();
  readonly servers = new Set<Closer>();
  /** Observers are closed last, so that they see the changes that closing the workers made. */
  readonly observers = new Set<Closer>();
  readonly logger: Logger;
  readonly warnings: Warnings;
  readonly clock: StoreClock | undefined;
  readonly #create: (earlier?: NativeStore) => NativeStore;
  #native: NativeStore;
  #add: ReturnType<NativeStore['adder']>;
  #observe: ReturnType<NativeStore['observer']>;
  /** The queue, name and options that Rust will use for the next add. They are sent again only when they change. */
  #kind?: { queue: string; name: string; opts: string };
  #state: 'idle' | 'open' | 'closed' = 'idle';
  #connecting?: Promise<void>;
  #disconnecting?: Promise<void>;

  constructor(kind: string, options: object, settings: ConnectionSettings) {
    const { logger, clock, password } = settings;
    const [text, handle] = [encodeOptions(options), listenForNotices(logger, password)];
    collected.register(this, handle);
    this.logger = logger;
    this.clock = clock;
    this.warnings = new Warnings(logger);
    this.#create = (earlier) =>
      callAddon(
        () =>
          new addon.Store(pump.bridge, handle, kind, text, password !== undefined, earlier, clock?.native),
      );
    this.#native = this.#create();
    this.#add = this.#native.adder(numbers);
    this.#observe = this.#native.observer();
  }

  get native(): NativeStore {
    if (this.#state === 'closed') throw closedError('store');
    return this.#native;
  }

  get isClosed(): boolean {
    return this.#state === 'closed';
  }

  /** The Rust store, for the calls that are allowed after a disconnect, such as reading metrics. */
  get nativeEvenIfClosed(): NativeStore {
    return this.#native;
  }

  async connect(): Promise<void> {
    if (this.#disconnecting !== undefined) await this.#disconnecting;
    if (this.#state === 'closed') {
      this.#native = this.#create(this.#native);
      this.#add = this.#native.adder(numbers);
      this.#observe = this.#native.observer();
      this.#kind = undefined;
      this.#state = 'idle';
    }
    await this.#open();
  }

  disconnect(timeout?: Duration): Promise<void> {
    this.#disconnecting ??= this.#close(timeout).finally(() => {
      this.#disconnecting = undefined;
    });
    return this.#disconnecting;
  }

  /**
   * Returns the milliseconds until `moment` by the store's clock. That clock is known only after connecting, so the
   * result may be a promise.
   */
  timeUntil(moment: Date): number | Promise<number> {
    const ask = () => this.native.timeUntil(moment.getTime());
    return this.#state === 'open' ? ask() : this.#open().then(ask);
  }

  async whenOpenOrClosed(): Promise<void> {
    if (this.#state === 'idle') await this.#open();
  }

  /** Calls Rust, connecting first if necessary. */
  async call<T>(name: string, args: object, payload?: string, onReply?: (value: T) => void): Promise<T> {
    const text = encodeOptions(args);
    if (this.#state !== 'open') await this.#open();
    return this.#send(name, text, payload, onReply);
  }

  /**
   * Calls Rust without waiting for a connection. Use it for calls that need none, or that must reach Rust before a
   * handler's result does.
   */
  async callNow<T>(name: string, args: object, payload?: string): Promise<T> {
    return this.#send(name, encodeOptions(args), payload);
  }

  /** Like `call`, for a call that tells Rust `handle`. When `signal` aborts, Rust is told that nobody waits for the reply. */
  async callUntil<T>(
    signal: AbortSignal,
    handle: number,
    name: string,
    args: object,
    payload?: string,
  ): Promise<T> {
    await this.whenOpenOrClosed();
    const [calling, abandon] = [this.call<T>(name, args, payload), () => pump.bridge.abandon(handle)];
    if (signal.aborted) abandon();
    signal.addEventListener('abort', abandon);
    return calling.finally(() => signal.removeEventListener('abort', abandon));
  }

  addAll(payload: string): Promise<AddedRows> {
    return this.call<AddedRows>('add', {}, payload, noteAdded);
  }

  /**
   * `onReply` runs synchronously, before the pump handles its next message. A promise callback would run only after the
   * whole batch of messages.
   */
  #send<T>(name: string, args: string, payload?: string, onReply?: (value: T) => void): Promise<T> {
    return new Promise((resolve, reject) => {
      const ticket = pump.newHandle();
      this.#native.call(ticket, name, args, payload);
      pump.expect(ticket, { reject, resolve: (value) => resolve(tap(value as T, onReply)) });
    });
  }

  /**
   * Adds one job. This is the hot path, so it returns the row without a promise when the store answers synchronously.
   * The caller must then await `pump.turn`, so that a loop of adds does not starve the event loop.
   */
  add(queue: string, name: string, data: string, opts: string): AddedRow | Promise<AddedRow> {
    if (this.#state !== 'open') return this.#addOnceOpen(queue, name, data, opts);
    const ticket = pump.newHandle();
    let answer: string | null;
    try {
      const kind = this.#kind;
      if (kind === undefined || kind.name !== name || kind.queue !== queue || kind.opts !== opts) {
        this.#native.setKind(queue, checkText('job name', name), opts);
        this.#kind = { queue, name, opts };
      }
      answer = this.#add(ticket, data);
    } catch (thrown) {
      throw unwrap(thrown);
    }
    if (answer === null) return this.#expectAdded(ticket);
    if (numbers[MUST_GIVE_WAY] === 1) pump.giveWay();
    const added: AddedRow =
      numbers[PLAIN_SEQ] === 0 ? JSON.parse(answer) : [numbers[PLAIN_SEQ], answer, numbers[CREATED_AT]];
    pump.noteAdded();
    return added;
  }

  subscribe({ queue, id, seq }: JobRef, isOutcomeOnly: boolean, onNotice: OnNotice): () => void {
    if (this.#state === 'closed') throw closedError('store');
    const handle = pump.newHandle();
    const observer = callAddon(() => this.#observe(handle, queue, id, seq, isOutcomeOnly));
    const forget = () => {
      if (!pump.receivers.delete(handle)) return false;
      this.observers.delete(onClosed);
      pump.release();
      return true;
    };
    const notice: OnNotice = (type, value) => {
      if (isLast(type)) forget();
      onNotice(type, value);
    };
    const onClosed = () => notice('closed', null);
    pump.receivers.set(handle, { notice });
    this.observers.add(onClosed);
    pump.hold();
    return () => {
      if (forget()) this.#native.unobserve(id, observer);
    };
  }

  issueTicket(job: JobRef, options: string): string {
    return callAddon(() => this.#native.issueTicket(JSON.stringify(job), options));
  }

  closeOutput(reader: number): void {
    pump.bridge.closeOutput(reader);
  }

  #expectAdded(ticket: number): Promise<AddedRow> {
    return new Promise((resolve, reject) => {
      pump.expect(ticket, { reject, resolve: (row) => resolve(tap(row as AddedRow, noteAdded)) });
    });
  }

  #addOnceOpen(queue: string, name: string, data: string, opts: string): Promise<AddedRow> {
    return this.#open()
      .then(() => this.add(queue, name, data, opts))
      .then(async (added) => (await pump.turn) ?? added);
  }

  #open(): Promise<void> {
    if (this.#state === 'closed') return Promise.reject(closedError('store'));
    this.#connecting ??= this.#send<void>('connect', '{}', undefined, () => {
      if (this.#state === 'idle') this.#state = 'open';
    }).finally(() => {
      this.#connecting = undefined;
    });
    return this.#connecting;
  }

  async #close(timeout?: Duration): Promise<void> {
    if (this.#state === 'closed') return;
    // This loops because a handler may start another worker while its own worker is closing.
    do await Promise.all([...this.workers, ...this.servers].map((close) => close(timeout)));
    while (this.workers.size > 0);
    await this.#connecting?.catch(() => {});
    this.#state = 'closed';
    await this.#send('disconnect', '{}');
    for (const close of this.observers) close();
  }
}

function noteAdded(): void {
  pump.noteAdded();
}

function tap<T>(value: T, visit?: (value: T) => void): T {
  visit?.(value);
  return value;
}
