// BullMQ's metrics, from the history that Conveyor keeps for every queue.
import type { QueueLink } from '../store/queue-link.js';
import type { FinishedStatus, Metrics } from '../types/job-data.js';
import { inRange } from './listing.js';

const MINUTE = 60_000;
/** How far back the history has single minutes, and how far it has hours. */
const MINUTES_KEPT = 24 * 60;
const HOURS_KEPT = 30 * 24;

export async function metricsOf(
  link: QueueLink,
  type: FinishedStatus,
  start: number,
  end: number,
): Promise<Metrics> {
  const thisMinute = Math.floor(Date.now() / MINUTE) * MINUTE;
  const [minutes, hours] = await Promise.all([
    link.native.getHistory({ since: thisMinute - MINUTES_KEPT * MINUTE, step: '1m' }),
    link.native.getHistory({ since: thisMinute - HOURS_KEPT * 60 * MINUTE, step: '1h' }),
  ]);
  const whole = minutes.filter(({ at }) => at.getTime() < thisMinute).map((step) => step[type]);
  const first = whole.findIndex((count) => count > 0);
  const data = first < 0 ? [] : whole.slice(first);
  const count = hours.reduce((sum, step) => sum + step[type], 0);
  const prevCount = count - (minutes.find(({ at }) => at.getTime() === thisMinute)?.[type] ?? 0);
  return {
    meta: { count, prevCount, prevTS: count > 0 ? thisMinute : 0 },
    data: inRange(data, start, end, false),
    count: data.length,
  };
}

function labelList(labels: Record<string, string>): string {
  const escaped = (value: string) =>
    String(value).replace(/["\\\n]/g, (char) => (char === '\n' ? '\\n' : `\\${char}`));
  return Object.entries(labels)
    .map(([name, value]) => `${name}="${escaped(value)}"`)
    .join(', ');
}

export function prometheusText(
  queue: string,
  counts: Record<string, number>,
  totals: Record<FinishedStatus, number>,
  labels: Record<string, string>,
): string {
  const family = (name: string, type: string, help: string) => [
    `# HELP ${name} ${help}`,
    `# TYPE ${name} ${type}`,
  ];
  return [
    ...family('bullmq_job_count', 'gauge', 'Number of jobs in the queue by state'),
    ...Object.entries(counts).map(
      ([state, count]) => `bullmq_job_count{${labelList({ queue, state, ...labels })}} ${count}`,
    ),
    ...Object.entries(totals).flatMap(([state, total]) => [
      ...family(`bullmq_job_${state}_total`, 'counter', `Total number of ${state} jobs`),
      `bullmq_job_${state}_total{${labelList({ queue, ...labels })}} ${total}`,
    ]),
  ].join('\n');
}
