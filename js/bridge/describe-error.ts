// Converts any thrown value to a message and a stack trace.
import { inspect } from 'node:util';
import { UnrecoverableError } from '../model/errors.js';

/** Rust truncates messages further. This limit only avoids copying a huge one to Rust. */
const MAX_MESSAGE_CHARS = 1 << 20;
const MAX_CAUSES = 16;
const MAX_CAUSE_CHARS = 2000;
/** An error's own stack is cut here, so that its causes still fit in the part of a stack that is stored. */
const MAX_CHARS_BEFORE_CAUSES = 8000;
/** A hundred years, the longest duration that Rust accepts. */
const MAX_WAIT_MS = 36_525 * 86_400_000;

export interface Thrown {
  message: string;
  stack?: string;
  unrecoverable?: boolean;
  retryAfter?: number;
}

export function shortened(text: string, most = MAX_MESSAGE_CHARS): string {
  return text.slice(0, most).toWellFormed();
}

/** An error with no message gives its name, and a value that is not an error is shown with its contents. */
function readableMessage(thrown: unknown): string {
  const { message, name } = Object(thrown) as Partial<Error>;
  const text = typeof message === 'string' ? message || String(name ?? 'Error') : thrown;
  return typeof text === 'string' ? text : inspect(text);
}

/**
 * Errors that must not be retried although they are not an `UnrecoverableError`, such as the error of a child job that
 * threw one.
 */
const unrecoverable = new WeakSet<object>();

export function markUnrecoverable<E extends object>(error: E): E {
  unrecoverable.add(error);
  return error;
}

/** Yields an error, then its causes and the members of any `errors` list, recursively. */
export function* withCauses(thrown: unknown): Generator<unknown> {
  const all = new Set([thrown]);
  for (const each of all) {
    yield each;
    try {
      const { cause, errors } = Object(each);
      for (const next of [cause, ...(Array.isArray(errors) ? errors.slice(0, MAX_CAUSES) : [])])
        if (next !== undefined && next !== null && all.size <= MAX_CAUSES) all.add(next);
    } catch {
      // A getter that throws only hides that cause. The error itself must still be reported.
    }
  }
}

/**
 * Formats an error's causes for its stack. They often hold the useful part: the message of a `fetch` error says only
 * that it failed.
 */
function causesOf(thrown: unknown): string[] {
  const lines = [];
  try {
    for (const each of [...withCauses(thrown)].slice(1)) {
      const { code, name, stack } = Object(each);
      const kind = [
        typeof stack === 'string' ? name : undefined,
        code === undefined ? code : `[${code}]`,
      ].filter(Boolean);
      const frames = typeof stack === 'string' ? (stack.match(/\n\s+at .*/g) ?? []).slice(0, 3).join('') : '';
      const head = kind.length > 0 ? `${kind.join(' ')}: ` : '';
      lines.push(shortened(`Caused by: ${head}${readableMessage(each)}${frames}`, MAX_CAUSE_CHARS));
    }
  } catch {
    // The lines before a cause that cannot be read are still of use.
  }
  return lines;
}

/** A `RetryError` is known by its fields, which a copy from a step's record or from a child process has too. */
function retryAfterOf(thrown: unknown): number | undefined {
  const { code, after } = Object(thrown);
  return code === 'retry' && Number.isInteger(after) && after >= 0 && after <= MAX_WAIT_MS
    ? after
    : undefined;
}

/** Describes any thrown value. It never throws, even for an object whose getters do. */
export function describe(thrown: unknown): Thrown {
  try {
    const { stack, name } = Object(thrown) as Partial<Error>;
    const [message, causes] = [shortened(readableMessage(thrown)), causesOf(thrown)];
    const own = typeof stack === 'string' ? shortened(stack) : undefined;
    return {
      message,
      stack:
        causes.length > 0 ? [shortened(own ?? message, MAX_CHARS_BEFORE_CAUSES), ...causes].join('\n') : own,
      unrecoverable:
        thrown instanceof UnrecoverableError ||
        name === 'UnrecoverableError' ||
        unrecoverable.has(Object(thrown)),
      retryAfter: retryAfterOf(thrown),
    };
  } catch {
    return { message: 'A value was thrown that cannot be read' };
  }
}
