import type { Job, JobGraph, LinkKind } from '../../../api/types';

/** The jobs that a job waits for directly. By default that job is the one that the graph is about. */
export function awaitedIn({ jobs, links }: JobGraph, kind?: LinkKind, index = 0): Job[] {
  return links.flatMap(
    (link) => (link.to === index && link.kind === (kind ?? link.kind) && jobs[link.from]) || [],
  );
}

/** The jobs that depend directly on the job that the graph is about. */
export function dependantsIn({ jobs, links }: JobGraph): Job[] {
  return links.flatMap(({ from, to, kind }) => (from === 0 && kind === 'dependency' && jobs[to]) || []);
}

export function hasDependencyLinks(graph: JobGraph): boolean {
  return awaitedIn(graph, 'dependency').length > 0 || dependantsIn(graph).length > 0;
}
