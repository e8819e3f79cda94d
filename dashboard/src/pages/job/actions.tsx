import type { Job } from '../../api/types';
import { links, navigate } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';

/** What can be done to a job in its present state. */
export function JobActions({ job }: { job: Job }) {
  const { api } = useSession();
  const { name, state } = job;
  const finished = state === 'completed' || state === 'failed';
  const change = (kind: 'cancel' | 'retry' | 'promote', report: string) => () =>
    api.changeJob(job, kind).then(() => report);

  async function remove() {
    await api.removeJob(job);
    navigate(links.queue(job.queueName, state));
    return `Removed ${name}.`;
  }

  const cancelling = [
    state === 'active' ? `The handler of “${name}” is told to stop.` : `“${name}” will not run.`,
    job.pendingChildrenCount > 0 ? 'Its unfinished descendants are cancelled too.' : '',
  ];
  const rerun = { title: 'Run this job again?', detail: `“${name}” has completed. Its result will be lost.` };

  return (
    <>
      {state === 'delayed' && (
        <Action label="Promote" icon="forward" run={change('promote', `${name} is now waiting to run.`)} />
      )}
      {finished && (
        <Action
          label="Retry"
          icon="retry"
          question={state === 'completed' ? rerun : undefined}
          run={change('retry', `${name} will run again.`)}
        />
      )}
      {!finished && !job.cancelledAt && (
        <Action
          label="Cancel job"
          icon="stop"
          question={{ title: 'Cancel this job?', detail: cancelling.join(' ') }}
          run={change('cancel', `Cancelled ${name}.`)}
        />
      )}
      <Action
        label="Remove"
        icon="trash"
        question={{
          title: 'Remove this job?',
          detail: `“${name}” is deleted for good, with its data and logs.`,
        }}
        run={remove}
      />
    </>
  );
}
