import type { LifecycleEvent } from '../../api/types';
import { formatClock, formatCount, plural, shortId } from '../../lib/format';
import { links } from '../../lib/routes';
import { Badge } from '../../ui/badge';
import { Clipped } from '../../ui/table';
import { EVENT_TONES } from './filters';
import type { Gap } from './inbox';
import type { Row } from './tail';

const TITLES = ['Time', 'Event', 'Queue', 'Name', 'Id', 'Detail'];

export function Rows({ rows }: { rows: Row[] }) {
  return (
    <table aria-label="Events">
      <thead>
        <tr>
          {TITLES.map((title) => (
            <th key={title} scope="col" data-column={title}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) =>
          'gap' in row ? <GapRow key={row.serial} gap={row} /> : <EventRow key={row.serial} event={row} />,
        )}
      </tbody>
    </table>
  );
}

function EventRow({ event }: { event: LifecycleEvent }) {
  const { id, queue, type: name, event_type: type } = event;
  // A job that is cancelled while it runs ends as `archived`, like one that has failed.
  const tone = event.reason === 'cancelled' ? 'grey' : EVENT_TONES[type];
  return (
    <tr>
      <td data-title="Time" class="mono muted">
        {formatClock(event.occurred_at, { millis: true })}
      </td>
      <td data-title="Event">
        <Badge tone={tone}>{type}</Badge>
      </td>
      <td data-title="Queue" title={queue}>
        {queue}
      </td>
      <td data-title="Name">
        <a class="clipped name" href={links.job({ queueName: queue, id })} title={name}>
          {name}
        </a>
      </td>
      <td data-title="Id" class="mono muted" title={id}>
        {shortId(id)}
      </td>
      <td data-title="Detail">
        <Detail event={event} />
      </td>
    </tr>
  );
}

/** No attempt number is shown, because an event counts retries rather than attempts. */
function Detail({ event: { reason, last_error: error, attempt: retries } }: { event: LifecycleEvent }) {
  if (reason === 'cancelled') return <span class="muted">Cancelled</span>;
  if (error) return <Clipped class="problem" text={error} />;
  if (retries === 0) return null;
  return (
    <span class="muted">{retries === 1 ? 'After 1 retry' : `After ${formatCount(retries)} retries`}</span>
  );
}

function GapRow({ gap }: { gap: Gap }) {
  return (
    <tr class="gap" data-tone="amber">
      <td colSpan={TITLES.length}>{explain(gap)}</td>
    </tr>
  );
}

function explain(gap: Gap): string {
  if (gap.gap === 'dropped') {
    const count = `${gap.atMost ? 'up to ' : ''}${plural(gap.count, 'event')}`;
    return `The server dropped ${count} here, as more came than could be read.`;
  }
  const span = `from ${formatClock(gap.from)} to ${formatClock(gap.to)}`;
  if (gap.gap === 'away') return `This tail was closed ${span}. Events of that time are missing.`;
  return gap.gap === 'broken'
    ? `The stream was broken ${span}. Events of that time are missing.`
    : `The server or its store did not answer ${span}. Events of that time may be missing.`;
}
