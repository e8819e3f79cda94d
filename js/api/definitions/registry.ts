// Adds to a queue's definitions what a worker needs of them: the checks around its handlers.

import { addon, callAddon } from '../../bridge/addon.js';
import { checkObject, wrongType } from '../../bridge/argument-checks.js';
import { encodeJobOptions } from '../../bridge/encode.js';
import { Definitions, type JobDefinition, type JobDefinitions } from '../../model/definitions.js';
import { UnrecoverableError } from '../../model/errors.js';
import { parse, SchemaMismatchError } from '../../model/schema.js';
import { type AnyHandler, handlersIn } from '../../runtime/handler-map.js';
import type { MessageSchemas } from '../../runtime/job-context.js';
import { aroundEachJob } from '../../runtime/per-job-wrapper.js';
import type { Job } from '../job.js';

/** @internal */
export class DefinitionRegistry extends Definitions {
  /** Unset if no job has `messages`. */
  readonly messages: MessageSchemas | undefined;

  constructor(queue: string, jobs: JobDefinitions) {
    super(queue, jobs);
    if (Object.keys(jobs).length === 0)
      throw new TypeError('Invalid job definitions: expected at least one, got none');
    for (const [name, definition] of Object.entries(jobs)) checkDefinition(queue, name, definition);
    if (Object.values(jobs).some(({ messages }) => messages)) {
      this.messages = {
        check: (jobName, name, value) => this.checkMessage(jobName, name, value),
        parserOf: (jobName, name) => {
          const schema = this.schemaOfMessage(jobName, name);
          return (
            schema &&
            ((value) => (value === undefined ? value : parseOrFailJob(schema, value, 'message', name)))
          );
        },
      };
    }
  }

  guard(handlers: unknown): Record<string, AnyHandler<Job>> {
    const wrapped = handlersIn<Job>(handlers, 'handlers').map(([name, handler]) => {
      const definition = this.get(name);
      const bound = handler.bind(handlers);
      const isChecked =
        definition.input !== undefined ||
        definition.output !== undefined ||
        definition.messages !== undefined;
      const checked = () => aroundEachJob((job, _, next) => run(definition, this.messages, job, next), bound);
      return [name, isChecked ? checked() : bound];
    });
    return Object.fromEntries(wrapped);
  }
}

function checkDefinition(queue: string, name: string, definition: JobDefinition): void {
  const what = `definition of ${JSON.stringify(name)}`;
  const {
    input,
    output,
    messages = {},
    options = {},
  } = checkObject(what, definition, ['input', 'output', 'messages', 'options']);
  const sides = Object.entries({ input, output }).filter(([, schema]) => schema !== undefined);
  const named = Object.entries(checkObject(`messages in the ${what}`, messages));
  for (const [side, schema] of [
    ...sides,
    ...named.map(([name, each]) => [`messages.${name}`, each] as const),
  ]) {
    if (typeof schema?.['~standard']?.validate !== 'function')
      throw wrongType(`${side} in the ${what}`, 'a Standard Schema', schema);
  }
  callAddon(() => addon.checkQueue(queue, encodeJobOptions({}, options)));
}

async function run(
  { input, output }: JobDefinition,
  messages: MessageSchemas | undefined,
  job: Job,
  handle: () => Promise<unknown>,
): Promise<unknown> {
  if (input !== undefined) job.presentData(await parseOrFailJob(input, job.storedData, 'data', job.name));
  job.beginHandler(messages);
  const result = await handle();
  // A handler that has postponed its job has no result yet.
  if (output === undefined || job.state !== 'active') return result;
  return parseOrFailJob(output, result, 'result', job.name);
}

/**
 * A value that does not match its schema will not match on a retry either, so a mismatch fails the job for good. An
 * error thrown by the schema itself may be temporary, so it stays an ordinary failure.
 */
async function parseOrFailJob(...args: Parameters<typeof parse>): Promise<unknown> {
  try {
    return (await parse(...args)).value;
  } catch (error) {
    throw error instanceof SchemaMismatchError ? new UnrecoverableError(error.message) : error;
  }
}
