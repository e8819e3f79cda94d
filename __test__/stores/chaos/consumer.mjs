// A process that takes leases by hand. A job's `data.twist` says what becomes of its first lease.
import { setTimeout as pause } from 'node:timers/promises';
import { dieAsPlanned, throughOutages } from './mishaps.mjs';
import { LEASE_MS } from './plan.mjs';
import { runOf } from './workflow.mjs';

const CLAIM = { max: 3, lockDuration: LEASE_MS, wait: '5s', maxStalledCount: 500 };
const RENEWALS = 4;

/** By the status that each gives the attempt. */
const ENDINGS = {
  completed: (lease, run) => lease.complete(run.lease),
  failed: (lease) => lease.fail(new Error('planned failure')),
  released: (lease) => lease.release(),
};

const TWISTS = {
  die: dieAsPlanned,

  /** Holds the job for longer than a lease lasts. */
  async renew(lease, run, { record }) {
    for (let renewal = 0; renewal < RENEWALS; renewal++) {
      await pause(LEASE_MS / 3);
      await throughOutages(() => lease.renew());
      record('renewed', { ...run, until: lease.until.getTime() });
    }
  },

  /** Waits until the job has been leased again, so that this lease is ended beside the valid one, or after it. */
  async overstay(_lease, run, { queue }) {
    const leases = async () => (await queue.getJob(run.id))?.attemptLogs.length;
    while ((await throughOutages(leases)) === run.lease) await pause(LEASE_MS / 10);
  },
};

const unlessLost = (promise) =>
  promise.then(
    () => true,
    (error) => {
      if (error.code !== 'lock_lost') throw error;
      return false;
    },
  );

async function hold(lease, site) {
  const { queue, record } = site;
  const { data, attemptsMade } = lease.job;
  const run = runOf(lease.job);
  const twist = run.lease === 1 ? data.twist : undefined;
  record('started', { ...run, lockUntil: lease.until.getTime() });
  await pause(data.ms);
  // A lease that is lost meanwhile is ended all the same, which the store must refuse.
  if (twist in TWISTS) await unlessLost(TWISTS[twist](lease, run, site));

  const outcome = attemptsMade < data.failures ? 'failed' : 'completed';
  const status = twist === 'release' ? 'released' : outcome;
  let calls = 0;
  function end(held) {
    calls++;
    return ENDINGS[status](held, run);
  }
  const take = async () => (twist === 'by token' ? queue.lease(lease.token) : lease);
  record('ended', { ...run, status });
  const isAccepted = await unlessLost(throughOutages(take).then((held) => throughOutages(() => end(held))));
  record('answered', { ...run, status, isAccepted, isRepeat: calls > 1 });
}

// The store is disconnected when the run is over. Any other error ends the process, which the audit reports.
function unlessClosed(error) {
  if (error.code !== 'closed') throw error;
}

export function startConsumer(queue, record) {
  async function consume() {
    for (;;) {
      const leases = await throughOutages(() => queue.claim(CLAIM));
      for (const lease of leases) hold(lease, { queue, record }).catch(unlessClosed);
    }
  }
  consume().catch(unlessClosed);
}
