// Results as Markdown.
import { missesTarget } from './standings.mjs';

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

export function workloadsReport(workloads, systems) {
  const columns = Object.entries(workloads);
  const heading = ['', ...columns.map(([name, { unit }]) => `${name}, ${unit}`)];
  const rows = systems.map((system) => [
    system,
    ...columns.map(([, { results }]) => figure(results[system])),
  ]);
  return `\n## Beside its peers\n\n${table([heading, ...rows])}`;
}

export function standingsReport(standings) {
  const rows = standings.map((row) => [
    `${row.store} ${row.workload}`,
    row.peer,
    `${figure(row.ratio)}×`,
    `${row.target}×`,
    missesTarget(row) ? 'missed' : 'met',
  ]);
  return `\n## Against the targets\n\n${table([['', 'best peer', 'Conveyor', 'target', ''], ...rows])}`;
}

export function scenarioReport(name, { about, results }) {
  const columns = Object.values(results);
  const labels = [...new Set(columns.flatMap(Object.keys))];
  const rows = labels.map((label) => [label, ...columns.map((figures) => figure(figures[label]))]);
  return `\n## ${name}\n\n${about}\n\n${table([['', ...Object.keys(results)], ...rows])}`;
}
