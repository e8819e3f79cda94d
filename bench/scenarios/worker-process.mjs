// The other process of processes.mjs. It connects, says so, and takes the role that it is sent.
import { once } from 'node:events';
import { openConveyor } from '../conveyor.mjs';
import { sharedNow } from '../measures.mjs';

process.on('disconnect', () => process.exit());
const { startWorker } = await openConveyor(JSON.parse(process.argv[2]));

const roles = {
  drain() {
    let completed = 0;
    startWorker(async () => {}, { concurrency: 100 }).on('completed', () => completed++);
    // A message for each job would cost more than the job.
    setInterval(() => process.send(completed), 10);
  },

  awaitCancels() {
    startWorker(async (_, signal) => {
      process.send('started');
      await once(signal, 'abort');
      process.send(sharedNow());
    });
  },
};

process.once('message', (role) => roles[role]());
process.send('connected');
