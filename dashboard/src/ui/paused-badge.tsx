import type { Queue } from '../api/types';
import { plural } from '../lib/format';
import { Badge } from './badge';

export function PausedBadge({ queue }: { queue: Queue }) {
  if (queue.paused) return <Badge tone="amber">Paused</Badge>;
  if (queue.pausedNames.length === 0) return null;
  return <Badge tone="amber">{plural(queue.pausedNames.length, 'name')} paused</Badge>;
}
