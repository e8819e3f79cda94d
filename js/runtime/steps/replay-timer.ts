// Times how long a replay waits for its handler to reach a recorded step. Rust uses the store's clock, which a test may
// hold still, so these waits are timed here in real time.
import { clearTimeout, setTimeout } from 'node:timers';
import { MAX_TIMER_MS } from '../../bridge/timers.js';

/** Taken as the module loads, since a test runner's fake timers replace these later. */
const realTimers = { setTimeout, clearTimeout };

export class ReplayTimer {
  #number: number | undefined;
  #timer: NodeJS.Timeout | undefined;

  /**
   * Rust repeats its request each time that the handler is idle. A repeated `number` continues the running timer
   * instead of restarting it.
   */
  wait(number: number, milliseconds: number, onTime: () => void): void {
    if (this.#number === number) return;
    this.stop();
    this.#number = number;
    this.#timer = realTimers.setTimeout(onTime, Math.min(milliseconds, MAX_TIMER_MS));
  }

  stop(): void {
    realTimers.clearTimeout(this.#timer);
    [this.#number, this.#timer] = [undefined, undefined];
  }
}
