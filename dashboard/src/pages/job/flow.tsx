import { useEffect, useState } from 'preact/hooks';
import { type Api, ApiError } from '../../api/client';
import type { Job, JobRef } from '../../api/types';
import { formatCount } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { JobBadge } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { Progress } from '../../ui/values';

// A flow may be 1,000 deep and a million wide, so only the part around one job is loaded.
const MAX_ANCESTORS = 5;
const PAGE_SIZE = 20;
/** Branches open by themselves only in families this small, as each open one is a poll. */
const SMALL_FAMILY = 4;
const ANCESTORS_INTERVAL_MS = 2000;
const CHILDREN_INTERVAL_MS = 1000;

const same = (a: JobRef, b?: JobRef): boolean => a.id === b?.id && a.queueName === b.queueName;

const pageOf = (position: number): number => Math.floor(Math.max(0, position) / PAGE_SIZE) * PAGE_SIZE;

function parentOf({ parentQueueName, parentId }: Job): JobRef | null {
  return parentQueueName && parentId ? { queueName: parentQueueName, id: parentId } : null;
}

/** The nearest ancestors that still exist, from the top down. */
async function loadAncestors(api: Api, job: Job, signal: AbortSignal): Promise<Job[]> {
  const ancestors: Job[] = [];
  try {
    for (let next = parentOf(job); next && ancestors.length < MAX_ANCESTORS; ) {
      const parent = await api.job(next, signal);
      ancestors.unshift(parent);
      next = parentOf(parent);
    }
  } catch (error) {
    if (ApiError.from(error).code !== 'job_not_found') throw error;
  }
  return ancestors;
}

export function Flow({ job }: { job: Job }) {
  const { api } = useSession();
  const poll = usePoll(links.job(job), (signal) => loadAncestors(api, job, signal), ANCESTORS_INTERVAL_MS);
  const above = poll.value && parentOf(poll.value[0] ?? job);
  return (
    <Panel title="Flow" aside={above && <a href={links.job(above)}>Further up</a>}>
      <Loaded poll={poll}>
        {(ancestors) => (
          <ul class="tree">
            <Branch job={ancestors[0] ?? job} path={[...ancestors, job]} />
          </ul>
        )}
      </Loaded>
    </Panel>
  );
}

interface BranchProps {
  job: Job;
  /** The jobs from this one down to the page's own; empty for a branch off that line. */
  path: Job[];
  startOpen?: boolean;
}

/** Listed jobs come without their `childrenIds`, so whether a finished one has children is asked, once. */
function useIsParent(job: Job, [whole]: Job[]): boolean {
  const { api } = useSession();
  const [isParent, setIsParent] = useState(
    whole ? whole.childrenIds.length > 0 : job.pendingChildrenCount > 0,
  );
  useEffect(() => {
    if (whole || isParent) return;
    const stop = new AbortController();
    api.children(job, { limit: 1, offset: 0 }, stop.signal).then(
      ({ total }) => setIsParent(total > 0),
      () => {}, // It stays a leaf here; its own page has the truth.
    );
    return () => stop.abort();
  }, [api]);
  return isParent;
}

function Branch({ job: listed, path, startOpen = false }: BranchProps) {
  // The page's own job is polled faster than its family, and the two readings must not disagree.
  const job = (path.length === 1 && path[0]) || listed;
  const [open, setOpen] = useState(startOpen || path.length > 0);
  const isParent = useIsParent(job, path);
  return (
    <li>
      <div class="node" aria-current={path.length === 1}>
        {isParent && (
          <button
            type="button"
            class="button quiet"
            aria-label={`Children of ${job.name}`}
            aria-expanded={open}
            onClick={() => setOpen(!open)}
          >
            <Icon name="chevron" />
          </button>
        )}
        <a class="clipped name" href={links.job(job)}>
          {job.name}
        </a>
        <span class="clipped muted wide">{job.queueName}</span>
        <span class="node-state">
          {job.state === 'active' && <Progress job={job} />}
          <JobBadge job={job} />
        </span>
      </div>
      {isParent && open && <Children job={job} path={path} />}
    </li>
  );
}

function Children({ job, path }: BranchProps) {
  const { api } = useSession();
  const [{ childrenIds } = job, ...below] = path;
  const [offset, setOffset] = useState(() => pageOf(childrenIds.indexOf(below[0]?.id ?? '')));
  const poll = usePoll(
    String(offset),
    (signal) => api.children(job, { limit: PAGE_SIZE, offset }, signal),
    CHILDREN_INTERVAL_MS,
  );
  const total = poll.value?.total ?? childrenIds.length;
  // Removed children leave the list, which may then end before this page.
  useEffect(() => {
    if (poll.value && offset >= total) setOffset(pageOf(total - 1));
  }, [poll.value]);
  const end = Math.min(offset + PAGE_SIZE, total);
  const turn = (label: string, to: number) => {
    const exists = to >= 0 && to < total;
    return (
      <button
        type="button"
        class="button small"
        aria-disabled={!exists}
        onClick={() => exists && setOffset(to)}
      >
        {label}
      </button>
    );
  };

  return (
    <div class="children">
      <Loaded poll={poll}>
        {({ jobs }) => (
          <ul>
            {jobs.map((child) => (
              <Branch
                key={links.job(child)}
                job={child}
                path={same(child, below[0]) ? below : []}
                startOpen={path.length > 0 && total <= SMALL_FAMILY}
              />
            ))}
          </ul>
        )}
      </Loaded>
      {total > PAGE_SIZE && (
        <div class="node muted">
          {formatCount(offset + 1)}–{formatCount(end)} of {formatCount(total)}
          {turn('Previous', offset - PAGE_SIZE)}
          {turn('Next', offset + PAGE_SIZE)}
        </div>
      )}
    </div>
  );
}
