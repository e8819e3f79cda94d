// The job definitions of one queue, as far as a producer needs them.

import { checkIsObject, checkText, invalid } from './checks.js';
import type { AddOptions, JobOptions } from './job-options.js';
import { encodeValue, mergeJobOptions } from './json.js';
import { parse, type StandardSchema } from './schema.js';

export interface JobDefinition {
  /** Checks the data at each add, and parses it before each run. */
  input?: StandardSchema;
  /** Parses what the handler returns. */
  output?: StandardSchema;
  /**
   * The messages that the job accepts, by name. Each schema checks the value of a `send`, and parses the value that a
   * `waitFor` returns.
   */
  messages?: Record<string, StandardSchema>;
  /** Default options for this job. They override the queue's defaults, and the options of an add override them. */
  options?: JobOptions;
}

export type JobDefinitions = Record<string, JobDefinition>;

const quoted = (names: Iterable<string>): string =>
  Array.from(names, (name) => JSON.stringify(name)).join(', ');

/** @internal */
export class Definitions {
  readonly #queue: string;
  readonly #jobs: Map<string, JobDefinition>;

  constructor(queue: string, jobs: JobDefinitions) {
    this.#queue = checkText('queue name', queue);
    this.#jobs = new Map(Object.entries(checkIsObject('job definitions', jobs)));
    // A schema in this place would otherwise check nothing.
    for (const [name, definition] of this.#jobs)
      if ('~standard' in Object(definition))
        throw invalid(
          `definition of ${quoted([name])}`,
          'a schema goes in its input or output, as in { input: schema }',
        );
  }

  /**
   * Throws if the name is unknown or the data does not match the schema. With an asynchronous schema it returns a
   * promise that rejects instead.
   */
  check(name: string, data: unknown): Promise<unknown> | undefined {
    const { input } = this.get(name);
    // The data is checked after a round trip through JSON, which is how the worker will see it. A Date that would come
    // back as a string is then rejected at the add, rather than when the job runs.
    const parsed = input && parse(input, JSON.parse(encodeValue('data', data)), 'data', name);
    return parsed instanceof Promise ? parsed : undefined;
  }

  /** Throws or rejects if the message may not be sent. */
  checkMessage(jobName: string, name: string, value: unknown): unknown {
    const schema = this.schemaOfMessage(jobName, name);
    return schema && parse(schema, value, 'message', name);
  }

  options(name: string, given: AddOptions | undefined): AddOptions | undefined {
    const { options } = this.get(name);
    if (options === undefined) return given;
    return { ...mergeJobOptions(options, given), ...(given?.tx !== undefined && { tx: given.tx }) };
  }

  schemaOfMessage(jobName: string, name: string): StandardSchema | undefined {
    const messages = this.#jobs.get(jobName)?.messages;
    if (messages === undefined || Object.hasOwn(messages, name)) return messages?.[name];
    throw invalid(
      'message name',
      `${quoted([jobName])} has no ${quoted([name])}, only ${quoted(Object.keys(messages))}`,
    );
  }

  get(name: string): JobDefinition {
    const definition = this.#jobs.get(checkText('job name', name));
    if (definition !== undefined) return definition;
    throw invalid(
      'job name',
      `queue ${quoted([this.#queue])} has no ${quoted([name])}, only ${quoted(this.#jobs.keys())}`,
    );
  }
}

/**
 * @internal Where the main entry leaves its `defineQueue`. A definition from the client's entry, which cannot import the
 * addon, finds that function there when it is asked for a worker.
 */
export const NATIVE_DEFINE_QUEUE = Symbol.for('@conveyor/core.defineQueue');
