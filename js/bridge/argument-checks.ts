// The checks of callers' arguments that need the addon or Node, beside those of `js/model`.
import { checkIsObject, wrongType } from '../model/checks.js';
import { addon, callAddon } from './addon.js';
import { shortened } from './describe-error.js';

export { checkText, kindOf, wrongType } from '../model/checks.js';

/** Checks a progress message or a log line. Very long text is truncated, and lone surrogates are replaced. */
export function checkMessageText(what: string, value: unknown): string {
  if (typeof value !== 'string') throw wrongType(what, 'a string', value);
  return shortened(value);
}

export function checkObject<T extends object>(what: string, value: T, known?: string[]): T {
  checkIsObject(what, value);
  if (known) {
    for (const key in value) if (!known.includes(key)) callAddon(() => addon.refuseOption(key, known));
  }
  return value;
}

export function checkFunction(what: string, value: unknown): void {
  if (typeof value !== 'function') throw wrongType(what, 'a function', value);
}

export function checkSignal(signal: unknown): void {
  if (!(signal instanceof AbortSignal)) throw wrongType('signal', 'an AbortSignal', signal);
}
