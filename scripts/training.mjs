// The everyday work on which a profiled build is trained. It needs no server.
// Usage: node scripts/training.mjs <folder with dist/ and the addon> <jobs in each part, a multiple of 2,000>
import { createRequire } from 'node:module';
import { join } from 'node:path';

const [folder, jobs] = [process.argv[2], Number(process.argv[3])];
const conveyor = createRequire(import.meta.url)(join(folder, 'dist/index.js'));
const { FlowProducer, MemoryStore, Queue, SqliteStore, Worker } = conveyor;

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const entry = (n, opts) => ({ name: 'report', data: { order: n, customer: `customer ${n}` }, opts });

async function train(store, count) {
  await store.connect();
  const queue = new Queue('training', { store });

  /** Runs `total` waiting jobs. A listener would take the worker off its usual path, so the handler counts. */
  async function drain(total, options, handler) {
    let left = total;
    let worker;
    await new Promise((resolve) => {
      const counted = async (job) => {
        const result = await handler?.(job);
        if (--left === 0) resolve();
        return result;
      };
      worker = new Worker(queue.name, counted, { store, ...options });
    });
    await worker.close();
  }

  for (const opts of [{ removeOnComplete: true }, {}]) {
    for (const concurrency of [1, 50]) {
      const add = (n) => queue.add('report', entry(n).data, opts);
      for (let n = 0; n < count; n += concurrency) await Promise.all(times(concurrency, add));
      for (let n = 0; n < count; n += 500) await queue.addBulk(times(500, (nth) => entry(n + nth, opts)));
      await drain(2 * count, { concurrency });
    }
  }

  const few = count / 5;
  await queue.addBulk(times(few, (n) => entry(n, { group: { id: `tenant ${n % 200}` } })));
  await drain(few, { concurrency: 50, group: { concurrency: 1 } });

  const flows = new FlowProducer({ store });
  const node = (n) => ({ ...entry(n), queueName: queue.name });
  for (let n = 0; n < few; n += 5) await flows.add({ ...node(n), children: times(4, node) });
  await drain(few, { concurrency: 50 });

  await queue.addBulk(times(few, (n) => entry(n, { attempts: 2 })));
  await drain(few, { concurrency: 50 }, async (job) => {
    for (const name of ['fetch', 'render', 'send']) await job.step(name, () => job.data);
    if (job.data.order % 10 > 0) return;
    await Promise.all([job.log('sent'), job.updateProgress(50), job.write('a few words')]);
    if (job.attemptsMade === 0) throw new Error('once');
  });

  const echo = new Worker(queue.name, (job) => job.data, { store });
  for (let n = 0; n < few; n++) await (await queue.add('echo', n)).waitUntilFinished();
  await echo.close();
  await store.disconnect();
}

await train(new MemoryStore(), jobs);
await train(new SqliteStore({ filename: join(folder, 'training.db'), synchronous: 'normal' }), jobs / 4);
