// Counting and listing jobs by BullMQ's types, which tell prioritized jobs from other waiting ones.
import type * as Core from '@conveyor/core';
import { MAX_COUNT } from '../jobs/native-options.js';
import type { QueueLink } from '../store/queue-link.js';
import type { JobType } from '../types/job-data.js';
import { IS_VERSION_5 } from '../version.js';
import { isPaused } from './pauses.js';

const ALL_TYPES: JobType[] = [
  'active',
  'completed',
  'delayed',
  'failed',
  'paused',
  'prioritized',
  'waiting',
  'waiting-children',
];

export function expandTypes(given: JobType[] | JobType | undefined): JobType[] {
  const types = [given ?? []].flat();
  if (types.length === 0) return ALL_TYPES.filter((type) => IS_VERSION_5 || type !== 'paused');
  return [...new Set(IS_VERSION_5 && types.includes('waiting') ? [...types, 'paused' as const] : types)];
}

/** The native jobs that a type stands for, if any. In version 5 a paused queue's waiting jobs are of the type `paused`. */
export async function selectionOf(link: QueueLink, type: JobType): Promise<Core.PeekOptions | undefined> {
  if (type === 'prioritized') return { state: 'waiting', minPriority: 1 };
  if (type === 'wait' || type === 'waiting' || type === 'paused') {
    const isUnderPaused = IS_VERSION_5 && (await isPaused(link));
    return isUnderPaused === (type === 'paused') ? { state: 'waiting', maxPriority: 0 } : undefined;
  }
  return type !== 'repeat' && ALL_TYPES.includes(type) ? { state: type } : undefined;
}

export async function countSelected(link: QueueLink, selection: Core.PeekOptions): Promise<number> {
  return (await link.native.peek({ ...selection, limit: 0 })).total;
}

export async function countOf(link: QueueLink, type: JobType): Promise<number> {
  if (type === 'repeat') return (await link.native.getSchedules()).length;
  const selection = await selectionOf(link, type);
  return selection === undefined ? 0 : countSelected(link, selection);
}

/** The start and the exclusive end of an inclusive range, in which negative indexes count from the end. */
function boundsOf(start: number, end: number, length: number): [number, number] {
  const [first, last] = [start, end].map((index) => Number(index) + (index < 0 ? length : 0));
  return [Math.max(first, 0), Math.max(Math.min(last + 1, length), 0)];
}

export function inRange<Item>(items: Item[], start: number, end: number, isAscending: boolean): Item[] {
  return (isAscending ? items : [...items].reverse()).slice(...boundsOf(start, end, items.length));
}

export async function jobsOf(
  link: QueueLink,
  type: JobType,
  start: number,
  end: number,
  isAscending: boolean,
): Promise<Core.Job[]> {
  const selection = await selectionOf(link, type);
  if (selection === undefined) return [];
  const needsCount = start < 0 || end < -1;
  const length = needsCount ? await countSelected(link, selection) : MAX_COUNT;
  const [offset, until] = boundsOf(start, end, length);
  if (until <= offset) return [];
  return (await link.native.peek({ ...selection, reverse: !isAscending, offset, limit: until - offset }))
    .jobs;
}
