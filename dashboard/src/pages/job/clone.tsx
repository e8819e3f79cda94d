import type { Step, WholeJob } from '../../api/types';
import { counted } from '../../lib/format';
import { ON_DEMAND, usePoll } from '../../lib/poll';
import { useSession } from '../../shell/session';
import { AddJob } from '../../ui/add-job';
import { awaitedIn } from './graph/neighbours';
import { workDone } from './steps/record';

interface Props {
  job: WholeJob;
  steps: Step[];
}

export function Clone({ job, steps }: Props) {
  return <AddJob queue={job.queueName} from={job} note={<Differences job={job} steps={steps} />} />;
}

/** Says what the original has that its clone will not have. */
function Differences({ job, steps }: Props) {
  const { api } = useSession();
  const load = (signal: AbortSignal) =>
    Promise.all([api.children(job, { limit: 1, offset: 0 }, signal), api.graph(job, signal)]);
  const [listed, graph] = usePoll(job.createdAt, load, ON_DEMAND).value ?? [];
  // The clone's own calls add their children anew, so called children are not left out.
  const called = steps.filter(({ child }) => child).length;
  const children = Math.max(job.childrenIds.length, (listed?.total ?? 0) - called);
  const dependencies = graph ? awaitedIn(graph, 'dependency').length : 0;
  const done = workDone(steps).length;
  const sentences = [
    children > 0 &&
      `${counted(children, 'child is', 'children are')} left out, so the clone runs without their results.`,
    dependencies > 0 &&
      `${graph?.partial ? 'At least ' : ''}${counted(dependencies, 'dependency is', 'dependencies are')} left out.`,
    job.parentId !== null && 'The clone has no parent.',
    done > 0 && `${counted(done, 'step that has run', 'steps that have run')} will run again in the clone.`,
  ].filter(Boolean);
  return sentences.length > 0 ? <p class="fate">This adds 1 job. {sentences.join(' ')}</p> : null;
}
