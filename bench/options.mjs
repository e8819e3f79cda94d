import { parseArgs } from 'node:util';
import { scenarios } from './scenarios/index.mjs';
import { systems } from './systems.mjs';
import { workloads } from './workloads.mjs';

const catalogue = { systems, workloads, scenarios };
const names = (kind) => Object.keys(catalogue[kind]);

export const USAGE = `Usage: npm run bench -- [options]

With neither --workloads nor --scenarios, all of both run. A PATTERN is a regular expression; . takes all.

  --systems PATTERN    ${names('systems').join(', ')}
  --workloads PATTERN  beside the peers: ${names('workloads').join(', ')}
  --scenarios PATTERN  Conveyor alone: ${names('scenarios').join(', ')}
  --runs N             report the median of N runs (default: 3 of a workload, 1 of most scenarios)
  --scale FACTOR       multiply every count and duration; 0.02 makes a smoke run
  --json FILE          also write the results there, for bench/chart.mjs

The exit status is 1 if a trial fails or, at full scale, if a ratio of bench/targets.mjs is missed.`;

export function parseOptions() {
  const text = { type: 'string' };
  const { values: flags } = parseArgs({
    options: {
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
  const chosen = { workloads: pick('workloads', everything), scenarios: pick('scenarios', everything) };
  const takesPart = (system) => chosen.workloads.length > 0 || system.endsWith('/conveyor');
  return {
    ...chosen,
    systems: pick('systems', true).filter(takesPart),
    runs,
    scale,
    json: flags.json,
    help: flags.help,
  };
}
