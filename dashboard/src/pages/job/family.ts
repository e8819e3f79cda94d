// A flow may be 1,000 deep and a million wide, so only the part around one job is loaded.
import type { Api } from '../../api/client';
import type { Job } from '../../api/types';

const MAX_ANCESTORS = 5;
export const PAGE_SIZE = 20;
export const FAILED_PAGE_SIZE = 10;

export interface Ancestry {
  /** From the top down. */
  ancestors: Job[];
  /** The parent of the topmost. */
  above: Job | 'removed' | null;
}

/** The server names each parent: an id would not do, since a stranger may have taken that of a removed job. */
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

export interface Slice {
  jobs: Job[];
  offset: number;
  total: number;
}

export interface Brood {
  all: Slice;
  /** Only where the children fill more than a page. */
  failed?: Slice;
}

export const pageOf = (position: number, size: number): number =>
  Math.floor(Math.max(0, position) / size) * size;

/** A page of a job's children, and a page of those that failed, wherever they are among the others. */
export async function loadBrood(
  api: Api,
  job: Job,
  offsets: { all: number; failed: number },
  signal: AbortSignal,
): Promise<Brood> {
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
