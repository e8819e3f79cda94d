// Back and Forward return to the same scroll position and the same link. The browser cannot do that
// alone, since a page is short until its answers have come.

const GIVE_UP_MS = 5000;

const places = new Map<string, { top: number; link: string | null }>();

/** The id of the current entry of the history, which gets one when it is first seen. */
function currentEntry(): string {
  if (!history.state?.entry) history.replaceState({ entry: `${Math.random()}` }, '');
  return history.state.entry;
}

let entry = currentEntry();
history.scrollRestoration = 'manual';

addEventListener('hashchange', () => {
  places.set(entry, { top: scrollY, link: document.activeElement?.getAttribute('href') ?? null });
  entry = currentEntry();
});

/** Goes to where this entry was left, as the page grows, until the reader takes over. Returns what stops it. */
export function returnToPlace(): (() => void) | undefined {
  const place = places.get(entry);
  if (!place) return undefined;
  const restore = () => {
    const link =
      place.link && document.querySelector<HTMLElement>(`main a[href="${CSS.escape(place.link)}"]`);
    if (link) link.focus({ preventScroll: true });
    scrollTo(0, place.top);
  };
  const growth = new ResizeObserver(restore);
  const listening = new AbortController();
  const timer = setTimeout(stop, GIVE_UP_MS);
  function stop() {
    clearTimeout(timer);
    growth.disconnect();
    listening.abort();
  }
  for (const type of ['wheel', 'pointerdown', 'keydown', 'hashchange']) {
    addEventListener(type, stop, { signal: listening.signal, passive: true });
  }
  growth.observe(document.body);
  return stop;
}
