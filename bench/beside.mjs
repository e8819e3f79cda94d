// This checkout beside another, with the same options, to tell whether a change has made plain work slower.
import { THIS_CHECKOUT } from './conveyor.mjs';
import { median } from './measures.mjs';
import { describeComparison } from './report.mjs';
import { timesBetter } from './standings.mjs';
import { workloads } from './workloads.mjs';

export const isSlower = ({ ratio }) => ratio < 0.9;

/** The median, and a sign test's bounds. From six ratios up, they hold the true median about 95 times in 100. */
function summarise(ratios) {
  const sorted = ratios.toSorted((a, b) => a - b);
  const outside = Math.max(0, Math.floor((sorted.length - 1) / 2 - 0.98 * Math.sqrt(sorted.length)));
  return { ratio: median(ratios), low: sorted[outside], high: sorted.at(-1 - outside) };
}

/** How many times faster this checkout was in each turn, or `null` if a trial gave no figure. */
async function takeTurns(rig, system, workload, { beside, runs = 21 }) {
  const ratios = [];
  for (let turn = 0; turn < runs; turn++) {
    const figures = [];
    // Each goes first in half of the turns, since a trial can leave the machine warm or busy.
    for (const side of turn % 2 ? [1, 0] : [0, 1])
      figures[side] = await rig.measure(system, { workload, checkout: [THIS_CHECKOUT, beside][side] });
    if (figures.includes(null)) return null;
    ratios.push(timesBetter(workloads[workload].unit, ...figures));
  }
  return ratios;
}

export async function compareCheckouts(rig, workload, options) {
  const comparisons = [];
  for (const system of options.systems) {
    const ratios = await takeTurns(rig, system, workload, options);
    if (ratios === null) continue;
    const comparison = { store: system.split('/')[0], workload, ...summarise(ratios) };
    console.error(`${workload} on ${comparison.store}: ${describeComparison(comparison)}`);
    comparisons.push(comparison);
  }
  return comparisons;
}
