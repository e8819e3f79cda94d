// Holds what the processes recorded against what the store says in the end.
import { peakOverlap, peakPerWindow } from '../../support/overlap.mjs';
import { CONTROL_CHECKS } from './control-audit.mjs';
import { EVENT_LOG_CHECKS } from './event-log-audit.mjs';
import { completedWorkflows, groupBy, index, outcomeOf } from './evidence.mjs';
import { FLOOD } from './faults.mjs';
import { GRAPH_CHECKS } from './graph-audit.mjs';
import { resultOf } from './job-shape.mjs';
import { LEASE_CHECKS } from './lease-audit.mjs';
import { QUEUES } from './plan.mjs';
import { SAGA_CHECKS } from './saga.mjs';
import { THROTTLE_CHECKS } from './throttle-audit.mjs';
import { isCleanOutput, WORKFLOW_CHECKS } from './workflow-audit.mjs';

const isFinished = ({ state }) => state === 'completed' || state === 'failed';
const endingOf = (job) => job.failedCode ?? job.state;

// The data of an outcome job is not the plan's.
const failuresOf = (job) => job.data.failures ?? 0;

/** The `failedCode`, or 'completed', that a job must end with unless it is cancelled. */
function plannedEnding(job, children) {
  const failsWithChild = job.opts.failParentOnChildFailure === 'fail';
  if (failsWithChild && children.some(({ state }) => state === 'failed')) return 'child_failed';
  return failuresOf(job) < (job.opts.attempts ?? 1) ? 'completed' : 'error';
}

