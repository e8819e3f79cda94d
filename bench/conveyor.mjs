import * as conveyor from '@conveyor/core';
import { flowOf } from './measures.mjs';

const stores = {
  memory: (_, options) => new conveyor.MemoryStore(options),
  // plainjob runs SQLite with synchronous=NORMAL, so both get that durability.
  sqlite: ({ file }, options) =>
    new conveyor.SqliteStore({ filename: file, synchronous: 'normal', ...options }),
  postgres: ({ url }, options) => new conveyor.PgStore({ connection: url, ...options }),
  redis: ({ url }, options) => new conveyor.RedisStore({ connection: url, ...options }),
};

/** The handler declares its signal, as real handlers do, so that the cost of making the signal counts. */
const handlerOf = (handle) => async (job, _signal) => handle(job.data);

/** Conveyor as an adapter (see systems.mjs), with its own objects beside for the scenarios. */
export async function openConveyor(place, options = {}) {
  const { removeOnComplete = true, prefetches, ...storeOptions } = options;
  const store = stores[place.store](place, storeOptions);
  await store.connect();
  const queue = new conveyor.Queue('bench', { store, defaultJobOptions: { removeOnComplete } });
  const flows = new conveyor.FlowProducer({ store });
  const add = (data) => queue.add('job', data);
  const startWorker = (handler, options) => new conveyor.Worker('bench', handler, { store, ...options });
  async function work(handler, options) {
    const worker = startWorker(handler, options);
    return () => worker.close();
  }
  const workSteps = (concurrency, handle) =>
    work((job) => handle(job.data, (name, run) => job.step(name, run)), { concurrency });
  async function* stream(chunks) {
    startWorker(async (job) => {
      for (const chunk of chunks) await job.write(chunk);
    });
    for await (const part of (await add({})).observe().output()) if (part.type === 'chunk') yield part.value;
  }
  const ahead = (concurrency) => (prefetches ? { prefetch: concurrency + 1 } : {});
  return {
    store,
    queue,
    startWorker,
    add,
    addBulk: (list) => queue.addBulk(list.map((data) => ({ name: 'job', data }))),
    work: (concurrency, handle) => work(handlerOf(handle), { concurrency, ...ahead(concurrency) }),
    call: async (data) => (await add(data)).waitUntilFinished(),
    addFlow: (root, children) => flows.add(flowOf(root, children)),
    addGrouped: (list) =>
      queue.addBulk(list.map((data) => ({ name: 'job', data, opts: { group: { id: data.group } } }))),
    workGroups: (concurrency, handle) => work(handlerOf(handle), { concurrency, group: { concurrency: 1 } }),
    addRun: add,
    workSteps,
    stream,
  };
}

/** Undoes what `openConveyor` changes to match the peers: finished jobs are kept, and SQLite has its default durability. */
export const openWithDefaults = (place) =>
  openConveyor(place, {
    removeOnComplete: false,
    ...(place.store === 'sqlite' && { synchronous: undefined }),
  });
