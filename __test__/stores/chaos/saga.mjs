// A job whose steps are undone if it fails or is cancelled, and the check of audit.mjs that concerns it.
import { randomUUID } from 'node:crypto';
import { setTimeout as pause } from 'node:timers/promises';

const STEPS = ['reserve', 'charge', 'ship'];

export async function runSaga(job, record) {
  for (const name of STEPS) {
    async function undo(result) {
      await pause(job.data.ms);
      record('undid', { id: job.id, name, result });
    }
    const result = await job.step(name, () => pause(job.data.ms, randomUUID()), { undo });
    record('step gave', { id: job.id, name, result });
  }
}

export const SAGA_CHECKS = {
  *'a job that does not complete has its recorded steps undone, newest first'({ stored, recorded }) {
    for (const job of stored.filter(({ name }) => name === 'saga')) {
      const [given, undone] = [recorded('step gave', job), recorded('undid', job)];
      if (job.state === 'completed' && undone.length > 0) yield `${job.id} completed, but was undone`;
      let olderUndoneAt = Infinity;
      for (const step of STEPS) {
        const [gives, undos] = [given, undone].map((records) => records.filter(({ name }) => name === step));
        if (new Set([...gives, ...undos].map(({ result }) => result)).size > 1)
          yield `${job.id} had two results for ${step}`;
        if (job.state === 'failed' && gives.length > 0 && undos.length === 0)
          yield `${job.id} ended as ${job.failedCode} without undoing ${step}`;
        if (undos.length === 0) continue;
        // An undo may run again, so only its first run has a place in the order.
        const undoneAt = Math.min(...undos.map(({ at }) => at));
        if (undoneAt > olderUndoneAt) yield `${job.id} undid ${step} after an older step`;
        olderUndoneAt = undoneAt;
      }
    }
  },
};
