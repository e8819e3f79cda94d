import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { openStore, Queue } from '@conveyor/core';
import { NEW } from '../../security/content.mjs';
import { seeded } from '../../support/random.mjs';
import { temporaryFolder } from '../../support/stores.mjs';
import { sendAgain, sendBatch, sendCrowd } from './batches.mjs';
import { startDatabase, startLosingDatabase } from './database.mjs';
import { closeLogs, journalledEvents } from './event-log.mjs';
import { readOutputs, readWhenSettled } from './evidence.mjs';
import { faultsFor, lossesFor } from './faults.mjs';
import { readJournals } from './journal.mjs';
import { Member } from './member.mjs';
import { BATCH_SIZE, LOGGED, PATIENCE_MS, planBatch, SETTINGS } from './plan.mjs';

// A longer run has more waves rather than larger ones, so that its faults are no rarer.
const WAVES = 100;
const MAX_BATCHES_PER_WAVE = 20;
const WAVES_IN_FLIGHT = 3;

const inTime = (promise) =>
  Promise.race([promise.then(() => true), pause(PATIENCE_MS, false, { ref: false })]);

/** Runs the workload under faults, and resolves with the evidence for `audit()`. With `losing`, they are failovers that lose writes. */
export async function runChaos({
  store: kind,
  jobs,
  seed,
  losing = false,
  encrypted = false,
  log = () => {},
}) {
  const folder = temporaryFolder();
  const [journals, readings] = [join(folder, 'journals'), join(folder, 'readings')];
  await Promise.all([mkdir(journals), mkdir(readings)]);
  const database = await (losing ? startLosingDatabase : startDatabase)(kind, folder);
  const storeOptions = encrypted ? { encryption: { keys: [NEW] } } : {};
  const open = () => openStore(database.directUrl, storeOptions);
  await storeSettings(open);
  const hire = (count, role, site) =>
    Array.from(
      { length: count },
      () => new Member(role, { url: database.url, storeOptions, journals, losing, ...site }),
    );
  const crew = {
    producers: hire(2, 'producer'),
    workers: hire(3, 'worker'),
    observers: hire(2, 'observer'),
    consumers: hire(losing ? 1 : 2, 'consumer'),
    // A failover may lose the event at a reader's cursor, which rightly ends the reading.
    readers: hire(losing ? 0 : 1, 'reader', { journals: readings }),
  };
  const everyone = Object.values(crew).flat();

  try {
    const reading = Promise.all(
      crew.readers.flatMap((reader) => LOGGED.map((name) => reader.perform('readLog', name))),
    );
    const storm = await sendWaves(jobs, seed, crew, database, log);
    const all = await readWhenSettled(open);
    const logs = losing ? {} : await readLogs(open, readings, reading);
    const left = await inTime(Promise.all(everyone.map((member) => member.perform('leave'))));
    return {
      ...storm,
      ...logs,
      losing,
      // A batch that is sent again adds anew what retention has removed, so such jobs have a check of their own.
      stored: all.filter(({ name }) => name !== 'fleeting' && name !== 'dormant'),
      retained: all.filter(({ name }) => name === 'fleeting'),
      dormant: all.filter(({ name }) => name === 'dormant'),
      outputs: losing ? await readOutputs(open, all) : undefined,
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

/** Each log as it is in the end, and as the reader got it. A reader that is stuck is for the audit to name. */
async function readLogs(open, folder, reading) {
  const logs = await closeLogs(open);
  await inTime(reading);
  const resumedLogs = {};
  for (const name of LOGGED) resumedLogs[name] = await journalledEvents(folder, name);
  return { logs, resumedLogs };
}

async function storeSettings(open) {
  const store = await open();
  for (const [name, settings] of Object.entries(SETTINGS))
    await new Queue(name, { store }).configure(settings);
  await store.disconnect();
}

/** One fault strikes each wave of batches, so faults keep pace with the work on any machine. */
async function sendWaves(jobs, seed, crew, database, log) {
  const random = seeded(seed, 'faults');
  const underWay = new Set();
  function prepareForLoss() {
    const atRisk = [...underWay];
    return () =>
      inTime(Promise.all(atRisk.map((batch) => sendAgain(batch, random.pick(crew.producers), database))));
  }
  const crowds = [];
  const afterCrowds = () => inTime(Promise.all(crowds.splice(0)));
  const faults = database.failover
    ? lossesFor(database, random, prepareForLoss)
    : faultsFor(database, crew, random, afterCrowds);
  const evidence = {
    acknowledged: [],
    observed: [],
    cancellable: [],
    fleeting: [],
    damages: [],
    documents: [],
    graphJobs: [],
    struck: [],
    observers: crew.observers.length,
  };
  const batches = Math.ceil(jobs / BATCH_SIZE);
  const perWave = Math.min(Math.ceil(batches / WAVES), MAX_BATCHES_PER_WAVE);
  const waves = [];
  let deck = [];

  for (let first = 0; first < batches; first += perWave) {
    const length = Math.min(perWave, batches - first);
    const wave = Array.from({ length }, (_, nth) => planBatch(seed, first + nth));
    waves.push(
      Promise.all(
        wave.map(async (batch) => {
          underWay.add(batch);
          const producer = random.pick(crew.producers);
          if (batch.crowd && !database.failover)
            crowds.push(sendCrowd(batch.crowd, producer, crew, evidence));
          await sendBatch(batch, producer, crew, database, evidence);
          underWay.delete(batch);
        }),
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
  return { ...evidence, finished: await inTime(Promise.all([...waves, ...crowds])) };
}
