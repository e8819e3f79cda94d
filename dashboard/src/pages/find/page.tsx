import { useEffect, useState } from 'preact/hooks';
import type { Job } from '../../api/types';
import { withoutEllipsis } from '../../lib/format';
import { ON_DEMAND } from '../../lib/poll';
import { links, navigate } from '../../lib/routes';
import { foundJobs, useScan } from '../../lib/scan';
import { useSession } from '../../shell/session';
import { JobBadge } from '../../ui/badge';
import { Empty, Loaded } from '../../ui/notices';
import { Page } from '../../ui/page';
import { Search } from '../../ui/search';
import { type Column, Table } from '../../ui/table';
import { JobId, Time } from '../../ui/values';

const MAX_SHOWN = 50;

const COLUMNS: Column<Job>[] = [
  {
    title: 'Name',
    class: 'lead',
    cell: (job) => (
      <a class="name" href={links.job(job)}>
        {job.name}
      </a>
    ),
  },
  {
    title: 'Queue',
    class: 'detail wraps labelled',
    cell: ({ queueName }) => (
      <a class="plain" href={links.queue(queueName)}>
        {queueName}
      </a>
    ),
  },
  { title: 'Id', class: 'id', cell: (job) => <JobId job={job} /> },
  { title: 'State', class: 'state', cell: (job) => <JobBadge job={job} /> },
  { title: 'Added', class: 'number time muted labelled', cell: (job) => <Time iso={job.createdAt} /> },
];

export function FindPage({ id }: { id?: string }) {
  // Every submission starts a new search, because the job may have been added or removed since the last one.
  const [asking, setAsking] = useState(Math.random);
  useEffect(() => document.querySelector<HTMLElement>('main [type=search]')?.focus(), []);
  function find(text: string) {
    setAsking(Math.random());
    navigate(links.find(text));
  }
  return (
    <Page title="Find a job">
      <section class="card panel" aria-label="Matches">
        <div class="toolbar">
          <Search label="An id, its start or its end" value={id} onSubmit={find} />
        </div>
        {id ? (
          <Matches scanKey={`find ${asking} ${id}`} id={withoutEllipsis(id.trim())} />
        ) : (
          <Empty icon="search" title="Look in all queues">
            <p>To search the data and errors of jobs, use their queue’s page.</p>
          </Empty>
        )}
      </section>
    </Page>
  );
}

function Matches({ id, scanKey }: { id: string; scanKey: string }) {
  const { api } = useSession();
  const poll = useScan<Job>(scanKey, {
    size: MAX_SHOWN,
    intervalMs: ON_DEMAND,
    keyOf: links.job,
    step: (cursor, _, signal) => api.locate(id, cursor, signal).then(foundJobs),
  });
  const scan = poll.value;
  const only = scan && !scan.partial && scan.rows.length === 1 && scan.rows[0];
  useEffect(() => {
    if (only) navigate(links.job(only), { replace: true });
  }, [only]);

  return (
    <Loaded poll={poll}>
      {({ rows: jobs, partial, nextCursor }) => (
        <>
          {jobs.length > 0 && (
            <div class="list">
              <Table label="Jobs" columns={COLUMNS} rows={jobs.slice(0, MAX_SHOWN)} rowKey={links.job} />
            </div>
          )}
          {jobs.length === 0 && !partial && (
            <Empty icon="search" title="No job has this id, or one that starts or ends so">
              <p>It may have been removed, by hand or when it finished.</p>
            </Empty>
          )}
          {partial && (
            <p class="panel-foot" role="status">
              Searching…
            </p>
          )}
          {(nextCursor || jobs.length > MAX_SHOWN) && (
            <p class="panel-foot">There may be more. Give more of the id.</p>
          )}
        </>
      )}
    </Loaded>
  );
}
