import { useState } from 'preact/hooks';
import { ON_DEMAND, type Polled, usePoll } from './poll';

/** A search that takes more steps than this is too costly to refresh automatically. */
const MAX_LIVE_STEPS = 2;

export interface Found<Row> {
  rows: Row[];
  nextCursor: string | null;
}

export interface Scan<Row> extends Found<Row> {
  steps: number;
  /** More steps follow. */
  partial?: true;
}

export const isLive = ({ steps }: Scan<unknown>): boolean => steps <= MAX_LIVE_STEPS;

interface Plan<Row> {
  cursor?: string;
  size: number;
  intervalMs: number;
  costly?: boolean;
  keyOf(row: Row): string;
  step(cursor: string | undefined, room: number, signal: AbortSignal): Promise<Found<Row>>;
}

/**
 * The server searches in steps of limited work. This hook requests steps until a page is full, and shows the partial
 * results meanwhile.
 */
export function useScan<Row>(key: string, plan: Plan<Row>): Polled<Scan<Row>> {
  const { cursor, size, intervalMs, costly, keyOf, step } = plan;
  const [progress, setProgress] = useState<{ key: string; scan: Scan<Row> }>();

  async function load(signal: AbortSignal): Promise<Scan<Row>> {
    let rows: Row[] = [];
    for (let [at, steps] = [cursor, 1]; ; steps++) {
      const { rows: found, nextCursor } = await step(at, size - rows.length, signal);
      // Duplicates are removed, because a job that changes state between two steps can be found twice.
      rows = [...new Map([...rows, ...found].map((row) => [keyOf(row), row])).values()];
      if (nextCursor === null || rows.length >= size) return { rows, nextCursor, steps };
      setProgress({ key, scan: { rows, nextCursor: null, steps, partial: true } });
      at = nextCursor;
    }
  }

  const poll = usePoll(key, load, (scan) => (isLive(scan) ? intervalMs : ON_DEMAND), {
    costly,
    remember: true,
  });
  return poll.value === undefined && progress?.key === key ? { ...poll, value: progress.scan } : poll;
}

export const foundJobs = <Row>({
  jobs,
  nextCursor,
}: {
  jobs: Row[];
  nextCursor: string | null;
}): Found<Row> => ({
  rows: jobs,
  nextCursor,
});
