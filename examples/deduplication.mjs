// Adds the same work several times, and gets one job for it.
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('search', { store });
const report = (what, job) => console.log(`${what}: ${job.deduplicated ? 'already queued' : 'added'}`);

// By key: you say what makes two jobs the same.
const reindex = () => queue.add('reindex', { user: 42 }, { deduplication: { key: 'user-42' } });
const first = await reindex();
report('By key', first);
report('The same key', await reindex());

// By hash: the name and the data do, whatever the order of its keys.
const byHash = { deduplication: { hash: true } };
report('By hash', await queue.add('warm', { page: 1, locale: 'en' }, byHash));
report('The same data', await queue.add('warm', { locale: 'en', page: 1 }, byHash));

// A key is held only while its job is unfinished.
new Worker('search', () => {}, { store });
await first.waitUntilFinished();
report('The same key, once finished', await reindex());

await store.disconnect();
