import { useId, useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { Job, JobGraph } from '../../../api/types';
import { plural, shortId } from '../../../lib/format';
import type { Polled } from '../../../lib/poll';
import { links } from '../../../lib/routes';
import { JobBadge } from '../../../ui/badge';
import { Loaded } from '../../../ui/notices';
import { Panel } from '../../../ui/page';
import { BOX, layOut } from './layout';
import { awaitedIn, hasDependencyLinks } from './neighbours';

/** Draws the jobs around a job that has dependencies or dependants. */
export function Graph({ poll }: { poll: Polled<JobGraph> }) {
  const graph = poll.value;
  if (!graph || !hasDependencyLinks(graph)) return null;
  const hasChildren = graph.links.some(({ kind }) => kind === 'child');
  return (
    <Panel title="Graph" aside={<span class="muted">{plural(graph.jobs.length, 'job')}</span>}>
      <Loaded poll={poll}>{() => <Drawing graph={graph} />}</Loaded>
      <p class="panel-foot">
        An arrow points to the job that waits.
        {hasChildren && ' A dashed one leads from a child to its parent.'}
        {graph.partial && ' Some jobs are left out. Open a job to see those around it.'}
      </p>
    </Panel>
  );
}

const inPixels = (lengths: Record<string, number>) =>
  Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, `${length}px`]));

function Drawing({ graph }: { graph: JobGraph }) {
  const { jobs } = graph;
  const arrow = useId();
  const frame = useRef<HTMLDivElement>(null);
  const { width, height, boxes, lines } = useMemo(() => layOut(jobs.length, graph.links), [graph.links]);

  // This happens only once, so that a poll does not undo the user's scrolling.
  useLayoutEffect(() => {
    const [view, own] = [frame.current, boxes.find(({ node }) => node === 0)];
    if (!view || !own) return;
    const inset = Number.parseFloat(getComputedStyle(view).paddingLeft);
    view.scrollTo(
      inset + own.x - (view.clientWidth - BOX.width) / 2,
      inset + own.y - (view.clientHeight - BOX.height) / 2,
    );
  }, []);

  /** A job's id is shown only if its name and queue do not tell it from the others. */
  const idOf = (job: Job) =>
    jobs.some((other) => other !== job && other.name === job.name && other.queueName === job.queueName) &&
    shortId(job.id);
  const titleOf = (job: Job) => [job.name, idOf(job)].filter(Boolean).join(' ');

  return (
    <div class="graph" ref={frame}>
      <div style={inPixels({ width, height })}>
        <svg width={width} height={height} aria-hidden="true">
          <marker id={arrow} markerUnits="userSpaceOnUse" orient="auto" overflow="visible">
            <path d="M0 0l-7-4v8z" />
          </marker>
          {lines.map(({ edge: { from, to, kind }, path }) => (
            <path key={`${from} ${to} ${kind}`} d={path} data-kind={kind} marker-end={`url(#${arrow})`} />
          ))}
        </svg>
        <ul>
          {boxes.map(({ node, x, y }) => {
            const job = jobs[node];
            if (!job) return null;
            const awaited = awaitedIn(graph, undefined, node).map(titleOf);
            return (
              <li key={links.job(job)} style={inPixels({ left: x, top: y, ...BOX })}>
                <a
                  href={links.job(job)}
                  title={`${job.name}\n${job.queueName}\n${job.id}`}
                  aria-current={node === 0 ? 'page' : undefined}
                >
                  <span>
                    <span class="clipped name">{job.name}</span>
                    {idOf(job) && <span class="clipped mono muted">{idOf(job)}</span>}
                  </span>
                  <span>
                    <span class="clipped muted">{job.queueName}</span>
                    <JobBadge job={job} />
                  </span>
                </a>
                {awaited.length > 0 && <span class="unseen">Comes after {awaited.join(', ')}.</span>}
              </li>
            );
          })}
        </ul>
      </div>
    </div>
  );
}
