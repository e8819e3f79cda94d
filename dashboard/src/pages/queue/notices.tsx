import type { QueueOverview } from '../../api/types';
import { counted, plural } from '../../lib/format';
import { links } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { Banner } from '../../ui/notices';

const MAX_NAMED = 3;

/** Banners that say why a queue's jobs do not start. */
export function Notices({ queue }: { queue: QueueOverview }) {
  const { name, paused, pausedNames, pausedGroups, unserved } = queue;
  const { api } = useSession();
  const resume = (jobName: string) => () =>
    api.changeQueue(name, 'resume', { jobName }).then(() => `Resumed ${jobName}.`);
  const toPauses = <a href={links.queue(name, 'settings')}>See the pauses</a>;
  return (
    <>
      {unserved && !paused && <Unserved queue={queue} />}
      {pausedGroups > 0 && (
        <Banner tone="amber">
          {counted(pausedGroups, 'group is paused, so its', 'groups are paused, so their')} jobs keep waiting.{' '}
          {toPauses}
        </Banner>
      )}
      {pausedNames.length > MAX_NAMED ? (
        <Banner tone="amber">
          The jobs of {pausedNames.length} names are paused. {toPauses}
        </Banner>
      ) : (
        pausedNames.map((jobName) => (
          <Banner
            key={jobName}
            tone="amber"
            action={<Action small label="Resume these" icon="play" run={resume(jobName)} />}
          >
            Jobs named <strong>{jobName}</strong> are paused.
          </Banner>
        ))
      )}
    </>
  );
}

function Unserved({ queue: { counts, workers, unservedNames } }: { queue: QueueOverview }) {
  if (unservedNames.length === 0) {
    const cause =
      workers > 0 ? 'every worker of this queue is paused or closing' : 'no worker is running for this queue';
    return (
      <Banner tone="red">{`Jobs are ${counts.waiting > 0 ? 'waiting' : 'overdue'}, and ${cause}.`}</Banner>
    );
  }
  const others = unservedNames.length - MAX_NAMED;
  return (
    <Banner tone="red">
      No live worker takes the waiting jobs named{' '}
      <strong>{unservedNames.slice(0, MAX_NAMED).join(', ')}</strong>
      {others > 0 && ` and ${plural(others, 'other name')}`}.
    </Banner>
  );
}
