// `npm run bench`: Conveyor beside the fastest Node queues, then alone in harder conditions.
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { median } from './measures.mjs';
import { parseOptions, USAGE } from './options.mjs';
import {
  describeRun,
  describeStanding,
  describeTrial,
  scenarioReport,
  standingsReport,
  workloadsReport,
} from './report.mjs';
import { startRig } from './rig.mjs';
import { scenarios, storesOf } from './scenarios/index.mjs';
import { isOutside, missesTarget, standings } from './standings.mjs';
import { settingsOf, takesPart } from './systems.mjs';
import { workloads } from './workloads.mjs';

/** One failed run spoils the figure: the median of the others would hide it. */
const settle = (values) => (values.every((value) => typeof value === 'number') ? median(values) : null);

/** Runs the contenders in turns, so that a drift of the machine falls on all alike. One that gives no figure drops out. */
async function inTurns(runs, contenders, measure) {
  const samples = contenders.map(() => []);
  for (let run = 0; run < runs; run++) {
    for (const [index, contender] of contenders.entries()) {
      if (!samples[index].includes(null)) samples[index].push(await measure(contender, index));
    }
  }
  return samples;
}

async function runWorkload(rig, workload, { systems: chosen, runs = 3 }) {
  const { unit, runsJobs } = workloads[workload];
  const systems = chosen.filter((system) => takesPart(system, workload));
  const samples = await inTurns(runs, systems, async (system) => {
    const outcome = await rig.measure(system, { workload });
    if (outcome !== null) console.error(`  ${workload} on ${system}: ${describeTrial(outcome, unit)}`);
    return outcome;
  });
  const results = Object.fromEntries(systems.map((system, index) => [system, settle(samples[index])]));
  const measured = systems.filter((system) => results[system] !== null);
  const settings = Object.fromEntries(
    measured.map((system) => [system, runsJobs ? settingsOf(system, workload) : []]),
  );
  return { unit, runs, results, settings };
}

async function runScenario(rig, scenario, options) {
  const { about, trials, compare, targets = {} } = scenarios[scenario];
  const runs = options.runs ?? scenarios[scenario].runs ?? 1;
  const results = {};
  for (const store of storesOf(scenario).filter((each) => options.systems.includes(`${each}/conveyor`))) {
    const samples = await inTurns(runs, trials, async (_, trial) => {
      const outcome = await rig.measure(`${store}/conveyor`, { scenario, trial });
      const line = describeTrial(outcome ?? {});
      if (line) console.error(`  ${scenario} on ${store}: ${line}`);
      return outcome;
    });
    const figures = {};
    for (const outcomes of samples.filter((list) => !list.includes(null))) {
      for (const label of Object.keys(outcomes[0]))
        figures[label] = settle(outcomes.map((each) => each[label]));
    }
    results[store] = samples.flat().includes(null) ? figures : { ...figures, ...compare?.(figures) };
  }
  return { about, runs, targets, results };
}

const hasMiss = ({ targets, results }) =>
  Object.values(results)
    .flatMap(Object.entries)
    .some(([label, value]) => isOutside(value, targets[label]));

async function main(options) {
  const { scale, json } = options;
  const run = { node: process.versions.node, cores: availableParallelism(), cpu: cpus()[0].model, scale };
  const all = { run, workloads: {}, scenarios: {} };
  // Saved after each step, so that an interrupted run keeps what it has.
  const save = () => json && writeFileSync(json, `${JSON.stringify(all, null, 2)}\n`);
  save();
  const rig = await startRig(options.systems, scale);
  try {
    console.log(`${describeRun(run)}.`);
    for (const name of options.workloads) {
      all.workloads[name] = await runWorkload(rig, name, options);
      for (const row of standings({ [name]: all.workloads[name] })) console.error(describeStanding(row));
      save();
    }
    const ratios = standings(all.workloads);
    if (Object.keys(all.workloads).length > 0) console.log(workloadsReport(all.workloads, options.systems));
    if (ratios.length > 0) console.log(standingsReport(ratios));

    for (const name of options.scenarios) {
      const outcome = await runScenario(rig, name, options);
      if (Object.keys(outcome.results).length === 0) continue;
      all.scenarios[name] = outcome;
      console.log(scenarioReport(name, outcome));
      save();
    }
    if (rig.failures.length > 0) console.error(`Failed: ${rig.failures.join(', ')}`);
    const isShort = ratios.some(missesTarget) || Object.values(all.scenarios).some(hasMiss);
    if (rig.failures.length > 0 || (scale === 1 && isShort)) process.exitCode = 1;
  } finally {
    await rig.stop();
  }
}

try {
  const [major, minor] = process.versions.node.split('.').map(Number);
  const options = parseOptions();
  if (options.help) console.log(USAGE);
  else if (major < 22 || (major === 22 && minor < 19))
    throw new Error('The benchmark needs Node 22.19 or later, as its peers do');
  else await main(options);
} catch (error) {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
}
