import type { QueueOverview, Status } from '../../api/types';
import { formatCount, plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links, type OverviewView } from '../../lib/routes';
import { countOf, isInTrouble, moreThan } from '../../lib/trouble';
import { useSession } from '../../shell/session';
import { AddJob } from '../../ui/add-job';
import { Badge, STATE_LOOKS } from '../../ui/badge';
import { HistoryPanel } from '../../ui/history/panel';
import { rangeOf } from '../../ui/history/series';
import { Empty, Loaded } from '../../ui/notices';
import { Page } from '../../ui/page';
import { QueueList } from './queue-list';

const INTERVAL_MS = 2000;
/** History is read one queue at a time, so each charted queue costs a request. */
const MAX_CHARTED = 12;

export function OverviewPage({ view }: { view: OverviewView }) {
  const { api } = useSession();
  const poll = usePoll('overview', (signal, isPageEmpty) => api.overview(signal, isPageEmpty), INTERVAL_MS, {
    costly: true,
    remember: true,
  });
  const troubled = poll.value?.queues.filter(isInTrouble).length ?? 0;
  return (
    <Page
      title="Overview"
      badge={troubled > 0 && <Badge tone="red">{plural(troubled, 'queue')} in trouble</Badge>}
      actions={<AddJob />}
    >
      <Loaded poll={poll}>
        {({ queues }) => (queues.length === 0 ? <NoQueues /> : <Overview queues={queues} view={view} />)}
      </Loaded>
    </Page>
  );
}

function Overview({ queues, view }: { queues: QueueOverview[]; view: OverviewView }) {
  const total = (status: Status) => queues.reduce((sum, queue) => sum + countOf(queue, status), 0);
  const lately = ({ recent }: QueueOverview) =>
    recent.added + recent.completed + recent.failed + recent.retried;
  const ended = ({ counts }: QueueOverview) => counts.completed + counts.failed;
  const busiest = queues
    .toSorted((a, b) => lately(b) - lately(a) || ended(b) - ended(a))
    .slice(0, MAX_CHARTED);
  return (
    <>
      <dl class="card totals">
        {(Object.keys(STATE_LOOKS) as Status[]).map((status) => (
          <div key={status}>
            <dt class="dot" data-tone={STATE_LOOKS[status].tone}>
              {STATE_LOOKS[status].label}
            </dt>
            <dd>{formatCount(total(status)) + moreThan(queues, status)}</dd>
          </div>
        ))}
        <div>
          <dt>
            <a class="muted" href={links.workers()}>
              Workers
            </a>
          </dt>
          <dd>{formatCount(queues.reduce((sum, queue) => sum + queue.workers, 0))}</dd>
        </div>
      </dl>
      <HistoryPanel
        queues={busiest.map(({ name }) => name)}
        range={rangeOf(view.range)}
        rangeLink={(range) => links.queues({ ...view, range })}
        note={busiest.length < queues.length ? `Only the ${busiest.length} busiest queues` : undefined}
      />
      <QueueList queues={queues} view={view} />
    </>
  );
}

function NoQueues() {
  return (
    <div class="card">
      <Empty icon="inbox" title="No queues yet">
        <p>A queue appears here with its first job. Add one from your application, or with the CLI:</p>
        <pre>conveyor jobs add emails welcome '{'{"to":"ada@example.com"}'}'</pre>
      </Empty>
    </div>
  );
}
