import { checkObject } from './encode.js';
import type { Logger } from './types.js';

export const consoleLogger: Logger = {
  warn: (message, ...details) => console.warn('[conveyor] %s', message, ...details),
  error: (message, ...details) => console.error('[conveyor] %s', message, ...details),
};

export function chooseLogger(given: Logger | undefined, fallback: Logger): Logger {
  return given === undefined ? fallback : checkObject('logger', given);
}

export function log(logger: Logger, level: keyof Logger, message: string, ...details: unknown[]): void {
  try {
    logger[level]?.(message, ...details);
  } catch {
    // A logger that throws leaves nowhere to report that.
  }
}

/** Calls a user's function, and passes what it throws, or rejects with, to `onError`. */
export function guarded(call: () => unknown, onError: (error: unknown) => void): void {
  try {
    const result = call();
    if (result !== undefined) Promise.resolve(result).catch(onError);
  } catch (error) {
    onError(error);
  }
}
