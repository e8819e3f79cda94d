import { useEffect, useRef, useState } from 'preact/hooks';
import { ApiError } from '../api/client';
import { reportOutage } from './health';
import { keep, recall } from './remembered';

/** A poll pauses for at least this many times as long as its request took, so that a slow store is asked less often. */
const REST_FACTOR = 2;
/** The pause factor for polls that make the store count jobs. The pause is at most `LONGEST_COSTLY_REST_MS`. */
const COSTLY_REST_FACTOR = 20;
const LONGEST_COSTLY_REST_MS = 10_000;
const RETRY_MS = 2000;

/** The interval of a poll that asks again only after a change. */
export const ON_DEMAND = Number.POSITIVE_INFINITY;

export interface Polled<T> {
  /** The last successful response. It is kept when a later request fails. */
  value?: T;
  error?: ApiError;
}

interface Options {
  costly?: boolean;
  /** On a return to this key, shows its last answer until the next has come. The key must be unique among all polls. */
  remember?: boolean;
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
  load: (signal: AbortSignal, isPageEmpty: boolean) => Promise<T>,
  intervalMs: number | ((value: T) => number),
  { costly = false, remember = false }: Options = {},
): Polled<T> {
  const [state, setState] = useState<Polled<T> & { key: string }>();
  const latest = useRef({ load, intervalMs });
  latest.current = { load, intervalMs };
  const remembered = () => ({ value: remember ? recall<T>(key) : undefined });

  useEffect(() => {
    const stop = new AbortController();
    let isPageEmpty = remembered().value === undefined;
    repeat(stop.signal, costly, async () => {
      const { load, intervalMs } = latest.current;
      try {
        const value = await load(stop.signal, isPageEmpty);
        isPageEmpty = false;
        if (stop.signal.aborted) return 0;
        if (remember) keep(key, value);
        setState({ key, value });
        reportOutage(stop, null);
        return typeof intervalMs === 'number' ? intervalMs : intervalMs(value);
      } catch (cause) {
        if (stop.signal.aborted) return 0;
        const error = ApiError.from(cause);
        const { code, message } = error;
        setState((old) => ({ ...(old?.key === key ? old : remembered()), key, error }));
        reportOutage(
          stop,
          code === 'disconnected' || code === 'unavailable' ? { kind: code, message } : null,
        );
        return RETRY_MS;
      }
    });
    return () => {
      stop.abort();
      reportOutage(stop, null);
    };
  }, [key]);

  return state?.key === key ? state : remembered();
}

/** Runs `step` repeatedly until the signal aborts. Each call resolves with how long to pause before the next. */
async function repeat(signal: AbortSignal, costly: boolean, step: () => Promise<number>): Promise<void> {
  while (!signal.aborted) {
    // The wake-up is set up before the request, because a response that was in flight during a change may already be
    // out of date.
    const { promise: woken, resolve } = Promise.withResolvers<void>();
    const wake = () => resolve();
    wakers.add(wake);
    signal.addEventListener('abort', wake);
    const started = performance.now();
    const interval = await step();
    const took = performance.now() - started;
    const thrift = costly ? Math.min(took * COSTLY_REST_FACTOR, LONGEST_COSTLY_REST_MS) : 0;
    const rest = Math.max(interval, took * REST_FACTOR, thrift);
    const timer = rest === ON_DEMAND ? undefined : setTimeout(() => document.hidden || wake(), rest);
    await woken;
    clearTimeout(timer);
    wakers.delete(wake);
    signal.removeEventListener('abort', wake);
  }
}
