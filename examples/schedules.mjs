// Runs one job on an interval, and registers another by cron pattern.
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('upkeep', { store });

// Safe to run at every start of every process: a schedule is stored once, under its job's name.
await queue.cron('0 9 1 1 *', 'annual-report', {}, { repeat: { tz: 'Europe/Paris' } });
await queue.every('200ms', 'heartbeat', {});

for (const { key, cron, tz, every } of await queue.getSchedules()) {
  console.log(cron ? `${key}: at ${cron} in ${tz}` : `${key}: every ${every} ms`);
}

let beats = 0;
const worker = new Worker('upkeep', (job) => console.log(`Ran ${job.name}`), { store });

worker.on('completed', async () => {
  if (++beats !== 3) return;
  await queue.removeSchedule('heartbeat');
  const left = await queue.getSchedules();
  console.log(`Still scheduled: ${left.map(({ key }) => key).join(', ')}`);
  await store.disconnect();
});
