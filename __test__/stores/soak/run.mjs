// node __test__/stores/soak/run.mjs [--store sqlite|postgres|redis|memory] [--minutes 10] [--rate 1000]
// Runs a steady load of `rate` jobs a second, and fails unless what it uses levels off. Needs Linux's /proc.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { readOptions } from '../../support/options.mjs';
import { startPostgres } from '../../support/postgres.mjs';
import { Remote } from '../../support/processes.mjs';
import { DURABLE, startRedis } from '../../support/redis.mjs';
import { info } from '../../support/resp.mjs';
import { sql } from '../../support/sql.mjs';
import { temporaryFolder } from '../../support/stores.mjs';
import { totals } from './jobs.mjs';
import { levelOf } from './levels.mjs';

const LOAD = new URL('./load.mjs', import.meta.url);
const SAMPLES = 60;
const SAMPLES_PER_RESTART = 7;
const MIB = 2 ** 20;
// Under a steady load, V8 doubles its young generation at ever longer intervals, which would read as a leak.
const NODE_FLAGS = ['--expose-gc', '--min-semi-space-size=4', '--max-semi-space-size=4'];

// Exit hooks end the children and delete the database.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const { store, minutes, rate } = readOptions(['sqlite', 'postgres', 'redis', 'memory'], {
  minutes: 10,
  rate: 1000,
});

/** What must level off, summed over the processes, and how much growth in each is mere noise. Sizes are MiB. */
const SLACK = {
  memory: 4,
  heap: 2,
  threads: 1,
  descriptors: 2,
  database: 2,
  observers: rate / 10,
  jobs: rate,
};
const WORK = ['events', ...Object.keys(totals)];
const COLUMNS = ['seconds', 'added', ...WORK, ...Object.keys(SLACK)];

const databases = {
  memory: () => ({ url: 'memory:', processes: 1, bytes: () => 0 }),
  sqlite() {
    const folder = temporaryFolder();
    const bytes = () => readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);
    return { url: `sqlite:${join(folder, 'jobs.db')}`, processes: 2, bytes };
  },
  async postgres() {
    const { url } = await startPostgres();
    const bytes = async () =>
      Number((await sql(url, 'SELECT pg_database_size(current_database()) AS size'))[0].size);
    return { url, processes: 2, bytes };
  },
  async redis() {
    const { url, crash, start } = await startRedis({ settings: DURABLE });
    const bytes = async () => Number((await info(url, 'memory')).used_memory);
    return { url, processes: 2, bytes, restart: () => crash().then(start) };
  },
};

const printRow = (cells) => console.log(cells.map((cell) => String(cell).padStart(12)).join(''));

async function takeSample(database, nodes) {
  const sample = { database: (await database.bytes()) / MIB, jobs: await nodes[0].call(LOAD, 'countJobs') };
  for (const node of nodes) {
    for (const [name, value] of Object.entries(await node.call(LOAD, 'measure')))
      sample[name] = (sample[name] ?? 0) + value;
  }
  return sample;
}

async function soak(database, nodes) {
  await Promise.all(nodes.map((node) => node.call(LOAD, 'start', database.url, rate / nodes.length)));
  const startedAt = performance.now();
  const samples = [];
  printRow(COLUMNS);
  while (samples.length < SAMPLES) {
    const dueAt = startedAt + ((samples.length + 1) / SAMPLES) * minutes * 60_000;
    await pause(Math.max(0, dueAt - performance.now()));
    const sample = {
      seconds: (performance.now() - startedAt) / 1000,
      ...(await takeSample(database, nodes)),
    };
    samples.push(sample);
    printRow(COLUMNS.map((name) => Math.round(sample[name])));
    // What a reconnection leaves behind would add up too.
    if (samples.length % SAMPLES_PER_RESTART === 0) await database.restart?.();
  }
  return samples;
}

function verdict(passed, text) {
  console.log(`${passed ? 'ok    ' : 'FAILED'}  ${text}`);
  if (!passed) process.exitCode = 1;
}

const database = await databases[store]();
const nodes = Array.from({ length: database.processes }, () => new Remote({ execArgv: NODE_FLAGS }));
console.log(
  `${rate} jobs a second on ${store} for ${minutes} min, in ${nodes.length} process(es); sizes in MiB`,
);
const samples = await soak(database, nodes).finally(() => Promise.all(nodes.map((node) => node.kill())));

for (const [name, slack] of Object.entries(SLACK)) {
  const { earlier, later, level } = levelOf(
    samples.map((sample) => sample[name]),
    slack,
  );
  verdict(level, `${name} levels off: ${earlier.toFixed(1)}, then ${later.toFixed(1)}`);
}
// A process that has stopped working is level too.
const [recent, last] = [samples.at(-5), samples.at(-1)];
for (const name of WORK) verdict(last[name] > recent[name], `the count of ${name} rises to the end`);
for (const { output } of nodes) process.stderr.write(output);
