// A job's children, sorted as BullMQ sorts them and keyed as it keys them.
import type * as Core from '@conveyor/core';
import { hasCode, refusals } from '../errors.js';
import { keyOf } from '../store/queue-names.js';
import type { Dependencies, DependencyCounts } from '../types/job-data.js';
import type { DependenciesOpts, DependencyType, ParentOptions } from '../types/job-options.js';
import { failedReasonOf, givenOptions } from './job-fields.js';

const TYPES: DependencyType[] = ['processed', 'unprocessed', 'ignored', 'failed'];
const CURSOR_NAMES = {
  processed: 'nextProcessedCursor',
  unprocessed: 'nextUnprocessedCursor',
  ignored: 'nextIgnoredCursor',
  failed: 'nextFailedCursor',
} as const;
const PAGE_SIZE = 20;

/** The key in a parent's `meta` of the children that existed before it, and that are therefore its dependencies. */
export const ADOPTED = 'bullmq.adopted';

/** `undefined` is for a failed child that its parent has forgotten. */
function typeOf(child: Core.JobData, parent: Core.JobData): DependencyType | undefined {
  if (child.state !== 'failed') return child.state === 'completed' ? 'processed' : 'unprocessed';
  const { onFailure = parent.opts.failParentOnChildFailure ?? 'fail' } = child.opts;
  if (onFailure === 'wait') return 'unprocessed';
  if (onFailure === 'fail' || onFailure === 'defer') return 'failed';
  const given = givenOptions(child);
  return onFailure === 'continue' ||
    given === undefined ||
    !child.opts.onFailure ||
    given.ignoreDependencyOnFailure
    ? 'ignored'
    : undefined;
}

/** A dependency that has been removed is not listed any more, but the parent has a copy of its result. */
async function removedResults(parent: Core.Job, listed: Core.Job[]): Promise<Record<string, unknown>> {
  const [values, present] = [await parent.getChildrenValues(), new Set(listed.map(keyOf))];
  const removed = (JSON.parse(parent.meta[ADOPTED]) as Core.JobAddress[]).filter(
    (job) => !present.has(keyOf(job)),
  );
  return Object.fromEntries(
    removed.flatMap((job) => {
      const isShared = listed.some(({ id }) => id === job.id);
      const names = [`${job.queueName}:${job.id}`, ...(isShared ? [] : [job.id])];
      const name = names.find((each) => Object.hasOwn(values, each));
      return name === undefined ? [] : [[keyOf(job), values[name]]];
    }),
  );
}

/** Resolves with `undefined` if the parent has been removed since it was read. */
export function dependenciesIfPresent(
  parent: Core.Job,
  options?: { removed: boolean },
): Promise<Core.Job[] | undefined> {
  return parent.getDependencies(options).catch((error) => {
    if (!hasCode(error, 'job_not_found')) throw error;
    return undefined;
  });
}

export class Children {
  readonly of: Record<DependencyType, Core.Job[]> = {
    processed: [],
    unprocessed: [],
    ignored: [],
    failed: [],
  };

  #removedResults: Record<string, unknown> = {};

  /** A parent that is gone has no children. */
  static async read(parent: Core.Job | null): Promise<Children> {
    const children = new Children();
    const all = parent && (await dependenciesIfPresent(parent, { removed: true }));
    for (const child of all ?? []) {
      const type = typeOf(child, parent as Core.Job);
      if (type !== undefined) children.of[type].push(child);
    }
    if (parent && all && parent.meta[ADOPTED]) children.#removedResults = await removedResults(parent, all);
    return children;
  }

  values<Value>(jobs = this.of.processed): Record<string, Value> {
    const results = Object.fromEntries(jobs.map((child) => [keyOf(child), child.returnvalue]));
    return { ...(jobs === this.of.processed && this.#removedResults), ...results } as Record<string, Value>;
  }

  ignoredFailures(jobs = this.of.ignored): Record<string, string> {
    return Object.fromEntries(jobs.map((child) => [keyOf(child), failedReasonOf(child) ?? '']));
  }

  counts(wanted: Partial<Record<DependencyType, boolean>> = {}): DependencyCounts {
    const types = TYPES.filter((type) => wanted[type]);
    return Object.fromEntries((types.length > 0 ? types : TYPES).map((type) => [type, this.of[type].length]));
  }

  /** All the children, or a page of each type that `pages` names. A next cursor of 0 means that there are no more. */
  list(pages: DependenciesOpts = {}): Dependencies {
    const paged = TYPES.filter((type) => pages[type]);
    const result: Dependencies = {};
    for (const type of paged.length > 0 ? paged : TYPES) {
      let jobs = this.of[type];
      if (paged.length > 0) {
        const start = pages[type]?.cursor ?? 0;
        const end = start + (pages[type]?.count ?? PAGE_SIZE);
        result[CURSOR_NAMES[type]] = end < jobs.length ? end : 0;
        jobs = jobs.slice(start, end);
      }
      if (type === 'processed') result[type] = this.values(jobs);
      else if (type === 'ignored') result[type] = this.ignoredFailures(jobs);
      else result[type] = jobs.map(keyOf);
    }
    return result;
  }

  /** Whether the parent has a child to wait for, or that one child if `only` is given. */
  keepWaiting(parentId: string, only?: ParentOptions): boolean {
    if (this.of.failed.length > 0) throw refusals.failedChild(parentId, 'moveToWaitingChildren');
    return this.of.unprocessed.some(
      (child) => only === undefined || keyOf(child) === `${only.queue}:${only.id}`,
    );
  }

  checkParentMayComplete(parentId: string): void {
    if (this.of.unprocessed.length > 0) throw refusals.pendingChildren(parentId, 'moveToFinished');
    if (this.of.failed.length > 0) throw refusals.failedChild(parentId, 'moveToFinished');
  }
}
