import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { formatClock, formatCompact } from '../lib/format';
import { type Sample, series } from '../lib/rates';
import type { Tone } from './badge';
import { Panel } from './page';

/** The time axis starts this wide and grows with the history. */
const MIN_SPAN_MS = 60_000;
const SPARKLINE_POINTS = 60;

const formatRate = (rate?: number): string => (rate === undefined ? '–' : formatCompact(rate));

/** Throughput and failures of one queue, or of all. */
export function RateCharts({ samples, queue }: { samples: Sample[]; queue?: string }) {
  const { times, completed, failed } = useMemo(
    () => ({
      times: samples.map((sample) => sample.time),
      completed: series(samples, 'completed', queue),
      failed: series(samples, 'failed', queue),
    }),
    [samples, queue],
  );
  return (
    <div class="charts">
      <RateChart title="Throughput" tone="green" times={times} rates={completed} />
      <RateChart title="Failures" tone="red" times={times} rates={failed} />
    </div>
  );
}

function RateChart(props: { title: string; tone: Tone; times: number[]; rates: number[] }) {
  const { title, tone, times, rates } = props;
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const [pointed, setPointed] = useState<number | null>(null);

  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return;
    const chart = new uPlot(plotOptions(element, setPointed), [[], []], element);
    const resizing = new ResizeObserver(() => chart.setSize(sizeOf(element)));
    const repaint = () => chart.redraw();
    plot.current = chart;
    resizing.observe(element);
    addEventListener('themechange', repaint);
    return () => {
      removeEventListener('themechange', repaint);
      resizing.disconnect();
      chart.destroy();
    };
  }, []);

  useLayoutEffect(() => plot.current?.setData([times, rates]), [times, rates]);

  const rate = rates.at(pointed ?? -1);
  const time = pointed === null ? undefined : times[pointed];
  const reading = (
    <p class="reading">
      <strong>{formatRate(rate)}</strong> jobs/s
      {time !== undefined && ` at ${formatClock(time)}`}
    </p>
  );
  return (
    <Panel title={title} aside={reading}>
      <div ref={frame} class="chart" data-tone={tone} role="img" aria-label={`${title} over time`} />
    </Panel>
  );
}

function sizeOf(element: HTMLElement) {
  return { width: element.clientWidth, height: element.clientHeight };
}

function plotOptions(element: HTMLElement, onPoint: (index: number | null) => void): uPlot.Options {
  // Read at each paint, so that the canvas follows the style sheet's theme.
  const style = getComputedStyle(element);
  const axis: uPlot.Axis = {
    stroke: () => style.color,
    font: `11px ${style.fontFamily}`,
    ticks: { show: false },
    grid: { stroke: () => style.borderTopColor, width: 1 },
  };
  return {
    ...sizeOf(element),
    ms: 1,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
    scales: {
      x: {
        range: ({ data: [times] }) => {
          const end = times[times.length - 1] ?? Date.now();
          return [Math.min(times[0] ?? end, end - MIN_SPAN_MS), end];
        },
      },
      y: { range: (_, _min, max) => [0, Math.max(1, (max ?? 0) * 1.15)] },
    },
    axes: [
      {
        ...axis,
        size: 28,
        space: 90,
        grid: { show: false },
        values: (_, at) => at.map((t) => formatClock(t)),
      },
      { ...axis, size: 48, space: 28, values: (_, at) => at.map(formatCompact) },
    ],
    series: [
      {},
      { stroke: () => style.stroke, fill: () => style.fill, width: 1.75, points: { show: false } },
    ],
  };
}

/** The shape of the newest rates, without a scale. */
export function Sparkline({ samples, queue }: { samples: Sample[]; queue: string }) {
  const rates = series(samples.slice(-SPARKLINE_POINTS), 'completed', queue);
  const peak = Math.max(...rates) || 1;
  const start = SPARKLINE_POINTS - rates.length;
  const points = rates.map((rate, index) => `${start + index},${(19 - (rate / peak) * 18).toFixed(1)}`);
  return (
    <span class="sparkline" data-tone="green">
      <svg viewBox={`0 0 ${SPARKLINE_POINTS} 20`} preserveAspectRatio="none" aria-hidden="true">
        <polyline points={points.join(' ')} />
      </svg>
      <span>{formatRate(rates.at(-1))}/s</span>
    </span>
  );
}
