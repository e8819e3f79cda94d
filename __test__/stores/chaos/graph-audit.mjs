// The checks of audit.mjs that concern `dependsOn`. That a dependant ends as its dependencies dictate is checked there.
import { isDeepStrictEqual } from 'node:util';
import { resultOf } from './job-shape.mjs';

/** How long a job that its own option removed still counts as a dependency, in the journals' nanoseconds. */
const REMOVED_COUNTS_FOR = 30e9;

const dependantsIn = (stored) => stored.filter(({ name }) => name === 'dependant');

/** When the last run of a dependency ended, and its result if it completed. */
function endOf(id, { jobs, recorded, lastRun }) {
  const job = jobs.get(id);
  if (job) return { at: lastRun(job).to, result: job.state === 'completed' ? job.returnvalue : undefined };
  // It was removed as it completed, and no lease can have followed the one that completed it.
  const lease = Math.max(...recorded('started', { id }).map(({ lease }) => lease));
  const at = recorded('ended', { id }).find((run) => run.lease === lease)?.at;
  return { at, result: resultOf({ id, data: { needs: [] } }, lease) };
}

export const GRAPH_CHECKS = {
  *'no dependant is lost, stranded or wrongly refused'(evidence) {
    const { graphJobs, dormant, jobs, recorded } = evidence;
    const dormantById = new Map(dormant.map((job) => [job.id, job]));
    for (const { id, name, needs } of graphJobs) {
      const job = jobs.get(id) ?? dormantById.get(id);
      if (job?.state === 'waiting-children') yield `${id} still waits for some of ${needs}`;
      else if (job && name === 'dormant' && job.state !== 'delayed') yield `${id} is ${job.state}`;
      if (job && name === 'removed') yield `${id} was not removed`;
      const refusals = recorded('refused', { id });
      if (!job && name !== 'removed' && refusals.length === 0) yield `${id} is gone`;
      const removals = needs.filter((need) => !jobs.has(need)).map((need) => endOf(need, evidence).at);
      for (const { at } of refusals) {
        if (!removals.some((removedAt) => at - removedAt >= REMOVED_COUNTS_FOR))
          yield `${id} was refused while all of ${needs} still counted`;
      }
    }
  },

  *'no dependant starts before its dependencies have ended'(evidence) {
    const { stored, recorded } = evidence;
    for (const job of dependantsIn(stored)) {
      const starts = recorded('started', job).map(({ at }) => at);
      if (job.failedCode === 'child_failed' && starts.length > 0)
        yield `${job.id} ran, though a dependency failed`;
      for (const id of job.data.needs) {
        // A dependency that was cancelled has no run, and no result either.
        const { at, result } = endOf(id, evidence);
        const isEarly = (start) => (at === undefined ? result !== undefined : start < at);
        if (starts.some(isEarly)) yield `${job.id} ran before ${id} had ended`;
      }
    }
  },

  *'a dependant sees exactly the results of its dependencies'(evidence) {
    const { stored, recorded } = evidence;
    for (const job of dependantsIn(stored)) {
      const results = job.data.needs.map((id) => [id, endOf(id, evidence).result]);
      const expected = Object.fromEntries(results.filter(([, result]) => result !== undefined));
      const views = recorded('saw', job);
      if (job.state === 'completed' && views.length === 0) yield `${job.id} completed without its results`;
      for (const { values } of views)
        if (!isDeepStrictEqual(values, expected)) yield `${job.id} saw ${JSON.stringify(values)}`;
    }
  },
};
