import { sendOnce } from '../../api/repeats';
import { may, type Schedule } from '../../api/types';
import { formatCount, formatExactDuration, formatInZone, plural, shortId } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { Badge } from '../../ui/badge';
import { Empty, Loaded } from '../../ui/notices';
import { paginate } from '../../ui/pager';
import { type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';
import { isPendingRun } from '../job/phase';
import { survey } from './jobs/survey';

const INTERVAL_MS = 2000;
const PAGE_SIZE = 50;

export function ScheduleList({ queue, page }: { queue: string; page?: string }) {
  const { api, info } = useSession();
  const poll = usePoll(`schedules ${queue}`, (signal) => api.schedules(queue, signal), INTERVAL_MS, {
    remember: true,
  });

  async function runNow(key: string) {
    const { id } = await sendOnce(['run', queue, key], (request) => api.runSchedule(queue, key, request));
    return `Added a run of ${key}, the job ${shortId(id)}.`;
  }

  async function askRemove(key: string, name: string) {
    const { jobs, isWhole } = await survey(api, queue, { name, states: ['waiting', 'delayed'] });
    const pending = jobs.filter((job) => job.scheduleKey === key && isPendingRun(job)).length;
    const runs = isWhole ? plural(pending, 'pending run') : 'pending runs';
    return {
      title: 'Remove this schedule?',
      detail: `“${key}” is removed, with ${isWhole && pending === 0 ? 'no pending run' : `its ${runs}`}. A run that has started goes on. An application that registers the schedule will bring it back.`,
    };
  }

  const actions = ({ key, name, paused }: Schedule) => (
    <span class="actions">
      <Action
        small
        label={paused ? 'Resume' : 'Pause'}
        subject={key}
        icon={paused ? 'play' : 'pause'}
        run={async () => {
          await api.changeSchedule(queue, key, paused ? 'resume' : 'pause');
          return `${paused ? 'Resumed' : 'Paused'} the schedule ${key}.`;
        }}
      />
      <Action small label="Run now" subject={key} icon="forward" run={() => runNow(key)} />
      <Action
        small
        label="Remove"
        subject={key}
        icon="trash"
        question={() => askRemove(key, name)}
        run={() => api.removeSchedule(queue, key).then(() => `Removed the schedule ${key}.`)}
      />
    </span>
  );
  const columns: Column<Schedule>[] = [
    {
      title: 'Schedule',
      class: 'lead',
      cell: ({ key, name }) => (
        <>
          <a class="name" href={links.jobs(queue, { name })}>
            {key}
          </a>
          {name !== key && <small>Adds {name}</small>}
        </>
      ),
    },
    { title: 'Repeats', class: 'rhythm wraps', cell: (schedule) => <Rhythm {...schedule} /> },
    { title: 'Runs', class: 'number tiny labelled', cell: ({ runs }) => formatCount(runs) },
    { title: 'Next run', class: 'detail next-run wraps', cell: (schedule) => <NextRun {...schedule} /> },
    ...(!may(info, 'change')
      ? []
      : [{ title: 'Actions', class: 'number controls three wordy', cell: actions }]),
  ];

  const link = (page?: string) => links.jobs(queue, { tab: 'schedules', page });
  const { rows, pager } = paginate(poll.value?.schedules ?? [], PAGE_SIZE, page, link);
  return (
    <section class="card panel" aria-label="Schedules">
      <Loaded poll={poll}>
        {() =>
          rows.length === 0 ? (
            <Empty icon="clock" title="No schedules">
              <p>
                Register one with <code>queue.every()</code> or <code>queue.cron()</code>.
              </p>
            </Empty>
          ) : (
            <div class="list">
              <Table label="Schedules" columns={columns} rows={rows} rowKey={({ key }) => key} />
            </div>
          )
        }
      </Loaded>
      {pager}
    </section>
  );
}

function Rhythm({ cron, every }: Pick<Schedule, 'cron' | 'every'>) {
  return every === null ? <code>{cron}</code> : <>Every {formatExactDuration(every)}</>;
}

function NextRun({ nextRunAt, paused, tz }: Pick<Schedule, 'nextRunAt' | 'paused' | 'tz'>) {
  // A paused schedule has no next run either, and must not be mistaken for a schedule that is used up.
  if (paused) return <Badge tone="amber">Paused</Badge>;
  if (!nextRunAt) return <span class="muted">Finished</span>;
  const [theirs, yours] = [inZone(nextRunAt, tz), formatInZone(nextRunAt)];
  return (
    <>
      <Time iso={nextRunAt} />
      <small>
        {theirs}
        {!theirs.endsWith(tz) && ` (${tz})`}
      </small>
      {yours !== theirs && <small>{yours} (your time)</small>}
    </>
  );
}

function inZone(iso: string, zone: string): string {
  try {
    return formatInZone(iso, zone);
  } catch {
    return 'In a zone that this browser does not know';
  }
}
