import { parseArgs } from 'node:util';
import { STORES, scenarios, storesOf } from './scenarios/index.mjs';
import { systems } from './systems.mjs';
import { workloads } from './workloads.mjs';

const catalogue = {
  stores: STORES,
  systems: Object.keys(systems),
  workloads: Object.keys(workloads),
  scenarios: Object.keys(scenarios),
};
const names = (kind) => catalogue[kind];

export const USAGE = `Usage: npm run bench -- [options]

With neither --workloads nor --scenarios, all of both run. A PATTERN is names with commas between,
or else a regular expression; . takes all. Each figure goes to stderr as it comes, and the tables to stdout.

  --stores PATTERN     ${names('stores').join(', ')}
  --systems PATTERN    ${names('systems').join(', ')}
  --workloads PATTERN  beside the peers: ${names('workloads').join(', ')}
  --scenarios PATTERN  Conveyor alone: ${names('scenarios').join(', ')}
  --runs N             report the median of N runs (default: 3 of a workload, 1 of most scenarios)
  --scale FACTOR       multiply every count and duration; 0.02 makes a smoke run
  --json FILE          also write the results there, for bench/chart.mjs

The exit status is 1 if a trial fails or, at full scale, if a target is missed.`;

export function parseOptions() {
  const text = { type: 'string' };
  const { values: flags } = parseArgs({
    options: {
      stores: text,
      systems: text,
      workloads: text,
      scenarios: text,
      runs: text,
      scale: text,
      json: text,
      help: { type: 'boolean' },
    },
  });

  function pick(kind, byDefault) {
    if (flags[kind] === undefined) return byDefault ? names(kind) : [];
    const listed = flags[kind].split(',');
    if (listed.every((name) => names(kind).includes(name))) return listed;
    const picked = names(kind).filter((name) => new RegExp(flags[kind]).test(name));
    if (picked.length === 0) throw new Error(`--${kind} matches none of: ${names(kind).join(', ')}`);
    return picked;
  }

  const runs = flags.runs === undefined ? undefined : Number(flags.runs);
  const scale = Number(flags.scale ?? 1);
  if (runs !== undefined && !(Number.isInteger(runs) && runs > 0))
    throw new Error('--runs takes a whole number from 1 up');
  if (!(scale > 0 && Number.isFinite(scale))) throw new Error('--scale takes a number above 0');

  const everything = flags.workloads === undefined && flags.scenarios === undefined;
  const chosen = {
    workloads: pick('workloads', everything),
    scenarios: pick('scenarios', everything),
  };
  const stores = pick('stores', true);
  const picked = pick('systems', true).filter((system) => {
    const [store, name] = system.split('/');
    const hasScenario =
      name === 'conveyor' && chosen.scenarios.some((each) => storesOf(each).includes(store));
    return stores.includes(store) && (chosen.workloads.length > 0 || hasScenario);
  });
  if (picked.length === 0) throw new Error('Nothing that was chosen runs on these stores and systems');
  return {
    ...chosen,
    systems: picked,
    runs,
    scale,
    json: flags.json,
    help: flags.help,
  };
}
