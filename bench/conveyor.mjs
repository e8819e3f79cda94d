import { MemoryStore, PgStore, Queue, SqliteStore, Worker } from '@conveyor/core';

const stores = {
  memory: (_, options) => new MemoryStore(options),
  // plainjob runs SQLite with synchronous=NORMAL, so both get that durability.
  sqlite: ({ file }, options) => new SqliteStore({ filename: file, synchronous: 'normal', ...options }),
  postgres: ({ url }, options) => new PgStore({ connection: url, ...options }),
};

/** Conveyor as an adapter (see systems.mjs), with its own objects beside for the scenarios. */
export async function openConveyor(place, { removeOnComplete = true, ...storeOptions } = {}) {
  const store = stores[place.store](place, storeOptions);
  await store.connect();
  const queue = new Queue('bench', { store, defaultJobOptions: { removeOnComplete } });
  const startWorker = (handler, options) => new Worker('bench', handler, { store, ...options });
  return {
    store,
    queue,
    startWorker,
    add: (data) => queue.add('job', data),
    addBulk: (list) => queue.addBulk(list.map((data) => ({ name: 'job', data }))),
    call: async (data) => (await queue.add('job', data)).waitUntilFinished(),
    async work(concurrency, handle) {
      const worker = startWorker(async (job) => handle(job.data), { concurrency });
      return () => worker.close();
    },
  };
}
