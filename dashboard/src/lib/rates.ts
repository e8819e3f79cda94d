import type { Queue, Totals } from '../api/types';

const HISTORY_MS = 5 * 60_000;

/** Other nodes report in bursts, so a rate is the mean over at least this long. */
const SMOOTHING_MS = 4000;

/** Jobs per second, by queue, at one moment. */
export interface Sample {
  time: number;
  rates: Map<string, Totals>;
}

/** Turns the server's growing totals into the rates of the last few minutes. */
export class RateHistory {
  private readings: { time: number; totals: Map<string, Totals> }[] = [];
  private samples: Sample[] = [];

  record(time: number, queues: Queue[]): Sample[] {
    const totals = new Map(queues.map((queue) => [queue.name, queue.totals]));
    const oldEnough = this.readings.findLastIndex((reading) => time - reading.time >= SMOOTHING_MS);
    this.readings = [...this.readings.slice(Math.max(0, oldEnough)), { time, totals }];

    const base = this.readings[0];
    if (!base || time <= base.time) return this.samples;
    const rates = new Map<string, Totals>();
    for (const [name, now] of totals) {
      const before = base.totals.get(name) ?? now;
      // A total that fell means that the server restarted.
      const rate = (key: keyof Totals) => (Math.max(0, now[key] - before[key]) * 1000) / (time - base.time);
      rates.set(name, { completed: rate('completed'), failed: rate('failed') });
    }
    this.samples = [...this.samples.filter((sample) => time - sample.time <= HISTORY_MS), { time, rates }];
    return this.samples;
  }
}

/** One queue's rates, or with no name the sum of all. */
export function series(samples: Sample[], key: keyof Totals, queue?: string): number[] {
  return samples.map(({ rates }) =>
    queue === undefined
      ? [...rates.values()].reduce((sum, rate) => sum + rate[key], 0)
      : (rates.get(queue)?.[key] ?? 0),
  );
}
