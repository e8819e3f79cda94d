// The active jobs that this process holds, by id. BullMQ lets any object for a job end that job, given its token.
import type { Job as NativeJob } from '@conveyor/core';

/** This process's lease on an active job, which is either in a processor or has come from `getNextJob`. */
export interface Hold {
  readonly token: string;
  /** The job object whose changes are made under the lease. */
  readonly native: NativeJob;
  /** The job has left the active state through this hold, or is on its way out. */
  readonly isOver: boolean;
  /** A child may not have ended, so completing the job must first check its children. */
  mayHaveChildren: boolean;
  /** Each resolves once the change is stored. */
  complete(result: unknown): Promise<void>;
  fail(error: Error): Promise<void>;
  /** Ends the run by a call on the native job, such as `release`. */
  leave(how: (native: NativeJob) => Promise<unknown>): Promise<void>;
  renew(duration: number): Promise<void>;
}

/**
 * This process is not told when a job with steps continues in another process, or when a lease from `getNextJob`
 * expires. Such holds are marked as evictable, and an eviction keeps this many of the newest.
 */
const EVICTABLE_KEPT = 2_000;

interface Entry {
  hold: Hold;
  /** The order in which the evictable holds were marked. It is `undefined` for a hold that is not evictable. */
  evictionOrder: number | undefined;
}

export class HeldJobs {
  /** A `Map` whose keys keep changing would keep deleted jobs alive until a full garbage collection. */
  readonly #entries: Record<string, Entry> = Object.create(null);
  #nextEvictionOrder = 0;
  #evictableCount = 0;

  get(id: string): Hold | undefined {
    return this.#entries[id]?.hold;
  }

  values(): Hold[] {
    return Object.values(this.#entries).map(({ hold }) => hold);
  }

  add(hold: Hold): void {
    const earlier = this.get(hold.native.id);
    if (earlier) this.delete(earlier);
    this.#entries[hold.native.id] = { hold, evictionOrder: undefined };
  }

  delete(hold: Hold): void {
    const entry = this.#entries[hold.native.id];
    if (entry?.hold !== hold) return;
    if (entry.evictionOrder !== undefined) this.#evictableCount--;
    delete this.#entries[hold.native.id];
  }

  /** Marks a hold that its owner may never delete. The oldest marked holds are evicted, so that they cannot pile up. */
  markEvictable(hold: Hold): void {
    const entry = this.#entries[hold.native.id];
    if (entry?.hold !== hold || entry.evictionOrder !== undefined) return;
    entry.evictionOrder = this.#nextEvictionOrder++;
    if (++this.#evictableCount < 2 * EVICTABLE_KEPT) return;
    const evictable = Object.values(this.#entries).filter(({ evictionOrder }) => evictionOrder !== undefined);
    evictable.sort((a, b) => Number(a.evictionOrder) - Number(b.evictionOrder));
    for (const oldest of evictable.slice(0, -EVICTABLE_KEPT)) this.delete(oldest.hold);
  }
}
