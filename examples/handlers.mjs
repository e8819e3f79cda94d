// A handler in a child process is stopped by its timeout, although it never yields.
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('patterns', { store, defaultJobOptions: { timeout: '1s' } });

const worker = new Worker('patterns', new URL('./handlers/patterns.mjs', import.meta.url), {
  store,
  cancelTimeout: 0,
});
worker.on('attemptFailed', ({ job, error }) => console.log(`${job.data.pattern}: ${error.message}`));
worker.on('completed', ({ job, result }) => console.log(`${job.data.pattern}: ${result}`));

const text = `${'a'.repeat(60)}!`;
const unknown = await queue.add('replace', { pattern: 'a', text });
await queue.add('match', { pattern: '^(a+)+$', text });
const last = await queue.add('match', { pattern: '^a+!$', text });

await last.waitUntilFinished();
console.log(`A job that the module has no handler for is ${(await queue.getJob(unknown.id)).state}`);
await store.disconnect();
