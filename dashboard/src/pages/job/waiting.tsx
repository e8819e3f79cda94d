import { useState } from 'preact/hooks';
import { ApiError } from '../../api/client';
import { type Job, type JobGraph, may, type Step } from '../../api/types';
import { formatDateTime, plural } from '../../lib/format';
import { usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import { Dialog } from '../../ui/dialog';
import { Field, readJson } from '../../ui/fields';
import { Icon } from '../../ui/icon';
import { Panel } from '../../ui/page';
import { Time } from '../../ui/values';
import { AwaitedJobs } from './awaited';
import { hasStarted, isFinished, openSteps } from './phase';
import { Wait } from './wait';

const TURN_INTERVAL_MS = 3000;

/**
 * Shows what an unfinished job is waiting for while it is not running. A message that is being typed stays open even if
 * the wait ends.
 */
export function Waiting({ job, steps, graph }: { job: Job; steps: Step[]; graph?: JobGraph }) {
  const { info } = useSession();
  const [draft, setDraft] = useState<{ name: string; id: string } | null>(null);
  // A job that was added with a delay keeps it while it waits for other jobs.
  const isDelayed =
    job.state === 'delayed' || (!hasStarted(job) && Date.parse(job.delayUntil ?? '') > Date.now());
  // The message gets an id, so that sending it again after a lost response does not deliver it twice.
  const compose = (name: string) =>
    setDraft({ name, id: crypto.getRandomValues(new Uint32Array(4)).join('-') });

  return (
    <>
      {job.state !== 'active' && !isFinished(job) && (
        <Panel title="Waiting for">
          <ul class="waits">
            {job.state === 'waiting' && <Turn job={job} />}
            {job.waitingFor.map((name) => (
              <Wait key={name} icon="inbox">
                <span>
                  The message <strong>{name}</strong>
                </span>
                {may(info, 'add') && (
                  <button
                    type="button"
                    class="button small"
                    data-once
                    aria-label={`Send ${name}`}
                    onClick={() => compose(name)}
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
      {draft && <Message job={job} {...draft} onClose={() => setDraft(null)} />}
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
  const takers = workers.filter(
    ({ queueName, names }) => queueName === job.queueName && (names?.includes(job.name) ?? true),
  );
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
      {takers.length === 0 && <Wait icon="alert">A worker: none that is running takes this job</Wait>}
      {takers.length > 0 && holding.length === 0 && (
        <Wait icon="clock">Its turn, with {plural(takers.length, 'worker')} to take it</Wait>
      )}
    </>
  );
}

/** What happens when the delay ends. */
function momentOf(job: Job, steps: Step[]): string {
  if (job.attemptLogs.at(-1)?.status === 'failed') return `Attempt ${job.attemptsMade + 1}`;
  const [only, another] = steps.filter(
    ({ state, kind }) => state === 'waiting' && kind !== 'call' && kind !== 'throttle',
  );
  if (!only) return job.scheduleKey && !job.processedAt ? 'Its schedule’s tick' : 'The end of its delay';
  if (another) return 'Its next timer';
  if (only.kind === 'step') return `Another try of “${only.name}”`;
  return only.kind === 'sleep' ? `The end of the sleep “${only.name}”` : 'Or else its timeout';
}

function Message({ job, name, id, onClose }: { job: Job; name: string; id: string; onClose(): void }) {
  const { api, notify } = useSession();
  async function submit(form: FormData) {
    const value = readJson(form, 'value');
    // Checks that the job is still waiting. The store would keep a late message, and a later wait of the same name
    // would take it.
    if (!(await api.job(job)).waitingFor.includes(name)) {
      throw new ApiError(
        'invalid_job_state',
        `The job does not wait for “${name}” now, so this was not sent.`,
      );
    }
    await api.sendMessage(job, name, value, id);
    notify('done', `Sent ${name}.`);
  }
  return (
    <Dialog roomy title={`Send “${name}”`} accept="Send" submit={submit} onClose={onClose}>
      <Field
        label="Value"
        name="value"
        rows={6}
        hint={'Any JSON, such as {"approved": true}. Empty is null.'}
      />
    </Dialog>
  );
}
