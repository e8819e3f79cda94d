// The child processes of one worker. They start as they are needed, and each runs one job at a time.
import { availableParallelism } from 'node:os';
import { clearTimeout, setTimeout } from 'node:timers';
import { type Deferred, deferred } from '../deferred.js';
import { afterCallbacks } from '../heeded.js';
import { describe } from '../thrown.js';
import { Child, type ChildSettings } from './child.js';

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 30_000;

export interface PoolListener {
  /** The module has loaded, for the first time or after `onBroken`. If this throws, it has not. */
  onReady(names: string[] | undefined): void;
  /** It does not load. This is told once, and the pool goes on trying. */
  onBroken(error: Error): void;
}

export class Pool {
  readonly #settings: ChildSettings;
  readonly #listener: PoolListener;
  readonly #all = new Set<Child>();
  /** The last to be used is the next, as its code is the warmest. */
  #idle: Child[] = [];
  readonly #waiting = new Set<Deferred<Child | undefined>>();
  #starting = 0;
  #state: 'new' | 'ready' | 'broken' | 'closed' = 'new';
  #retry: NodeJS.Timeout | undefined;
  #retryAfter = FIRST_RETRY_MS;

  constructor(settings: ChildSettings, listener: PoolListener) {
    this.#settings = settings;
    this.#listener = listener;
  }

  start(): void {
    this.#startChild();
  }

  isIdle(child: Child | undefined): boolean {
    return child?.isReusable === true && this.#idle.includes(child);
  }

  /** `wanted` must be idle. It resolves with nothing if the module does not load, or `signal` aborts first. */
  async take(signal: AbortSignal, wanted?: Child): Promise<Child | undefined> {
    const [child] = this.#idle.splice(wanted ? this.#idle.indexOf(wanted) : -1, 1);
    if (child !== undefined || this.#state !== 'ready') return child;
    const waiter = deferred<Child | undefined>();
    signal.addEventListener('abort', () => this.#waiting.delete(waiter) && waiter.resolve(undefined));
    this.#waiting.add(waiter);
    // The child of a run that was just suspended is on its way back.
    afterCallbacks(() => this.#grow());
    return waiter.promise;
  }

  giveBack(child: Child): void {
    const [waiter] = this.#waiting;
    if (!child.isReusable) child.retire();
    else if (this.#waiting.delete(waiter)) waiter.resolve(child);
    else this.#idle.push(child);
  }

  /** Resolves once every child has ended. */
  async close(): Promise<void> {
    this.#state = 'closed';
    clearTimeout(this.#retry);
    await Promise.all(Array.from(this.#all, (child) => child.stop()));
  }

  /** A few at a time, since short jobs are often done by the children that there are before more have loaded. */
  #grow(): void {
    while (this.#state === 'ready' && this.#starting < Math.min(this.#waiting.size, availableParallelism()))
      this.#startChild();
  }

  async #startChild(): Promise<void> {
    this.#starting++;
    let child: Child | undefined;
    try {
      child = this.#adopt(new Child(this.#settings));
      this.#onLoaded(child, await child.loaded);
    } catch (cause) {
      child?.stop();
      this.#onUnloadable(cause);
    }
    this.#starting--;
    this.#grow();
  }

  #adopt(child: Child): Child {
    this.#all.add(child);
    child.ended.then(() => {
      this.#all.delete(child);
      this.#idle = this.#idle.filter((other) => other !== child);
    });
    return child;
  }

  #onLoaded(child: Child, names: string[] | undefined): void {
    if (this.#state === 'closed') return;
    if (this.#state !== 'ready') this.#listener.onReady(names);
    this.#state = 'ready';
    this.#retryAfter = FIRST_RETRY_MS;
    clearTimeout(this.#retry);
    this.giveBack(child);
  }

  #onUnloadable(cause: unknown): void {
    if (this.#state === 'closed') return;
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => this.#startChild(), this.#retryAfter);
    this.#retryAfter = Math.min(2 * this.#retryAfter, LONGEST_RETRY_MS);
    if (this.#state === 'broken') return;
    this.#state = 'broken';
    const message = `The handler module ${this.#settings.module} did not load: ${describe(cause).message}`;
    this.#listener.onBroken(new Error(message, { cause }));
    for (const waiter of this.#waiting) waiter.resolve(undefined);
    this.#waiting.clear();
  }
}
