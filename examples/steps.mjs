// An order goes through its steps. Its worker is killed halfway, and a new one goes on from there.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Queue, SqliteStore, Worker } from '@conveyor/core';

function work(filename, fate) {
  async function fulfil(job) {
    const receipt = await job.step('charge', () => {
      console.log('Charging the card');
      return 'receipt 1042';
    });
    await job.step('pack', () => {
      console.log('Packing');
      if (fate === 'doomed') process.kill(process.pid, 'SIGKILL');
    });
    await job.sleep('let the glue dry', '100ms');
    const courier = await job.waitFor('collected', { timeout: '2 days' });
    return `Shipped by ${courier}, with ${receipt}`;
  }

  const store = new SqliteStore({ filename });
  // Short leases, so that the crash is noticed within a second or so.
  new Worker('orders', fulfil, { store, lockDuration: '1s', stalledInterval: '200ms' });
  process.once('disconnect', () => store.disconnect());
}

async function order() {
  const folder = await mkdtemp(join(tmpdir(), 'conveyor-'));
  const filename = join(folder, 'jobs.db');
  const store = new SqliteStore({ filename });
  const job = await new Queue('orders', { store }).add('order', { item: 'teapot' });

  await once(fork(process.argv[1], [filename, 'doomed']), 'exit');
  console.log('The worker was killed');

  // A message is kept until the job asks for it.
  await job.send('collected', 'bicycle');
  const worker = fork(process.argv[1], [filename]);
  console.log(await job.waitUntilFinished());

  worker.disconnect();
  await Promise.all([once(worker, 'exit'), store.disconnect()]);
  await rm(folder, { recursive: true });
}

const [filename, fate] = process.argv.slice(2);
if (filename) work(filename, fate);
else await order();
