import assert from 'node:assert/strict';
import { test } from 'node:test';
import { eachDurableStore } from '../../support/stores.mjs';
import { tablesSkip } from '../../support/tables.mjs';
import { audit, summarise } from './audit.mjs';
import { runChaos } from './chaos.mjs';

// One fault strikes each batch of 100, and Redis has 13 kinds of fault. Graphs add about as many jobs again.
const JOBS = 1300;
const LOSING_JOBS = 300;

const completed = ({ stored }, name) => stored.find((job) => job.name === name && job.state === 'completed');
// The first three kinds of job may rightly run again, and the last leaves no stored job to hold a record against.
const recordOf = ({ records }, type) =>
  records.find((record) => record.type === type && !/fleeting|prefetched|saga|removed/.test(record.id));
const isReport = ({ queueName }) => queueName === 'reports';

/** For each guarantee, a way to falsify true evidence that its check must notice. */
const FORGERIES = {
  'no acknowledged job is lost': ({ stored }) =>
    stored.splice(
      stored.findIndex(({ name }) => name === 'quick'),
      1,
    ),
  'no job has two valid leases': (evidence) => evidence.records.push(recordOf(evidence, 'started')),
  'each job has one outcome, the planned one': (evidence) =>
    evidence.records.push(...Array(2).fill({ type: 'completed', id: completed(evidence, 'quick').id })),
  'all observers agree with the store': (evidence) =>
    Object.assign(recordOf(evidence, 'outcome'), { value: 'other' }),
  'no cancelled job runs again': (evidence) => recordOf(evidence, 'cancelled').leases--,
  'no limit is exceeded': ({ records }) => {
    for (const record of records) if (record.type === 'started') record.at = 0;
  },
  'no parent is stranded, or runs early': (evidence) =>
    Object.assign(completed(evidence, 'parent'), { state: 'waiting-children' }),
  'a damaged job fails with the cause, and never runs': (evidence) =>
    evidence.records.push({ ...recordOf(evidence, 'started'), id: evidence.damages[0].id }),
  'a flood of reads costs no lease': (evidence) => recordOf(evidence, 'flooded').leases.unshift('stalled'),
  'a recorded step never runs again': (evidence) =>
    evidence.records.push({ ...recordOf(evidence, 'step ran'), lease: 1000 }),
  'a job that does not complete has its recorded steps undone, newest first': ({ records }) => {
    for (const record of records) if (record.type === 'undid') record.at = -record.at;
  },
  'no message is lost, or taken twice': (evidence) => recordOf(evidence, 'heard').words.push('three'),
  'every reader ends with the output of one clean run': ({ records }) => {
    for (const record of records) if (record.type === 'read') record.chunks.unshift('start');
  },
  'the newest data of a key runs last, and alone': ({ records }) => {
    for (const record of records) if (record.type === 'edited') record.version--;
  },
  'a job of an ordered group keeps its turn until it ends': ({ records }) => {
    for (const record of records) if (record.id === '0-ordered-1' && record.type === 'started') record.at = 0;
  },
  'an outcome is reported once': ({ stored }) => stored.push({ ...stored.find(isReport), id: 'again' }),
  'retention keeps its count, and removes no job before it has run': ({ retained }) => retained.pop(),
  'no dependant is lost, stranded or wrongly refused': ({ dormant }) =>
    Object.assign(dormant.at(-1), { state: 'waiting-children' }),
  'no dependant starts before its dependencies have ended': (evidence) =>
    evidence.records.push({ type: 'started', id: completed(evidence, 'dependant').id, at: 0 }),
  'a dependant sees exactly the results of its dependencies': (evidence) =>
    Object.assign(recordOf(evidence, 'saw').values, { stranger: 1 }),
  // Every job asks and passes at one moment.
  "no throttle's window is exceeded": ({ stored, records }) => {
    for (const attempt of stored.flatMap(({ attemptLogs }) => attemptLogs)) attempt.startedAt = 0;
    for (const record of records) record.now = 0;
  },
  "no job is stranded in a throttle's line, or skips it": (evidence) =>
    Object.assign(completed(evidence, 'throttled'), { state: 'delayed' }),
  'only the valid lease ends a job by hand, and its holder is told the truth': ({ records }) => {
    records.find(
      ({ type, isAccepted, isRepeat }) => type === 'answered' && !isAccepted && !isRepeat,
    ).isAccepted = true;
  },
  'a lease that was renewed by hand lasts as long as promised': ({ stored, records }) => {
    const { id, attemptLogs } = stored.find(
      (job) => job.name === 'manual' && job.attemptLogs[0].status === 'stalled',
    );
    records.push({ type: 'renewed', id, lease: 1, until: attemptLogs[0].endedAt + 1 });
  },
  'a reader that resumes gets each logged event once, in order': ({ resumedLogs: { manual } }) => {
    manual[1] = manual[0];
  },
  "each job's logged events agree with its runs and its outcome": ({ logs: { logged } }) =>
    logged.splice(
      logged.findIndex(({ event_type }) => event_type === 'leased'),
      1,
    ),
  'nothing crashes, hangs or fails in an unexpected way': ({ surprises }) => surprises.push('a crash'),
};

const LOSS_FORGERIES = {
  ...FORGERIES,
  'no job is missing or stranded': (evidence) =>
    Object.assign(completed(evidence, 'workflow'), { state: 'active' }),
  'each job has its planned outcome': (evidence) =>
    Object.assign(completed(evidence, 'quick'), { state: 'failed', failedCode: 'stalled' }),
  'every observer is told once': ({ records }) =>
    records.push(records.find(({ type }) => type === 'outcome')),
  // The chunk is as another run of its step would have written it under the same lease.
  'every reader ends with the output of some clean run': (evidence) => {
    const { chunks } = recordOf(evidence, 'read');
    chunks[1] = chunks[1].replace(/\w+$/, 'other');
  },
  "a completed job's stored output is whole": ({ outputs }) => Object.values(outputs)[0].splice(2, 1),
};

async function assertAudited(t, evidence, forgeries) {
  for (const [guarantee, violations] of Object.entries(audit(evidence))) {
    await t.test(guarantee, () => {
      assert.deepEqual(violations, []);
      const forged = structuredClone(evidence);
      forgeries[guarantee](forged);
      assert.notDeepEqual(audit(forged)[guarantee], [], 'the audit missed forged evidence');
    });
  }
}

eachDurableStore('chaos', ({ kind }) => {
  test('every guarantee holds under every kind of fault', { skip: tablesSkip(kind) }, async (t) => {
    // The other stores are encrypted in their run with failovers.
    const evidence = await runChaos({ store: kind, jobs: JOBS, seed: 1, encrypted: kind === 'sqlite' });
    await assertAudited(t, evidence, FORGERIES);
    assert.equal(evidence.acknowledged.length, JOBS);
  });

  if (kind === 'sqlite') return;
  test('jobs, observers and readers get over failovers that lose writes', async (t) => {
    const evidence = await runChaos({
      store: kind,
      jobs: LOSING_JOBS,
      seed: 1,
      losing: true,
      encrypted: true,
    });
    await assertAudited(t, evidence, LOSS_FORGERIES);
    assert.equal(evidence.acknowledged.length, LOSING_JOBS);
    assert.ok(summarise(evidence).repeatedLeases > 0, 'no failover lost a claim');
  });
});
