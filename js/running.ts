import type { Run } from './run.js';

const PLACES = 1024;

/**
 * Runs by id, which counts up. Only those that outlive a thousand later ones go in a Map: once V8 has moved a Map to
 * its old generation, whatever passes through it stays in memory until the next full collection.
 */
export class Running {
  readonly #recent: (Run | undefined)[] = [];
  readonly #older = new Map<number, Run>();

  add(run: Run): void {
    const displaced = this.#recent[run.id % PLACES];
    if (displaced !== undefined) this.#older.set(displaced.id, displaced);
    this.#recent[run.id % PLACES] = run;
  }

  get(id: number): Run | undefined {
    const run = this.#recent[id % PLACES];
    return run?.id === id ? run : this.#older.get(id);
  }

  delete(id: number): void {
    if (this.#recent[id % PLACES]?.id === id) this.#recent[id % PLACES] = undefined;
    else this.#older.delete(id);
  }
}
