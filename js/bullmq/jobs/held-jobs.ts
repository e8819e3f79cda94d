// The active jobs that this process holds, by id. BullMQ lets any object for a job end that job, given its token.
import type { Job as NativeJob } from '@conveyor/core';

/** A job in a processor, or from `getNextJob`. */
export interface Hold {
  readonly token: string;
  /** The job object whose changes are made under the lease. */
  readonly native: NativeJob;
  /** The job has left the active state through this hold, or is on its way out. */
  readonly isOver: boolean;
  /** A child may not have ended, so completing the job needs a look at its children. */
  mayHaveChildren: boolean;
  /** Each resolves once the change is stored. */
  complete(result: unknown): Promise<void>;
  fail(error: Error): Promise<void>;
  /** Ends the run by a call on the native job, such as `release`. */
  leave(how: (native: NativeJob) => Promise<unknown>): Promise<void>;
  renew(duration: number): Promise<void>;
}

/** Nothing says when a job with steps has gone on in another process, or when a lease by hand has run out. */
const MOST_DOUBTFUL = 2_000;

interface Entry {
  hold: Hold;
  /** How many doubts there had been before the first about this hold. */
  doubtedAt: number | undefined;
}

export class HeldJobs {
  /** A `Map` whose keys keep changing would keep deleted jobs alive until a full garbage collection. */
  readonly #entries: Record<string, Entry> = Object.create(null);
  #doubts = 0;
  #doubtful = 0;

  get(id: string): Hold | undefined {
    return this.#entries[id]?.hold;
  }

  values(): Hold[] {
    return Object.values(this.#entries).map(({ hold }) => hold);
  }

  add(hold: Hold): void {
    const earlier = this.get(hold.native.id);
    if (earlier) this.delete(earlier);
    this.#entries[hold.native.id] = { hold, doubtedAt: undefined };
  }

  delete(hold: Hold): void {
    const entry = this.#entries[hold.native.id];
    if (entry?.hold !== hold) return;
    if (entry.doubtedAt !== undefined) this.#doubtful--;
    delete this.#entries[hold.native.id];
  }

  /** Marks a hold that may never be deleted. The oldest such holds are forgotten, so that they cannot pile up. */
  doubt(hold: Hold): void {
    const entry = this.#entries[hold.native.id];
    if (entry?.hold !== hold || entry.doubtedAt !== undefined) return;
    entry.doubtedAt = this.#doubts++;
    if (++this.#doubtful < 2 * MOST_DOUBTFUL) return;
    const doubtful = Object.values(this.#entries).filter(({ doubtedAt }) => doubtedAt !== undefined);
    doubtful.sort((a, b) => Number(a.doubtedAt) - Number(b.doubtedAt));
    for (const oldest of doubtful.slice(0, -MOST_DOUBTFUL)) this.delete(oldest.hold);
  }
}