const CHECKS = {
  *'no acknowledged job is lost'({ acknowledged, fleeting, stored, jobs }) {
    const mayGo = new Set(fleeting);
    for (const id of acknowledged) if (!jobs.has(id) && !mayGo.has(id)) yield `${id} is gone`;
    for (const job of stored) if (!isFinished(job)) yield `${job.id} is still ${job.state}`;
    if (stored.length > jobs.size) yield `${stored.length - jobs.size} jobs are stored twice`;
  },

  *'no job has two valid leases'({ stored, recorded }) {
    for (const job of stored) {
      const runs = recorded('started', job);
      // A reserved job starts before the store hears of it. That may come to nothing, but only once.
      const mayBeUnheard = job.name === 'prefetched' ? 1 : 0;
      const granted = runs.filter(({ lease }) => lease <= job.attemptLogs.length);
      if (runs.length - groupBy(granted, ({ lease }) => lease).size > mayBeUnheard)
        yield `${job.id} was granted ${job.attemptLogs.length} leases, but ran under ${runs.map(({ lease }) => lease)}`;
      for (const { lease, lockUntil } of granted) {
        const attempt = job.attemptLogs[lease - 1];
        if (!attempt) yield `${job.id} was shown none of its ${job.attemptLogs.length} attempts`;
        else if (attempt.status === 'stalled' && attempt.endedAt < lockUntil)
          yield `${job.id} lost lease ${lease} early`;
      }
      if (job.attemptLogs.slice(0, -1).some(({ status }) => status === null || status === 'completed')) {
        yield `${job.id} was leased again while it was held, or after it had completed`;
      }
      if (job.state === 'completed' && job.returnvalue !== resultOf(job, job.attemptLogs.length)) {
        yield `${job.id} took the result of lease ${job.returnvalue}, not ${job.attemptLogs.length}`;
      }
    }
  },

  *'each job has one outcome, the planned one'({ stored, recorded, lastRun, awaitedBy, cancellable }) {
    for (const job of stored.filter(isFinished).filter(({ name }) => name !== 'damaged')) {
      const [ending, planned] = [endingOf(job), plannedEnding(job, awaitedBy(job))];
      const announced = recorded('completed', job).length;
      if (announced > (ending === 'completed' ? 1 : 0))
        yield `${job.id} was announced completed ${announced} times`;
      if (cancellable.has(job.id) && ending === 'cancelled') continue;
      if (ending !== planned) yield `${job.id} ended as ${ending}, not ${planned}`;
      if (ending === 'child_failed') continue;
      // The last lease of a saga that has failed is for undoing.
      if (!lastRun(job).to && job.name !== 'saga') yield `${job.id} ended as ${ending} without running`;
      if (job.attemptsMade !== failuresOf(job)) yield `${job.id} spent ${job.attemptsMade} attempts`;
    }
  },

  *'all observers agree with the store'({ observed, observers, jobs, recorded }) {
    for (const job of observed.map((id) => jobs.get(id)).filter(Boolean)) {
      const told = recorded('outcome', job);
      const subscriptions = groupBy(told, ({ subscription }) => subscription).size;
      if (subscriptions < observers) yield `an observer of ${job.id} was never told`;
      if (subscriptions < told.length) yield `an observer of ${job.id} was told twice`;
      const truth = outcomeOf(job);
      for (const { outcome, value } of told) {
        if (outcome !== truth.outcome || value !== truth.value)
          yield `an observer of ${job.id} was told ${outcome} ${value}`;
      }
    }
  },

  *'no cancelled job runs again'({ stored, recorded }) {
    for (const job of stored) {
      // Each record is the job as it was read straight after cancel() had resolved.
      for (const seen of recorded('cancelled', job)) {
        if (!seen.marked && !isFinished(seen)) yield `${job.id} went on after cancel()`;
        if (seen.marked && endingOf(job) !== 'cancelled')
          yield `${job.id} ended as ${endingOf(job)} once cancelled`;
        // A cancelled saga is leased to be undone.
        if (job.attemptLogs.length > seen.leases && job.name !== 'saga')
          yield `${job.id} was leased after cancel()`;
      }
    }
  },

  *'no limit is exceeded'({ stored, lastRun }) {
    const { limited, rated } = QUEUES;
    const byQueue = groupBy(stored, ({ queueName }) => queueName);
    const completed = byQueue.get('limited').filter(({ state }) => state === 'completed');
    const starts = byQueue
      .get('rated')
      .flatMap(({ attemptLogs }) => attemptLogs.map(({ startedAt }) => startedAt));
    const peaks = [
      ['maxGlobalConcurrency', peakOverlap(completed.map(lastRun)), limited.maxGlobalConcurrency],
      ['the limiter', peakPerWindow(starts, rated.limiter.duration), rated.limiter.max],
      ...[...groupBy(completed, ({ groupId }) => groupId)].map(([id, jobs]) => [
        id,
        peakOverlap(jobs.map(lastRun)),
        limited.group.concurrency,
      ]),
    ];
    for (const [limit, peak, allowed] of peaks)
      if (peak > allowed) yield `${limit} allows ${allowed} but saw ${peak}`;
  },

  *'no parent is stranded, or runs early'({ stored, recorded, lastRun, awaitedBy }) {
    for (const parent of stored.filter(({ childrenIds }) => childrenIds.length > 0)) {
      if (parent.state === 'waiting-children') yield `${parent.id} still waits for its children`;
      const firstStart = Math.min(...recorded('started', parent).map(({ at }) => at));
      for (const child of awaitedBy(parent).filter(({ state }) => state === 'completed')) {
        if (lastRun(child).to > firstStart) yield `${parent.id} ran before ${child.id} had ended`;
      }
    }
  },

  *'a damaged job fails with the cause, and never runs'({ damages, jobs, recorded }) {
    for (const { id, column } of damages.filter(({ id }) => jobs.has(id))) {
      const { state, failedCode, failedReason } = jobs.get(id);
      const namesCause = new RegExp(`^A stored row is damaged.*${column}`).test(failedReason);
      if (state !== 'failed' || failedCode !== 'error' || !namesCause)
        yield `${id}, with bad ${column}, is ${state}: ${failedReason}`;
      if (recorded('started', { id }).length > 0) yield `${id} ran with bad ${column}`;
    }
  },

  *'a flood of reads costs no lease'({ struck, records }) {
    const floods = records.filter(({ type }) => type === 'flooded');
    if (floods.length < struck.filter((fault) => fault === FLOOD).length) yield 'a flood left no record';
    for (const { answered, leases } of floods) {
      if (answered === 0) yield 'no read of a flood was answered';
      if (leases.join() !== 'completed') yield `the leases of a job under a flood ended as ${leases}`;
    }
  },

  ...WORKFLOW_CHECKS,
  ...SAGA_CHECKS,
  ...CONTROL_CHECKS,
  ...GRAPH_CHECKS,
  ...THROTTLE_CHECKS,
  ...LEASE_CHECKS,
  ...EVENT_LOG_CHECKS,

  *'nothing crashes, hangs or fails in an unexpected way'({ surprises, finished }) {
    yield* surprises;
    if (!finished) yield 'an add, a cancel or an observer never finished';
  },
};

