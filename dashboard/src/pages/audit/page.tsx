import type { ReplyOf } from '../../api/types';
import { plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Empty, Loaded } from '../../ui/notices';
import { Page } from '../../ui/page';
import { CursorPager } from '../../ui/pager';
import { type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';

type Entry = ReplyOf<'GetAuditLog'>['entries'][number];

const PAGE_SIZE = 50;
const INTERVAL_MS = 5000;

/** `RetryJobs` becomes “Retry jobs”. */
const inWords = (action: string) => action.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

function Subject({ entry: { queueName, jobId, filter, count } }: { entry: Entry }) {
  if (queueName && jobId) {
    return (
      <a class="plain" href={links.job({ queueName, id: jobId })}>
        {jobId}
      </a>
    );
  }
  const parts = Object.entries(filter ?? {}).map(
    ([name, value]) =>
      `${name}: ${typeof value === 'object' && !Array.isArray(value) ? JSON.stringify(value) : value}`,
  );
  return <>{[...(typeof count === 'number' ? [plural(count, 'job')] : []), ...parts].join(' · ')}</>;
}

const COLUMNS: Column<Entry>[] = [
  { title: 'Change', class: 'lead', cell: ({ action }) => inWords(action) },
  { title: 'By', class: 'detail wraps labelled', cell: ({ actor }) => actor },
  {
    title: 'Queue',
    class: 'detail wraps labelled',
    cell: ({ queueName }) =>
      queueName ? (
        <a class="plain" href={links.queue(queueName)}>
          {queueName}
        </a>
      ) : (
        <span class="muted">All queues</span>
      ),
  },
  { title: 'On', class: 'detail wraps', cell: (entry) => <Subject entry={entry} /> },
  { title: 'When', class: 'number time muted', cell: ({ at }) => <Time iso={at} /> },
];

export function AuditPage({ cursor }: { cursor?: string }) {
  const { api } = useSession();
  const poll = usePoll(
    links.audit(cursor),
    (signal) => api.audit({ limit: PAGE_SIZE, cursor }, signal),
    INTERVAL_MS,
  );
  return (
    <Page title="Audit log">
      <section class="card panel" aria-label="Changes">
        <Loaded poll={poll}>
          {({ entries, nextCursor }) => (
            <>
              {entries.length > 0 ? (
                <div class="list">
                  <Table
                    label="Changes"
                    columns={COLUMNS}
                    rows={entries}
                    rowKey={(entry) => entries.indexOf(entry)}
                  />
                </div>
              ) : (
                <Empty icon="search" title={nextCursor ? 'No changes on this page' : 'No changes'}>
                  <p>What is changed through the dashboard, the HTTP API or the command is listed here.</p>
                </Empty>
              )}
              <CursorPager cursor={cursor} next={nextCursor} link={links.audit} />
            </>
          )}
        </Loaded>
      </section>
    </Page>
  );
}
