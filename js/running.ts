import type { Run } from './run.js';

/** Runs by id. The newest stays out of the map, which is slow to fill and empty for one quick job at a time. */
export class Running {
  #newest: Run | undefined;
  readonly #older = new Map<number, Run>();

  add(run: Run): void {
    if (this.#newest !== undefined) this.#older.set(this.#newest.id, this.#newest);
    this.#newest = run;
  }

  get(id: number): Run | undefined {
    return this.#newest?.id === id ? this.#newest : this.#older.get(id);
  }

  delete(id: number): void {
    if (this.#newest?.id === id) this.#newest = undefined;
    else this.#older.delete(id);
  }
}
