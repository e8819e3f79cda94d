import { type Job, type Status, statusOf } from '../../../api/types';
import { formatCount, formatSpan, plural, shortId } from '../../../lib/format';
import { links } from '../../../lib/routes';
import { JobBadge } from '../../../ui/badge';
import { Clipped, type Column } from '../../../ui/table';
import { JobId, Progress, Time } from '../../../ui/values';

/** The moment that matters most in each state. */
const MOMENTS: Record<Status, { title: string; of(job: Job): string | null }> = {
  active: { title: 'Started', of: (job) => job.processedAt },
  waiting: { title: 'Added', of: (job) => job.createdAt },
  'waiting-children': { title: 'Added', of: (job) => job.createdAt },
  delayed: { title: 'Due', of: (job) => job.delayUntil },
  completed: { title: 'Completed', of: (job) => job.completedAt },
  failed: { title: 'Failed', of: (job) => job.failedAt },
  cancelled: { title: 'Cancelled', of: (job) => job.failedAt ?? job.cancelledAt },
};

/** A wait with no timeout is stored as due in the year 9999. */
const NEVER = '9999';
const SHORT_ID = 16;

export function columnsOf(
  jobs: readonly Job[],
  tab: Status | undefined,
  matched: Column<Job>[],
): Column<Job>[] {
  const hasLongIds = jobs.some(({ id }) => shortId(id).length > SHORT_ID);
  const state: Column<Job> = { title: 'State', class: 'state', cell: (job) => <JobBadge job={job} /> };
  return [
    {
      title: 'Name',
      class: 'lead',
      cell: (job) => (
        <span class="inline">
          <a class="name" href={links.job(job)}>
            {job.name}
          </a>
          {job.groupId !== null && (
            <a
              class="muted group"
              title="Its group"
              href={links.jobs(job.queueName, { tab, group: job.groupId })}
            >
              {job.groupId}
            </a>
          )}
        </span>
      ),
    },
    { title: 'Id', class: hasLongIds ? 'id long' : 'id', cell: (job) => <JobId job={job} /> },
    ...(tab ? [] : [state]),
    ...matched,
    { title: 'Details', class: matched.length > 0 ? 'detail' : 'detail story', cell: storyOf },
    {
      title: tab ? MOMENTS[tab].title : 'When',
      class: 'number time muted',
      cell: (job) => {
        const iso = MOMENTS[statusOf(job)].of(job);
        return <Time iso={iso && /^\d/.test(iso) && iso < NEVER ? iso : null} />;
      },
    },
  ];
}

/** One line on how the job is doing. */
function storyOf(job: Job) {
  const status = statusOf(job);
  const say = (text: string | null, tone = 'muted') => text && <Clipped class={tone} text={text} />;
  const failures = job.attemptsMade > 0 && plural(job.attemptsMade, 'failure');

  if (status === 'active' && (job.progress > 0 || job.progressMessage)) {
    return (
      <span class="running">
        <Progress job={job} />
        {say(job.progressMessage)}
      </span>
    );
  }
  if (job.undoing) return say(job.cancelledAt ? 'Cancelled, and being undone' : job.failedReason, 'warning');
  if (job.failedCode === 'replay' && status === 'failed')
    return say(`Replay stop: ${job.failedReason}`, 'problem');
  if (status === 'failed') return say(job.failedReason, 'problem');
  // The lines after the first of a cancelled job's reason name the undos that failed.
  if (status === 'cancelled' && job.failedReason?.includes('\n')) return say(job.failedReason, 'problem');
  if (status === 'cancelled') return say(job.processedAt ? 'It had started' : 'It never ran');
  if (status === 'completed') {
    return say(
      job.processedAt &&
        `Took ${formatSpan(job.processedAt, job.completedAt)}${failures ? `, after ${failures}` : ''}`,
    );
  }
  if (job.waitingFor.length > 0) return say(`Waits for ${job.waitingFor.join(', ')}`);
  if (status === 'waiting-children') {
    return say(
      `${formatCount(job.pendingChildrenCount)} ${job.pendingChildrenCount === 1 ? 'child' : 'children'} left`,
    );
  }
  if (failures && job.failedReason) return say(`${failures}: ${job.failedReason}`, 'warning');
  if (job.scheduleKey !== null) return say(`Scheduled by ${job.scheduleKey}`);
  return say(job.opts.priority ? `Priority ${formatCount(job.opts.priority)}` : null);
}
