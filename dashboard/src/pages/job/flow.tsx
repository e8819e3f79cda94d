import { useEffect, useRef, useState } from 'preact/hooks';
import { type Job, statusOf } from '../../api/types';
import { formatCount, shortId } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { JobBadge } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { Clipped } from '../../ui/table';
import { Progress } from '../../ui/values';
import {
  type ChildrenPage,
  countRemoved,
  FAILED_PAGE_SIZE,
  hasChildren,
  loadAncestry,
  loadChildrenPage,
  PAGE_SIZE,
  pageOf,
  type Slice,
} from './family';
import { phaseOf } from './phase';

/** Branches expand automatically only in families this small, because each expanded branch polls the server. */
const SMALL_FAMILY = 4;
const ANCESTORS_INTERVAL_MS = 2000;
const CHILDREN_INTERVAL_MS = 1000;
/** A job with many children is polled less often, because finding the failed ones is more work for the store. */
const MANY_CHILDREN_INTERVAL_MS = 3000;
/** How many levels the tree expands automatically along a chain of failures. */
const MAX_UNFOLDED = 8;

const keyOf = (job: Job): string => `${links.job(job)} ${job.createdAt}`;

export function Flow({ job }: { job: Job }) {
  const { api } = useSession();
  const poll = usePoll(keyOf(job), (signal) => loadAncestry(api, job, signal), ANCESTORS_INTERVAL_MS);
  const above = poll.value?.above;
  const further = above && above !== 'removed' && <a href={links.job(above)}>Further up</a>;
  return (
    <Panel title="Flow" aside={further}>
      <Loaded poll={poll}>
        {({ ancestors }) => {
          const top = ancestors[0] ?? job;
          return (
            <ul class="tree">
              {above === 'removed' && (
                <li class="node muted">The parent {shortId(top.parentId ?? '')} has been removed.</li>
              )}
              <Branch key={keyOf(top)} job={top} path={[...ancestors, job]} depth={0} />
            </ul>
          );
        }}
      </Loaded>
    </Panel>
  );
}

interface BranchProps {
  job: Job;
  /** The jobs from this one down to the job that the page shows. It is empty for a branch that does not lead there. */
  path: Job[];
  depth: number;
  startOpen?: boolean;
}

/**
 * Jobs in a list come without `childrenIds`, and `pendingChildrenCount` also counts dependencies, so one extra request
 * finds out whether a job has children.
 */
function useIsParent(job: Job, path: Job[]): boolean {
  const { api } = useSession();
  const [hasListed, setHasListed] = useState(false);
  const isKnown = path.length > 1 || job.childrenIds.length > 0;
  useEffect(() => {
    if (isKnown) setHasListed(true);
    if (isKnown || hasListed) return;
    const stop = new AbortController();
    hasChildren(api, job, stop.signal).then(
      setHasListed,
      () => {}, // On an error it is shown as a leaf. Its own page still lists its children.
    );
    return () => stop.abort();
  }, [api, isKnown, job.pendingChildrenCount > 0, job.completedAt, job.failedAt, job.attemptLogs.length]);
  return isKnown || hasListed;
}

function Branch({ job: listed, path, depth, startOpen = false }: BranchProps) {
  // The job that the page shows is polled more often than its family, so the tree uses that copy, and the two never
  // disagree.
  const job = (path.length === 1 && path[0]) || listed;
  const [open, setOpen] = useState(startOpen || path.length > 0);
  useEffect(() => {
    if (startOpen) setOpen(true);
  }, [startOpen]);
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
        <a class="clipped name" href={links.job(job)} title={job.name}>
          {job.name}
        </a>
        {job.id !== job.name && <Clipped class="mono muted" text={shortId(job.id)} />}
        <Clipped class="muted wide" text={job.queueName} />
        {statusOf(job) === 'failed' && job.failedCode !== 'child_failed' && (
          <Clipped class="problem" text={job.failedReason} />
        )}
        <span class="node-state">
          {job.state === 'active' && <Progress job={job} />}
          <JobBadge job={job} />
        </span>
      </div>
      {isParent && open && <Children job={job} path={path} depth={depth + 1} />}
    </li>
  );
}

