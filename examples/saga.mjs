// An order is cancelled while its card is being charged. The charge is recorded, and then each step is undone.
import { setTimeout as sleep } from 'node:timers/promises';
import { MemoryStore, Queue, Worker } from '@conveyor/core';

const store = new MemoryStore();
const queue = new Queue('orders', { store });

function reserve(item) {
  console.log(`Reserving a ${item}`);
  return { hold: 7 };
}

// It takes no signal: a charge that is cut off half-way would leave nothing to refund it by.
async function charge(orderId) {
  console.log('Charging the card');
  await customerCancels(orderId);
  await sleep(100);
  console.log('The charge went through, with receipt 1042');
  return { receipt: 1042 };
}

/** Stands in for a request that comes at the worst moment, to any process. */
function customerCancels(orderId) {
  console.log('The customer cancels');
  return queue.observe(orderId).cancel();
}

const release = ({ hold }) => console.log(`Releasing hold ${hold}`);
const refund = ({ receipt }) => console.log(`Refunding receipt ${receipt}`);

async function fulfil(job) {
  await job.step('reserve', () => reserve(job.data.item), { undo: release });
  await job.step('charge', () => charge(job.id), { undo: refund });
  await job.step('ship', () => console.log('Shipping'));
}
new Worker('orders', fulfil, { store });

const order = await queue.add('order', { item: 'teapot' });
// Observers hear the outcome only once the steps have been undone.
await new Promise((onCancelled) => order.observe().subscribe({ onCancelled }));

console.log('The order is cancelled. Its history:');
for (const { kind, name, state } of await order.getSteps()) console.log(`  ${kind} ${name}: ${state}`);
await store.disconnect();
