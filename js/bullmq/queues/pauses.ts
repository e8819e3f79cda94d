// BullMQ's pause and its rate limit by hand are both a pause of the whole native queue.

import type * as Core from '@conveyor/core';
import type { QueueLink } from '../store/queue-link.js';

export async function isPaused(link: QueueLink): Promise<boolean> {
  // A pause with an end is a rate limit.
  return (await queuePause(link))?.until === null;
}

export async function queuePause(link: QueueLink): Promise<Core.PauseInfo | undefined> {
  return (await link.native.getPauses()).find(({ jobName, group }) => jobName === null && group === null);
}
