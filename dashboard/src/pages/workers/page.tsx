import type { WorkerInfo } from '../../api/types';
import { formatCount, plural, shortId, withoutEllipsis } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links, navigate, type WorkersView } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Badge } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Banner, Empty, Loaded } from '../../ui/notices';
import { Page } from '../../ui/page';
import { paginate } from '../../ui/pager';
import { Search } from '../../ui/search';
import { type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';

const INTERVAL_MS = 2000;
const UNSERVED_INTERVAL_MS = 5000;
const PAGE_SIZE = 50;
const MAX_NAMED = 5;

const COLUMNS: Column<WorkerInfo>[] = [
  {
    title: 'Queue',
    class: 'lead',
    cell: ({ queueName, names, paused }) => (
      <>
        <span class="inline">
          <a class="name" href={links.queue(queueName)}>
            {queueName}
          </a>
          {paused && (
            <span title="The worker is paused or closing, and takes no new job">
              <Badge tone="amber">Paused</Badge>
            </span>
          )}
        </span>
        {names && <small>Only {names.join(', ')}</small>}
      </>
    ),
  },
  {
    title: 'Process',
    class: 'detail wraps',
    cell: ({ host, pid, version }) => (
      <>
        {host}{' '}
        <span class="muted">
          pid {pid} · v{version}
        </span>
      </>
    ),
  },
  {
    title: 'Id',
    class: 'id long',
    cell: ({ id }) => (
      <span class="mono muted" title={id}>
        {shortId(id)}
      </span>
    ),
  },
  {
    title: 'Busy',
    class: 'load',
    cell: ({ active, concurrency }) => (
      <span class="progress">
        <progress max={concurrency} value={active} aria-label="Slots in use" />
        <span>
          {formatCount(active)} of {formatCount(concurrency)}
        </span>
      </span>
    ),
  },
  {
    title: 'Started',
    class: 'number time muted labelled',
    cell: ({ startedAt }) => <Time iso={startedAt} />,
  },
  { title: 'Seen', class: 'number figure muted labelled', cell: ({ seenAt }) => <Time iso={seenAt} /> },
];

const sortKey = ({ queueName, host, pid, id }: WorkerInfo) => [queueName, host, pid, id].join('\n');
const compare = new Intl.Collator('en', { numeric: true }).compare;

export function WorkersPage({ view }: { view: WorkersView }) {
  const { api } = useSession();
  const poll = usePoll('workers', (signal) => api.workers(signal), INTERVAL_MS, { remember: true });
  const filter = (text: string) => navigate(links.workers({ queue: view.queue, text }), { replace: true });
  return (
    <Page title="Workers" actions={<Search label="Filter workers" value={view.text} onInput={filter} />}>
      <Unserved />
      <section class="card panel" aria-label="Live workers">
        <Loaded poll={poll}>{({ workers }) => <WorkerList workers={workers} view={view} />}</Loaded>
      </section>
    </Page>
  );
}

function WorkerList({ workers, view }: { workers: WorkerInfo[]; view: WorkersView }) {
  const text = withoutEllipsis(view.text?.trim().toLowerCase() ?? '');
  const matches = workers
    .filter((worker) => !view.queue || worker.queueName === view.queue)
    .filter((worker) =>
      [sortKey(worker), worker.version, worker.names].join('\n').toLowerCase().includes(text),
    )
    .sort((a, b) => compare(sortKey(a), sortKey(b)));
  const { rows, pager } = paginate(matches, PAGE_SIZE, view.page, (page) => links.workers({ ...view, page }));
  const total = (key: 'active' | 'concurrency') => matches.reduce((sum, worker) => sum + worker[key], 0);
  const paused = matches.filter((worker) => worker.paused).length;
  const hosts = new Set(matches.map(({ host }) => host)).size;

  if (workers.length === 0) {
    return (
      <Empty icon="server" title="No worker is running">
        <p>
          Each <code>new Worker()</code> on this store appears here, from any process.
        </p>
      </Empty>
    );
  }
  return (
    <>
      <div class="panel-head">
        <h2>
          {plural(matches.length, 'worker')} on {plural(hosts, 'host')}
          {paused > 0 && `, ${formatCount(paused)} paused`}
        </h2>
        {view.queue && (
          <a class="tag" href={links.workers({ text: view.text })} title="Remove this filter">
            <span class="clipped">Queue: {view.queue}</span> <Icon name="close" />
          </a>
        )}
        <span class="muted">
          {formatCount(total('active'))} of {plural(total('concurrency'), 'slot')} busy
        </span>
      </div>
      {rows.length === 0 ? (
        <Empty icon="search" title="No live worker matches the filter" />
      ) : (
        <div class="list worker-list">
          <Table label="Workers" columns={COLUMNS} rows={rows} rowKey={({ id }) => id} />
        </div>
      )}
      {pager}
    </>
  );
}

function Unserved() {
  const { api } = useSession();
  const { value } = usePoll('overview', (signal) => api.overview(signal), UNSERVED_INTERVAL_MS, {
    costly: true,
    remember: true,
  });
  const queues = value?.queues.filter(({ unserved, paused }) => unserved && !paused) ?? [];
  if (queues.length === 0) return null;
  return (
    <Banner tone="red">
      Jobs wait that no live worker would take, in{' '}
      {queues.slice(0, MAX_NAMED).map(({ name, counts }, index) => (
        <span key={name}>
          {index > 0 && ', '}
          <a href={links.queue(name, counts.waiting > 0 ? 'waiting' : 'delayed')}>{name}</a>
        </span>
      ))}
      {queues.length > MAX_NAMED && ` and ${plural(queues.length - MAX_NAMED, 'more queue')}`}.
    </Banner>
  );
}
