// Checks of the types of callers' arguments. Rust checks what the values mean.

export function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  return Array.isArray(value) ? 'an array' : `${typeof value === 'object' ? 'an' : 'a'} ${typeof value}`;
}

export const invalid = (what: string, why: string): TypeError => new TypeError(`Invalid ${what}: ${why}`);

export const outOfRange = (what: string, why: string): RangeError =>
  new RangeError(`Invalid ${what}: ${why}`);

export function wrongType(what: string, expected: string, value: unknown): TypeError {
  return invalid(what, `expected ${expected}, got ${kindOf(value)}`);
}

/**
 * Checks a name or an id. A lone surrogate is rejected rather than replaced, since replacing it could turn two
 * different names into one.
 */
export function checkText(what: string, value: unknown): string {
  if (typeof value !== 'string') throw wrongType(what, 'a string', value);
  if (!value.isWellFormed()) throw outOfRange(what, `it must not contain a lone surrogate`);
  return value;
}

export function checkIsObject<T extends object>(what: string, value: T): T {
  if (typeof value !== 'object' || value === null || Array.isArray(value))
    throw wrongType(what, 'an object', value);
  return value;
}

export function messageOf(thrown: unknown): string {
  return String(Object(thrown).message ?? thrown);
}
