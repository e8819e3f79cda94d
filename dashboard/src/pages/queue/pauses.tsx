import { useState } from 'preact/hooks';
import { ApiError } from '../../api/client';
import { may, type Pause } from '../../api/types';
import { formatDateTime } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { isDuration, isZero } from '../../lib/typed-time';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { Dialog } from '../../ui/dialog';
import { refusal } from '../../ui/failure';
import { Field, readName } from '../../ui/fields';
import { Icon } from '../../ui/icon';
import { Loaded } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { paginate } from '../../ui/pager';
import { type Column, Table } from '../../ui/table';
import { Time } from '../../ui/values';

const INTERVAL_MS = 2000;
const PAGE_SIZE = 50;
const SPAN_HINT = 'A duration with its unit, such as 30s or 2h.';

function subjectOf({ jobName, group }: Partial<Pause>): string {
  if (typeof jobName === 'string') return `the jobs named ${jobName}`;
  return typeof group === 'string' ? `the group ${group}` : 'the whole queue';
}

export function Pauses({ queue, page }: { queue: string; page?: string }) {
  const { api, info, notify } = useSession();
  const [adding, setAdding] = useState(false);
  const poll = usePoll(queue, (signal) => api.pauses(queue, signal), INTERVAL_MS);

  async function add(form: FormData) {
    const jobName = readName(form, 'jobName', 'Job name') || undefined;
    const group = readName(form, 'group', 'Group') || undefined;
    const span = String(form.get('for')).trim() || undefined;
    if (jobName && group) throw new ApiError('invalid_argument', 'Give a job name or a group, not both.');
    if (span && (!isDuration(span) || isZero(span))) throw refusal('For', span, SPAN_HINT);
    const subject = subjectOf({ jobName, group });
    const inForce = async () =>
      (await api.pauses(queue)).pauses.find((pause) => subjectOf(pause) === subject);

    const before = await inForce();
    await api.changeQueue(queue, 'pause', { jobName, group, for: span });
    // The server accepts a pause that is shorter than the pause in force, and keeps the longer one.
    if (span && before && before.until === (await inForce())?.until) {
      const end = before.until ? formatDateTime(before.until) : 'it is resumed';
      throw new ApiError(
        'conflict',
        `Nothing was changed: a pause of ${subject} already lasts until ${end}. To shorten that pause, resume first.`,
      );
    }
    notify('done', `Paused ${subject}${span ? ` for ${span}` : ''}.`);
  }

  const resume = (pause: Pause) => (
    <Action
      small
      label="Resume"
      subject={subjectOf(pause)}
      icon="play"
      run={async () => {
        await api.changeQueue(queue, 'resume', {
          jobName: pause.jobName ?? undefined,
          group: pause.group ?? undefined,
        });
        return `Resumed ${subjectOf(pause)}.`;
      }}
    />
  );
  const columns: Column<Pause>[] = [
    { title: 'Paused', class: 'lead', cell: (pause) => subjectOf(pause).replace('t', 'T') },
    {
      title: 'Ends',
      class: 'number time labelled',
      cell: ({ until }) => (until ? <Time iso={until} /> : 'when resumed'),
    },
    ...(!may(info, 'change') ? [] : [{ title: 'Actions', class: 'number controls', cell: resume }]),
  ];
  const opener = may(info, 'change') && (
    <button type="button" class="button small" data-once onClick={() => setAdding(true)}>
      <Icon name="plus" />
      Add a pause
    </button>
  );
  const link = (page?: string) => links.jobs(queue, { tab: 'settings', page });
  const { rows, pager } = paginate(poll.value?.pauses ?? [], PAGE_SIZE, page, link);

  return (
    <Panel title="Pauses" aside={opener}>
      <Loaded poll={poll}>
        {() =>
          rows.length === 0 ? (
            <p class="panel-body muted">Nothing is paused.</p>
          ) : (
            <div class="list">
              <Table label="Pauses" columns={columns} rows={rows} rowKey={subjectOf} />
            </div>
          )
        }
      </Loaded>
      {pager}
      {adding && (
        <Dialog title="Add a pause" accept="Pause" submit={add} onClose={() => setAdding(false)}>
          <p class="muted">With neither a name nor a group, it covers the whole queue. Running jobs go on.</p>
          <Field label="Job name" name="jobName" />
          <Field label="Group" name="group" />
          <Field
            label="For"
            name="for"
            hint={`${SPAN_HINT} Without it, the pause lasts until it is resumed.`}
          />
        </Dialog>
      )}
    </Panel>
  );
}
