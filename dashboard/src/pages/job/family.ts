// A flow may be 1,000 deep and a million wide, so only the part around one job is loaded.

import { type Api, ApiError } from '../../api/client';
import type { ChildJobs, Job, JobRef } from '../../api/types';
import { links } from '../../lib/routes';

const MAX_ANCESTORS = 5;
export const PAGE_SIZE = 20;
export const FAILED_PAGE_SIZE = 10;

export interface Ancestry {
  /** Ordered from the topmost ancestor down. */
  ancestors: Job[];
  /** The parent of the topmost loaded ancestor. */
  above: Job | 'removed' | null;
}

/**
 * Each parent is looked up through its child rather than by id, because an unrelated job may have reused the id of a
 * removed parent.
 */
export async function loadAncestry(api: Api, job: Job, signal: AbortSignal): Promise<Ancestry> {
  const ancestors: Job[] = [];
  for (let top = job; top.parentId !== null; ) {
    const parent = await api.parent(top, signal);
    if (!parent || ancestors.length === MAX_ANCESTORS) return { ancestors, above: parent ?? 'removed' };
    ancestors.unshift(parent);
    top = parent;
  }
  return { ancestors, above: null };
}

/** Resolves with `null` if the job has no parent, or its parent has been removed. */
export async function loadParent(
  api: Api,
  job: Job,
  signal?: AbortSignal,
): Promise<{ parent: Job; wasCalled: boolean } | null> {
  const found = job.parentId === null ? null : await api.parent(job, signal);
  if (!found) return null;
  const parent = await api.job(found, signal);
  // A child was either added with its flow, which lists it, or with the option `parent`, or else by a call.
  return { parent, wasCalled: !job.opts.parent && !parent.childrenIds.includes(job.id) };
}

export interface Slice extends ChildJobs {
  offset: number;
}

export interface ChildrenPage {
  all: Slice;
  /** The failed children. They are loaded separately only if the children fill more than one page. */
  failed?: Slice;
}

export const pageOf = (position: number, size: number): number =>
  Math.floor(Math.max(0, position) / size) * size;

/** A page of a job's children, and a page of those that failed, wherever they are among the others. */
export async function loadChildrenPage(
  api: Api,
  job: Job,
  offsets: { all: number; failed: number },
  signal: AbortSignal,
): Promise<ChildrenPage> {
  async function load(offset: number, limit: number, failed?: true): Promise<Slice> {
    const page = await api.children(job, { limit, offset, failed }, signal);
    // Removed children leave the list, which may then end before this page.
    if (offset > 0 && offset >= page.total) return load(pageOf(page.total - 1, limit), limit, failed);
    return { ...page, offset };
  }
  const all = await load(offsets.all, PAGE_SIZE);
  return all.total > PAGE_SIZE
    ? { all, failed: await load(offsets.failed, FAILED_PAGE_SIZE, true) }
    : { all };
}

/** The jobs that a job's calls have added, or have found already there. A job's `childrenIds` has neither. */
async function loadCalled(api: Api, job: Job, signal: AbortSignal): Promise<JobRef[]> {
  const steps = job.hasSteps ? await api.steps(job, signal) : [];
  return [
    ...new Map(steps.flatMap(({ child }) => (child ? [[links.job(child), child] as const] : []))).values(),
  ];
}

/** Whether the job has children, or had children that it called. */
export async function hasChildren(api: Api, job: Job, signal: AbortSignal): Promise<boolean> {
  const listed = await api.children(job, { limit: 1, offset: 0 }, signal);
  return listed.total > 0 || (await countRemoved(api, job, [], listed, signal)) > 0;
}

/** Counts the children that are no longer listed. `born` has the ids of the children that were added with the job. */
export async function countRemoved(
  api: Api,
  job: Job,
  born: string[],
  listed: ChildJobs,
  signal: AbortSignal,
): Promise<number> {
  const called = await loadCalled(api, job, signal);
  const missing = Math.max(0, born.length + called.length - listed.total);
  if (missing === 0 || called.length > PAGE_SIZE || listed.jobs.length < listed.total) return missing;
  // A call that found its job already there has no child, although that job still exists.
  const unlisted = called.filter(
    (child) => !listed.jobs.some((other) => links.job(other) === links.job(child)),
  );
  const exists = (child: JobRef) =>
    api.children(child, { limit: 1, offset: 0 }, signal).then(
      () => true,
      (cause) => ApiError.from(cause).code !== 'job_not_found',
    );
  return Math.max(0, missing - (await Promise.all(unlisted.map(exists))).filter(Boolean).length);
}
