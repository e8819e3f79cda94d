// The checks of audit.mjs that concern steps, messages and live output.
import { isDeepStrictEqual } from 'node:util';
import { CHUNKS_PER_STEP, WORDS } from './workflow.mjs';

const workflows = (stored) =>
  stored.filter(({ name, state }) => name === 'workflow' && state === 'completed');

/** The lease under which each step was recorded, as the job's last run was told. */
function recordedLeases(job, recorded) {
  return recorded('heard', job).find(({ lease }) => lease === job.returnvalue)?.results ?? {};
}

/** One clean run, but for the chunks of one of its two parallel steps, which may fall anywhere among the other's. */
function cleanOutput(job, leases, side) {
  const chunksOf = (name) =>
    Array.from({ length: CHUNKS_PER_STEP }, (_, number) => `${name} ${number} under ${leases[name]}`);
  return [
    'start',
    ...chunksOf('first'),
    'middle',
    ...chunksOf(side),
    ...chunksOf('last'),
    `end under ${job.returnvalue}`,
  ];
}

export const WORKFLOW_CHECKS = {
  *'a recorded step never runs again'({ stored, recorded }) {
    const callers = stored.filter(({ name }) => name === 'called').map(({ parentId }) => parentId);
    if (new Set(callers).size < callers.length) yield 'a call added more than one child';
    for (const job of workflows(stored)) {
      const leases = recordedLeases(job, recorded);
      for (const { name, result } of recorded('step gave', job)) {
        if (result !== leases[name]) yield `${job.id} had two results for ${name}`;
      }
      for (const [name, recordedUnder] of Object.entries(leases)) {
        const runs = recorded('step ran', job).filter(
          (run) => run.name === name && run.lease >= recordedUnder,
        );
        if (runs.length !== 1)
          yield `${job.id} ran ${name} ${runs.length} times from lease ${recordedUnder} on`;
      }
    }
  },

  *'no message is lost, or taken twice'({ stored, recorded }) {
    for (const job of stored.filter(({ waitingFor }) => waitingFor.length > 0)) {
      yield `${job.id} still waits for ${job.waitingFor}`;
    }
    for (const job of workflows(stored)) {
      if (recorded('heard', job).length === 0) yield `${job.id} completed without its messages`;
      for (const { words } of recorded('heard', job)) {
        if (!isDeepStrictEqual(words, WORDS)) yield `${job.id} heard ${words}`;
      }
    }
  },

  *'every reader ends with the output of one clean run'({ stored, recorded, observers }) {
    for (const job of workflows(stored)) {
      const [leases, readings] = [recordedLeases(job, recorded), recorded('read', job)];
      if (readings.length < observers) yield `a reader of ${job.id} never reached the end`;
      for (const { chunks } of readings) {
        const isClean = (side, other) =>
          isDeepStrictEqual(
            chunks.filter((chunk) => !chunk.startsWith(other)),
            cleanOutput(job, leases, side),
          );
        if (!isClean('left', 'right') || !isClean('right', 'left'))
          yield `a reader of ${job.id} has ${chunks}`;
        if (!isDeepStrictEqual(chunks, readings[0].chunks)) yield `the readers of ${job.id} disagree`;
      }
    }
  },
};
