import { deferred } from './signals.mjs';

/** Messages between two processes, kept by type, so that a reader who comes late misses none. */
export class Mailbox {
  #letters = new Map();
  #taken = new Map();
  #change = deferred();
  #closedBy;

  put(type, value) {
    this.all(type).push(value);
    this.#wakeReaders();
  }

  /** Makes readers fail who would otherwise wait for ever. */
  close(error) {
    this.#closedBy = error;
    this.#wakeReaders();
  }

  /** Every message of this type so far, taken or not. */
  all(type) {
    if (!this.#letters.has(type)) this.#letters.set(type, []);
    return this.#letters.get(type);
  }

  /** Resolves with the next `count` messages of this type. */
  async take(type, count) {
    const start = this.#taken.get(type) ?? 0;
    this.#taken.set(type, start + count);
    while (this.all(type).length < start + count) {
      if (this.#closedBy) throw new Error(`No "${type}" message came. ${this.#closedBy.message}`);
      await this.#change.promise;
    }
    return this.all(type).slice(start, start + count);
  }

  async next(type) {
    const [value] = await this.take(type, 1);
    return value;
  }

  #wakeReaders() {
    this.#change.resolve();
    this.#change = deferred();
  }
}
