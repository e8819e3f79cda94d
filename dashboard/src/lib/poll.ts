import { useEffect, useRef, useState } from 'preact/hooks';
import { ApiError } from '../api/client';

/** A poll rests at least this many times as long as its request took, so a slow store is asked less often. */
const REST_FACTOR = 2;
const RETRY_MS = 2000;

export interface Polled<T> {
  /** The last answer, which outlives later errors. */
  value?: T;
  error?: ApiError;
}

const wakers = new Set<() => void>();

/** Makes every poll ask again as soon as it has no request in flight. */
export function refreshAll(): void {
  for (const wake of wakers) wake();
}

document.addEventListener('visibilitychange', () => {
  if (!document.hidden) refreshAll();
});

/**
 * Loads a value again and again, one request at a time, and not while the tab is hidden.
 * A change of `key` forgets the value and starts over.
 */
export function usePoll<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  intervalMs: number | ((value: T) => number),
): Polled<T> {
  const [state, setState] = useState<Polled<T> & { key: string }>();
  const latest = useRef({ load, intervalMs });
  latest.current = { load, intervalMs };

  useEffect(() => {
    const stop = new AbortController();
    repeat(stop.signal, async () => {
      const { load, intervalMs } = latest.current;
      try {
        const value = await load(stop.signal);
        if (!stop.signal.aborted) setState({ key, value });
        return typeof intervalMs === 'number' ? intervalMs : intervalMs(value);
      } catch (cause) {
        const error = ApiError.from(cause);
        if (!stop.signal.aborted) setState((old) => ({ ...(old?.key === key && old), key, error }));
        return RETRY_MS;
      }
    });
    return () => stop.abort();
  }, [key]);

  return state?.key === key ? state : {};
}

/** Runs `step`, which resolves with the time to rest, until the signal aborts. */
async function repeat(signal: AbortSignal, step: () => Promise<number>): Promise<void> {
  while (!signal.aborted) {
    // Armed before the request: an answer that was on its way during a change may be out of date.
    const { promise: woken, resolve: wake } = Promise.withResolvers<void>();
    wakers.add(wake);
    const started = performance.now();
    const rest = Math.max(await step(), (performance.now() - started) * REST_FACTOR);
    const timer = setTimeout(() => (signal.aborted || !document.hidden) && wake(), rest);
    await woken;
    clearTimeout(timer);
    wakers.delete(wake);
  }
}
