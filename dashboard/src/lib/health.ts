// What stands between the page and fresh answers, as its requests and polls report it.

export interface Outage {
  kind: 'disconnected' | 'unavailable' | 'slow';
  message: string;
}

const WORST_FIRST = ['disconnected', 'unavailable', 'slow'] as const;

const reports = new Map<object, Outage>();
const watchers = new Set<() => void>();

/** `null` takes the reporter's earlier report back. */
export function reportOutage(reporter: object, outage: Outage | null): void {
  if (outage) reports.set(reporter, outage);
  else if (!reports.delete(reporter)) return;
  for (const watcher of watchers) watcher();
}

export function worstOutage(): Outage | undefined {
  return WORST_FIRST.flatMap((kind) => [...reports.values()].filter((outage) => outage.kind === kind))[0];
}

export function watchOutages(watcher: () => void): () => void {
  watchers.add(watcher);
  watcher();
  return () => watchers.delete(watcher);
}
