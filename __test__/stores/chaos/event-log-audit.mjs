// The checks of audit.mjs that concern the stored event log.
import { isDeepStrictEqual } from 'node:util';
import { isEndMark } from './event-log.mjs';
import { groupBy } from './evidence.mjs';

/** The events that may end a run, by the run's status. A suspension is `released` if what it waits for has already come. */
const RUN_ENDS = {
  completed: ['completed'],
  failed: ['retried', 'archived'],
  cancelled: ['archived'],
  stalled: ['released'],
  released: ['released'],
  postponed: ['scheduled', 'released'],
};

const OUTCOME_EVENTS = ['completed', 'archived', 'canceled'];

/** Whether the events that follow each `leased` fit the runs. A claim that was handed back unstarted is logged, but is no run. */
function fitsRuns([end, ...laterEnds], runs) {
  if (end === undefined) return runs.length === 0;
  const fitsFirst = runs.length > 0 && RUN_ENDS[runs[0].status]?.includes(end);
  return (
    (fitsFirst && fitsRuns(laterEnds, runs.slice(1))) || (end === 'released' && fitsRuns(laterEnds, runs))
  );
}

function outcomeEventOf({ state, failedCode, attemptLogs }) {
  if (state === 'completed') return 'completed';
  return failedCode === 'error' || attemptLogs.at(-1)?.status === 'cancelled' ? 'archived' : 'canceled';
}

function* disagreements(job, events) {
  const types = events.map(({ event_type }) => event_type);
  const ends = types.filter((_, nth) => types[nth - 1] === 'leased');
  if (!fitsRuns(ends, job.attemptLogs))
    yield `${job.id} has the events ${types} for the runs ${job.attemptLogs.map(({ status }) => status)}`;
  const outcomes = types.filter((type) => OUTCOME_EVENTS.includes(type));
  if (outcomes.join() !== outcomeEventOf(job)) yield `${job.id} is ${job.state}, but has the events ${types}`;
  if (events.at(-1)?.state !== job.state) yield `the last event of ${job.id} does not leave it ${job.state}`;
  for (const [nth, type] of types.entries()) {
    const wasWaiting = events[nth - 1]?.state === 'waiting';
    if (type === 'leased' && !wasWaiting)
      yield `${job.id} was leased with no event that made it wait: ${types}`;
    if (['retried', 'released'].includes(type) && types[nth - 1] !== 'leased')
      yield `${job.id} was ${type} with no lease: ${types}`;
    if (type === 'enqueued' && wasWaiting) yield `${job.id} was enqueued twice: ${types}`;
  }
}

export const EVENT_LOG_CHECKS = {
  *'a reader that resumes gets each logged event once, in order'({ logs, resumedLogs }) {
    for (const [queueName, events] of Object.entries(logs)) {
      const got = resumedLogs[queueName];
      if (!events.some(isEndMark)) yield `the log of ${queueName} could not be read to its end`;
      if (got.length !== events.length)
        yield `the reader got ${got.length} of ${queueName}'s ${events.length} events`;
      const first = events.findIndex((event, nth) => !isDeepStrictEqual(event, got[nth]));
      if (first >= 0)
        yield `the reader of ${queueName} got ${got[first]?.cursor} for ${events[first].cursor}`;
    }
  },

  *"each job's logged events agree with its runs and its outcome"({ logs, stored, jobs }) {
    const events = Object.values(logs).flat();
    const byJob = groupBy(
      events.filter((event) => !isEndMark(event)),
      ({ id }) => id,
    );
    for (const id of byJob.keys()) if (!jobs.has(id)) yield `${id} has events, but was never stored`;
    for (const job of stored.filter(({ queueName }) => queueName in logs))
      yield* disagreements(job, byJob.get(job.id) ?? []);
  },
};
