// The three ways to run a finished job again: after its recorded steps, from a step, and from its start.

import { type Job, type Step, statusOf } from '../../api/types';
import { listNames } from '../../lib/format';
import { useSession } from '../../shell/session';
import { Action, Shortfall } from '../../ui/action';
import { effectOnParent } from './effects';
import { questionOf } from './question';
import { explainIfStale } from './stale';
import { effectsOfRetry } from './steps/effects';
import { firstNamed, forgottenBy, notUndone } from './steps/record';

function useRetry(job: Job) {
  const { api } = useSession();
  return {
    /** The steps are read again, because the page reads them later than it reads the job. */
    async ask(title: string, text: string | false, forget: (steps: Step[]) => Step[]) {
      const [steps, onParent] = await Promise.all([
        job.hasSteps ? api.steps(job) : [],
        effectOnParent(api, job, 'retry'),
      ]);
      const forgotten = forget(steps);
      const own =
        text ||
        (forgotten.length > 0 && `“${job.name}” goes on from “${forgotten[0]?.name}”, which was undone.`);
      return questionOf(title, [own], [...effectsOfRetry(steps, forgotten), onParent]);
    },
    async run(from: { fromStart?: true; fromStep?: string } = {}) {
      await explainIfStale(api, job, api.changeJob(job, 'retry', { ifState: statusOf(job), ...from }));
      return `${job.name} will run again.`;
    },
  };
}

/** The server refuses a plain retry that would repeat or keep a step whose undo has not succeeded. */
function forgottenByPlainRetry(steps: Step[]): Step[] {
  const forgotten = forgottenBy(steps);
  const from = steps.reduce(
    (first, { undoes }) => Math.min(first, undoes ?? first),
    forgotten[0]?.index ?? Number.POSITIVE_INFINITY,
  );
  const uncertain = notUndone(steps).filter(({ index }) => index >= from);
  if (uncertain.length === 0) return forgotten;
  throw new Shortfall(
    `A retry cannot go past what was not undone: ${listNames(uncertain.map(({ name }) => name))}. Check whether that is still in effect, and then retry from a step or from the start.`,
  );
}

export function Retry({ job }: { job: Job }) {
  const { ask, run } = useRetry(job);
  const question = () =>
    job.state === 'completed'
      ? ask(
          'Run this job again?',
          `“${job.name}” has completed. It starts over, and its result will be lost.`,
          (all) => all,
        )
      : ask('Run this job again?', false, forgottenByPlainRetry);
  return <Action label="Retry" icon="retry" question={question} run={() => run()} />;
}

export function RetryFromStart({ job }: { job: Job }) {
  const { ask, run } = useRetry(job);
  const text = `The steps, messages and output of “${job.name}” are forgotten.`;
  return (
    <Action
      label="Retry from start"
      icon="retry"
      question={() => ask('Run this job from its start?', text, (all) => all)}
      run={() => run({ fromStart: true })}
    />
  );
}

/** The server knows the step only by its name, and begins at the first step or scope that has the name. */
export function RetryFromStep({ job, steps, step }: { job: Job; steps: Step[]; step: Step }) {
  const { ask, run } = useRetry(job);
  const { name } = step;
  const isFirst = firstNamed(steps, name) === step;
  const text = isFirst
    ? `The step “${name}” and all that began after it are forgotten.`
    : `An earlier step or scope is also named “${name}”. That one and all that began after it are forgotten.`;
  return (
    <Action
      small
      label={isFirst ? 'Retry from here' : 'Retry from the first of this name'}
      icon="retry"
      question={() => ask(`Run this job from “${name}”?`, text, (all) => forgottenBy(all, name))}
      run={() => run({ fromStep: name })}
    />
  );
}
