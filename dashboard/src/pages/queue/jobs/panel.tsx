import { type Job, type JobFilter, may, type QueueOverview, type Status } from '../../../api/types';
import { formatCount, plural, withoutEllipsis } from '../../../lib/format';
import { ON_DEMAND, refreshAll, usePoll } from '../../../lib/poll';
import { type Filter, links, navigate, type QueueView } from '../../../lib/routes';
import { foundJobs, isLive, type Scan, useScan } from '../../../lib/scan';
import { countOf, moreThan } from '../../../lib/trouble';
import { useSession } from '../../../shell/session';
import { STATE_LOOKS } from '../../../ui/badge';
import { Empty, Loaded } from '../../../ui/notices';
import { CursorPager } from '../../../ui/pager';
import { Table } from '../../../ui/table';
import { BulkActions } from './bulk';
import { columnsOf } from './columns';
import { describe, Filters } from './filters';
import { useSearchBox } from './search/box';
import { FieldOffers, matchedColumn } from './search/matched';
import { useMatches } from './search/matches';
import { SelectionActions, useSelection } from './selection';
import { countJobs } from './survey';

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
  const { tab, cursor, data, meta, name, group, since, until } = view;
  const filter: Filter = {
    text: view.text && withoutEllipsis(view.text),
    data,
    meta,
    name,
    group,
    since,
    until,
  };
  const asked: JobFilter = { ...filter, states: tab && [tab] };
  const isFiltered = describe(filter).length > 0;
  const link = (change: QueueView) => links.jobs(queue.name, { ...view, cursor: undefined, ...change });
  const key = link({ cursor, range: undefined });

  const poll = useScan<Job>(key, {
    cursor,
    size: PAGE_SIZE,
    intervalMs: tab === 'active' && !isFiltered ? ACTIVE_INTERVAL_MS : INTERVAL_MS,
    keyOf: ({ id }) => id,
    step: (cursor, limit, signal) => api.search(queue.name, asked, { limit, cursor }, signal).then(foundJobs),
  });
  const scan = poll.value;
  const selection = useSelection(key, scan?.rows ?? []);
  const { rows, chosen } = selection;
  const search = useSearchBox(queue.name, filter, view.text ?? '', link);
  const matchesOf = useMatches(rows, filter.text);
  const columns = [
    ...(!may(info, 'change') ? [] : [selection.column]),
    ...columnsOf(rows, tab, matchedColumn(filter, matchesOf)),
  ];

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
            {!isFiltered && (
              <span class="badge">{formatCount(countOf(queue, status)) + moreThan([queue], status)}</span>
            )}
          </a>
        ))}
      </nav>
      <div class="toolbar">
        {may(info, 'payloads') && search.box}
        <Filters filter={filter} link={link} onChange={(change) => navigate(link(change))} />
        <span class="muted tally" role="status">
          {chosen.length > 0
            ? `${chosen.length} selected; the list stands still`
            : search.isPending
              ? 'The list does not follow this search yet'
              : isFiltered &&
                scan && <Tally queue={queue.name} filter={asked} scan={scan} isFirst={!cursor} />}
        </span>
        <div class="actions">
          {chosen.length === 0 && !search.isPending && scan && !scan.partial && !isLive(scan) && (
            <button type="button" class="button small" onClick={refreshAll}>
              Search again
            </button>
          )}
          {chosen.length > 0 ? (
            <SelectionActions selection={selection} />
          ) : search.isPending ? (
            // The bulk actions give way, because they would ignore the text that the field shows.
            <button type="button" class="button small primary" data-once onClick={search.submit}>
              Search
            </button>
          ) : (
            rows.length > 0 && <BulkActions queue={queue} tab={tab} filter={filter} />
          )}
        </div>
      </div>
      <FieldOffers filter={filter} matches={rows.flatMap((job) => matchesOf(job) ?? [])} link={link} />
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
  scan: Scan<Job>;
  isFirst: boolean;
}) {
  if (scan.partial) return <>Searching…</>;
  return isFirst && !scan.nextCursor ? (
    <span>{matches(scan.rows.length)}</span>
  ) : (
    <Counted {...rest} least={scan.rows.length} />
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
