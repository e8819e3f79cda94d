// The banners at the top of a job's page, which say why the job has ended badly or is being tried again.

import { type Job, type Step, statusOf } from '../../api/types';
import { counted, formatCount, listNames, plural } from '../../lib/format';
import { readable } from '../../lib/terminal';
import { Banner } from '../../ui/notices';
import { Panel } from '../../ui/page';
import { notUndone, undosOf } from './steps/record';

/** The banner shows only the start of an error. The full text is under its attempt. */
const MAX_REASON = 500;
/** The reason for a replay stop is its cause and then its fix. The fix begins with one of these words. */
const FIX = /[.;] (?=Put |Give |Conveyor cannot see |retry it )/;

export function Trouble({ job, steps }: { job: Job; steps: Step[] }) {
  return (
    <>
      <Failure job={job} />
      <Undoing job={job} steps={steps} />
    </>
  );
}

function Failure({ job }: { job: Job }) {
  const { failedReason, failedCode, attemptsMade } = job;
  const reason = readable(failedReason ?? '');
  if (statusOf(job) === 'cancelled') {
    return (
      <Banner tone="grey">
        <span>This job was cancelled. It did not fail.</span>
        <span class="reason">{reason.split('\n').slice(1).join('\n')}</span>
      </Banner>
    );
  }
  if (failedReason === null || job.state === 'completed' || job.cancelledAt) return null;
  if (failedCode === 'replay' && job.state === 'failed') return <ReplayStop reason={reason} />;
  const isOfAttempt = (failedCode === 'error' || failedCode === 'timeout') && attemptsMade > 0;
  return (
    <Banner tone={job.state === 'failed' || job.undoing ? 'red' : 'amber'}>
      {isOfAttempt && <strong>Attempt {attemptsMade} failed</strong>}
      <span class="reason">{reason.length > MAX_REASON ? `${reason.slice(0, MAX_REASON)}…` : reason}</span>
    </Banner>
  );
}

function ReplayStop({ reason }: { reason: string }) {
  const at = reason.search(FIX);
  const [cause, fix] = at < 0 ? [reason, ''] : [`${reason.slice(0, at)}.`, reason.slice(at + 2)];
  return (
    <Panel title="Replay stop">
      <dl class="replay-stop" data-tone="red">
        <dt>What happened</dt>
        <dd>
          Conveyor could not be sure that a replay would match this job’s recorded steps, and stopped the job
          before a wrong effect. Nothing was undone, and no further attempt is made.
        </dd>
        <dt>What differed</dt>
        <dd>{cause}</dd>
        <dt>What to do</dt>
        <dd>
          {fix && <p>{fix.charAt(0).toUpperCase() + fix.slice(1)}</p>}
          <p>
            Deploy the fix, and then retry the job. Look at its steps first: a step that is renamed, given a
            key or moved into a scope is a new step, and runs again.
          </p>
        </dd>
      </dl>
    </Panel>
  );
}

function Undoing({ job, steps }: { job: Job; steps: Step[] }) {
  const undos = [...undosOf(steps).values()];
  const undone = undos.filter(({ state }) => state === 'completed');
  const left = notUndone(steps);
  const names = (some: Step[]) => listNames(some.map(({ name }) => name));
  if (job.undoing) {
    const total = undone.length + left.length;
    return (
      <Banner tone="amber">
        <strong>This job is being undone.</strong>{' '}
        {total > 0 && `${formatCount(undone.length)} of ${plural(total, 'step')} undone so far. `}
        It needs a worker for that, and then ends as {job.cancelledAt ? 'cancelled' : 'failed'}.
      </Banner>
    );
  }
  if (job.state !== 'failed' || undone.length + left.length === 0) return null;
  return (
    <Banner tone={left.length > 0 ? 'amber' : 'violet'}>
      {left.length > 0 && (
        <strong>
          {counted(left.length, 'step was not undone, and is', 'steps were not undone, and are')} still in
          effect: {names(left)}.{' '}
        </strong>
      )}
      {undone.length > 0 && (
        <span>
          {counted(undone.length, 'step was', 'steps were')} undone: {names(undone)}.
        </span>
      )}
    </Banner>
  );
}
