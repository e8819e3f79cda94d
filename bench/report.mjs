// Results as Markdown.
import { isOutside, missesTarget } from './standings.mjs';

const threeDigits = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const figure = (value) => (typeof value === 'number' ? threeDigits.format(value) : '-');

function table(rows) {
  const widths = rows[0].map((_, column) => Math.max(3, ...rows.map((row) => row[column].length)));
  const pad = (cell, column) => (column ? cell.padStart(widths[column]) : cell.padEnd(widths[column]));
  const rule = widths.map((width, column) => '-'.repeat(width - 1) + (column ? ':' : '-'));
  return [rows[0], rule, ...rows.slice(1)].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}

export const describeRun = ({ cores, cpu, node, scale }) =>
  `Node ${node}, ${cores} cores of ${cpu}${scale === 1 ? '' : `, every count and duration scaled by ${scale}`}`;

/** One trial's outcome on one line: a number, or `{ label: figure }`. */
export const describeTrial = (outcome, unit) =>
  unit
    ? `${figure(outcome)} ${unit}`
    : Object.entries(outcome)
        .map(([label, value]) => `${label}: ${figure(value)}`)
        .join('; ');

const MARKS = { prefetches: 'ᵖ', removes: 'ʳ' };
export const LEGEND = `${MARKS.prefetches} fetches more jobs than its concurrency. ${MARKS.removes} removes finished jobs.`;
const ABOUT_DEFAULTS =
  '`conveyor-defaults` has no option but the concurrency: it keeps finished jobs, has no `prefetch`, and on SQLite has the default `synchronous`.';

/** The marks that follow a figure, for the settings that the figure was measured with. */
export const marksOf = (settings = []) => settings.map((setting) => MARKS[setting]).join('');

export function workloadsReport(workloads, systems) {
  const columns = Object.entries(workloads);
  const heading = ['', ...columns.map(([name, { unit }]) => `${name}, ${unit}`)];
  const shown = systems.filter((system) => columns.some(([, { results }]) => system in results));
  const rows = shown.map((system) => [
    system,
    ...columns.map(([, { results, settings }]) => figure(results[system]) + marksOf(settings[system])),
  ]);
  const notes = shown.some((system) => system.endsWith('-defaults'))
    ? `${LEGEND}\n${ABOUT_DEFAULTS}`
    : LEGEND;
  return `\n## Beside its peers\n\n${table([heading, ...rows])}\n\n${notes}`;
}

const verdict = (row) => (missesTarget(row) ? 'missed' : 'met');

export const describeStanding = (row) =>
  `${row.workload} on ${row.store}: ${figure(row.ratio)}× ${row.peer}, target ${row.target}×, ${verdict(row)}`;

export function standingsReport(standings) {
  const rows = standings.map((row) => [
    `${row.store} ${row.workload}`,
    row.peer,
    `${figure(row.ratio)}×`,
    `${row.target}×`,
    verdict(row),
  ]);
  return `\n## Against the targets\n\n${table([['', 'best peer', 'Conveyor', 'target', ''], ...rows])}`;
}

export function scenarioReport(name, { about, targets, results }) {
  const columns = Object.values(results);
  const labels = [...new Set(columns.flatMap(Object.keys))];
  const rows = labels.map((label) => {
    const target = targets[label];
    const aim = target && ('least' in target ? `at least ${target.least}` : `at most ${target.most}`);
    const cell = (value) => `${figure(value)}${isOutside(value, target) ? ', missed' : ''}`;
    return [aim ? `${label} (${aim})` : label, ...columns.map((figures) => cell(figures[label]))];
  });
  return `\n## ${name}\n\n${about}\n\n${table([['', ...Object.keys(results)], ...rows])}\n`;
}
