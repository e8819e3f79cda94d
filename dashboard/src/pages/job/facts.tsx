import type { ComponentChildren } from 'preact';
import { type Job, statusOf } from '../../api/types';
import { formatCount, formatDateTime, formatSpan } from '../../lib/format';
import { links } from '../../lib/routes';
import { Panel } from '../../ui/page';
import { Time } from '../../ui/values';
import { endOf } from './phase';

type Fact = [string, ComponentChildren];

const when = (iso: string | null) =>
  iso && (
    <span class="fact-time">
      <Time iso={iso} />
      <span class="muted">{formatDateTime(iso)}</span>
    </span>
  );

/** The count is the number of the latest attempt, so that it agrees with the list of attempts. */
function attemptsOf({ attemptLogs, attemptsMade }: Job, undoAttempt?: number): string | undefined {
  const latest = attemptLogs.findLast(({ attempt }) => attempt !== undoAttempt)?.attempt;
  if (!latest) return undefined;
  return attemptsMade > 0
    ? `${formatCount(latest)} (${formatCount(attemptsMade)} failed)`
    : formatCount(latest);
}

export function Facts({ job, undoAttempt }: { job: Job; undoAttempt?: number }) {
  const endedAt = endOf(job);
  const facts: Fact[] = [
    ['Id', <span class="mono selectable">{job.id}</span>],
    ['Queue', <a href={links.queue(job.queueName)}>{job.queueName}</a>],
    ['Schedule', job.scheduleKey && <a href={links.queue(job.queueName, 'schedules')}>{job.scheduleKey}</a>],
    ['Group', job.groupId && <a href={links.jobs(job.queueName, { group: job.groupId })}>{job.groupId}</a>],
    ['Deduplication', job.deduplicationKey],
    [
      'Worker',
      job.lockedBy && (
        <a class="mono" href={links.workers({ text: job.lockedBy })}>
          {job.lockedBy}
        </a>
      ),
    ],
    ['Attempts', attemptsOf(job, undoAttempt)],
    ['Cause', statusOf(job) === 'failed' && job.failedCode && <code>{job.failedCode}</code>],
    ['Added', when(job.createdAt)],
    ['Tick', when(job.scheduledFor)],
    [job.attemptLogs.length > 1 ? 'Last started' : 'Started', when(job.processedAt)],
    ['Cancelled', when(job.cancelledAt)],
    ['Finished', endedAt !== job.cancelledAt && when(endedAt)],
    [job.attemptLogs.length > 1 ? 'Last run took' : 'Took', tookOf(job)],
  ];
  const meta = Object.entries(job.meta ?? {}).map(
    ([key, value]): Fact => [
      key,
      <a
        href={links.jobs(job.queueName, { meta: JSON.stringify({ [key]: value }) })}
        title="The jobs with this value"
      >
        {value || '""'}
      </a>,
    ],
  );
  return (
    <>
      <List title="Details" facts={facts.filter(([, value]) => value)} />
      {meta.length > 0 && <List title="Metadata" facts={meta} />}
    </>
  );
}

function tookOf({ attemptLogs }: Job): string | undefined {
  const run = attemptLogs.at(-1);
  return run?.endedAt ? formatSpan(run.startedAt, run.endedAt) : undefined;
}

function List({ title, facts }: { title: string; facts: Fact[] }) {
  return (
    <Panel title={title}>
      <dl class="facts">
        {facts.map(([label, value]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
    </Panel>
  );
}
