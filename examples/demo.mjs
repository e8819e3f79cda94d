// Hashes and compresses each file of a folder as a job, and cancels the largest in mid-run. It writes nothing.
// Usage: npm start [folder]
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { MemoryStore, Queue, Worker } from '@conveyor/core';
import { digest, formatBytes, listFiles, totalSize } from './demo/files.mjs';
import { ProgressBars } from './demo/progress-bars.mjs';

const CONCURRENCY = 4;
const CANCEL_AT_PERCENT = 5;

function quit(problem) {
  console.error(`error: ${problem}`);
  process.exit(1);
}

const checkout = fileURLToPath(new URL('..', import.meta.url));
const folder = resolve(process.env.INIT_CWD ?? '.', process.argv[2] ?? checkout);
const files = await listFiles(folder).catch((error) => quit(error.message));
if (files.length === 0) quit(`${folder} has no files`);
files.sort((a, b) => b.size - a.size);

// Brotli's best level is slow enough to watch, and too slow for a large folder.
const quality = totalSize(files) - (files[0].size * (100 - CANCEL_AT_PERCENT)) / 100 < 8e6 ? 11 : 4;
console.log(`Compressing ${files.length} files of ${folder}, ${CONCURRENCY} at a time\n`);
const startedAt = performance.now();

const store = new MemoryStore();
const queue = new Queue('files', { store });
const jobs = await queue.addBulk(files.map((file) => ({ name: 'compress', data: file })));

const bars = new ProgressBars(process.stdout);

/** Draws a job's bar, and resolves with the job's last update. */
async function follow(job) {
  const { path, size } = job.data;
  for await (const update of job.observe()) {
    if (update.type === 'active' || update.type === 'progress') {
      bars.update(path, update.progress ?? 0);
    } else if (update.type === 'completed') {
      const { compressed, sha256 } = update.result;
      bars.finish(path, `${formatBytes(size)} → ${formatBytes(compressed)}  ${sha256.slice(0, 12)}`);
      return update;
    } else if (update.type !== 'waiting') {
      bars.finish(path, update.type === 'failed' ? update.error : 'cancelled');
      return update;
    }
  }
}
const outcomes = Promise.all(jobs.map(follow));

const largest = jobs[0].observe();
largest.subscribe({
  onProgress(_, percent) {
    if (percent >= CANCEL_AT_PERCENT) largest.cancel();
  },
});

new Worker(
  'files',
  (job, signal) =>
    digest(join(folder, job.data.path), {
      quality,
      signal,
      onRead: (bytes) => job.updateProgress(Math.min(100, (100 * bytes) / job.data.size || 100)),
    }),
  { store, concurrency: CONCURRENCY },
);

const ended = await outcomes;
bars.close();
await store.disconnect();

const [completed, cancelled, failed] = ['completed', 'cancelled', 'failed'].map((type) =>
  ended.filter((update) => update.type === type),
);
const before = totalSize(completed.map(({ job }) => job.data));
const after = completed.reduce((sum, { result }) => sum + result.compressed, 0);
const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
console.log(
  `\n${completed.length} completed, ${cancelled.length} cancelled, ${failed.length} failed in ${seconds} s`,
);
console.log(`${formatBytes(before)} compressed to ${formatBytes(after)}`);
