// Follows a job's progress, and cancels it half way.
import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('videos', { store });

new Worker(
  'videos',
  async (job, signal) => {
    for (let percent = 10; percent <= 100; percent += 10) {
      // Anything that takes a signal, such as fetch, stops as soon as the job is cancelled.
      await sleep(100, undefined, { signal });
      await job.updateProgress(percent);
    }
  },
  { store },
);

const job = await queue.add('transcode', { file: 'holiday.mov' });
const observable = job.observe();

observable.subscribe({
  onActive: ({ data }) => console.log(`Transcoding ${data.file}`),
  onProgress(_, percent) {
    console.log(`${percent}%`);
    if (percent === 50) observable.cancel();
  },
  onCancelled() {
    console.log('Cancelled!');
    store.disconnect();
  },
});