function useBrood({ job, path }: BranchProps) {
  const { api } = useSession();
  const known = useRef<{
    born: string[];
    offsets: { all: number; failed: number };
    removed?: { phase: string; count: number };
  }>(undefined);
  const [turns, setTurns] = useState(0);
  const last = useRef<ChildrenPage & { removed: number }>(undefined);

  async function load(signal: AbortSignal) {
    if (!known.current) {
      const { childrenIds } = path.length === 1 ? job : await api.job(job, signal);
      const all = pageOf(childrenIds.indexOf(path[1]?.id ?? ''), PAGE_SIZE);
      known.current = { born: childrenIds, offsets: { all, failed: 0 } };
    }
    const brood = await loadChildrenPage(api, job, known.current.offsets, signal);
    // The steps can be large, so they are read again only when the job or its children have changed.
    const phase = `${phaseOf(job)} ${brood.all.total}`;
    if (known.current.removed?.phase !== phase) {
      known.current.removed = {
        phase,
        count: await countRemoved(api, job, known.current.born, brood.all, signal),
      };
    }
    return { ...brood, removed: known.current.removed.count };
  }
  const poll = usePoll(String(turns), load, ({ failed }) =>
    failed ? MANY_CHILDREN_INTERVAL_MS : CHILDREN_INTERVAL_MS,
  );
  // The old page stays until the new one comes, so that the button keeps the keyboard's focus.
  last.current = poll.value ?? last.current;

  function turn(list: 'all' | 'failed', offset: number) {
    if (known.current) known.current.offsets[list] = offset;
    setTurns(turns + 1);
  }
  return { poll: { ...poll, value: last.current }, turn };
}

const RANKS: Record<string, number> = { failed: 0, cancelled: 1 };
const rankOf = (job: Job): number => RANKS[statusOf(job)] ?? 2;
const byRank = (a: Job, b: Job): number => rankOf(a) - rankOf(b);

/** Lists a job's children, failed ones first. The child that leads to the page's own job is always included. */
function Children(props: BranchProps) {
  const { path, depth } = props;
  const { poll, turn } = useBrood(props);
  const [, ...below] = path;

  function show({ all, failed, removed }: ChildrenPage & { removed: number }) {
    const first = failed?.jobs.toSorted(byRank) ?? [];
    const isAllFailed = failed?.total === all.total;
    const listed = [...first, ...(isAllFailed ? [] : all.jobs), ...below.slice(0, 1)];
    const jobs = listed.filter((job, at) => listed.findIndex((other) => keyOf(other) === keyOf(job)) === at);
    const rest = jobs.slice(first.length).toSorted(byRank);
    // A job whose call failed has the code of any thrown error, so a failed workflow may lead to the cause too.
    const cause =
      jobs.find((job) => job.failedCode === 'child_failed') ??
      jobs.find((job) => statusOf(job) === 'failed' && job.hasSteps);
    const list = (children: Job[]) => (
      <ul>
        {children.map((child) => (
          <Branch
            key={keyOf(child)}
            job={child}
            path={below[0] && keyOf(below[0]) === keyOf(child) ? below : []}
            depth={depth}
            startOpen={
              (path.length > 0 && all.total <= SMALL_FAMILY) || (child === cause && depth < MAX_UNFOLDED)
            }
          />
        ))}
      </ul>
    );
    return (
      <>
        {failed && failed.total > 0 && (
          <>
            <Pager of="failed" slice={failed} size={FAILED_PAGE_SIZE} onTurn={(to) => turn('failed', to)} />
            {list(first)}
          </>
        )}
        {failed && !isAllFailed && (
          <Pager of="children" slice={all} size={PAGE_SIZE} onTurn={(to) => turn('all', to)} />
        )}
        {list(rest)}
        {removed > 0 && (
          <p class="node muted">
            {formatCount(removed)} {removed === 1 ? 'child has' : 'children have'} been removed or detached.
          </p>
        )}
      </>
    );
  }
  return (
    <div class="children">
      <Loaded poll={poll}>{show}</Loaded>
    </div>
  );
}

function Pager(props: { of: string; slice: Slice; size: number; onTurn(offset: number): void }) {
  const { of, size, onTurn } = props;
  const { offset, total } = props.slice;
  const turn = (label: string, to: number) => {
    const exists = to >= 0 && to < total;
    return (
      <button type="button" class="button small" aria-disabled={!exists} onClick={() => exists && onTurn(to)}>
        {label}
      </button>
    );
  };
  const range = `${formatCount(offset + 1)}–${formatCount(Math.min(offset + size, total))} of `;
  return (
    <div class="node pager muted">
      <span>{`${total > size ? range : ''}${formatCount(total)} ${of}`}</span>
      {total > size && turn('Previous', offset - size)}
      {total > size && turn('Next', offset + size)}
    </div>
  );
}
