import { useState } from 'preact/hooks';
import { type Queue, STATES } from '../../api/types';
import { formatCount, plural } from '../../lib/format';
import { links } from '../../lib/routes';
import type { Activity } from '../../shell/session';
import { STATE_LOOKS } from '../../ui/badge';
import { RateCharts, Sparkline } from '../../ui/charts';
import { Empty, Loading } from '../../ui/notices';
import { Page, Panel } from '../../ui/page';
import { PausedBadge } from '../../ui/paused-badge';
import { Search } from '../../ui/search';
import { type Column, Table } from '../../ui/table';

/** Rows are redrawn every second, so past this many the filter has to find the rest. */
const MAX_ROWS = 100;

export function OverviewPage({ activity }: { activity?: Activity }) {
  return <Page title="Overview">{activity ? <Overview {...activity} /> : <Loading />}</Page>;
}

function Overview({ queues, samples }: Activity) {
  if (queues.length === 0) {
    return (
      <div class="card">
        <Empty icon="inbox" title="No queues yet">
          <p>A queue appears here with its first job. Add one from your application, or with the CLI:</p>
          <pre>conveyor jobs add emails welcome '{'{"to":"ada@example.com"}'}'</pre>
        </Empty>
      </div>
    );
  }
  return (
    <>
      <dl class="card totals">
        {STATES.map((state) => (
          <div key={state}>
            <dt class="dot" data-tone={STATE_LOOKS[state].tone}>
              {STATE_LOOKS[state].label}
            </dt>
            <dd>{formatCount(queues.reduce((sum, queue) => sum + queue.counts[state], 0))}</dd>
          </div>
        ))}
      </dl>
      <RateCharts samples={samples} />
      <QueueList queues={queues} samples={samples} />
    </>
  );
}

function QueueList({ queues, samples }: Activity) {
  const [filter, setFilter] = useState('');
  const matches = queues.filter((queue) => queue.name.toLowerCase().includes(filter.trim().toLowerCase()));
  const columns: Column<Queue>[] = [
    { title: 'Queue', class: 'lead', cell: (queue) => <QueueName queue={queue} /> },
    ...STATES.map((state) => ({
      title: STATE_LOOKS[state].label,
      class: 'number count',
      cell: ({ name, counts }: Queue) => (
        <a href={links.queue(name, state)} class={counts[state] === 0 ? 'faint' : state}>
          {formatCount(counts[state])}
        </a>
      ),
    })),
    {
      title: 'Throughput',
      class: 'number trend',
      cell: ({ name }) => <Sparkline samples={samples} queue={name} />,
    },
  ];
  return (
    <Panel title="Queues" aside={<Search label="Filter queues" onInput={setFilter} />}>
      {matches.length === 0 ? (
        <Empty icon="search" title="No queue matches the filter" />
      ) : (
        <div class="queue-list">
          <Table label="Queues" columns={columns} rows={matches.slice(0, MAX_ROWS)} rowKey={(q) => q.name} />
        </div>
      )}
      {matches.length > MAX_ROWS && (
        <p class="panel-foot">
          {plural(matches.length - MAX_ROWS, 'more queue')}. Use the filter to find one.
        </p>
      )}
    </Panel>
  );
}

function QueueName({ queue }: { queue: Queue }) {
  return (
    <span class="inline">
      <a class="clipped name" href={links.queue(queue.name)} title={queue.name}>
        {queue.name}
      </a>
      <PausedBadge queue={queue} />
    </span>
  );
}
