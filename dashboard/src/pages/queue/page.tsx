import { useRef } from 'preact/hooks';
import { ApiError } from '../../api/client';
import { type Queue, STATES } from '../../api/types';
import { formatCount, plural } from '../../lib/format';
import type { Sample } from '../../lib/rates';
import { links, navigate, type QueueTab } from '../../lib/routes';
import { type Activity, useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { STATE_LOOKS } from '../../ui/badge';
import { RateCharts } from '../../ui/charts';
import { Icon } from '../../ui/icon';
import { Banner, Empty, Loading } from '../../ui/notices';
import { Page } from '../../ui/page';
import { PausedBadge } from '../../ui/paused-badge';
import { Search } from '../../ui/search';
import { JobList } from './job-list';
import { ScheduleList } from './schedule-list';

interface View {
  tab?: QueueTab;
  cursor?: string;
}

export function QueuePage({ name, activity, ...view }: View & { name: string; activity?: Activity }) {
  const queue = activity?.queues.find((queue) => queue.name === name);
  return (
    <Page
      title={name}
      trail={[{ label: 'Queues', link: links.overview }]}
      badge={queue && <PausedBadge queue={queue} />}
      actions={queue && <QueueActions queue={queue} />}
    >
      {!activity && <Loading />}
      {activity && queue && <QueueDetail queue={queue} samples={activity.samples} {...view} />}
      {activity && !queue && (
        <div class="card">
          <Empty icon="search" title="No queue has this name">
            <p>It will appear here as soon as it has a job.</p>
          </Empty>
        </div>
      )}
    </Page>
  );
}

function QueueDetail({ queue, samples, tab, cursor }: View & { queue: Queue; samples: Sample[] }) {
  // Chosen once, so that the list does not jump between states as their counts change.
  const firstWithJobs = useRef(STATES.find((state) => queue.counts[state] > 0) ?? 'waiting');
  const current = tab ?? firstWithJobs.current;
  return (
    <>
      {queue.pausedNames.map((jobName) => (
        <Banner key={jobName} tone="amber" action={<ResumeName queue={queue.name} jobName={jobName} />}>
          Jobs named <strong>{jobName}</strong> are paused.
        </Banner>
      ))}
      <RateCharts samples={samples} queue={queue.name} />
      <section class="card panel" aria-label="Jobs">
        <Tabs queue={queue} current={current} />
        {current === 'schedules' ? (
          <ScheduleList queue={queue.name} />
        ) : (
          <JobList
            key={current}
            queue={queue}
            state={current === 'cancelled' ? 'failed' : current}
            cursor={cursor}
          />
        )}
      </section>
    </>
  );
}

function Tabs({ queue, current }: { queue: Queue; current: QueueTab }) {
  return (
    <nav class="tabs" aria-label="Job states">
      {STATES.map((state) => (
        <a
          key={state}
          href={links.queue(queue.name, state)}
          aria-current={state === current}
          data-tone={queue.counts[state] > 0 ? STATE_LOOKS[state].tone : 'grey'}
        >
          {STATE_LOOKS[state].label} <span class="badge">{formatCount(queue.counts[state])}</span>
        </a>
      ))}
      <a href={links.queue(queue.name, 'schedules')} aria-current={current === 'schedules'}>
        Schedules
      </a>
    </nav>
  );
}

function QueueActions({ queue: { name, paused, counts } }: { queue: Queue }) {
  const { api, notify } = useSession();

  async function find(id: string) {
    try {
      navigate(links.job(await api.job({ queueName: name, id })));
    } catch (cause) {
      const error = ApiError.from(cause);
      notify(
        'failed',
        error.code === 'job_not_found' ? `${name} has no job with the id “${id}”.` : error.message,
      );
    }
  }

  return (
    <>
      <Search label="Find a job by id" onSubmit={find} />
      <a class="button" href={links.events({ queues: [name] })}>
        <Icon name="pulse" />
        Events
      </a>
      {counts.failed > 0 && (
        <Action
          label="Retry all failed"
          icon="retry"
          question={{
            title: 'Retry all failed jobs?',
            detail: `${name} has ${plural(counts.failed, 'failed job')}. All but the cancelled ones will run again.`,
          }}
          run={async () => `Retried ${plural((await api.changeJobs(name, 'retry', {})).count, 'job')}.`}
        />
      )}
      <Action
        label={paused ? 'Resume' : 'Pause'}
        icon={paused ? 'play' : 'pause'}
        run={async () => {
          await api.changeQueue(name, paused ? 'resume' : 'pause', {});
          return paused ? `Resumed ${name}.` : `Paused ${name}. Active jobs will finish.`;
        }}
      />
    </>
  );
}

function ResumeName({ queue, jobName }: { queue: string; jobName: string }) {
  const { api } = useSession();
  const run = () => api.changeQueue(queue, 'resume', { jobName }).then(() => `Resumed ${jobName}.`);
  return <Action small label="Resume these" icon="play" run={run} />;
}
