import type { Failure } from '../../api/types';
import { formatCount, plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { useRemembered } from '../../lib/remembered';
import { links } from '../../lib/routes';
import { readable } from '../../lib/terminal';
import { useSession } from '../../shell/session';
import type { Range } from '../../ui/history/series';
import { Panel } from '../../ui/page';
import { type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';
import { revealJobs } from './jobs/panel';

const FEW = 3;
const MOST = 100;

/** Failures are kept for only two days, so longer ranges show just those two days. */
const SPANS: Record<string, [since: string, words: string]> = { hour: ['1h', 'hour'], day: ['1d', 'day'] };

/** Recent failed attempts by error. A queue that has none shows nothing. */
export function Failures({ queue, range }: { queue: string; range: Range }) {
  const { api } = useSession();
  const [since, words] = SPANS[range.name] ?? ['2d', 'two days'];
  const [open, setOpen] = useRemembered<boolean>(`all failures ${queue}`);
  const { value } = usePoll(
    `failures ${since} ${queue}`,
    (signal) => api.failures(queue, since, signal),
    range.refreshMs,
    { costly: true, remember: true },
  );
  // The sum of all the rare errors may be the largest count, but tells an operator the least.
  const failures = (value?.failures ?? []).toSorted((a, b) => +(a.error === null) - +(b.error === null));
  if (failures.length === 0) return null;

  const columns: Column<Failure>[] = [
    {
      title: 'Error',
      class: 'lead',
      cell: ({ error }) =>
        error ? (
          <a
            class="plain"
            href={links.jobs(queue, { text: error, range: range.name })}
            onClick={revealJobs}
            aria-label={`Jobs with the error ${readable(error)}`}
          >
            {readable(error)}
          </a>
        ) : (
          <span class="muted">
            {error === null ? 'Other errors, too many to tell apart' : 'An error with no message'}
          </span>
        ),
    },
    {
      title: 'Attempts',
      class: 'number figure labelled',
      cell: ({ count }) => <span class="problem">{formatCount(count)}</span>,
    },
    { title: 'Retried', class: 'number figure labelled', cell: ({ retried }) => formatCount(retried) },
    {
      title: 'Latest',
      class: 'number time labelled',
      cell: ({ jobId, jobName, lastAt }) => (
        <a href={links.job({ queueName: queue, id: jobId })} title={`Open ${jobName}`}>
          <Time iso={lastAt} />
        </a>
      ),
    },
  ];
  const attempts = failures.reduce((sum, { count }) => sum + count, 0);
  const aside = (
    <>
      <span class="muted when">
        {plural(attempts, 'failed attempt')} in the last {words}
      </span>
      {failures.length > FEW && (
        <button type="button" class="button small" aria-expanded={!!open} onClick={() => setOpen(!open)}>
          {open ? 'Show fewer' : `Show ${formatCount(Math.min(failures.length, MOST))} errors`}
        </button>
      )}
    </>
  );
  return (
    <Panel title="Errors" aside={aside}>
      <div class="list compact">
        <Table
          label="Errors"
          columns={columns}
          rows={failures.slice(0, open ? MOST : FEW)}
          rowKey={({ error }) => JSON.stringify(error)}
        />
      </div>
    </Panel>
  );
}
