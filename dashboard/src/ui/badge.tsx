import type { ComponentChildren } from 'preact';
import { type Job, type Status, statusOf } from '../api/types';

/** Set as `data-tone`, which the style sheet turns into `--tone`. */
export type Tone = 'grey' | 'blue' | 'teal' | 'violet' | 'amber' | 'green' | 'red';

export const STATE_LOOKS: Record<Status, { label: string; tone: Tone }> = {
  active: { label: 'Active', tone: 'blue' },
  waiting: { label: 'Waiting', tone: 'teal' },
  'waiting-children': { label: 'On children', tone: 'violet' },
  delayed: { label: 'Delayed', tone: 'amber' },
  completed: { label: 'Completed', tone: 'green' },
  failed: { label: 'Failed', tone: 'red' },
  cancelled: { label: 'Cancelled', tone: 'grey' },
};

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return (
    <span class="badge" data-tone={tone}>
      {children}
    </span>
  );
}

/** A job's state, with a cancellation told apart from a failure. */
export function JobBadge({ job }: { job: Job }) {
  if (job.undoing) return <Badge tone="amber">Undoing</Badge>;
  if (job.cancelledAt && job.state !== 'failed') return <Badge tone="amber">Cancelling</Badge>;
  const { label, tone } = STATE_LOOKS[statusOf(job)];
  return <Badge tone={tone}>{label}</Badge>;
}
