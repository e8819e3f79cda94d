/** The most of these `{ from, to }` spans that are open at one moment. `to` itself is outside its span. */
export function peakOverlap(spans) {
  const edges = spans
    .flatMap(({ from, to }) => [
      { at: from, step: 1 },
      { at: to, step: -1 },
    ])
    .sort((a, b) => a.at - b.at || a.step - b.step);
  let open = 0;
  let peak = 0;
  for (const { step } of edges) {
    open += step;
    peak = Math.max(peak, open);
  }
  return peak;
}

/** The most of these times that fall in one window of `duration`. */
export const peakPerWindow = (times, duration) =>
  peakOverlap(times.map((time) => ({ from: Number(time), to: Number(time) + duration })));
