import { useState } from 'preact/hooks';
import { type Job, type JobGraph, may, type Step } from '../../api/types';
import { formatDateTime, plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import { Icon } from '../../ui/icon';
import { Panel } from '../../ui/page';
import { Time } from '../../ui/values';
import { AwaitedJobs } from './awaited';
import { Message, openWait } from './message';
import { hasStarted, isFinished, openSteps } from './phase';
import { Wait } from './wait';

const TURN_INTERVAL_MS = 3000;

/**
 * Shows what an unfinished job is waiting for while it is not running. A message that is being typed stays open even if
 * the wait ends.
 */
export function Waiting({
  job,
  steps,
  graph,
  gone,
}: {
  job: Job;
  steps: Step[];
  graph?: JobGraph;
  gone: boolean;
}) {
  const { info } = useSession();
  const [answering, setAnswering] = useState<Step>();
  // A job that was added with a delay keeps it while it waits for other jobs.
  const isDelayed =
    job.state === 'delayed' || (!hasStarted(job) && Date.parse(job.delayUntil ?? '') > Date.now());

  return (
    <>
      {!gone && job.state !== 'active' && !isFinished(job) && (
        <Panel title="Waiting for">
          <ul class="waits">
            {job.state === 'waiting' && <Turn job={job} />}
            {job.waitingFor.map((name) => (
              <Wait key={name} icon="inbox">
                <span>
                  The message <strong>{name}</strong>
                </span>
                {may(info, 'add') && openWait(steps, name) && (
                  <button
                    type="button"
                    class="button small"
                    data-once
                    aria-label={`Send ${name}`}
                    onClick={() => setAnswering(openWait(steps, name))}
                  >
                    <Icon name="send" />
                    Send
                  </button>
                )}
              </Wait>
            ))}
            <AwaitedJobs job={job} steps={steps} graph={graph} />
            {openSteps(job, steps, 'throttle').map((name) => (
              <Wait key={name} icon="clock">
                <span>
                  Its turn at the throttle <strong>{name}</strong>
                </span>
              </Wait>
            ))}
            {isDelayed && job.delayUntil && (
              <Wait icon="clock">
                <span>
                  {momentOf(job, steps)}, <Time iso={job.delayUntil} />{' '}
                  <span class="muted">({formatDateTime(job.delayUntil)})</span>
                </span>
              </Wait>
            )}
          </ul>
        </Panel>
      )}
      {answering && <Message job={job} wait={answering} onClose={() => setAnswering(undefined)} />}
    </>
  );
}

/** Why a job that is ready has not been taken. */
function Turn({ job }: { job: Job }) {
  const { api } = useSession();
  const load = (signal: AbortSignal) => Promise.all([api.pauses(job.queueName, signal), api.workers(signal)]);
  const { value } = usePoll(job.queueName, load, TURN_INTERVAL_MS);
  if (!value) return <Wait icon="clock">Its turn</Wait>;
  const [{ pauses }, { workers }] = value;
  const holding = pauses.filter(
    ({ jobName, group }) =>
      (jobName === null || jobName === job.name) && (group === null || group === job.groupId),
  );
  const suited = workers.filter(
    ({ queueName, names }) => queueName === job.queueName && (names?.includes(job.name) ?? true),
  );
  const takers = suited.filter(({ paused }) => !paused);
  return (
    <>
      {holding.map(({ jobName, group, until }) => (
        <Wait key={`${jobName} ${group}`} icon="pause">
          <span>
            The end of the pause of its {group !== null ? 'group' : jobName !== null ? 'name' : 'queue'}
            {until && (
              <>
                , <Time iso={until} />
              </>
            )}
          </span>
        </Wait>
      ))}
      {takers.length === 0 && (
        <Wait icon="alert">
          A worker:{' '}
          {suited.length > 0
            ? 'each that would take this job is paused'
            : 'none that is running takes this job'}
        </Wait>
      )}
      {takers.length > 0 && holding.length === 0 && (
        <Wait icon="clock">Its turn, with {plural(takers.length, 'worker')} to take it</Wait>
      )}
    </>
  );
}

/** What happens when the delay ends. */
function momentOf(job: Job, steps: Step[]): string {
  if (job.undoing) {
    const undo = steps.find(({ state, kind }) => state === 'waiting' && kind === 'undo');
    return undo ? `Another try of the undo of “${undo.name}”` : 'Another search for its undo functions';
  }
  if (job.attemptLogs.at(-1)?.status === 'failed') return `Attempt ${job.attemptsMade + 1}`;
  const [only, another] = steps.filter(
    ({ state, kind }) => state === 'waiting' && kind !== 'call' && kind !== 'throttle',
  );
  if (!only) return job.scheduleKey && !job.processedAt ? 'Its schedule’s tick' : 'The end of its delay';
  if (another) return 'Its next timer';
  if (only.kind === 'step') return `Another try of “${only.name}”`;
  return only.kind === 'sleep' ? `The end of the sleep “${only.name}”` : 'Or else its timeout';
}
