import { useState } from 'preact/hooks';

const MAX_REMEMBERED = 100;

const kept = new Map<string, unknown>();

/** Remembers a value for the life of the tab, so that a page looks the same when the user returns to it. */
export function keep(key: string, value: unknown): void {
  kept.delete(key);
  kept.set(key, value);
  const [oldest] = kept.keys();
  if (kept.size > MAX_REMEMBERED && oldest !== undefined) kept.delete(oldest);
}

export const recall = <T>(key: string): T | undefined => kept.get(key) as T | undefined;

/** Is called at a sign-out, since the next user may not be allowed to see what this user saw. */
export const forgetAll = (): void => kept.clear();

/** State that outlives its component. */
export function useRemembered<T>(key: string): [T | undefined, (value: T | undefined) => void] {
  const [, redraw] = useState({});
  return [
    recall<T>(key),
    (value) => {
      keep(key, value);
      redraw({});
    },
  ];
}
