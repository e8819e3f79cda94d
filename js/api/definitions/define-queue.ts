import { checkObject, wrongType } from '../../bridge/argument-checks.js';
import { type JobDefinitions, NATIVE_DEFINE_QUEUE } from '../../model/definitions.js';
import type { AddOptions, TransactionOptions } from '../../model/job-options.js';
import { withPendingCheck } from '../../model/pending-check.js';
import { snapshotJob } from '../../runtime/job-snapshot.js';
import { DeferredAdds } from '../deferred-adds.js';
import type { Job } from '../job.js';
import { Queue } from '../queue.js';
import type { BulkJob, QueueOptions } from '../queue-types.js';
import { Worker } from '../worker.js';
import type { Handler, WorkerOptions } from '../worker-types.js';
import { DefinitionRegistry } from './registry.js';
import type { QueueDefinition } from './types.js';

/** Names a queue's jobs, each with optional schemas for its data and result, and its own default options. */
export function defineQueue<D extends JobDefinitions>(name: string, jobs: D): QueueDefinition<D> {
  const registry = new DefinitionRegistry(name, jobs);
  const handlers = (given: unknown): Record<string, Handler> => registry.guard(given);
  return Object.freeze({
    name,
    jobs,
    handlers,
    queue: (options: QueueOptions) => new CheckedQueue(name, options, registry),
    worker: (given: unknown, options: WorkerOptions) => new Worker(name, handlers(given), options),
    job(jobName: string, data: unknown, given?: AddOptions) {
      const opts = registry.options(jobName, given);
      // The caller adds the entry later. It is copied so that changes made in between cannot bypass the check.
      const entry = snapshotJob({ queueName: name, name: jobName, data, ...(opts && { opts }) });
      return withPendingCheck(entry, registry.check(jobName, data));
    },
  }) as unknown as QueueDefinition<D>;
}

// As with the exports, the first evaluation of the package wins.
if (!(NATIVE_DEFINE_QUEUE in globalThis)) Reflect.set(globalThis, NATIVE_DEFINE_QUEUE, defineQueue);

/** A queue that checks jobs against their definitions. All of a queue's ways to add go through `add` or `addBulk`. */
class CheckedQueue extends Queue {
  readonly #registry: DefinitionRegistry;
  /** Adds that are waiting for an asynchronous schema. The base class does not know about them yet. */
  readonly #deferredAdds = new DeferredAdds();

  constructor(name: string, options: QueueOptions, registry: DefinitionRegistry) {
    super(name, options);
    this.#registry = registry;
    this.checkMessagesWith(registry.messages);
  }

  override async add(name: string, data: unknown, opts?: AddOptions): Promise<Job> {
    const merged = this.#registry.options(name, opts);
    return this.#after([{ name, data, opts: merged }], ([job]) => super.add(name, job.data, job.opts));
  }

  override async addBulk(jobs: readonly BulkJob[], options: TransactionOptions = {}): Promise<Job[]> {
    if (!Array.isArray(jobs)) throw wrongType('jobs', 'an array', jobs);
    const merged = Array.from(jobs, (job) => ({
      ...checkObject('job', job),
      opts: this.#registry.options(job.name, job.opts),
    }));
    const { tx } = checkObject('addBulk options', options, ['tx']);
    return this.#after(merged, (checked) => super.addBulk(checked, { tx }));
  }

  override async now(name: string, data: unknown, opts?: AddOptions): Promise<Job> {
    return super.now(name, data, this.#registry.options(name, opts));
  }

  override async close(): Promise<void> {
    const { released } = this.#deferredAdds;
    if (released) await released;
    await super.close();
  }

  #after<V>(jobs: BulkJob[], add: (jobs: BulkJob[]) => Promise<V>): Promise<V> {
    const pending: Promise<unknown>[] = [];
    for (const { name, data } of jobs) {
      const check = this.#registry.check(name, data);
      // If a later job fails its check synchronously, nothing awaits this promise, and its rejection would be
      // unhandled.
      check?.catch(() => {});
      if (check) pending.push(check);
    }
    if (pending.length === 0) return add(jobs);
    const checked = jobs.map(snapshotJob);
    return this.#deferredAdds.after(Promise.all(pending), () => add(checked));
  }
}
