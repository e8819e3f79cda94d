import type { Schedule } from '../../api/types';
import { formatCount, formatDuration } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { Empty, Loaded } from '../../ui/notices';
import { Clipped, type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';

const INTERVAL_MS = 2000;

export function ScheduleList({ queue }: { queue: string }) {
  const { api, info } = useSession();
  const poll = usePoll(queue, (signal) => api.schedules(queue, signal), INTERVAL_MS);

  const remove = ({ key }: Schedule) => (
    <Action
      small
      label="Remove"
      icon="trash"
      question={{
        title: 'Remove this schedule?',
        detail: `“${key}” and its pending run are removed. An application that registers it will bring it back.`,
      }}
      run={() => api.removeSchedule(queue, key).then(() => `Removed the schedule ${key}.`)}
    />
  );
  const columns: Column<Schedule>[] = [
    { title: 'Key', class: 'lead', cell: ({ key }) => <Clipped class="name" text={key} /> },
    { title: 'Job name', class: 'wide', cell: ({ name }) => <Clipped text={name} /> },
    { title: 'Repeats', class: 'detail', cell: (schedule) => <Rhythm {...schedule} /> },
    { title: 'Runs', class: 'number figure wide', cell: ({ runs }) => formatCount(runs) },
    {
      title: 'Next run',
      class: 'number time',
      cell: ({ nextRunAt }) => (nextRunAt ? <Time iso={nextRunAt} /> : <span class="muted">Finished</span>),
    },
    ...(info.readOnly ? [] : [{ title: 'Actions', class: 'number controls', cell: remove }]),
  ];

  return (
    <Loaded poll={poll}>
      {({ schedules }) =>
        schedules.length === 0 ? (
          <Empty icon="clock" title="No schedules">
            <p>
              Register one with <code>queue.every()</code> or <code>queue.cron()</code>.
            </p>
          </Empty>
        ) : (
          <Table label="Schedules" columns={columns} rows={schedules} rowKey={({ key }) => key} />
        )
      }
    </Loaded>
  );
}

function Rhythm({ cron, every, tz }: Pick<Schedule, 'cron' | 'every' | 'tz'>) {
  if (every !== null) return <>Every {formatDuration(every)}</>;
  return (
    <>
      <code>{cron}</code> <span class="muted">{tz}</span>
    </>
  );
}
