import type { QueueOverview } from '../api/types';
import { flagsOf } from '../lib/trouble';

export function Flags({ queue }: { queue: QueueOverview }) {
  return (
    <>
      {flagsOf(queue).map(({ label, tone, why }) => (
        <span key={label} class="badge" data-tone={tone} title={why}>
          {label}
        </span>
      ))}
    </>
  );
}
