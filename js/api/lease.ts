import { checkObject, checkSignal } from '../bridge/argument-checks.js';
import type { Connection } from '../bridge/connection.js';
import { describe } from '../bridge/describe-error.js';
import { encodePayload, toDuration } from '../bridge/encode.js';
import { request } from '../bridge/operations.js';
import { pump } from '../bridge/pump.js';
import type * as Api from '../model/operations.js';
import { toRow } from '../model/replies.js';
import type { LimiterOptions } from '../model/settings.js';
import type { Duration } from '../model/time.js';
import type { JobContext } from '../runtime/job-context.js';
import { Job } from './job.js';

export interface ClaimOptions {
  /** The most jobs to lease, up to 1,000. Default: 1. */
  max?: number;
  /** How long a lease lasts from the claim, and from each renewal. Default: 30 s. */
  lockDuration?: Duration;
  /** How long to wait for a job, up to an hour. Default: 0. */
  wait?: Duration;
  /** Only the jobs with these names. */
  names?: readonly string[];
  /** When this claim finds expired leases, it fails the jobs that have stalled more often than this. Default: 1. */
  maxStalledCount?: number;
  /** Limits the rate at which jobs start, as a worker's `limiter` does. */
  limiter?: LimiterOptions;
  /** Lists the consumer among the workers, under this name. */
  worker?: string;
  /** Ends the wait. The claim then rejects with the signal's reason, and keeps no job. */
  signal?: AbortSignal;
}

const CLAIM_KEYS = ['max', 'lockDuration', 'wait', 'names', 'maxStalledCount', 'limiter', 'worker', 'signal'];

/** @internal */
export async function claim<T, R>(
  context: JobContext<Job, Connection>,
  queue: string,
  options: ClaimOptions,
): Promise<Lease<T, R>[]> {
  const { signal = new AbortController().signal, ...fields } = checkObject(
    'claim options',
    options,
    CLAIM_KEYS,
  );
  checkSignal(signal);
  signal.throwIfAborted();
  const handle = pump.newHandle();
  const args = { ...fields, queue, abandonWith: handle };
  const { leases } = await context.connection
    .callUntil<Api.Leases>(signal, handle, 'ClaimJobs', args)
    .catch((error: unknown) => {
      throw signal.aborted ? signal.reason : error;
    });
  return leases.map((lease) => new Lease(context, lease));
}

/** The right to run one job, from `queue.claim`. Once the lease is gone, its methods reject with the code `lock_lost`. */
export class Lease<T = unknown, R = unknown> {
  readonly job: Job<T, R>;
  /** A secret, with which `queue.lease` gives this lease again in any process. */
  readonly token: string;
  readonly #store: JobContext<Job>['connection'];
  #until: Date;

  /** @internal */
  constructor(context: JobContext<Job>, lease: Api.Lease) {
    this.job = new Job(context, toRow(lease.job));
    this.token = lease.token;
    this.#store = context.connection;
    this.#until = new Date(lease.until);
  }

  /** When the lease runs out, unless it is renewed. */
  get until(): Date {
    return this.#until;
  }

  /** Makes the lease last for `duration`, by default its `lockDuration`, from now. If the job has been cancelled, stop the work and end the lease. */
  async renew(duration?: Duration): Promise<{ cancelled: boolean }> {
    const { until, cancelled } = await request(this.#store, 'RenewLease', { token: this.token, duration });
    this.#until = new Date(until);
    return { cancelled };
  }

  /** Completes the job. It is safe to call again after an error that left the outcome unknown. */
  async complete(result?: R): Promise<void> {
    const json = encodePayload('result', result, this.#store.warnings);
    await request(this.#store, 'CompleteLease', { token: this.token }, json);
  }

  /** Fails the attempt, as if a handler had thrown `error`. */
  async fail(error: unknown): Promise<void> {
    const { retryAfter, ...thrown } = describe(error);
    const wait = retryAfter === undefined ? undefined : toDuration(retryAfter);
    await request(this.#store, 'FailLease', { token: this.token, ...thrown, retryAfter: wait });
  }

  /** Returns the job to the queue, without spending an attempt. */
  async release(): Promise<void> {
    await request(this.#store, 'ReleaseLease', { token: this.token });
  }
}
