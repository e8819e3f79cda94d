// Numeric job ids. They come from the queue's counter in blocks, so that most adds need no extra trip to the store.

const LARGEST_BLOCK = 1024;

interface PendingTake {
  count: number;
  resolve(first: number): void;
  reject(error: unknown): void;
}

export class JobNumbers {
  readonly #takeFromCounter: (count: number) => Promise<number>;
  #next = 0;
  #end = 0;
  /** Blocks start small, so that a process which adds a few jobs and exits leaves few numbers unused. */
  #blockSize = 1;
  #waiting: PendingTake[] = [];

  constructor(takeFromCounter: (count: number) => Promise<number>) {
    this.#takeFromCounter = takeFromCounter;
  }

  /** Gives the first of `count` consecutive numbers. Calls are served in order. */
  take(count: number): number | Promise<number> {
    if (this.#waiting.length === 0 && this.#next + count <= this.#end) return this.#advance(count);
    return new Promise((resolve, reject) => {
      if (this.#waiting.push({ count, resolve, reject }) === 1) void this.#serve();
    });
  }

  /** Drops the numbers in hand, for when the counter has started again. */
  forget(): void {
    [this.#next, this.#end, this.#blockSize] = [0, 0, 1];
  }

  #advance(count: number): number {
    this.#next += count;
    return this.#next - count;
  }

  async #serve(): Promise<void> {
    while (this.#waiting.length > 0) {
      const served = this.#waiting.length;
      const size = Math.max(
        this.#blockSize,
        this.#waiting.reduce((sum, { count }) => sum + count, 0),
      );
      try {
        const first = await this.#takeFromCounter(size);
        if (first !== this.#end) this.#next = first;
        [this.#end, this.#blockSize] = [first + size, Math.min(2 * size, LARGEST_BLOCK)];
        for (const { count, resolve } of this.#waiting.splice(0, served)) resolve(this.#advance(count));
      } catch (error) {
        for (const { reject } of this.#waiting.splice(0)) reject(error);
      }
    }
  }
}
