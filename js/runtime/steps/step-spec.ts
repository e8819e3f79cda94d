// Converts the arguments of each step method to the form that Rust takes. Rust checks what the values mean.
import { types } from 'node:util';
import { checkFunction, checkObject, checkText, wrongType } from '../../bridge/argument-checks.js';
import { encodeJobOptions, encodeOptions, encodePayload } from '../../bridge/encode.js';
import type { Warnings } from '../../bridge/logging.js';
import type { JobInput } from '../../model/job-input.js';
import { pendingCheck } from '../../model/pending-check.js';
import type {
  CallJob,
  KeyOptions,
  StepKind,
  StepOptions,
  ThrottleOptions,
  WaitForOptions,
} from '../../model/step-types.js';
import type { Duration } from '../../model/time.js';
import { snapshotJob } from '../job-snapshot.js';

export type StepFunction = (signal: AbortSignal) => unknown;

export interface StepSpec {
  /** The name of the `Job` method that was called, for error messages. */
  method: string;
  kind: Exclude<StepKind, 'undo'> | 'scope';
  name: string;
  key?: unknown;
  /** The step's options, as JSON. */
  options?: string;
  /**
   * The child of a `job.call`, as JSON. If the child needs middleware or an asynchronous check, this is unset, and
   * `work` prepares it only when the call is not being replayed.
   */
  child?: string;
  work?: StepFunction;
  undo?: (result: unknown, signal: AbortSignal) => unknown;
  /** Converts the recorded result to the promise's value. It may throw. */
  finish?: (result: unknown) => unknown;
  /** Like `finish`, but it may be asynchronous. */
  parse?: (result: unknown) => unknown;
}

const ISO_MOMENT = /^\d{4}-\d\d-\d\d(T|$)/;

const quoted = (what: string, text: unknown): string => JSON.stringify(checkText(what, text));

/** Encodes the part of an `open` request that does not depend on the scope. */
export function encodeSpec({ kind, name, key, options = '{}', child = 'null' }: StepSpec): string {
  const what = kind === 'scope' || kind === 'race' ? 'scope name' : 'step name';
  return `${quoted(what, name)},${encodeKey(key)},${options},${child}`;
}

function encodeKey(key: unknown): string {
  if (key === undefined) return 'null';
  if (typeof key === 'string') return quoted('key', key);
  if (typeof key === 'number' && Number.isFinite(key)) return String(key);
  throw wrongType('key', 'a string or a finite number', key);
}

export function keyOf(method: string, options: KeyOptions = {}, ...others: string[]): unknown {
  return checkObject(`${method} options`, options, ['key', ...others]).key;
}

export function stepSpec(name: string, work: StepFunction, given?: StepOptions): StepSpec {
  checkText('step name', name);
  checkFunction('step function', work);
  if (given === undefined) return { method: 'step', kind: 'step', name, work };
  const { key, undo, ...rest } = checkObject('step options', given);
  if (undo !== undefined) checkFunction('undo', undo);
  const options = encodeJobOptions({}, { ...rest, ...(undo && { undo: true }) });
  return { method: 'step', kind: 'step', name, key, options, work, undo };
}

export function sleepSpec(name: string, until: Duration | Date, options?: KeyOptions): StepSpec {
  // ISO text is accepted because that is what a Date becomes when a step returns it.
  const isText = typeof until === 'string' && ISO_MOMENT.test(until);
  const given = isText || types.isDate(until) ? { date: until } : { duration: until ?? null };
  return {
    method: 'sleep',
    kind: 'sleep',
    name,
    key: keyOf('sleep', options),
    options: encodeOptions(given),
  };
}

export function waitForSpec(name: string, options: WaitForOptions = {}): StepSpec {
  const { key, ...rest } = checkObject('waitFor options', options);
  return { method: 'waitFor', kind: 'waitFor', name, key, options: encodeOptions(rest) };
}

export function throttleSpec(name: string, options: ThrottleOptions): StepSpec {
  const { key, ...rest } = checkObject('throttle options', options);
  return { method: 'throttle', kind: 'throttle', name, key, options: encodeOptions(rest) };
}

/** `wrap` is the middleware for adds. A replay adds nothing, so middleware sees only the calls that are new. */
export function callSpec(
  name: string,
  child: CallJob,
  options: KeyOptions | undefined,
  { queueName, warnings }: { queueName: string; warnings: Warnings },
  wrap?: (child: JobInput) => Promise<JobInput>,
): StepSpec {
  const spec: StepSpec = { method: 'call', kind: 'call', name, key: keyOf('call', options) };
  const check = pendingCheck(checkObject('child', child, ['queueName', 'name', 'data', 'opts']));
  if (wrap === undefined && check === undefined) return { ...spec, child: encodeChild(child, warnings) };
  const entry = snapshotJob({ ...child, queueName: child.queueName ?? queueName });
  const work = async () => {
    await check;
    return encodeChild(wrap ? await wrap(entry) : entry, warnings);
  };
  return { ...spec, work };
}

function encodeChild({ queueName, name, data, opts }: CallJob, warnings: Warnings): string {
  if (Object(opts).tx !== undefined)
    throw new TypeError('Invalid tx: a call is added with its step, not in a transaction');
  const queue = queueName === undefined ? 'null' : quoted('queue name', queueName);
  return `[${queue},${quoted('job name', name)},${encodeJobOptions({}, opts)},${encodePayload('data', data, warnings)}]`;
}
