// The jobs of a batch that depend on one another. A job's `data.needs` repeats the ids in its `dependsOn`, which is not stored.
import { addressOf, jobOf } from './job-shape.mjs';

/** More dependants than one transaction tells, on every store. */
const CROWD = 1200;
/** Only one in this many runs, to keep a crowd cheap. The others are `dormant`: once they are told, they stay delayed. */
const CROWD_PER_RUN = 20;
const BATCHES_PER_CROWD = 100;

const QUEUE_NAMES = ['plain', 'logged'];

/**
 * A source waits until it is let go, which happens only once its add has been acknowledged. Otherwise a repeat of that
 * add could bring back a source that had completed and been removed.
 */
const source = (id, name, { opts, ...rest }) =>
  jobOf(id, name, { ...rest, needs: [], opts: { ...opts, delay: '1d' } });

const dependant = (id, dependencies, { policy = 'fail', ...rest }) =>
  jobOf(id, 'dependant', {
    ...rest,
    needs: dependencies.map(({ opts }) => opts.jobId),
    opts: { dependsOn: dependencies.map(addressOf), failParentOnChildFailure: policy },
  });

/** The sources are let go while the layers of dependants are being added, so some end before an add, and some during it. */
function smallGraph(prefix, random) {
  const anywhere = () => ({ queueName: random.pick(QUEUE_NAMES), ms: random.below(30) });
  const lenient = () => ({ ...anywhere(), policy: random.pick(['fail', 'ignore']) });
  const steady = source(`${prefix}steady`, 'source', { ...anywhere(), failures: 1, opts: { attempts: 2 } });
  const shaky = source(`${prefix}shaky`, 'source', { ...anywhere(), failures: random.percent(60) ? 1 : 0 });
  const removed = source(`${prefix}removed`, 'removed', { opts: { removeOnComplete: true } });
  const left = dependant(`${prefix}left`, [steady], anywhere());
  const right = dependant(`${prefix}right`, [steady, shaky], lenient());
  // Nothing depends on this one, since its add is refused if it comes too long after the removal.
  const late = dependant(`${prefix}late`, [left, removed], anywhere());
  const last = dependant(`${prefix}last`, [left, right], lenient());
  const isCancelled = (job) => job === shaky && random.percent(40);
  return {
    sources: [steady, shaky, removed].map((job) => ({
      job,
      afterMs: random.below(150),
      isCancelled: isCancelled(job),
    })),
    before: [],
    meanwhile: [[left, right], [last], [late]].map((jobs) => ({ jobs, gapMs: random.below(60) })),
  };
}

/** The worker that completes a `fatal hub` dies at once, with only some of the dependants told. */
function crowd(prefix, isFatal) {
  const hub = source(`${prefix}hub`, isFatal ? 'fatal hub' : 'hub', {});
  const before = Array.from({ length: CROWD }, (_, nth) => {
    const job = dependant(`${prefix}${nth}`, [hub], { queueName: 'crowd' });
    const runs = (nth + 1) % CROWD_PER_RUN === 0;
    return runs ? job : { ...job, name: 'dormant', opts: { ...job.opts, delay: '1d' } };
  });
  return { sources: [{ job: hub, afterMs: 0 }], before, meanwhile: [] };
}

/** Each graph has its `sources`, the dependants that are added `before` those are let go, and layers that are added `meanwhile`. */
export function planGraphs(number, random) {
  const hasCrowd = number % BATCHES_PER_CROWD === 1;
  const isFatal = number % (2 * BATCHES_PER_CROWD) === 1;
  return {
    graph: smallGraph(`${number}-graph-`, random),
    crowd: hasCrowd ? crowd(`${number}-crowd-`, isFatal) : undefined,
  };
}
