import { useLayoutEffect, useRef, useState } from 'preact/hooks';

/**
 * Keeps the rows of a live list in their places while the user points at them, so that a click lands on the row that it
 * was meant for. Their contents still change. A row that has left the list stays as it was, and new rows go to the end.
 */
export function useSteadyRows<Row>(live: readonly Row[], keyOf: (row: Row) => string | number) {
  const [isHeld, setIsHeld] = useState(false);
  const shown = useRef(live);

  // Another filter, sort or page is the user's own doing, and is shown at once.
  useLayoutEffect(() => {
    const release = () => setIsHeld(false);
    addEventListener('hashchange', release);
    return () => removeEventListener('hashchange', release);
  }, []);

  const byKey = new Map(live.map((row) => [keyOf(row), row]));
  if (isHeld) {
    const kept = new Map(shown.current.map((row) => [keyOf(row), row]));
    // The list may not grow without end under a resting pointer.
    const most = Math.max(kept.size, live.length);
    shown.current = [...new Map([...kept, ...byKey]).values()].slice(0, most);
  } else shown.current = live;

  return {
    rows: shown.current,
    hasLeft: (row: Row) => !byKey.has(keyOf(row)),
    // This listens for a move rather than an enter, so that rows which appear under a resting pointer are not held.
    listeners: { onPointerMove: () => setIsHeld(true), onPointerLeave: () => setIsHeld(false) },
  };
}
