import * as Core from '@conveyor/core';
import { TelemetryAttributes as Attribute, SpanKind } from '../enums.js';
import { hasCode } from '../errors.js';
import { addingUnder, toNativeContent } from '../jobs/adding.js';
import { ADOPTED } from '../jobs/children.js';
import { Job, type JobOwner } from '../jobs/job.js';
import { checkOptions, deduplicationOf, toNativeOptions } from '../jobs/native-options.js';
import { QueueLink } from '../store/queue-link.js';
import { checkQueueName, DEFAULT_PREFIX } from '../store/queue-names.js';
import { inSpan, jobAttributes, measureAdds, type Traced, withTraceContext } from '../tracing.js';
import type { JobsOptions } from '../types/job-options.js';
import type { FlowProducerOptions, QueueOptions } from '../types/options.js';
import { Connected, type IoredisListener } from './connected.js';

export interface FlowJobBase<Options> {
  name: string;
  queueName: string;
  data?: any;
  prefix?: string;
  opts?: Omit<Options, 'repeat'>;
  children?: FlowChildJob[];
}

export type FlowJob = FlowJobBase<JobsOptions>;
export type FlowChildJob = FlowJobBase<Omit<JobsOptions, 'parent'>>;
export type FlowJobNode = FlowChildJob;
export type FlowQueuesOpts = Record<string, Omit<QueueOptions, 'connection' | 'prefix'>>;

export interface FlowOpts {
  queuesOptions: FlowQueuesOpts;
}

export interface JobNode {
  job: Job;
  children?: JobNode[];
}

export interface NodeOpts {
  id: string;
  queueName: string;
  prefix?: string;
  /** Default: 10. */
  depth?: number;
  /** Default: 20. */
  maxChildren?: number;
}

export interface FlowProducerListener extends IoredisListener {
  error: (error: Error) => void;
}

/** A job of a flow, with its options merged and checked. */
interface Planned {
  given: FlowJob;
  link: QueueLink;
  opts: JobsOptions;
  children: Planned[];
  /** The stored job that has this child's id. The parent then depends on that job, and adds none. */
  existing?: Core.Job | null;
}

export class FlowProducer<_Backend = unknown, _Connection = unknown> extends Connected {
  opts: FlowProducerOptions;
  /** The Conveyor flow producer. */
  readonly conveyor: Core.FlowProducer;

  constructor(opts?: FlowProducerOptions, _backend?: unknown) {
    super(opts?.connection);
    this.opts = { connection: {}, ...opts, prefix: opts?.prefix || DEFAULT_PREFIX };
    this.conveyor = new Core.FlowProducer({ store: this.conveyorStore });
  }

  toKey = (queueName: string, suffix: string): string => `${this.opts.prefix}:${queueName}:${suffix}`;

  override emit<Event extends keyof FlowProducerListener>(
    event: Event,
    ...args: Parameters<FlowProducerListener[Event]>
  ): boolean {
    return super.emit(event, ...args);
  }

  override on<Event extends keyof FlowProducerListener>(
    event: Event,
    listener: FlowProducerListener[Event],
  ): this {
    return super.on(event, listener);
  }

  override once<Event extends keyof FlowProducerListener>(
    event: Event,
    listener: FlowProducerListener[Event],
  ): this {
    return super.once(event, listener);
  }

  override off<Event extends keyof FlowProducerListener>(
    event: Event,
    listener: FlowProducerListener[Event],
  ): this {
    return super.off(event, listener);
  }

