// Makes a change safe to send again after its answer was lost.

import { Unanswered } from './http';

/** The keys of the changes that got no answer, by their content. They outlive the dialog from which they were sent. */
const unanswered = new Map<string, string>();

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
const newKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');

/**
 * Sends a change with a key by which the server recognises a repeat. A change with the same content as one that got no
 * answer has that change's key.
 */
export async function sendOnce<T>(
  content: unknown[],
  send: (key: string, isRepeat: boolean) => Promise<T>,
  ownKey = newKey(),
): Promise<T> {
  const subject = JSON.stringify(content);
  const earlier = unanswered.get(subject);
  try {
    const reply = await send(earlier ?? ownKey, earlier !== undefined);
    unanswered.delete(subject);
    return reply;
  } catch (error) {
    if (error instanceof Unanswered) unanswered.set(subject, earlier ?? ownKey);
    throw error;
  }
}
