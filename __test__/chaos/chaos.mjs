import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { openStore } from '@conveyor/core';
import { temporaryFolder } from '../support/stores.mjs';
import { damageRows, startDatabase } from './database.mjs';
import { faultsFor } from './faults.mjs';
import { readJournals } from './journal.mjs';
import { Member } from './member.mjs';
import { addressOf, BATCH_SIZE, flatten, planBatch, QUEUES } from './plan.mjs';
import { seeded } from './random.mjs';

const UNFINISHED = ['waiting', 'waiting-children', 'delayed', 'active'];
const MAX_WAVES = 100;
const WAVES_IN_FLIGHT = 3;
const PATIENCE_MS = 90_000;

const inTime = (promise) =>
  Promise.race([promise.then(() => true), pause(PATIENCE_MS, false, { ref: false })]);

/** Runs the workload under faults, and resolves with the evidence for `audit()`. */
export async function runChaos({ store: kind, jobs, seed, log = () => {} }) {
  const folder = temporaryFolder();
  const journals = join(folder, 'journals');
  await mkdir(journals);
  const database = await startDatabase(kind, folder);
  const hire = (count, role) =>
    Array.from({ length: count }, () => new Member(role, { url: database.url, journals }));
  const crew = { producers: hire(2, 'producer'), workers: hire(3, 'worker'), observers: hire(2, 'observer') };
  const everyone = Object.values(crew).flat();

  try {
    const batches = Array.from({ length: Math.ceil(jobs / BATCH_SIZE) }, (_, number) =>
      planBatch(seed, number),
    );
    const storm = await sendWaves(batches, crew, database, seeded(seed, 'faults'), log);
    const stored = await readWhenSettled(database.directUrl);
    const left = await inTime(Promise.all(everyone.map((member) => member.perform('leave'))));
    return {
      ...storm,
      stored,
      cancellable: batches.flatMap(({ cancels }) =>
        cancels.flatMap(({ job }) => flatten(job).map(({ opts }) => opts.jobId)),
      ),
      damages: batches.flatMap(({ damages }) => damages),
      records: await readJournals(journals),
      surprises: [
        ...everyone.flatMap(({ surprises }) => [...surprises]),
        ...(left ? [] : ['a process did not disconnect']),
      ],
    };
  } finally {
    await Promise.all(everyone.map((member) => member.dismiss()));
    await database.stop();
  }
}

/** One fault strikes each wave of batches, so faults keep pace with the work on any machine. */
async function sendWaves(batches, crew, database, random, log) {
  const faults = faultsFor(database, crew, random);
  const evidence = { acknowledged: [], observed: [], struck: [], observers: crew.observers.length };
  const perWave = Math.ceil(batches.length / MAX_WAVES);
  const waves = [];
  let deck = [];

  for (let first = 0; first < batches.length; first += perWave) {
    const wave = batches.slice(first, first + perWave);
    waves.push(
      Promise.all(
        wave.map((batch) => sendBatch(batch, random.pick(crew.producers), crew, database, evidence)),
      ),
    );
    await pause(random.below(300));
    if (deck.length === 0) deck = random.shuffle(Object.keys(faults));
    const fault = deck.pop();
    log(`${evidence.acknowledged.length} jobs acknowledged; ${fault}`);
    await faults[fault]();
    evidence.struck.push(fault);
    // What is stuck is for the audit to name.
    if (waves.length >= WAVES_IN_FLIGHT && !(await inTime(waves.at(-WAVES_IN_FLIGHT)))) break;
  }
  return { ...evidence, finished: await inTime(Promise.all(waves)) };
}

async function sendBatch(batch, producer, { observers }, database, evidence) {
  const { jobs, flow, inBulk, observed, cancels, damages, workflows } = batch;
  await producer.perform('add', { jobs, flow, inBulk });
  evidence.acknowledged.push(...[...jobs, ...flatten(flow)].map(({ opts }) => opts.jobId));
  evidence.observed.push(...observed.map(({ id }) => id));
  await Promise.all([
    damageRows(database.directUrl, damages),
    ...observers.map((observer) => observer.perform('follow', observed)),
    ...workflows.flatMap((workflow) => [
      producer.perform('send', workflow),
      ...observers.map((observer) => observer.perform('read', workflow)),
    ]),
    ...cancels.map(({ job, afterMs }) =>
      pause(afterMs).then(() => producer.perform('cancel', addressOf(job))),
    ),
  ]);
}

/** Every stored job, once none is unfinished or patience has run out. */
async function readWhenSettled(url) {
  const store = await openStore(url);
  const across = (states, read) =>
    Promise.all(Object.keys(QUEUES).flatMap((queue) => states.map((state) => read(queue, state))));
  const count = (queue, state) => store.countJobs(queue, state);

  // A job in motion can slip between the counts of one look, so it takes two in a row.
  const deadline = performance.now() + PATIENCE_MS;
  for (let calmLooks = 0; calmLooks < 2 && performance.now() < deadline; await pause(100)) {
    calmLooks = (await across(UNFINISHED, count)).some(Boolean) ? 0 : calmLooks + 1;
  }
  const list = async (queue, state) => store.listJobs(queue, state, 0, await count(queue, state));
  const jobs = await across([...UNFINISHED, 'completed', 'failed'], list);
  await store.disconnect();
  return jobs.flat();
}
