import { SpanKind } from '../enums.js';
import { QueueLink } from '../store/queue-link.js';
import { checkQueueName, DEFAULT_PREFIX } from '../store/queue-names.js';
import { inSpan, type Traced } from '../tracing.js';
import type { QueueBaseOptions } from '../types/options.js';
import type { Attributes } from '../types/telemetry.js';
import { Connected } from './connected.js';

/** An object that is about one queue. */
export class QueueBase<_Backend = unknown, _Connection = unknown> extends Connected {
  readonly name: string;
  readonly qualifiedName: string;
  opts: QueueBaseOptions;
  /** @internal */
  readonly queueLink: QueueLink;

  constructor(name: string, opts?: QueueBaseOptions, _backend?: unknown) {
    checkQueueName(name);
    super(opts?.connection);
    const prefix = opts?.prefix || DEFAULT_PREFIX;
    this.name = name;
    this.opts = { connection: {}, ...opts, prefix };
    try {
      this.queueLink = QueueLink.to(this.conveyorStore, { prefix, name }).open(this.storeUse.overruled);
    } catch (error) {
      void this.storeUse.end();
      throw error;
    }
    this.qualifiedName = this.queueLink.qualifiedName;
  }

  /** With a job's id, this gives the key by which `getChildrenValues` names that job. It is no key in Redis. */
  toKey = (suffix: string): string => `${this.qualifiedName}:${suffix}`;

  trace<Result>(
    kind: SpanKind,
    operation: string,
    destination: string,
    work: Traced<Result>,
    traceContext?: string,
  ): Promise<Result> {
    return inSpan(
      this.opts.telemetry,
      { kind, queueName: this.name, operation, destination, traceContext },
      work,
    );
  }

  /** @internal */
  inInternalSpan<Result>(operation: string, attributes: Attributes, work: Traced<Result>): Promise<Result> {
    return this.trace(SpanKind.INTERNAL, operation, this.name, (span) => {
      span?.setAttributes(attributes);
      return work(span);
    });
  }

  /** @internal */
  protected override releaseConveyor(): Promise<void> {
    this.queueLink.close();
    return super.releaseConveyor();
  }
}

export type MinimalQueue = QueueBase;
