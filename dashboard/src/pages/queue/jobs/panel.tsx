import { type JobFilter, may, type QueueOverview, type Status } from '../../../api/types';
import { formatCount, plural, withoutEllipsis } from '../../../lib/format';
import { ON_DEMAND, refreshAll, usePoll } from '../../../lib/poll';
import { type Filter, links, navigate, type QueueView } from '../../../lib/routes';
import { isLive, type Scan, useScan } from '../../../lib/scan';
import { countOf } from '../../../lib/trouble';
import { useSession } from '../../../shell/session';
import { STATE_LOOKS } from '../../../ui/badge';
import { Empty, Loaded } from '../../../ui/notices';
import { CursorPager } from '../../../ui/pager';
import { Search } from '../../../ui/search';
import { Table } from '../../../ui/table';
import { BulkActions, countJobs } from './bulk';
import { columnsOf } from './columns';
import { describe, Filters } from './filters';
import { SelectionActions, useSelection } from './selection';

const PAGE_SIZE = 25;
const ACTIVE_INTERVAL_MS = 500;
const INTERVAL_MS = 2000;
const MATCHES_INTERVAL_MS = 10_000;
/** The number of matches is only informative, so counting stops after this many server steps. */
const MAX_COUNT_STEPS = 4;

const TABS = Object.keys(STATE_LOOKS) as Status[];

const EMPTY: Record<Status, string> = {
  active: 'No job is running',
  waiting: 'No job is waiting',
  'waiting-children': 'No job is waiting for children or dependencies',
  delayed: 'No job is delayed',
  completed: 'No completed jobs are kept',
  failed: 'No failed jobs',
  cancelled: 'No cancelled jobs',
};

/** Scrolls the job list into view, for when a filter was set from further up the page. */
export function revealJobs(): void {
  const panel = document.querySelector('.jobs');
  if (panel && panel.getBoundingClientRect().top > innerHeight * 0.7) panel.scrollIntoView();
}

type View = QueueView & { tab?: Status };

export function JobsPanel({ queue, view }: { queue: QueueOverview; view: View }) {
  const { api, info } = useSession();
  const { tab, cursor, name, group, since, until } = view;
  const filter: Filter = { text: view.text && withoutEllipsis(view.text), name, group, since, until };
  const asked: JobFilter = { ...filter, states: tab && [tab] };
  const isFiltered = describe(filter).length > 0;
  const link = (change: QueueView) => links.jobs(queue.name, { ...view, cursor: undefined, ...change });
  const key = link({ cursor, range: undefined });

  const poll = useScan(key, {
    cursor,
    size: PAGE_SIZE,
    intervalMs: tab === 'active' && !isFiltered ? ACTIVE_INTERVAL_MS : INTERVAL_MS,
    step: (cursor, limit, signal) => api.search(queue.name, asked, { limit, cursor }, signal),
  });
  const scan = poll.value;
  const selection = useSelection(key, scan?.jobs ?? []);
  const { rows, chosen } = selection;
  const columns = [...(!may(info, 'change') ? [] : [selection.column]), ...columnsOf(rows, tab)];

  function nothing() {
    if (cursor) return <Empty icon="inbox" title="No more jobs" />;
    if (!isFiltered) return <Empty icon="inbox" title={tab ? EMPTY[tab] : 'This queue has no jobs'} />;
    return (
      <Empty icon="search" title="No job matches">
        {tab && <a href={link({ tab: undefined })}>Look in all states</a>}
      </Empty>
    );
  }

  return (
    <section class="card panel jobs" aria-label="Jobs">
      <nav class="tabs" aria-label="Job states">
        <a href={link({ tab: undefined })} aria-current={!tab}>
          All
        </a>
        {TABS.map((status) => (
          <a
            key={status}
            href={link({ tab: status })}
            aria-current={status === tab}
            data-tone={countOf(queue, status) > 0 ? STATE_LOOKS[status].tone : 'grey'}
          >
            {STATE_LOOKS[status].label}{' '}
            {!isFiltered && <span class="badge">{formatCount(countOf(queue, status))}</span>}
          </a>
        ))}
      </nav>
      <div class="toolbar">
        {may(info, 'payloads') && (
          <Search
            label="Search id, data, error"
            value={view.text}
            onSubmit={(text) => (link({ text }) === location.hash ? refreshAll() : navigate(link({ text })))}
          />
        )}
        <Filters filter={filter} link={link} onChange={(change) => navigate(link(change))} />
        <span class="muted tally" role="status">
          {chosen.length > 0
            ? `${chosen.length} selected; the list stands still`
            : isFiltered && scan && <Tally queue={queue.name} filter={asked} scan={scan} isFirst={!cursor} />}
        </span>
        <div class="actions">
          {chosen.length === 0 && scan && !scan.partial && !isLive(scan) && (
            <button type="button" class="button small" onClick={refreshAll}>
              Search again
            </button>
          )}
          {chosen.length > 0 ? (
            <SelectionActions selection={selection} />
          ) : (
            rows.length > 0 && <BulkActions queue={queue} tab={tab} filter={filter} />
          )}
        </div>
      </div>
      <Loaded poll={poll}>
        {({ partial }) =>
          rows.length > 0 ? (
            <div class="list job-list">
              <Table label="Jobs" columns={columns} rows={rows} rowKey={({ id }) => id} />
            </div>
          ) : partial ? (
            <p class="empty">Nothing yet</p>
          ) : (
            nothing()
          )
        }
      </Loaded>
      <CursorPager cursor={cursor} next={scan?.nextCursor} link={(cursor) => link({ cursor })}>
        {orderOf(tab)}
      </CursorPager>
    </section>
  );
}

function orderOf(tab?: Status): string {
  if (!tab) return 'By state';
  return tab === 'completed' || tab === 'failed' || tab === 'cancelled' ? 'Newest first' : 'Oldest first';
}

const matches = (count: number) => `${plural(count, 'job')} ${count === 1 ? 'matches' : 'match'}`;

function Tally({
  scan,
  isFirst,
  ...rest
}: {
  queue: string;
  filter: JobFilter;
  scan: Scan;
  isFirst: boolean;
}) {
  if (scan.partial) return <>Searching…</>;
  return isFirst && !scan.nextCursor ? (
    <span>{matches(scan.jobs.length)}</span>
  ) : (
    <Counted {...rest} least={scan.jobs.length} />
  );
}

function Counted({ queue, filter, least }: { queue: string; filter: JobFilter; least: number }) {
  const { api } = useSession();
  const { value } = usePoll(
    `count ${JSON.stringify([queue, filter])}`,
    (signal) => countJobs(api, queue, filter, (_, steps) => steps < MAX_COUNT_STEPS, signal),
    ({ exact }) => (exact ? MATCHES_INTERVAL_MS : ON_DEMAND),
    { costly: true, remember: true },
  );
  if (!value) return null;
  return <>{value.exact ? matches(value.count) : `At least ${matches(Math.max(least, value.count))}`}</>;
}
