import type * as Core from '../index.js';
import { Definitions, NATIVE_DEFINE_QUEUE } from '../model/definitions.js';
import { encodeValue } from '../model/json.js';
import { withPendingCheck } from '../model/pending-check.js';

/**
 * The same as `defineQueue` of the main entry, for a module that edge code and workers share. The definition's `queue`,
 * `worker` and `handlers` work in a process that has loaded `@conveyor/core`.
 */
export function defineQueue<D extends Core.JobDefinitions>(name: string, jobs: D): Core.QueueDefinition<D> {
  const definitions = new Definitions(name, jobs);
  const natively =
    (method: string) =>
    (...given: unknown[]) => {
      const define = Object(globalThis)[NATIVE_DEFINE_QUEUE];
      if (!define) throw new TypeError(`${method}() needs @conveyor/core to be imported`);
      return define(name, jobs)[method](...given);
    };
  return {
    name,
    jobs,
    queue: natively('queue'),
    worker: natively('worker'),
    handlers: natively('handlers'),
    job(jobName: string, given: unknown, options?: Core.AddOptions) {
      // The caller adds the entry later. Its data is copied so that changes made in between cannot bypass the check.
      const [opts, data] = [definitions.options(jobName, options), JSON.parse(encodeValue('data', given))];
      return withPendingCheck(
        { queueName: name, name: jobName, data, ...(opts && { opts }) },
        definitions.check(jobName, data),
      );
    },
  } as Core.QueueDefinition<D>;
}
