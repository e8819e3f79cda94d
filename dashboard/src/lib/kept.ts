import { useState } from 'preact/hooks';

const MOST_KEPT = 100;

const kept = new Map<string, unknown>();

/** Remembers a value while the tab lives, so that a page to which the reader returns is as it was left. */
export function keep(key: string, value: unknown): void {
  kept.delete(key);
  kept.set(key, value);
  const [oldest] = kept.keys();
  if (kept.size > MOST_KEPT && oldest !== undefined) kept.delete(oldest);
}

export const recall = <T>(key: string): T | undefined => kept.get(key) as T | undefined;

/** State that outlives its component. */
export function useKept<T>(key: string): [T | undefined, (value: T | undefined) => void] {
  const [, redraw] = useState({});
  return [
    recall<T>(key),
    (value) => {
      keep(key, value);
      redraw({});
    },
  ];
}
