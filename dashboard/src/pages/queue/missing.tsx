import type { QueueOverview } from '../../api/types';
import { usePoll } from '../../lib/poll';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Banner, Empty } from '../../ui/notices';

const INTERVAL_MS = 5000;
const MAX_SUGGESTED = 5;
const SAME_START = 3;

/**
 * The server reports any name as an empty queue, so an empty queue is looked up among the queues that exist. If it is
 * not there, this returns the names that may have been meant, and otherwise `undefined`.
 */
export function useSimilarNames(queue?: QueueOverview): string[] | undefined {
  const { api } = useSession();
  const signs = queue && [
    queue.workers,
    +queue.paused,
    ...Object.values(queue.counts),
    ...Object.values(queue.recent),
  ];
  const isBlank = signs?.every((count) => count === 0) ?? false;
  const { value } = usePoll(
    `${isBlank}`,
    async (signal) => (isBlank ? api.queueNames(signal) : null),
    INTERVAL_MS,
  );
  if (!queue || !value || value.names.includes(queue.name)) return undefined;
  const startOf = (name: string) => name.trim().toLowerCase().slice(0, SAME_START);
  return value.names.filter((name) => startOf(name) === startOf(queue.name)).slice(0, MAX_SUGGESTED);
}

/** The brief form leaves room for the settings, which a queue may be given before its first job. */
export function NoSuchQueue({
  name,
  similar,
  isBrief,
}: {
  name: string;
  similar: string[];
  isBrief: boolean;
}) {
  const explanation = (
    <>
      No job, schedule, pause or worker has the queue name “{name}”.{' '}
      {similar.length === 0 ? <a href={links.overview}>See all queues</a> : 'Did you mean '}
      {similar.map((other, index) => (
        <span key={other}>
          <a href={links.queue(other)}>{other}</a>
          {index < similar.length - 1 ? ' or ' : '?'}
        </span>
      ))}
    </>
  );
  if (isBrief) return <Banner tone="amber">{explanation}</Banner>;
  return (
    <div class="card">
      <Empty icon="search" title="No such queue">
        <p>{explanation}</p>
      </Empty>
    </div>
  );
}