const checksNamed = (...names) => Object.fromEntries(names.map((name) => [name, CHECKS[name]]));

/** What must hold though the store loses writes. Work may be done twice, and anyone may hear of a run that is then lost. */
const LOSS_CHECKS = {
  // Producers add again whatever may have been lost, so every job is there in the end.
  'no job is missing or stranded': CHECKS['no acknowledged job is lost'],

  *'each job has its planned outcome'({ stored, awaitedBy, cancellable }) {
    for (const job of stored.filter(isFinished).filter(({ name }) => name !== 'damaged')) {
      const [ending, planned] = [endingOf(job), plannedEnding(job, awaitedBy(job))];
      if (ending !== planned && !(cancellable.has(job.id) && ending === 'cancelled'))
        yield `${job.id} ended as ${ending}, not ${planned}: ${job.failedReason}`;
    }
  },

  *'every observer is told once'({ observed, observers, recorded }) {
    for (const id of observed) {
      const told = recorded('outcome', { id });
      const subscriptions = groupBy(told, ({ subscription }) => subscription).size;
      if (subscriptions < observers) yield `an observer of ${id} was never told`;
      if (subscriptions < told.length) yield `an observer of ${id} was told twice`;
    }
  },

  *'every reader ends with the output of some clean run'({ stored, recorded, observers }) {
    for (const job of completedWorkflows(stored)) {
      const readings = recorded('read', job);
      if (readings.length < observers) yield `a reader of ${job.id} never reached the end`;
      for (const { chunks } of readings) {
        if (!recorded('heard', job).some((run) => isCleanOutput(chunks, run)))
          yield `a reader of ${job.id} has ${chunks}`;
      }
    }
  },

  *"a completed job's stored output is whole"({ stored, recorded, outputs }) {
    for (const job of completedWorkflows(stored)) {
      const isItsOutput = (run) => run.lease === job.returnvalue && isCleanOutput(outputs[job.id], run);
      if (!recorded('heard', job).some(isItsOutput)) yield `${job.id} has ${outputs[job.id]}`;
    }
  },

  ...checksNamed('an outcome is reported once', 'nothing crashes, hangs or fails in an unexpected way'),
};

/** Maps each guarantee to its violations. */
export function audit(evidence) {
  const indexed = index(evidence);
  return Object.fromEntries(
    Object.entries(evidence.losing ? LOSS_CHECKS : CHECKS).map(([guarantee, check]) => [
      guarantee,
      [...check(indexed)],
    ]),
  );
}

/** How often each fault struck and what it led to: a run that disturbed nothing proves nothing. */
export function summarise({ struck, stored, records }) {
  const tally = (names) =>
    Object.fromEntries([...groupBy(names, String)].map(([name, { length }]) => [name, length]));
  // Those two kinds of job may start twice under one number though nothing was lost.
  const starts = records.filter(({ type, id }) => type === 'started' && !/prefetched|fleeting/.test(id));
  return {
    faults: tally(struck),
    jobs: tally(stored.map(endingOf)),
    leases: tally(stored.flatMap(({ attemptLogs }) => attemptLogs.map(({ status }) => status))),
    records: tally(records.map(({ type }) => type)),
    repeatedLeases: starts.length - groupBy(starts, ({ id, lease }) => `${id} ${lease}`).size,
    resets: records.reduce((sum, { resets = 0 }) => sum + resets, 0),
  };
}
