import type { ComponentChildren } from 'preact';
import type { QueueOverview, Status } from '../../api/types';
import { formatCompact, formatCount, formatDuration } from '../../lib/format';
import { links, navigate, type OverviewView } from '../../lib/routes';
import { countOf, moreThan, rankOf } from '../../lib/trouble';
import { STATE_LOOKS } from '../../ui/badge';
import { Flags } from '../../ui/flags';
import { Icon } from '../../ui/icon';
import { Empty } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { paginate } from '../../ui/pager';
import { Search } from '../../ui/search';
import { type Column, Table } from '../../ui/table';

const PAGE_SIZE = 50;
const RECENT_MINUTES = 15;
/** From here on, a count's digits do not fit its column. */
const TOO_WIDE = 10_000_000;

/** A column of numbers, by which the list can be sorted. */
interface Figure {
  sort: string;
  title: string;
  hint?: string;
  value(queue: QueueOverview): number;
  format?(value: number): string;
  suffix?(queue: QueueOverview): string;
  link?(queue: string): string;
}

const count = (status: Status): Figure => ({
  sort: status,
  title: STATE_LOOKS[status].label,
  value: (queue) => countOf(queue, status),
  suffix: (queue) => moreThan([queue], status),
  link: (queue) => links.queue(queue, status),
});

const FIGURES: Figure[] = [
  count('active'),
  count('waiting'),
  {
    sort: 'oldest',
    title: 'Oldest',
    hint: 'How long the oldest waiting job has waited',
    value: (queue) => queue.oldestWaitingMs,
    format: (ms) => (ms > 0 ? formatDuration(ms) : '–'),
  },
  count('waiting-children'),
  count('delayed'),
  count('completed'),
  count('failed'),
  count('cancelled'),
  {
    sort: 'rate',
    title: 'Done/min',
    hint: 'Jobs completed in a minute, over the last 15',
    value: ({ recent }) => recent.completed / RECENT_MINUTES,
    format: formatCompact,
  },
  {
    sort: 'workers',
    title: 'Workers',
    value: (queue) => queue.workers,
    link: (queue) => links.workers({ queue }),
  },
];

const byName = new Intl.Collator('en', { numeric: true }).compare;

/**
 * `sort` is a column's name for descending order, or that name with `-up` for ascending order. Any other value puts
 * troubled queues first.
 */
function sorted(queues: QueueOverview[], sort = ''): QueueOverview[] {
  const figure = FIGURES.find((figure) => figure.sort === sort.replace(/-up$/, ''));
  const weigh = (queue: QueueOverview) => {
    if (figure) return figure.value(queue) * (sort.endsWith('-up') ? 1 : -1);
    return sort === 'name' ? 0 : rankOf(queue);
  };
  return queues
    .map((queue) => ({ queue, weight: weigh(queue) }))
    .sort((a, b) => a.weight - b.weight || byName(a.queue.name, b.queue.name))
    .map(({ queue }) => queue);
}

export function QueueList({ queues, view }: { queues: QueueOverview[]; view: OverviewView }) {
  const { sort, text = '' } = view;
  const link = (change: OverviewView) => links.queues({ ...view, page: undefined, ...change });
  const matches = queues.filter(({ name }) => name.toLowerCase().includes(text.trim().toLowerCase()));
  const { rows, pager } = paginate(sorted(matches, sort), PAGE_SIZE, view.page, (page) => link({ page }));

  function heading(
    title: ComponentChildren,
    order: Column<QueueOverview>['sorted'],
    next?: string,
    hint?: string,
  ) {
    const head = (
      <a class="sort" href={link({ sort: next })} title={hint}>
        {order && <Icon name={order === 'ascending' ? 'up' : 'down'} />}
        {title}
      </a>
    );
    return { head, sorted: order };
  }

  const columns: Column<QueueOverview>[] = [
    {
      title: 'Queue',
      class: 'lead',
      ...(sort === 'name' ? heading('Queue', 'ascending') : heading('Queue', undefined, 'name')),
      cell: (queue) => (
        <span class="inline">
          <a class="name" href={links.queue(queue.name)}>
            {queue.name}
          </a>
          <Flags queue={queue} />
        </span>
      ),
    },
    ...FIGURES.map((figure) => {
      const up = `${figure.sort}-up`;
      const order = sort === figure.sort ? 'descending' : sort === up ? 'ascending' : undefined;
      return {
        title: figure.title,
        class: 'number count labelled',
        ...heading(figure.title, order, order === 'descending' ? up : figure.sort, figure.hint),
        cell: (queue: QueueOverview) => <FigureCell figure={figure} queue={queue} />,
      };
    }),
  ];

  const tools = (
    <div class="actions">
      <select
        aria-label="Sort"
        value={sort?.replace(/-up$/, '') ?? ''}
        onChange={(event) => navigate(link({ sort: event.currentTarget.value }))}
      >
        <option value="">Trouble first</option>
        <option value="name">By name</option>
        {FIGURES.map(({ sort, title }) => (
          <option key={sort} value={sort}>
            By {title.toLowerCase()}
          </option>
        ))}
      </select>
      <Search
        label="Filter queues"
        value={text}
        onInput={(text) => navigate(link({ text }), { replace: true })}
      />
    </div>
  );
  return (
    <Panel title="Queues" aside={tools}>
      {rows.length === 0 ? (
        <Empty icon="search" title="No queue matches the filter" />
      ) : (
        <div class="list queue-list">
          <Table label="Queues" columns={columns} rows={rows} rowKey={({ name }) => name} />
        </div>
      )}
      {pager}
    </Panel>
  );
}

function FigureCell({ figure, queue }: { figure: Figure; queue: QueueOverview }) {
  const value = figure.value(queue);
  const format = figure.format ?? (value < TOO_WIDE ? formatCount : formatCompact);
  const text = format(value) + (figure.suffix?.(queue) ?? '');
  if (value === 0) return <span class="faint zero">{text}</span>;
  if (!figure.link) return <>{text}</>;
  return (
    <a href={figure.link(queue.name)} class={figure.sort === 'failed' ? 'problem' : 'plain'}>
      {text}
    </a>
  );
}
