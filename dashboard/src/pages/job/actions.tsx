import { type Job, type State, type Step, statusOf, type WholeJob } from '../../api/types';
import { plural } from '../../lib/format';
import { links, navigate } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Action, Shortfall } from '../../ui/action';
import { Clone } from './clone';
import { Detach } from './detach';
import { effectOnParent, effectsOnAwaited, effectsOnDependants } from './effects';
import { isFinished, isPendingRun } from './phase';
import { questionOf } from './question';
import { Retry, RetryFromStart } from './retry';
import { explainIfStale } from './stale';
import { effectsOfCancel, effectsOfStopping } from './steps/effects';
import { notUndone } from './steps/record';

const UNFINISHED: State[] = ['active', 'waiting', 'waiting-children', 'delayed'];

/**
 * The action buttons for a job. Each request names the state that it expects the job to be in, because the page may be
 * out of date.
 */
export function JobActions({ job, steps }: { job: WholeJob; steps: Step[] }) {
  const { api } = useSession();
  const { name, state } = job;
  const ifState = statusOf(job);

  /** The steps are read again, because the page reads them later than it reads the job. */
  async function ask(
    change: 'cancel' | 'remove',
    text: (string | false)[],
    onSteps: (steps: Step[]) => string[],
  ) {
    const [graph, onParent, steps] = await Promise.all([
      api.graph(job),
      effectOnParent(api, job, change),
      isFinished(job) ? [] : api.steps(job),
    ]);
    return questionOf(
      change === 'cancel' ? 'Cancel this job?' : 'Remove this job?',
      [...text, ...effectsOnAwaited(graph, job, change)],
      [
        ...onSteps(steps),
        isPendingRun(job) &&
          `It is the next run of the schedule “${job.scheduleKey}”, so that tick is skipped.`,
        onParent,
        ...effectsOnDependants(graph, job, change),
      ],
    );
  }

  function askCancel() {
    if (job.undoing)
      return ask(
        'cancel',
        [`The undoing of “${name}” goes on, and the job then ends as cancelled.`],
        () => [],
      );
    const fate = job.hasSteps ? `“${name}” goes no further.` : `“${name}” will not run.`;
    return ask(
      'cancel',
      [state === 'active' ? `The handler of “${name}” is told to stop.` : fate],
      effectsOfCancel,
    );
  }

  function askRemove() {
    const text = [
      `“${name}” is deleted for good, with its data and logs.`,
      state === 'active' && 'Its handler is told to stop.',
    ];
    return ask('remove', text, (steps) => {
      const { length } = notUndone(steps);
      if (length === 0) return effectsOfStopping(steps);
      const advice = job.undoing ? 'Wait for the undoing to end.' : 'Cancel it first.';
      throw new Shortfall(
        `${name} cannot be removed while it has ${plural(length, 'step')} to undo. ${advice}`,
      );
    });
  }

  async function cancel() {
    // Whoever cancels a waiting job wants it stopped even if it has just started.
    const now = await explainIfStale(api, job, api.changeJob(job, 'cancel', { ifState: UNFINISHED }));
    if (now.undoing) return `Cancelled ${name}. A worker will undo its steps.`;
    return now.state === 'active' ? `Told the handler of ${name} to stop.` : `Cancelled ${name}.`;
  }

  async function promote() {
    await explainIfStale(api, job, api.changeJob(job, 'promote', { ifState }));
    return `Ended the delay of ${name}.`;
  }

  async function remove() {
    const place = location.hash;
    await explainIfStale(api, job, api.removeJob(job, { ifState }));
    // The user may have navigated elsewhere while the request was in flight.
    if (location.hash === place) navigate(links.queue(job.queueName, ifState));
    return `Removed ${name}.`;
  }

  return (
    <>
      {canPromote(job, steps) && <Action key="promote" label="Promote" icon="forward" run={promote} />}
      {isFinished(job) && <Retry key="retry" job={job} />}
      {state === 'failed' && steps.length > 0 && <RetryFromStart key="restart" job={job} />}
      {!isFinished(job) && !job.cancelledAt && (
        <Action key="cancel" label="Cancel job" icon="stop" question={askCancel} run={cancel} />
      )}
      {job.parentId !== null && <Detach key="detach" job={job} />}
      <Clone key="clone" job={job} steps={steps} />
      <Action key="remove" label="Remove" icon="trash" question={askRemove} run={remove} />
    </>
  );
}

/** Promoting ends a delay or a sleep, but not a wait for a message or at a throttle. */
function canPromote({ state, delayUntil, waitingFor }: Job, steps: Step[]): boolean {
  const isAsleep = steps.some(
    (step) =>
      step.state === 'waiting' && (step.kind === 'sleep' || step.kind === 'step' || step.kind === 'undo'),
  );
  return state === 'delayed' && delayUntil !== null && (waitingFor.length === 0 || isAsleep);
}
