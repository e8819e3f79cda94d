// How a child process sits out an outage, and how it dies at a moment that a random fault would seldom hit.
import { setTimeout as pause } from 'node:timers/promises';

/** Nothing handles this signal, so it is as sudden as SIGKILL. It tells a planned death from one that is a surprise. */
export const PLANNED_DEATH = 'SIGUSR2';

export const dieAsPlanned = async () => process.kill(process.pid, PLANNED_DEATH);

/** Repeats `call` for as long as the store is unavailable. */
export async function throughOutages(call) {
  for (; ; await pause(50)) {
    try {
      return await call();
    } catch (error) {
      if (error.code !== 'unavailable') throw error;
    }
  }
}