  add(flow: FlowJob, opts?: FlowOpts): Promise<JobNode> {
    return this.#trace('addFlow', flow.queueName, async (span) => {
      span?.setAttribute(Attribute.FlowName, flow.name);
      return (await this.#addAll([flow], opts?.queuesOptions))[0];
    });
  }

  /** Adds all of the flows or none. A lone job with a deduplication id is added by itself, after the others. */
  addBulk(flows: FlowJob[]): Promise<JobNode[]> {
    return this.#trace('addBulkFlows', '', (span) => {
      span?.setAttributes({
        [Attribute.BulkCount]: flows.length,
        [Attribute.BulkNames]: flows.map(({ name }) => name).join(','),
      });
      return this.#addAll(flows);
    });
  }

  async getFlow({ id, depth = 10, maxChildren = 20, ...queue }: NodeOpts): Promise<JobNode> {
    const link = this.#linkTo(queue);
    const read = async (native: Core.Job, levels: number): Promise<JobNode> => {
      const job = Job.of(this.#ownerFor(link.sibling(native.queueName)), native);
      const children = levels > 1 ? (await native.getDependencies()).slice(0, maxChildren) : [];
      return children.length === 0
        ? { job }
        : { job, children: await Promise.all(children.map((child) => read(child, levels - 1))) };
    };
    const root = await link.native.getJob(id);
    // BullMQ too resolves with nothing for an unknown job, whatever its types say.
    return (root ? read(root, depth) : undefined) as Promise<JobNode>;
  }

  async #addAll(flows: FlowJob[], queues?: FlowQueuesOpts): Promise<JobNode[]> {
    const plans = await Promise.all(flows.map((flow) => this.#plan(flow, false, queues)));
    await Promise.all(plans.flatMap(flattenTree).map(({ link }) => link.listenerStarting));
    // Conveyor takes no timed key in a flow, and BullMQ takes a key only on a job that has no children.
    const trees = plans.filter(({ opts }) => deduplicationOf(opts) === undefined);
    const stored = trees.length > 0 ? await this.#store(trees) : [];
    const nodes: JobNode[] = [];
    for (const plan of plans) {
      const { given, link, opts } = plan;
      if (deduplicationOf(opts))
        nodes.push({ job: await Job.create(this.#ownerFor(link), given.name, given.data, opts) });
      else nodes.push(this.#toNode(plan, stored.shift() as Core.FlowResult));
    }
    measureAdds(
      this.opts,
      nodes.flatMap(flattenTree).map(({ job }) => job),
    );
    return nodes;
  }

  #plan(given: FlowJob, isChild: boolean, queues?: FlowQueuesOpts): Promise<Planned> {
    return this.#trace('addNode', given.queueName, async (span, traceContext) => {
      const opts: JobsOptions = withTraceContext(
        { ...queues?.[given.queueName]?.defaultJobOptions, ...given.opts },
        traceContext,
      );
      span?.setAttributes(jobAttributes({ name: given.name, id: opts.jobId }));
      if (deduplicationOf(opts) && given.children?.length)
        throw new Error('Deduplication options cannot be used on flow nodes with children');
      if (isChild) delete opts.parent;
      checkOptions(given.name, given.data ?? {}, opts, isChild || Boolean(opts.parent));
      const children = await Promise.all(
        (given.children ?? []).map((child) => this.#plan(child, true, queues)),
      );
      return { given, link: this.#linkTo(given), opts, children };
    });
  }

  async #store(trees: Planned[]): Promise<Core.FlowResult[]> {
    const add = () => this.conveyor.addBulk(trees.map((tree) => toNativeFlow(tree, false)));
    const parents = trees.flatMap(({ opts }) => toNativeOptions({ parent: opts.parent }).parent ?? []);
    return addingUnder(trees[0].link, parents, () =>
      add().catch(async (error) => {
        if (!hasCode(error, 'conflict')) throw error;
        const named = trees
          .flatMap(({ children }) => children.flatMap(flattenTree))
          .filter(({ opts }) => opts.jobId);
        for (const child of named) child.existing = await child.link.native.getJob(String(child.opts.jobId));
        if (!named.some(({ existing }) => existing)) throw error;
        return add();
      }),
    );
  }

  #toNode({ given, link, opts, children }: Planned, stored: Core.FlowResult, parent?: Job): JobNode {
    const linked = parent
      ? { ...opts, parent: { id: parent.id as string, queue: parent.queueQualifiedName } }
      : opts;
    const job = Job.added(this.#ownerFor(link), given.name, given.data, linked, stored.job);
    let next = 0;
    // If the root existed already, its stored tree may lack a child that was given.
    const nodes = children.flatMap((child) => {
      const result = child.existing ? { job: child.existing } : stored.children?.[next++];
      return result === undefined ? [] : this.#toNode(child, result, job);
    });
    return nodes.length === 0 ? { job } : { job, children: nodes };
  }

  #linkTo({ queueName: name, prefix }: { queueName: string; prefix?: string }): QueueLink {
    checkQueueName(name);
    return QueueLink.to(this.conveyorStore, { prefix: prefix || (this.opts.prefix as string), name });
  }

  #ownerFor(link: QueueLink): JobOwner {
    return { queueLink: link, opts: this.opts, emit: () => false };
  }

  #trace<Result>(operation: string, queueName: string, work: Traced<Result>): Promise<Result> {
    return inSpan(
      this.opts.telemetry,
      { kind: SpanKind.PRODUCER, queueName, operation, destination: queueName },
      work,
    );
  }
}

function flattenTree<Node extends { children?: Node[] }>(node: Node): Node[] {
  const all = [node];
  for (const each of all) for (const child of each.children ?? []) all.push(child);
  return all;
}

function toNativeFlow({ given, link, opts, children }: Planned, isChild: boolean): Core.FlowJob {
  const native = toNativeOptions(opts, isChild || Boolean(opts.parent));
  const adopted = children.filter(({ existing }) => existing);
  return {
    ...toNativeContent(given),
    queueName: link.nativeName,
    opts: adopted.length > 0 ? adopting(native, adopted) : native,
    children: children.filter(({ existing }) => !existing).map((child) => toNativeFlow(child, true)),
  };
}

/** A dependency has no `onFailure` of the parent's choosing, so the parent's own option stands in for the children's. */
function adopting(native: Core.JobOptions, children: Planned[]): Core.JobOptions {
  const dependsOn = children.flatMap(({ existing }) => existing ?? []);
  const goesOn = children.every(({ opts }) => toNativeOptions(opts, true).onFailure === 'ignore');
  const addresses = JSON.stringify(dependsOn.map(({ queueName, id }) => ({ queueName, id })));
  return {
    ...native,
    dependsOn,
    failParentOnChildFailure: goesOn ? 'ignore' : 'fail',
    meta: { ...native.meta, [ADOPTED]: addresses },
  };
}
