// Draws Conveyor against the best peer, from the file that `npm run bench -- --json FILE` wrote.
import { readFileSync, writeFileSync } from 'node:fs';
import { describeRun, LEGEND, marksOf } from './report.mjs';
import { standings } from './standings.mjs';

const STORES = { memory: 'Memory', sqlite: 'SQLite', postgres: 'PostgreSQL', redis: 'Redis' };
const WIDTH = 860;
const ROW = 22;
const TOP = 92;
const MARGIN = 20;
const PLOT = { left: 160, right: 500 };
const COLUMNS = { own: 650, theirs: 740, peer: 748 };

// It paints its own background, so it stays readable where the page's theme is not the system's.
const STYLE = `
  svg { --page: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d1d9e0; --win: #0969da; --loss: #bc4c00 }
  @media (prefers-color-scheme: dark) {
    svg { --page: #0d1117; --ink: #f0f6fc; --faint: #9198a1; --rule: #3d444d; --win: #4493f8; --loss: #f0883e }
  }
  text { font: 13px system-ui, sans-serif; fill: var(--ink) }
  line { stroke: var(--rule) }
  .level { stroke: var(--faint) } .page { fill: var(--page) } .win { fill: var(--win) } .loss { fill: var(--loss) }
  .faint { fill: var(--faint) } .bold { font-weight: 600 } .title { font-size: 17px }
  .end { text-anchor: end } .middle { text-anchor: middle }
  .halo { stroke: var(--page); stroke-width: 4px; paint-order: stroke }
`;

const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 }).format;
const amount = (value, unit) => (unit === 'ms' ? `${short(value)} ms` : `${short(value)}/s`);
const times = (ratio) => `${ratio >= 10 ? Math.round(ratio) : ratio.toFixed(ratio < 1.1 ? 2 : 1)}×`;
const escapeXml = (words) => words.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, classes, words) =>
  `<text x="${x}" y="${y}" class="${classes}">${escapeXml(words)}</text>`;

/** A logarithmic axis, on which twice as slow is as long a bar as twice as fast. */
function axis(ratios) {
  const low = Math.floor(Math.log2(Math.min(1, ...ratios)));
  const high = Math.ceil(Math.log2(Math.max(2, ...ratios)));
  return {
    // Every other doubling, so that the labels have room.
    ticks: Array.from({ length: high - low + 1 }, (_, index) => low + index)
      .filter((power) => power % 2 === 0)
      .map((power) => 2 ** power),
    x: (ratio) =>
      Math.round(PLOT.left + ((Math.log2(ratio) - low) / (high - low)) * (PLOT.right - PLOT.left)),
  };
}

function drawRow({ store, workload, unit, own, theirs, peer, ratio }, settings, y, x) {
  const marks = (name) => marksOf(settings[`${store}/${name}`]);
  const [left, right] = [x(1), x(ratio)].sort((a, b) => a - b);
  const side = ratio < 1 ? 'loss' : 'win';
  return [
    text(MARGIN + 12, y, '', workload),
    `<rect x="${left}" y="${y - 12}" width="${Math.max(1, right - left)}" height="14" rx="2" class="${side}"/>`,
    text(right + 6, y, `bold halo ${side}`, times(ratio)),
    text(COLUMNS.own, y, 'end', amount(own, unit) + marks('conveyor')),
    text(COLUMNS.theirs, y, 'end faint', amount(theirs, unit) + marks(peer)),
    text(COLUMNS.peer, y, 'faint', peer),
  ];
}

function draw({ run, workloads }) {
  const rows = standings(workloads);
  if (rows.length === 0) throw new Error('These results have no workload with both Conveyor and a peer');
  const { x, ticks } = axis(rows.map(({ ratio }) => ratio));
  const body = [];
  let y = TOP;
  for (const [index, row] of rows.entries()) {
    if (row.store !== rows[index - 1]?.store) {
      y += index ? ROW * 1.5 : ROW;
      body.push(text(MARGIN, y, 'bold', STORES[row.store]));
    }
    y += ROW;
    body.push(...drawRow(row, workloads[row.workload].settings, y, x));
  }
  const grid = ticks.flatMap((tick) => [
    `<line x1="${x(tick)}" x2="${x(tick)}" y1="${TOP + 8}" y2="${y + 10}"${tick === 1 ? ' class="level"' : ''}/>`,
    text(x(tick), TOP, 'middle faint', tick < 1 ? `1/${1 / tick}` : `${tick}×`),
  ]);
  const title = 'Conveyor against the fastest peer on each store';
  const legendY = y + ROW * 1.5;
  const height = legendY + MARGIN;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" role="img">`,
    `<title>${title}</title>`,
    `<style>${STYLE}</style>`,
    `<rect width="${WIDTH}" height="${height}" rx="8" class="page"/>`,
    text(MARGIN, 34, 'bold title', title),
    text(MARGIN, 56, 'faint', `Right of 1× is faster. ${describeRun(run)}.`),
    text(COLUMNS.own, TOP, 'end bold', 'Conveyor'),
    text(COLUMNS.theirs, TOP, 'end bold faint', 'Best peer'),
    ...grid,
    ...body,
    text(MARGIN, legendY, 'faint', LEGEND),
    '</svg>\n',
  ].join('\n');
}

const [input, output = new URL('../docs/performance.svg', import.meta.url)] = process.argv.slice(2);
if (input) {
  writeFileSync(output, draw(JSON.parse(readFileSync(input, 'utf8'))));
} else {
  console.error('Usage: node bench/chart.mjs RESULTS.json [CHART.svg]');
  process.exitCode = 2;
}
