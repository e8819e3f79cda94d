// The checks of audit.mjs that concern `job.throttle`.
import { peakOverlap } from '../../support/overlap.mjs';
import { groupBy } from './evidence.mjs';
import { THROTTLE } from './plan.mjs';

const throttledIn = (stored) => stored.filter(({ name }) => name === 'throttled');
const earliest = (records) => Math.min(...records.map(({ now }) => now));

/**
 * The span of the host's clock in which a job must have passed. The throttle is the job's only step, so it passed after
 * its last suspension, and before any run saw the step end. The step's own `endedAt` would not do as the bound, since
 * it is a node's estimate of the server's time, which may lag.
 */
function passOf(job, recorded) {
  const lease = job.attemptLogs.findLastIndex(({ status }) => status === 'postponed') + 2;
  const calls = recorded('asked', job).filter((call) => call.lease >= lease);
  // A run that is resumed in place asks again with no call from its handler.
  const hasCalled = calls.some((call) => call.lease === lease);
  const from = hasCalled ? earliest(calls) : job.attemptLogs[lease - 1]?.startedAt;
  return { from, to: earliest(recorded('passed', job)) };
}

/** A window that opens within the span that this gives contains the whole of the pass, once for each unit of cost. */
function windowsAround(job, recorded) {
  const { from, to } = passOf(job, recorded);
  const opening = { from: to - THROTTLE.duration, to: from };
  return opening.from < opening.to ? Array(job.data.cost).fill(opening) : [];
}

export const THROTTLE_CHECKS = {
  *"no throttle's window is exceeded"({ stored, recorded }) {
    for (const [name, jobs] of groupBy(throttledIn(stored), ({ data }) => data.throttle)) {
      const peak = peakOverlap(jobs.flatMap((job) => windowsAround(job, recorded)));
      if (peak > THROTTLE.max) yield `${name} allows ${THROTTLE.max} but saw ${peak}`;
    }
  },

  *"no job is stranded in a throttle's line, or skips it"({ stored, recorded }) {
    for (const job of throttledIn(stored)) {
      const { from, to } = passOf(job, recorded);
      if (job.state !== 'completed') yield `${job.id} is ${job.state}`;
      else if (!Number.isFinite(to)) yield `${job.id} completed without passing`;
      else if (to < from) yield `${job.id} passed while it was in the line`;
    }
  },
};
