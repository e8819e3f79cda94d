import { checkObject, wrongType } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import { encodeJobOptions } from '../bridge/encode.js';
import { chooseLogger } from '../bridge/logging.js';
import { closedError } from '../model/errors.js';
import type { JobInput } from '../model/job-input.js';
import type { AddOptions, TransactionOptions } from '../model/job-options.js';
import type { Logger } from '../model/logger.js';
import { pendingCheck } from '../model/pending-check.js';
import type { JobContext } from '../runtime/job-context.js';
import { snapshotJob } from '../runtime/job-snapshot.js';
import type { MiddlewareChain } from '../runtime/middleware-chain.js';
import { Batch, checkRoomFor, sameTransaction } from './add-batch.js';
import type { Job } from './job.js';
import type { Middleware } from './middleware.js';
import { connectionOf, middlewareOf } from './store-registry.js';
import type { Store } from './stores.js';

/** A job to add, with the jobs that must end before it starts. */
export interface FlowJob<T = unknown, R = unknown> {
  name: string;
  queueName: string;
  data: T;
  opts?: AddOptions;
  children?: readonly FlowJob[];
  /** This is never set at run time. It carries the result type of an entry that a queue's definition made. */
  '~result'?: R;
}

/** A flow as it was added. */
export interface FlowResult<T = unknown, R = unknown> {
  job: Job<T, R>;
  children?: FlowResult[];
}

export interface FlowProducerOptions {
  store: Store;
  /** Default: the store's logger. */
  logger?: Logger;
  /** Runs inside the store's middleware. */
  middleware?: readonly Middleware[];
}

const FLOW_KEYS = ['name', 'queueName', 'data', 'opts', 'children'];

/** Adds trees of jobs, across queues. A parent runs once its children have ended. */
export class FlowProducer implements AsyncDisposable {
  readonly #context: JobContext<Job, Connection>;
  readonly #middleware: MiddlewareChain<Job>;
  #isClosed = false;

  constructor(options: FlowProducerOptions) {
    const connection = connectionOf(
      checkObject('flow producer options', options, ['store', 'logger', 'middleware']).store,
    );
    this.#context = { connection, logger: chooseLogger(options.logger, connection.logger) };
    this.#middleware = middlewareOf(options.store).around(options.middleware);
  }

  /** Commits the whole tree or none of it. If the root's id or key is taken, it resolves with that job's tree. */
  async add<T = unknown, R = unknown>(
    flow: FlowJob<T, R>,
    options: TransactionOptions = {},
  ): Promise<FlowResult<T, R>> {
    return (await this.#addAll([flow], options))[0] as FlowResult<T, R>;
  }

  /** Commits all of the trees or none, and resolves with what `add` would give for each. */
  async addBulk(flows: readonly FlowJob[], options: TransactionOptions = {}): Promise<FlowResult[]> {
    if (!Array.isArray(flows)) throw wrongType('flows', 'an array', flows);
    return this.#addAll(flows, options);
  }

  /** Makes later adds reject. The store stays open. */
  async close(): Promise<void> {
    this.#isClosed = true;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #addAll(flows: readonly FlowJob[], options: TransactionOptions): Promise<FlowResult[]> {
    if (this.#isClosed) throw closedError('flow producer');
    const { nodes, parents } = flatten(flows);
    let { tx } = checkObject('flow options', options, ['tx']);
    for (const { opts } of nodes) tx = sameTransaction(tx, opts?.tx);
    if (nodes.length === 0) return [];
    const commit = (all: JobInput[]) => {
      const batch = new Batch(this.#context, parents);
      for (const { queueName, name, data, opts } of all)
        batch.push(queueName, name, data, opts === undefined ? '{}' : encodeJobOptions({}, opts));
      return batch.add(tx);
    };
    const checks = nodes.flatMap((node) => pendingCheck(node) ?? []);
    const entries = checks.length > 0 ? nodes.map(snapshotJob) : nodes;
    if (checks.length > 0) await Promise.all(checks);
    const jobs = await (this.#middleware.wrapsAdds ? this.#middleware.add(entries, commit) : commit(entries));
    const results = jobs.map((job): FlowResult => ({ job }));
    for (const [nth, parent] of parents.entries()) {
      if (parent === null) continue;
      results[parent].children ??= [];
      results[parent].children.push(results[nth]);
    }
    const roots = results.filter((_, nth) => parents[nth] === null);
    // An existing tree is not read in a caller's transaction, since it may be uncommitted and invisible to our
    // connections.
    const existing = (job: Job) => (tx ? { job } : readTree(job));
    return Promise.all(roots.map((root) => (root.job.deduplicated ? existing(root.job) : root)));
  }
}

/** Lists each flow's jobs level by level, with the index of each job's parent. */
function flatten(flows: readonly FlowJob[]): { nodes: FlowJob[]; parents: (number | null)[] } {
  const nodes: FlowJob[] = [];
  const parents: (number | null)[] = [];
  for (const root of flows) {
    parents.push(null);
    // The list grows while it is walked, so a deep flow cannot overflow the stack. A cyclic flow ends at the limit on
    // the number of jobs.
    for (let nth = nodes.push(root) - 1; nth < nodes.length; nth++) {
      const { children = [] } = checkObject('flow job', nodes[nth], FLOW_KEYS);
      if (!Array.isArray(children)) throw wrongType('children', 'an array', children);
      checkRoomFor(nodes.length + children.length);
      for (const child of children) {
        nodes.push(child);
        parents.push(nth);
      }
    }
  }
  return { nodes, parents };
}

async function readTree(job: Job): Promise<FlowResult> {
  if (job.childrenIds.length === 0) return { job };
  const isChild = (other: Job) => other.parentId === job.id && other.parentQueueName === job.queueName;
  return { job, children: await Promise.all((await job.getDependencies()).filter(isChild).map(readTree)) };
}
