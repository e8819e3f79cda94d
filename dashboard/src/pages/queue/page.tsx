import { may, type QueueOverview } from '../../api/types';
import { formatDuration, plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { isSection, links, navigate, type QueueView } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { AddJob } from '../../ui/add-job';
import { Flags } from '../../ui/flags';
import { HistoryPanel } from '../../ui/history/panel';
import { rangeOf } from '../../ui/history/series';
import { Icon } from '../../ui/icon';
import { Loaded } from '../../ui/notices';
import { Page } from '../../ui/page';
import { Failures } from './failures';
import { GroupList } from './group-list';
import { JobsPanel, revealJobs } from './jobs/panel';
import { NoSuchQueue, useSimilarNames } from './missing';
import { Notices } from './notices';
import { Pauses } from './pauses';
import { ScheduleList } from './schedule-list';
import { SettingsPanels } from './settings';

const INTERVAL_MS = 2000;

const SECTIONS = [
  [undefined, 'Jobs'],
  ['groups', 'Groups'],
  ['schedules', 'Schedules'],
  ['settings', 'Settings'],
] as const;

export function QueuePage({ name, view }: { name: string; view: QueueView }) {
  const { api } = useSession();
  const poll = usePoll(
    `queue ${name}`,
    (signal, isPageEmpty) => api.queueOverview(name, signal, isPageEmpty),
    INTERVAL_MS,
    {
      costly: true,
      remember: true,
    },
  );
  const queue = poll.value;
  const similar = useSimilarNames(queue);
  return (
    <Page
      title={name}
      trail={[{ label: 'Queues', link: links.overview }]}
      badge={queue && <Flags queue={queue} />}
      actions={queue && <QueueActions queue={queue} exists={!similar} />}
    >
      <Loaded poll={poll}>
        {(queue) => (
          <>
            <SectionBar queue={queue} view={view} />
            {similar && <NoSuchQueue name={name} similar={similar} isBrief={isSection(view.tab)} />}
            {(!similar || isSection(view.tab)) && <Section queue={queue} view={view} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Section({ queue, view }: { queue: QueueOverview; view: QueueView }) {
  const { info } = useSession();
  const { name } = queue;
  const { tab } = view;
  if (tab === 'groups') return <GroupList queue={name} cursor={view.cursor} text={view.text} />;
  if (tab === 'schedules') return <ScheduleList queue={name} page={view.page} />;
  if (tab === 'settings') {
    return (
      <>
        <SettingsPanels queue={name} />
        <Pauses queue={name} page={view.page} />
      </>
    );
  }
  const range = rangeOf(view.range);
  return (
    <>
      <Notices queue={queue} />
      <HistoryPanel
        withTimes
        queues={[name]}
        range={range}
        rangeLink={(range) => links.jobs(name, { ...view, range })}
        onPick={(step) => {
          navigate(links.jobs(name, { ...view, ...step, cursor: undefined }));
          revealJobs();
        }}
      />
      {may(info, 'payloads') && <Failures queue={name} range={range} />}
      <JobsPanel queue={queue} view={{ ...view, tab }} />
    </>
  );
}

function SectionBar({ queue, view }: { queue: QueueOverview; view: QueueView }) {
  const current = isSection(view.tab) ? view.tab : undefined;
  return (
    <div class="section-bar">
      <nav class="tabs" aria-label="Parts of the queue">
        {SECTIONS.map(([section, label]) => (
          <a key={label} href={links.queue(queue.name, section)} aria-current={section === current}>
            {label}
          </a>
        ))}
      </nav>
      <div class="vitals">
        {queue.oldestWaitingMs > 0 && (
          <span>
            Oldest waiting <strong>{formatDuration(queue.oldestWaitingMs)}</strong>
          </span>
        )}
        <a href={links.workers({ queue: queue.name })}>{plural(queue.workers, 'worker')}</a>
      </div>
    </div>
  );
}

function QueueActions({ queue: { name, paused }, exists }: { queue: QueueOverview; exists: boolean }) {
  const { api } = useSession();
  return (
    <>
      <a class="button" href={links.events({ queues: [name] })}>
        <Icon name="pulse" />
        Events
      </a>
      <AddJob queue={name} />
      {exists && (
        <Action
          label={paused ? 'Resume' : 'Pause'}
          icon={paused ? 'play' : 'pause'}
          run={async () => {
            await api.changeQueue(name, paused ? 'resume' : 'pause');
            return paused ? `Resumed ${name}.` : `Paused ${name}. Active jobs will finish.`;
          }}
        />
      )}
    </>
  );
}
