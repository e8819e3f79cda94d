import type { EventFilter, Queue } from '../../api/types';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Banner, Empty } from '../../ui/notices';
import { Page } from '../../ui/page';
import { Filters, TextFilter } from './filters';
import { LiveTail } from './live-tail';
import { resolveFilter } from './resolve';

export function EventsPage({ filter: typed, queues }: { filter: EventFilter; queues: Queue[] }) {
  const { info } = useSession();
  const queueNames = queues.map((queue) => queue.name);
  const { filter, notes } = resolveFilter(typed, queueNames);
  return (
    <Page title="Events" actions={info.events && <TextFilter filter={filter} />}>
      {info.events ? (
        <>
          <Filters filter={filter} queueNames={queueNames} />
          {notes.length > 0 && <Banner tone="amber">{notes.join(' ')}</Banner>}
          <LiveTail key={links.events(filter)} filter={filter} />
        </>
      ) : (
        <EventsOff />
      )}
    </Page>
  );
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
