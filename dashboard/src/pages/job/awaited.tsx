import type { Job, JobGraph, Step } from '../../api/types';
import { formatCount } from '../../lib/format';
import { links } from '../../lib/routes';
import { awaitsRetry } from './effects';
import { awaitedIn } from './graph/neighbours';
import { openSteps } from './phase';
import { Wait } from './wait';

/** The children, dependencies and calls that a job is waiting for. */
export function AwaitedJobs({ job, steps, graph }: { job: Job; steps: Step[]; graph?: JobGraph }) {
  const isInCall = openSteps(job, steps, 'call').length > 0;
  // A job may have unfinished children without waiting for them, as after a failure with `onFailure: 'continue'`.
  if (job.state !== 'waiting-children' && !isInCall) return null;

  const failed = graph && !isInCall ? awaitedIn(graph).filter(awaitsRetry) : [];
  const unfinished = job.pendingChildrenCount - failed.length;
  return (
    <>
      {unfinished > 0 && (
        <Wait icon="down">
          {formatCount(unfinished)} unfinished {nounsFor(graph)[unfinished === 1 ? 0 : 1]}
        </Wait>
      )}
      {failed.map((other) => (
        <Wait key={links.job(other)} icon="retry">
          <p>
            A retry of <a href={links.job(other)}>{other.name}</a>, which did not complete
          </p>
        </Wait>
      ))}
    </>
  );
}

/**
 * The job has one count for all that it waits for, so only the graph tells which kinds it has. The graph has no link for
 * a call that waits for a job which was there already.
 */
function nounsFor(graph?: JobGraph): [one: string, many: string] {
  const kinds = new Set(graph?.links.filter(({ to }) => to === 0).map(({ kind }) => kind));
  if (kinds.size === 0) return ['job', 'jobs'];
  if (kinds.size > 1) return ['child or dependency', 'children or dependencies'];
  return kinds.has('child') ? ['child', 'children'] : ['dependency', 'dependencies'];
}
