// Assigns each run to a child process, and makes sure that a job does not spend an attempt on a failure that it did not
// cause.

import { describe } from '../../bridge/describe-error.js';
import type { BatchResult } from '../../model/handler-outcomes.js';
import { SEQ } from '../../model/job-row.js';
import { type AnyHandler, type JobOrBatch, jobsIn } from '../handler-map.js';
import type { Run } from '../handler-run.js';
import type { RuntimeJob } from '../job-context.js';
import type { LinkedRun, RunLinks } from '../steps/run-links.js';
import type { Child } from './child.js';
import type { Pool } from './pool.js';

/** If this many children in a row exit before beginning a job, the attempt fails, rather than being tried for ever. */
const MAX_CHILDREN_TRIED = 3;
/**
 * A job is released without spending an attempt at most this many times in a row, since a handler may be interrupting
 * itself, for example by signalling its own process.
 */
const MAX_RELEASES = 3;
/**
 * Bounds the map of release counts. A released job may go to another worker, and its count here is then never cleared.
 */
const MAX_JOBS_COUNTED = 10_000;

/** One run's use of the pool. */
interface Assignment<J extends RuntimeJob> {
  run: Run;
  signal: AbortSignal;
  /** The suspended run to continue. It exists only in the child in which it was suspended. */
  suspended: LinkedRun<J, Child<J>> | undefined;
  child: Child<J> | undefined;
  /** Whether a failure of this run would be caused by something other than the job. */
  isExcused: boolean;
}

export class Dispatcher<J extends RuntimeJob> {
  readonly #pool: Pool<J>;
  readonly #links: RunLinks<J, Child<J>>;
  readonly #mayResume: boolean;
  /** How many times in a row each job has been released, by the job's seq. */
  readonly #releases = new Map<number, number>();

  constructor(pool: Pool<J>, links: RunLinks<J, Child<J>>, mayResume: boolean) {
    this.#pool = pool;
    this.#links = links;
    this.#mayResume = mayResume;
  }

  /**
   * `invoke` starts the job's timeout and calls the handler. A child is obtained before that, so that its start-up does
   * not count against the timeout.
   */
  async run(
    run: Run,
    work: JobOrBatch<J>,
    isTimed: boolean,
    invoke: (handler: AnyHandler<J>) => Promise<unknown>,
  ): Promise<unknown> {
    const [{ signal }, jobs] = [run, jobsIn(work)];
    const mayResume = ({ child }: LinkedRun<J, Child<J>>) => this.#mayResume && this.#pool.isIdle(child);
    const suspended = Array.isArray(work) ? undefined : this.#links.resume(work.row, mayResume);
    const releases = this.#takeReleases(jobs);
    const child = await this.#pool.take(signal, suspended?.child ?? (releases > 0 ? 'fresh' : 'any'));
    const assignment: Assignment<J> = { run, signal, suspended, child, isExcused: false };
    const release = (job: J, error: unknown) =>
      assignment.isExcused && releases < MAX_RELEASES && !signal.aborted && !describe(error).unrecoverable
        ? this.#release(job, releases + 1)
        : false;
    try {
      if (isTimed && !suspended && child?.isUsed && !(await child.isResponsive()))
        await this.#replace(assignment);
      if (signal.aborted) return;
      // The module no longer loads, which is not the job's fault.
      if (!assignment.child) return void (await Promise.all(jobs.map((job) => job.postpone(0))));
      const result = await invoke((admitted) => this.#runInChild(assignment, admitted));
      if (Array.isArray(work) && assignment.isExcused && (result as BatchResult[])?.length === jobs.length) {
        const results = result as BatchResult[];
        await Promise.all(
          results.map((each, nth) => each.status === 'failed' && release(jobs[nth], each.error)),
        );
      }
      return result;
    } catch (error) {
      const released = await Promise.all(jobs.map((job) => release(job, error)));
      if (released.includes(false)) throw error;
      return undefined;
    } finally {
      if (assignment.child) this.#pool.giveBack(assignment.child);
    }
  }

  async #runInChild(assignment: Assignment<J>, work: JobOrBatch<J>): Promise<unknown> {
    const { run, signal, suspended } = assignment;
    for (let tried = 1; ; tried++) {
      if (!suspended && !assignment.child?.isReusable) await this.#replace(assignment);
      signal.throwIfAborted();
      const { child } = assignment;
      if (child === undefined) {
        assignment.isExcused = true;
        throw new Error("The handler's module does not load");
      }
      try {
        return await child.run(run, work, signal, this.#links, suspended?.run);
      } catch (error) {
        if (child.hasBegun || suspended || tried === MAX_CHILDREN_TRIED) throw error;
      } finally {
        // No other child can take over a suspended run. Its job is replayed under a new lease.
        assignment.isExcused = child.isInterrupted || (suspended !== undefined && !child.hasBegun);
      }
    }
  }

  /** Swaps the assignment's child for a fresh one, in which no earlier job can have left anything running. */
  async #replace(assignment: Assignment<J>): Promise<void> {
    if (assignment.child) this.#pool.giveBack(assignment.child);
    assignment.child = undefined;
    assignment.child = await this.#pool.take(assignment.signal, 'fresh');
  }

  /**
   * Returns a job to the queue without spending an attempt. It resolves with `false` if that fails, as when this run no
   * longer holds the job.
   */
  async #release(job: J, count: number): Promise<boolean> {
    if (this.#releases.size >= MAX_JOBS_COUNTED) this.#releases.clear();
    this.#releases.set(job.row[SEQ], count);
    return job.postpone(0).then(
      () => true,
      () => false,
    );
  }

  #takeReleases(jobs: J[]): number {
    let most = 0;
    for (const { row } of jobs) {
      most = Math.max(most, this.#releases.get(row[SEQ]) ?? 0);
      this.#releases.delete(row[SEQ]);
    }
    return most;
  }
}
