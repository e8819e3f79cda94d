// A job may be suspended only for a wait that its handler awaits, and a wait that has lost a race must
// leave its message alone. JavaScript tells neither, so a step's promise works it out from how it is used.

type Callback<V, R> = ((value: V) => R | PromiseLike<R>) | null | undefined;

/** `Promise.race`, `any` and `all` give all their promises one callback. Once that is called, they wait for none. */
const rivals = new WeakMap<object, (() => void)[]>();
let lastAsked: object | undefined;
let isDeriving = false;

function joinRivals<V, R>(callback: Callback<V, R>, onDecided: () => void): Callback<V, R> {
  // The callbacks of those methods have no name. One that a user gives to several promises has.
  if (typeof callback !== 'function' || callback.name !== '') return callback;
  const known = rivals.get(callback) ?? [];
  rivals.set(callback, known);
  known.push(onDecided);
  return (value) => {
    for (const tell of known.splice(0)) tell();
    return callback(value);
  };
}

export class Awaited<T> extends Promise<T> {
  /** Called when the first waiter comes, and when the last one goes. */
  onChange: ((isAwaited: boolean) => void) | undefined;
  #waiters = 0;

  static {
    // `await` never calls `then`, but does ask for this. So do the methods of Promise, which then call it.
    Object.defineProperty(Awaited.prototype, 'constructor', {
      get(this: Awaited<unknown>) {
        if (isDeriving || !(#waiters in this)) return Awaited;
        lastAsked = this;
        this.#count(1);
        return Promise;
      },
    });
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  override then<A = T, B = never>(onValue?: Callback<T, A>, onError?: Callback<unknown, B>): Promise<A | B> {
    if (lastAsked !== this) this.#count(1);
    lastAsked = undefined;
    let isCounted = true;
    const follow = (isAwaited: boolean) => {
      if (isAwaited !== isCounted) this.#count(isAwaited ? 1 : -1);
      isCounted = isAwaited;
    };
    const onDecided = () => follow(false);
    const derived = this.#derive(joinRivals(onValue, onDecided), joinRivals(onError, onDecided));
    derived.onChange = follow;
    return derived;
  }

  /** Keeps a rejection from ending the process, without counting as a waiter. */
  tolerateRejection(): void {
    this.#derive(undefined, () => {});
  }

  #derive<A, B>(onValue: Callback<T, A>, onError: Callback<unknown, B>): Awaited<A | B> {
    isDeriving = true;
    const derived = super.then(onValue, onError);
    isDeriving = false;
    return derived as Awaited<A | B>;
  }

  #count(change: 1 | -1): void {
    this.#waiters += change;
    if (this.#waiters === (change === 1 ? 1 : 0)) this.onChange?.(change === 1);
  }
}

/** Lets go of the promise that was last awaited, which would otherwise keep its handler in memory. */
export function forgetLastAsked(): void {
  lastAsked = undefined;
}
