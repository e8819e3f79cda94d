// One measurement, in a process of its own so that none inherits another's heap or threads.
import { scaled } from './measures.mjs';

async function runWorkload({ workload, system, place }) {
  const { systems } = await import('./systems.mjs');
  const { run, counts } = (await import('./workloads.mjs')).workloads[workload];
  return run(await systems[system](place), scaled(place, counts[place.store]));
}

async function runScenario({ scenario, trial, place }) {
  const { scenarios } = await import('./scenarios/index.mjs');
  return scenarios[scenario].trials[trial](place);
}

const task = JSON.parse(process.argv[2]);
console.log(JSON.stringify(await (task.workload ? runWorkload(task) : runScenario(task))));
process.exit();
