import { EVENT_TYPES, type EventFilter } from '../../api/types';

/** The names that a text stands for: itself if it is one, or else those that differ only in letter case. */
function meanings(text: string, names: readonly string[]): string[] {
  return names.includes(text) ? [text] : names.filter((name) => name.toLowerCase() === text.toLowerCase());
}

/** The dashboard says "cancelled" elsewhere, so that is what people type. */
const typesOf = (text: string) => meanings(text.replace(/^cancelled$/i, 'canceled'), EVENT_TYPES);

/** A filter as it was typed, in the server's spelling, with a sentence for each part that has no meaning. */
export function resolveFilter(
  typed: EventFilter,
  queueNames: string[],
): { filter: EventFilter; notes: string[] } {
  const unknownQueues = typed.queues.filter((text) => meanings(text, queueNames).length === 0);
  // Until the queues have loaded, every name looks unknown.
  const doubted = queueNames.length > 0 ? unknownQueues : [];
  const unknownTypes = typed.types.filter((text) => typesOf(text).length === 0);
  return {
    filter: {
      // A queue may yet come to be, so its name stays in the filter.
      queues: [...new Set([...typed.queues.flatMap((text) => meanings(text, queueNames)), ...unknownQueues])],
      types: [...new Set(typed.types.flatMap(typesOf))],
      text: typed.text,
    },
    notes: [
      ...doubted.map((text) => `No queue is named “${text}” so far.`),
      ...unknownTypes.map((text) => `There is no event “${text}”, so the tail is not filtered by it.`),
    ],
  };
}
