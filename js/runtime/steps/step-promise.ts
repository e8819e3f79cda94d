// A `waitFor` that has lost a `Promise.race` must not consume its message, but JavaScript does not tell a promise that
// it has lost. However, `race`, `any` and `all` pass one shared resolving function to all their promises, and only its
// first call has any effect. So once one step has called such a function, the other steps that were given it have lost.
import { types } from 'node:util';
import { NativePromise } from '../native-promise.js';

type Callback<V, R> = ((value: V) => R | PromiseLike<R>) | null | undefined;

/** Maps each shared resolving function to the callbacks that tell the racing steps that it has been called. */
export type RaceMembers = WeakMap<object, (() => void)[]>;

const NATIVE_SOURCE = /^function ?\(\) \{\s*\[native code\]\s*\}$/;

/**
 * Whether a callback is the built-in resolving function of a promise. A user's function may act on every call, so it
 * says nothing about a race.
 */
const isResolvingFunction = (callback: (value: never) => unknown): boolean =>
  callback.name === '' &&
  !types.isProxy(callback) &&
  NATIVE_SOURCE.test(Function.prototype.toString.call(callback));

export interface Settleable<T> {
  promise: StepPromise<T>;
  resolve(value: T | PromiseLike<T>): void;
  reject(reason: unknown): void;
}

/**
 * The promise of a step. Normally its `constructor` is the built-in `Promise`, so `Promise.race` calls its `then`
 * directly and can be detected, but `await` bypasses `then`. While it is *watched*, its `constructor` is hidden: every
 * `await` then calls `then` and can be detected, but races cannot.
 */
export class StepPromise<T> extends NativePromise<T> {
  /**
   * Set for a sleep, `waitFor`, call or throttle. It is called with `true` when the wait has lost all its races, and with `false`
   * when it is awaited again.
   */
  onLost: ((hasLost: boolean) => void) | undefined;
  /** Called when `then` is called after the promise has settled. */
  onLateUse: (() => void) | undefined;
  /** Whether its `then` has been called. */
  isAwaited = false;
  #raceMembers!: RaceMembers;
  #waiters = 0;
  #isSettled = false;
  #isWatched = false;

  static create<T>(raceMembers: RaceMembers): Settleable<T> {
    let [resolve, reject]: ((value: never) => void)[] = [];
    const promise = new StepPromise<T>((...both) => {
      [resolve, reject] = both;
    });
    promise.#raceMembers = raceMembers;
    const settling = (settle: (value: never) => void) => (value: unknown) => {
      promise.#isSettled = true;
      if (promise.onLost) promise.watch(false);
      settle(value as never);
    };
    return { promise, resolve: settling(resolve), reject: settling(reject) };
  }

  get isWatched(): boolean {
    return this.#isWatched;
  }

  watch(isWatched: boolean): void {
    if (isWatched !== this.#isWatched)
      Object.setPrototypeOf(this, isWatched ? WATCHED : StepPromise.prototype);
    this.#isWatched = isWatched;
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A = T, B = never>(onValue?: Callback<T, A>, onError?: Callback<unknown, B>): Promise<A | B> {
    this.isAwaited = true;
    if (this.#isSettled) this.onLateUse?.();
    if (this.#isWatched && this.onLost === undefined) return super.then(onValue, onError);
    let isWaiting = false;
    const setWaiting = (isWaitingNow: boolean) => {
      if (isWaitingNow !== isWaiting) this.#count(isWaitingNow ? 1 : -1);
      isWaiting = isWaitingNow;
    };
    setWaiting(true);
    const next = StepPromise.create<A | B>(this.#raceMembers);
    if (this.onLost) next.promise.onLost = (hasLost) => setWaiting(!hasLost);
    const passOn = <V>(callback: Callback<V, A | B>, otherwise: (value: never) => void) => {
      if (typeof callback !== 'function') return otherwise as (value: V) => void;
      const raceMembers = isResolvingFunction(callback)
        ? this.#joinRace(callback, () => setWaiting(false))
        : [];
      return (value: V) => {
        for (const lose of raceMembers.splice(0)) lose();
        try {
          next.resolve(callback(value));
        } catch (error) {
          next.reject(error);
        }
      };
    };
    super.then(passOn(onValue, next.resolve), passOn(onError, next.reject));
    return next.promise;
  }

  /** Keeps a rejection from ending the process, without counting as a waiter. */
  tolerateRejection(): void {
    super.then(undefined, () => {});
  }

  #joinRace(callback: object, lose: () => void): (() => void)[] {
    const raceMembers = this.#raceMembers.get(callback) ?? [];
    this.#raceMembers.set(callback, raceMembers);
    raceMembers.push(lose);
    return raceMembers;
  }

  #count(change: 1 | -1): void {
    this.#waiters += change;
    const hasLost = this.#waiters === 0;
    if (this.onLost === undefined || this.#isSettled || hasLost === this.#isWatched) return;
    // A wait that has lost counts again if it is awaited again, and only a watched promise can see that.
    this.watch(hasLost);
    this.onLost(hasLost);
  }
}

Object.defineProperty(StepPromise.prototype, 'constructor', { value: NativePromise });
const WATCHED: object = Object.create(StepPromise.prototype, { constructor: { value: undefined } });
