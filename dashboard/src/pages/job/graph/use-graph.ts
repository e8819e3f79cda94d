import type { Job, JobGraph } from '../../../api/types';
import { type Polled, usePoll } from '../../../lib/poll';
import { links } from '../../../lib/routes';
import { useSession } from '../../../shell/session';
import { hasDependencyLinks } from './neighbours';

const DRAWN_INTERVAL_MS = 1000;
/** A graph that is not drawn is still polled, because a job may gain a dependant or a child at any time. */
const UNDRAWN_INTERVAL_MS = 4000;

export function useGraph(job: Job): Polled<JobGraph> {
  const { api } = useSession();
  const poll = usePoll(
    links.job(job),
    (signal) => api.graph(job, signal),
    (graph) => (hasDependencyLinks(graph) ? DRAWN_INTERVAL_MS : UNDRAWN_INTERVAL_MS),
    { costly: true },
  );
  // The page's own copy of the job replaces the graph's, so that the two never disagree.
  return { ...poll, value: poll.value && { ...poll.value, jobs: poll.value.jobs.with(0, job) } };
}
