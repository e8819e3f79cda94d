import { types } from 'node:util';
import { checkFunction } from '../bridge/argument-checks.js';
import { describe } from '../bridge/describe-error.js';
import { callGuarded, log } from '../bridge/logging.js';
import type { Logger } from '../model/logger.js';

interface Registration {
  listener: (payload: never) => unknown;
  isOnce: boolean;
}

/**
 * A typed event emitter. If a listener throws, the error is emitted as `error`. If `error` has no listener, the error
 * is logged. Neither case ends the process.
 */
export class Emitter<Events extends { error: Error }> {
  readonly #registrations = new Map<keyof Events, Registration[]>();
  readonly #logger: Logger;

  /** @internal */
  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** This same emitter, for code that is written as `worker.events.on(…)`. */
  get events(): Emitter<Events> {
    return this;
  }

  on<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this {
    return this.#add(name, { listener, isOnce: false });
  }

  once<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this {
    return this.#add(name, { listener, isOnce: true });
  }

  off<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this {
    return this.#keep(name, (registration) => registration.listener !== listener);
  }

  /** The same as `off`. The functions `once` and `on` from `node:events` need this name. */
  removeListener<Name extends keyof Events>(name: Name, listener: (payload: Events[Name]) => unknown): this {
    return this.off(name, listener);
  }

  /** @internal */
  protected hasListeners(name: keyof Events): boolean {
    return this.#registrations.has(name);
  }

  /** @internal */
  protected onListenersChanged(_names: (keyof Events)[]): void {}

  /** @internal */
  protected emit<Name extends keyof Events>(name: Name, payload: Events[Name]): void {
    const registrations = this.#registrations.get(name);
    if (registrations === undefined) {
      if (name === 'error') log(this.#logger, 'error', describe(payload).message);
      return;
    }
    if (registrations.some((registration) => registration.isOnce))
      this.#keep(name, (registration) => !registration.isOnce);
    const onError = (thrown: unknown) => {
      if (name === 'error' || !this.hasListeners('error')) {
        log(
          this.#logger,
          'error',
          `A listener for ${String(name)} threw: ${describe(thrown).message}`,
          thrown,
        );
      } else {
        this.emit('error', asError(thrown) as Events['error']);
      }
    };
    for (const { listener } of registrations) callGuarded(() => listener(payload as never), onError);
  }

  #add(name: keyof Events, registration: Registration): this {
    checkFunction('listener', registration.listener);
    return this.#set(name, [...(this.#registrations.get(name) ?? []), registration]);
  }

  #keep(name: keyof Events, test: (registration: Registration) => boolean): this {
    return this.#set(name, this.#registrations.get(name)?.filter(test) ?? []);
  }

  #set(name: keyof Events, registrations: Registration[]): this {
    if (registrations.length > 0) this.#registrations.set(name, registrations);
    else this.#registrations.delete(name);
    this.onListenersChanged([...this.#registrations.keys()]);
    return this;
  }
}

/** @internal */
export function asError(thrown: unknown): Error {
  return types.isNativeError(thrown) ? thrown : new Error(describe(thrown).message, { cause: thrown });
}
