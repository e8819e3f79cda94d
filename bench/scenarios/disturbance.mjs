// What a large change costs those who have nothing to do with it.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Queue } from '@conveyor/core';
import { milliseconds } from '../measures.mjs';

/** How long `change` takes, and the longest that an add to another queue takes meanwhile. */
export async function disturbance({ store }, name, change) {
  const bystander = new Queue('bystander', { store });
  let [isOver, longest] = [false, 0];
  const changing = milliseconds(change).finally(() => (isOver = true));
  while (!isOver) longest = Math.max(longest, await milliseconds(() => bystander.add('job', null)));
  return { [`${name}, ms`]: await changing, [`longest add during the ${name}, ms`]: longest };
}

/** How long `change` takes, and the longest that the event loop stands still meanwhile. */
export async function stall(name, change) {
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  // A stall is recorded only between two ticks, so there must be one on each side of the change.
  await sleep(3);
  const ms = await milliseconds(change);
  await sleep(3);
  delay.disable();
  return { [`${name}, ms`]: ms, [`longest stall during the ${name}, ms`]: delay.max / 1e6 };
}
