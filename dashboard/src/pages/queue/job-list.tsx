import { useState } from 'preact/hooks';
import type { Job, Queue, State } from '../../api/types';
import { formatCount, formatSpan, plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Empty, Loaded } from '../../ui/notices';
import { Clipped, type Column, Table } from '../../ui/table';
import { JobId, Progress, Time } from '../../ui/values';

const PAGE_SIZE = 25;
const ACTIVE_INTERVAL_MS = 500;
const INTERVAL_MS = 2000;

const time = (title: string, field: (job: Job) => string | null): Column<Job> => ({
  title,
  class: 'number time muted',
  cell: (job) => <Time iso={field(job)} />,
});

const figure = (title: string, cell: (job: Job) => string): Column<Job> => ({
  title,
  class: 'number figure wide',
  cell,
});

const added = time('Added', (job) => job.createdAt);
const failures = figure('Failures', (job) => formatCount(job.attemptsMade));

const IDENTITY: Column<Job>[] = [
  {
    title: 'Name',
    class: 'lead',
    cell: (job) => (
      <a class="clipped name" href={links.job(job)} title={job.name}>
        {job.name}
      </a>
    ),
  },
  { title: 'Id', class: 'id wide', cell: (job) => <JobId job={job} /> },
];

const BY_STATE: Record<State, { columns: Column<Job>[]; empty: string }> = {
  active: {
    empty: 'No job is running',
    columns: [
      { title: 'Progress', class: 'detail', cell: (job) => <Progress job={job} /> },
      { title: 'Status', class: 'wide', cell: (job) => <Clipped class="muted" text={job.progressMessage} /> },
      time('Started', (job) => job.processedAt),
    ],
  },
  waiting: {
    empty: 'No job is waiting',
    columns: [figure('Priority', (job) => formatCount(job.opts.priority ?? 0)), failures, added],
  },
  'waiting-children': {
    empty: 'No job is waiting for its children',
    columns: [figure('Children left', (job) => formatCount(job.pendingChildrenCount)), added],
  },
  delayed: {
    empty: 'No job is delayed',
    columns: [failures, time('Due', (job) => job.delayUntil)],
  },
  completed: {
    empty: 'No completed jobs are kept',
    columns: [
      failures,
      figure('Took', (job) => (job.processedAt ? formatSpan(job.processedAt, job.completedAt) : '–')),
      time('Completed', (job) => job.completedAt),
    ],
  },
  failed: {
    empty: 'No failed jobs',
    columns: [
      {
        title: 'Error',
        class: 'detail error',
        cell: (job) => <Clipped class={job.cancelledAt ? 'muted' : 'problem'} text={job.failedReason} />,
      },
      failures,
      time('Failed', (job) => job.failedAt),
    ],
  },
};

export function JobList({ queue, state, cursor }: { queue: Queue; state: State; cursor?: string }) {
  const { api } = useSession();
  // Cursors only lead forward, so the way back is remembered: from a page's cursor to the one before.
  const [earlier] = useState(() => new Map<string, string | undefined>());
  const poll = usePoll(
    cursor ?? '',
    (signal) => api.jobs(queue.name, { state, limit: PAGE_SIZE, cursor }, signal),
    state === 'active' ? ACTIVE_INTERVAL_MS : INTERVAL_MS,
  );
  const { columns, empty } = BY_STATE[state];
  const next = poll.value?.nextCursor;
  const link = (to?: string) => links.queue(queue.name, state, to);

  return (
    <>
      <Loaded poll={poll}>
        {({ jobs }) =>
          jobs.length === 0 ? (
            <Empty icon="inbox" title={cursor ? 'The jobs of this page have moved on' : empty} />
          ) : (
            <Table label="Jobs" columns={[...IDENTITY, ...columns]} rows={jobs} rowKey={(job) => job.id} />
          )
        }
      </Loaded>
      {(cursor || next) && (
        <nav class="panel-foot" aria-label="Pages">
          <span>
            {plural(queue.counts[state], 'job')},{' '}
            {state === 'completed' || state === 'failed' ? 'newest' : 'oldest'} first
          </span>
          <PageLink label="First" link={cursor && link()} />
          <PageLink
            label="Previous"
            link={cursor && earlier.has(cursor) ? link(earlier.get(cursor)) : null}
          />
          <PageLink
            label="Next"
            link={next && link(next)}
            onFollow={() => next && earlier.set(next, cursor)}
          />
        </nav>
      )}
    </>
  );
}

/** Stays one element with or without a link, so that it keeps the keyboard's focus from page to page. */
function PageLink({ label, link, onFollow }: { label: string; link?: string | null; onFollow?(): void }) {
  return (
    <a
      class="button small"
      href={link || undefined}
      tabIndex={link ? 0 : -1}
      aria-disabled={!link}
      onClick={onFollow}
    >
      {label}
    </a>
  );
}
