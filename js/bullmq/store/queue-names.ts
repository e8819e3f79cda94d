// BullMQ names a queue by a prefix and a name. In Conveyor a queue with the default prefix has just that name, and any
// other is named `prefix:name`. That is unambiguous, because a BullMQ name has no colon.

export const DEFAULT_PREFIX = 'bull';

export interface QueueName {
  prefix: string;
  name: string;
}

export function nativeNameOf({ prefix, name }: QueueName): string {
  return prefix === DEFAULT_PREFIX ? name : `${prefix}:${name}`;
}

/** Takes a qualified name or a native name. */
export function parseQueueName(text: string): QueueName {
  const colon = text.lastIndexOf(':');
  return { prefix: colon < 0 ? DEFAULT_PREFIX : text.slice(0, colon), name: text.slice(colon + 1) };
}

export function qualify(nativeName: string): string {
  return nativeName.includes(':') ? nativeName : `${DEFAULT_PREFIX}:${nativeName}`;
}

/** The key by which BullMQ refers to a job from another queue. */
export function keyOf(job: { queueName: string; id: string }): string {
  return `${qualify(job.queueName)}:${job.id}`;
}

export function checkQueueName(name: string): void {
  if (!name) throw new Error('Queue name must be provided');
  if (name.includes(':')) throw new Error('Queue name cannot contain :');
}
