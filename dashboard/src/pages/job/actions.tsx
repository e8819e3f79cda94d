import { type Job, type State, type Step, statusOf, type WholeJob } from '../../api/types';
import { links, navigate } from '../../lib/routes';
import { useSession } from '../../shell/session';
import { Action } from '../../ui/action';
import { AddJob } from '../../ui/add-job';
import { Detach } from './detach';
import { type Change, effectOnParent, effectsOnAwaited, effectsOnDependants } from './effects';
import { isFinished } from './phase';
import { explainIfStale } from './stale';

const UNFINISHED: State[] = ['active', 'waiting', 'waiting-children', 'delayed'];

const paragraph = (sentences: (string | false | null)[]): string => sentences.filter(Boolean).join(' ');

/**
 * The action buttons for a job. Each request names the state that it expects the job to be in, because the page may be
 * out of date.
 */
export function JobActions({ job, steps }: { job: WholeJob; steps: Step[] }) {
  const { api } = useSession();
  const { name, state } = job;
  const ifState = statusOf(job);

  async function ask(change: Change, title: string, sentences: (string | false)[]) {
    const [graph, onParent] = await Promise.all([
      change === 'retry' ? null : api.graph(job),
      effectOnParent(api, job, change),
    ]);
    const text = paragraph([...sentences, ...(graph ? effectsOnAwaited(graph, job, change) : [])]);
    const fate = paragraph([onParent, ...(graph ? effectsOnDependants(graph, job, change) : [])]);
    if (!text && !fate) return undefined;
    const detail = (
      <>
        {text && <p>{text}</p>}
        {fate && <p class="fate">{fate}</p>}
      </>
    );
    return { title, detail, harmless: !text };
  }

  const askCancel = () =>
    ask('cancel', 'Cancel this job?', [
      state === 'active' ? `The handler of “${name}” is told to stop.` : `“${name}” will not run.`,
    ]);
  const askRemove = () =>
    ask('remove', 'Remove this job?', [
      `“${name}” is deleted for good, with its data and logs.`,
      state === 'active' && 'Its handler is told to stop.',
    ]);
  const askRetry = () =>
    ask('retry', 'Run this job again?', [
      state === 'completed' && `“${name}” has completed. Its result will be lost.`,
    ]);
  const askRestart = () =>
    ask('retry', 'Run this job from its start?', [
      `The steps, messages and output of “${name}” are forgotten, so steps that have completed run again.`,
    ]);

  async function cancel() {
    // Whoever cancels a waiting job wants it stopped even if it has just started.
    const now = await explainIfStale(api, job, api.changeJob(job, 'cancel', { ifState: UNFINISHED }));
    return now.state === 'active' ? `Told the handler of ${name} to stop.` : `Cancelled ${name}.`;
  }

  async function retry(fromStart?: true) {
    await explainIfStale(api, job, api.changeJob(job, 'retry', { ifState, fromStart }));
    return `${name} will run again.`;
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
      {isFinished(job) && (
        <Action key="retry" label="Retry" icon="retry" question={askRetry} run={() => retry()} />
      )}
      {state === 'failed' && steps.length > 0 && (
        <Action
          key="restart"
          label="Retry from start"
          icon="retry"
          question={askRestart}
          run={() => retry(true)}
        />
      )}
      {!isFinished(job) && !job.cancelledAt && (
        <Action key="cancel" label="Cancel job" icon="stop" question={askCancel} run={cancel} />
      )}
      {job.parentId !== null && <Detach key="detach" job={job} />}
      <AddJob key="clone" queue={job.queueName} from={job} />
      <Action key="remove" label="Remove" icon="trash" question={askRemove} run={remove} />
    </>
  );
}

/** Promoting ends a delay or a sleep, but not a wait for a message or at a throttle. */
function canPromote({ state, delayUntil, waitingFor }: Job, steps: Step[]): boolean {
  const isAsleep = steps.some(
    (step) => step.state === 'waiting' && (step.kind === 'sleep' || step.kind === 'step'),
  );
  return state === 'delayed' && delayUntil !== null && (waitingFor.length === 0 || isAsleep);
}
