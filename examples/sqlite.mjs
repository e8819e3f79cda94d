// One process adds a job to a file and follows it; a second process runs it.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Queue, SqliteStore, Worker } from '@conveyor/core';

function work(filename) {
  const store = new SqliteStore({ filename });
  new Worker('sums', (job) => job.data.a + job.data.b, { store });
  process.once('disconnect', () => store.disconnect());
}

async function produce() {
  const folder = await mkdtemp(join(tmpdir(), 'conveyor-'));
  const filename = join(folder, 'jobs.db');
  const store = new SqliteStore({ filename });

  // Once add() resolves, the job is on disk and survives a crash.
  const job = await new Queue('sums', { store }).add('add', { a: 2, b: 3 });
  console.log(`The job is ${job.state}, with no worker yet`);

  const worker = fork(process.argv[1], [filename]);
  console.log(`Another process answered ${await job.waitUntilFinished()}`);

  worker.disconnect();
  await Promise.all([once(worker, 'exit'), store.disconnect()]);
  await rm(folder, { recursive: true });
}

const [filename] = process.argv.slice(2);
if (filename) work(filename);
else await produce();
