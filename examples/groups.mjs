// Tenants take turns, so that one with a backlog does not keep another waiting.
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('exports', { store });

const jobs = [];
for (const [tenant, count] of Object.entries({ busy: 4, quiet: 2 })) {
  for (let number = 1; number <= count; number++) {
    jobs.push(await queue.add('export', { number }, { group: { id: tenant } }));
  }
}

new Worker('exports', (job) => console.log(`${job.groupId} ${job.data.number}`), {
  store,
  group: { concurrency: 1 },
});

await Promise.all(jobs.map((job) => job.waitUntilFinished()));
await store.disconnect();
