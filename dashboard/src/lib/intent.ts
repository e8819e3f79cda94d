// One action for one intent. A change often puts another button, or another row's, where the pressed one was.

import { useLayoutEffect, useState } from 'preact/hooks';

const SETTLE_MS = 500;

const watchers = new Set<(settling: boolean) => void>();
let timer: number | undefined;
let seriesBeganOnAction = false;

const isOnAction = ({ target }: Event) => target instanceof Element && target.closest('[data-once]') !== null;

/** Whatever the later clicks of a double click land on, they do nothing if the first one was on `[data-once]`. */
function swallowLaterClicks(event: MouseEvent) {
  if (event.detail <= 1) seriesBeganOnAction = isOnAction(event);
  else if (seriesBeganOnAction) {
    event.preventDefault();
    event.stopPropagation();
  }
}

function swallowHeldKey(event: KeyboardEvent) {
  if (event.repeat && event.key === 'Enter' && !(event.target instanceof HTMLTextAreaElement))
    event.preventDefault();
}

addEventListener('click', swallowLaterClicks, true);
addEventListener('keydown', swallowHeldKey, true);

export const isSettling = (): boolean => timer !== undefined;

/** Makes every action deaf for a moment, which is too short to read a new label and mean it. */
export function settle(): void {
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = undefined;
    for (const watcher of watchers) watcher(false);
  }, SETTLE_MS);
  for (const watcher of watchers) watcher(true);
}

export function useSettling(): boolean {
  const [, redraw] = useState(isSettling);
  useLayoutEffect(() => {
    watchers.add(redraw);
    redraw(isSettling());
    return () => watchers.delete(redraw);
  }, []);
  return isSettling();
}
