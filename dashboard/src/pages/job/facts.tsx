import type { ComponentChildren } from 'preact';
import type { Job } from '../../api/types';
import { formatCount, formatSpan } from '../../lib/format';
import { links } from '../../lib/routes';
import { Panel } from '../../ui/page';
import { Time } from '../../ui/values';

export function Facts({ job }: { job: Job }) {
  const when = (iso: string | null) => iso && <Time iso={iso} />;
  const endedAt = job.completedAt ?? job.failedAt;
  const facts: [string, ComponentChildren][] = [
    ['Id', <span class="mono selectable">{job.id}</span>],
    ['Queue', <a href={links.queue(job.queueName)}>{job.queueName}</a>],
    ['Schedule', job.scheduleKey && <a href={links.queue(job.queueName, 'schedules')}>{job.scheduleKey}</a>],
    ['Group', job.groupId],
    ['Deduplication', job.deduplicationKey],
    ['Worker', job.lockedBy && <span class="mono">{job.lockedBy}</span>],
    ['Failures', job.attemptsMade > 0 && formatCount(job.attemptsMade)],
    ['Cause', job.state === 'failed' && job.failedCode && <code>{job.failedCode}</code>],
    ['Added', when(job.createdAt)],
    ['Due', job.state === 'delayed' && when(job.delayUntil)],
    ['Started', when(job.processedAt)],
    ['Cancelled', when(job.cancelledAt)],
    ['Finished', when(endedAt)],
    ['Took', job.processedAt && endedAt && formatSpan(job.processedAt, endedAt)],
  ];
  return (
    <Panel title="Details">
      <dl class="facts">
        {facts
          .filter(([, value]) => value)
          .map(([label, value]) => (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ))}
      </dl>
    </Panel>
  );
}
