import type { Duration } from '../model/time.js';
import type { NativeClock } from './addon.js';
import type { Warnings } from './logging.js';
import type { JobRef } from './wire.js';

/** Closes a worker, server or observer when its store disconnects. */
export type Closer = (timeout?: Duration) => unknown;

/** The part of a `TestClock` that a store needs. */
export interface StoreClock {
  readonly native: NativeClock;
  /** Calls back once the clock has moved this far, and returns a function that cancels the timer. */
  after(milliseconds: number, callback: () => void): () => void;
}

export type Notice =
  'active' | 'progress' | 'waiting' | 'completed' | 'failed' | 'cancelled' | 'notFound' | 'closed';

export type OnNotice = (type: Notice, value: unknown) => void;

/**
 * What a job object needs from its store. A `Connection` implements it, and so does the relay that a child process uses
 * to reach its parent's store.
 */
export interface StoreLink {
  readonly warnings: Warnings;
  readonly clock: StoreClock | undefined;
  readonly observers: Set<Closer>;
  call<T>(name: string, args: object, payload?: string): Promise<T>;
  callNow<T>(name: string, args: object, payload?: string): Promise<T>;
  /** Returns a function that ends the subscription. It also ends by itself, just before its last notice. */
  subscribe(job: JobRef, isOutcomeOnly: boolean, onNotice: OnNotice): () => void;
  closeOutput(reader: number): void;
  /** Only the store's own process has the secret. */
  issueTicket?(job: JobRef, options: string): string;
}

export function isLast(type: Notice): boolean {
  return type === 'completed' || type === 'failed' || type === 'cancelled' || type === 'closed';
}

/** Has `release` called when the store disconnects or `signal` aborts. It returns a function that does so at once. */
export function releaseWhenOver(
  store: StoreLink,
  signal: AbortSignal | undefined,
  release: () => void,
): () => void {
  const close = () => {
    store.observers.delete(close);
    signal?.removeEventListener('abort', close);
    release();
  };
  store.observers.add(close);
  signal?.addEventListener('abort', close);
  if (signal?.aborted) close();
  return close;
}
