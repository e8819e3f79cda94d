// The part of Standard Schema (standardschema.dev) that is used here, so that no library is a dependency.
import { messageOf } from './checks.js';

/** A schema of Zod, Valibot, ArkType or any other library that follows Standard Schema. */
export interface StandardSchema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (value: unknown) => SchemaVerdict<Output> | Promise<SchemaVerdict<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export type SchemaVerdict<Output = unknown> =
  | { readonly value: Output; readonly issues?: undefined }
  | {
      readonly issues: readonly {
        readonly message: string;
        readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
      }[];
    };

/** A schema that gives a type and checks nothing. */
export function typed<T>(): StandardSchema<T> {
  return { '~standard': { version: 1, vendor: 'conveyor', validate: (value) => ({ value: value as T }) } };
}

/** @internal A value did not match its schema. A schema that throws is reported with a plain `TypeError` instead. */
export class SchemaMismatchError extends TypeError {}

const MAX_ISSUES = 5;

/** Calls `next` synchronously unless `value` is a promise, so that a synchronous schema does not reorder adds. */
function andThen<A, B>(value: A | Promise<A>, next: (value: A) => B | Promise<B>): B | Promise<B> {
  return isPromise(value) ? Promise.resolve(value).then(next) : next(value);
}

/** Looks for `then` rather than using `instanceof`, which misses promises from another realm, as under Jest. */
function isPromise<V>(value: V | Promise<V>): value is Promise<V> {
  return typeof (value as Promise<V> | undefined)?.then === 'function';
}

/**
 * @internal Validates a value and returns the schema's output as `{ value }`. For error messages, `root` is the first
 * part of each issue's path, and `job` is the name of the job or message.
 */
export function parse(
  schema: StandardSchema,
  value: unknown,
  root: 'data' | 'result' | 'message',
  job: string,
): { value: unknown } | Promise<{ value: unknown }> {
  const subject = `${root} of ${JSON.stringify(job)}`;
  const blame = (cause: unknown): never => {
    throw new TypeError(`The schema for the ${subject} threw: ${messageOf(cause)}`, { cause });
  };
  const validate = (candidate: unknown) => {
    try {
      const verdict = schema['~standard'].validate(candidate);
      return isPromise(verdict) ? verdict.then(undefined, blame) : verdict;
    } catch (cause) {
      return blame(cause);
    }
  };
  return andThen(validate(value), (verdict) => {
    if (!verdict.issues) return verdict;
    const refuse = (): never => {
      throw new SchemaMismatchError(`Invalid ${subject}: ${explain(verdict, root)}`, {
        cause: verdict.issues,
      });
    };
    // Missing data is stored as `null`, so a schema that rejects `null` is also tried with `undefined`.
    if (value !== null || root === 'result') return refuse();
    return andThen(validate(undefined), (second) => (second.issues ? refuse() : second));
  });
}

function explain({ issues = [] }: SchemaVerdict, root: string): string {
  const lines = issues.slice(0, MAX_ISSUES).map(({ message, path }) => {
    const keys = Array.from(path ?? [], (part) => (typeof part === 'object' ? part.key : part));
    const steps = keys.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`));
    return `${root}${steps.join('')}: ${message}`;
  });
  if (issues.length > MAX_ISSUES) lines.push(`and ${issues.length - MAX_ISSUES} more`);
  return lines.join('; ');
}
