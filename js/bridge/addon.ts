// The functions and classes that the Rust addon exports. Structured values are passed as JSON text.

import { toError } from '../model/errors.js';
import { tls } from './lazy-node-modules.js';
import { loadAddon } from './loader.js';

type Env = Record<string, string>;

/** An opaque handle to a job's logs and attempts. Rust keeps them until the handle is garbage collected. */
export type JournalHandle = object;

export interface Bridge {
  puller(ended: Float64Array): (count: number, lines: string) => string | null;
  ring(): void;
  keepAlive(isHeld: boolean): void;
  startWorker(worker: number, names?: string[]): void;
  setConcurrency(worker: number, options: string): void;
  pauseWorker(worker: number, paused: boolean): void;
  beginRun(worker: number, run: number): void;
  keepJournal(worker: number, seq: number, token: number): JournalHandle | null;
  readJournal(kept: JournalHandle): string;
  setInterest(worker: number, events: string[]): void;
  request(worker: number, seq: number, token: number, requests: string): string;
  resume(worker: number, seq: number, token: number, earlierToken: number): boolean;
  wake(worker: number, seq: number, token: number): void;
  check(check: number, requests: string): string;
  answerPassword(question: number, text: string, hasFailed: boolean): void;
  abandon(call: number): void;
  closeBody(stream: number): void;
  closeOutput(reader: number): void;
  ping(ticket: number, milliseconds: number): void;
  droppedEvents(watch: number): number | null;
  closeWatch(watch: number): void;
  runCli(ticket: number, argv: string[], env: Env): void;
}

export interface NativeStore {
  setKind(queue: string, name: string, opts: string): void;
  issueTicket(job: string, options: string): string;
  adder(numbers: Float64Array): (ticket: number, data: string) => string | null;
  call(ticket: number, name: string, args: string, payload?: string): void;
  createWorker(
    handle: number,
    queue: string,
    options: string,
  ): { id: string; autoStart: boolean; isBatch: boolean; cancelTimeout: number };
  observer(): (
    handle: number,
    queue: string,
    id: string,
    seq: number | null,
    isOutcomeOnly: boolean,
  ) => number;
  unobserve(id: string, observer: number): void;
  watchEvents(handle: number, filter: string): void;
  timeUntil(moment: number): number;
  metrics(): string;
}

export interface NativeClock {
  now(): number;
  step(limit: number): void;
  runs(): string[];
  runsBegun(): number;
  realTime(): number;
}

interface Addon {
  ManualClock: new (now: number) => NativeClock;
  Bridge: new (onRing: () => void) => Bridge;
  Store: new (
    bridge: Bridge,
    handle: number,
    kind: string,
    options: string,
    asksForPassword: boolean,
    earlier?: NativeStore,
    clock?: NativeClock,
  ) => NativeStore;
  checkAdminHandler(options: string): void;
  checkGrant(grant: string): void;
  checkQueue(name: string, options: string): void;
  trustRoots(pem: string): void;
  refuseOption(given: string, known: string[]): never;
  parseDuration(named: string): number;
  parseRetryAfter(options: string): number;
  parseStoreUrl(url: string): string;
  loadConfig(path: string | undefined, env: Env): string;
  /** This function and the next exist only on Windows. */
  ownDescendants(): void;
  hasDescendants(): boolean;
}

export const addon = loadAddon() as Addon;

/**
 * The addon can only throw a plain `Error`, so it puts the real error in the message as JSON. This rebuilds that error.
 */
export function unwrap(thrown: unknown): unknown {
  const message = (thrown as Error | undefined)?.message;
  return typeof message === 'string' && message.startsWith('{"kind"') ? toError(JSON.parse(message)) : thrown;
}

export function callAddon<T>(call: () => T): T {
  try {
    return call();
  } catch (thrown) {
    throw unwrap(thrown);
  }
}

let hasSharedRoots = false;

/** Gives Node's root certificates to Rust. Loading them is slow, so call this only when TLS may be needed. */
export function shareNodeRoots(): void {
  if (!hasSharedRoots) addon.trustRoots(tls().rootCertificates.join('\n'));
  hasSharedRoots = true;
}

/** Returns the variables for passing to Rust, which cannot see a worker thread's own `process.env`. */
export function environment(): Env {
  return { ...process.env } as Env;
}
