import { useEffect, useMemo, useState } from 'preact/hooks';
import type { EventFilter, Queue } from '../../api/types';
import { formatClock, formatCount, plural } from '../../lib/format';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Badge } from '../../ui/badge';
import { Icon } from '../../ui/icon';
import { Banner, Empty } from '../../ui/notices';
import { Page } from '../../ui/page';
import { Clipped, type Column, Table } from '../../ui/table';
import { JobId } from '../../ui/values';
import { EVENT_TONES, Filters } from './filters';
import { MAX_ROWS, type Row, Tail, type TailStatus } from './tail';

const REDRAW_MS = 300;
/** A flood replaces every row at each redraw, which costs the most and is too fast to read. */
const FLOODED_REDRAW_MS = 1000;

const jobOf = ({ queue, id }: Row) => ({ queueName: queue, id });

const COLUMNS: Column<Row>[] = [
  { title: 'Time', class: 'clock mono muted', cell: (row) => formatClock(row.occurred_at, { millis: true }) },
  {
    title: 'Event',
    class: 'kind',
    cell: (row) => <Badge tone={EVENT_TONES[row.event_type]}>{row.event_type}</Badge>,
  },
  { title: 'Queue', class: 'origin wide', cell: (row) => <Clipped text={row.queue} /> },
  {
    title: 'Name',
    class: 'lead',
    cell: (row) => (
      <a class="clipped name" href={links.job(jobOf(row))} title={row.type}>
        {row.type}
      </a>
    ),
  },
  { title: 'Id', class: 'id wide', cell: (row) => <JobId job={jobOf(row)} /> },
  { title: 'State', class: 'kind muted wide', cell: (row) => row.state },
  { title: 'Attempt', class: 'number tiny muted wide', cell: (row) => row.attempt },
  {
    title: 'Last error',
    class: 'detail',
    cell: (row) => row.last_error && <Clipped class="problem" text={row.last_error} />,
  },
];

export function EventsPage({ filter, queues }: { filter: EventFilter; queues: Queue[] }) {
  const { info } = useSession();
  return (
    <Page title="Events">
      {info.events ? (
        <>
          <Filters filter={filter} queues={queues} />
          <LiveTail key={links.events(filter)} filter={filter} />
        </>
      ) : (
        <EventsOff />
      )}
    </Page>
  );
}

function LiveTail({ filter }: { filter: EventFilter }) {
  const { api } = useSession();
  const [tail] = useState(() => new Tail());
  const [status, setStatus] = useState(tail.status);
  const [rows, setRows] = useState<Row[]>([]);
  const [paused, setPaused] = useState(false);

  useEffect(() => {
    const stop = new AbortController();
    tail.follow(api, filter, stop.signal);
    return () => stop.abort();
  }, [api, tail]);

  useEffect(() => {
    let timer = setTimeout(redraw, REDRAW_MS);
    function redraw() {
      timer = setTimeout(redraw, tail.isFlooded ? FLOODED_REDRAW_MS : REDRAW_MS);
      if (document.hidden) return;
      setStatus(tail.status);
      if (!paused) setRows(tail.rows());
    }
    return () => clearTimeout(timer);
  }, [tail, paused]);

  function clear() {
    tail.clear();
    setRows([]);
  }

  const table = useMemo(
    () => <Table label="Events" columns={COLUMNS} rows={rows} rowKey={(row) => row.serial} />,
    [rows],
  );

  return (
    <section class="card panel" aria-label="Live tail">
      <div class="panel-head">
        <Status {...status} paused={paused} />
        <div class="actions">
          <button type="button" class="button small" onClick={() => setPaused(!paused)}>
            <Icon name={paused ? 'play' : 'pause'} />
            {paused ? 'Resume' : 'Pause'}
          </button>
          <button type="button" class="button small" onClick={clear}>
            Clear
          </button>
        </div>
      </div>
      {typeof status.connection === 'object' && status.connection.code !== 'disconnected' && (
        <Banner tone="red">{status.connection.message}</Banner>
      )}
      {rows.length === 0 ? (
        <Empty icon="pulse" title="Waiting for events">
          <p>Events appear as they happen. Earlier ones are not kept.</p>
        </Empty>
      ) : (
        // Reaching for a row holds the list still, or the row would be gone before the click.
        <div class="tail" onFocusIn={() => setPaused(true)}>
          {table}
        </div>
      )}
      {rows.length === MAX_ROWS && <p class="panel-foot">The newest {MAX_ROWS} are shown.</p>}
    </section>
  );
}

function Status({ connection, received, dropped, paused }: TailStatus & { paused: boolean }) {
  const [tone, label] = describe(connection, paused);
  return (
    <p class="tail-status">
      <strong class="dot" data-tone={tone}>
        {label}
      </strong>
      <span class="muted">{plural(received, 'event')}</span>
      {dropped > 0 && (
        <span class="problem" title="The server drops what a watcher reads too slowly. Narrow the filters.">
          {formatCount(dropped)} dropped
        </span>
      )}
    </p>
  );
}

function describe(connection: TailStatus['connection'], paused: boolean) {
  if (connection === 'connecting') return ['grey', 'Connecting…'] as const;
  if (connection !== 'live') return ['red', 'Reconnecting…'] as const;
  return paused ? (['amber', 'Paused'] as const) : (['green', 'Streaming'] as const);
}

function EventsOff() {
  return (
    <div class="card">
      <Empty icon="pulse" title="Events are off">
        <p>
          The other pages refresh without them. To follow every transition here, turn them on for each node.
        </p>
        <dl class="recipes">
          <dt>In the configuration file</dt>
          <dd>
            <pre>{'events:\n  enabled: true'}</pre>
          </dd>
          <dt>In the environment</dt>
          <dd>
            <pre>CONVEYOR_EVENTS__ENABLED=true</pre>
          </dd>
          <dt>In a store’s options</dt>
          <dd>
            <pre>{'{ events: { enabled: true } }'}</pre>
          </dd>
        </dl>
      </Empty>
    </div>
  );
}
