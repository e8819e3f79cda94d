/** Strokes on a 16 by 16 grid. */
const PATHS = {
  alert: 'M8 1.75a6.25 6.25 0 1 0 .01 0M8 4.75v3.75M8 11v.1',
  check: 'M3 8.5l3.25 3.25L13 4.5',
  chevron: 'M6 3.5L10.5 8 6 12.5',
  clock: 'M8 1.75a6.25 6.25 0 1 0 .01 0M8 4.5V8l2.25 1.5',
  close: 'M4 4l8 8M12 4l-8 8',
  copy: 'M5.5 5.5h8v8h-8zM10.5 5.5v-3h-8v8h3',
  down: 'M8 3v10M4.5 9.5L8 13l3.5-3.5',
  download: 'M8 2.5v8M4.75 7.5L8 10.75l3.25-3.25M3 13.5h10',
  edit: 'M2.5 13.5l.75-3.25L11 2.5 13.5 5l-7.75 7.75zM9.5 4L12 6.5',
  filter: 'M2.5 4h11M4.5 8h7M6.5 12h3',
  forward: 'M3 3.5L7.5 8 3 12.5M8.5 3.5L13 8l-4.5 4.5',
  inbox: 'M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.75h3l1-1.75H14',
  leave: 'M6.5 2.5H3v11h3.5M7 8h7M11.25 5.25L14 8l-2.75 2.75',
  moon: 'M13.5 9.5a5.75 5.75 0 1 1-7-7 5.25 5.25 0 0 0 7 7z',
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  play: 'M5 3.25v9.5L12.5 8z',
  plus: 'M8 3v10M3 8h10',
  pulse: 'M1.5 8h3l2-5 3 10 2-5h3',
  retry: 'M2.9 9.5a5.3 5.3 0 1 0 .6-4.3M2.75 2.25v3.5h3.5',
  search: 'M7 2.5a4.5 4.5 0 1 0 .01 0M10.4 10.4l3.1 3.1',
  send: 'M14 2L7 9M14 2l-4.5 12L7 9 2 6.5z',
  server: 'M2.5 3h11v4h-11zM2.5 9h11v4h-11zM5 5v.1M5 11v.1',
  stop: 'M8 2.25a5.75 5.75 0 1 0 .01 0M4 4l8 8',
  sun: 'M8 5.25a2.75 2.75 0 1 0 .01 0M8 1.25v1M8 13.75v1M1.25 8h1M13.75 8h1M3.2 3.2l.7.7M12.1 12.1l.7.7M3.2 12.8l.7-.7M12.1 3.9l.7-.7',
  trash: 'M2.75 4.5h10.5M6 4.5v-2h4v2M4.25 4.5l.5 9h6.5l.5-9',
  up: 'M8 13V3M4.5 6.5L8 3l3.5 3.5',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
