// The arguments of the four kinds of step, as the requests that open them. Rust checks what they mean.
import {
  checkObject,
  checkText,
  encodeJobOptions,
  encodeOptions,
  encodePayload,
  wrongType,
} from '../encode.js';
import type { Warnings } from '../log.js';
import type { CallJob, Duration, StepKind, StepOptions, WaitForOptions } from '../types.js';

const quoted = (what: string, text: unknown): string => JSON.stringify(checkText(what, text));

const opening = (kind: StepKind, name: string, options: string): string =>
  `{"open":["${kind}",${quoted('step name', name)},${options}]}`;

export function stepRequest(name: string, work: unknown, options?: StepOptions): string {
  checkText('step name', name);
  if (typeof work !== 'function') throw wrongType('step function', 'a function', work);
  return opening(
    'step',
    name,
    options === undefined ? '{}' : encodeJobOptions({}, checkObject('step options', options)),
  );
}

export function sleepRequest(name: string, until: Duration | Date): string {
  return opening(
    'sleep',
    name,
    encodeOptions(until instanceof Date ? { date: until } : { duration: until ?? null }),
  );
}

export function waitForRequest(name: string, options: WaitForOptions = {}): string {
  return opening('waitFor', name, encodeOptions(checkObject('waitFor options', options)));
}

export function callRequest(name: string, child: CallJob, warnings: Warnings): string {
  const step = quoted('step name', name);
  const {
    queueName,
    name: jobName,
    data,
    opts,
  } = checkObject('child', child, ['queueName', 'name', 'data', 'opts']);
  if (Object(opts).tx !== undefined)
    throw new TypeError('Invalid tx: a call is added with its step, not in a transaction');
  const queue = queueName === undefined ? 'null' : quoted('queue name', queueName);
  return `{"call":[${step},${queue},${quoted('job name', jobName)},${encodeJobOptions({}, opts)},${encodePayload('data', data, warnings)}]}`;
}
