// One measurement, in a process of its own so that none inherits another's heap or threads.
import { scaled } from './measures.mjs';

async function runWorkload({ workload, system, place }) {
  const { systems } = await import('./systems.mjs');
  const { needs, run, counts } = (await import('./workloads.mjs')).workloads[workload];
  const adapter = await systems[system].open(place);
  return adapter[needs] ? run(adapter, scaled(place, counts[place.store])) : null;
}

async function runScenario({ scenario, trial, place }) {
  const { scenarios } = await import('./scenarios/index.mjs');
  return scenarios[scenario].trials[trial](place);
}

const task = JSON.parse(process.argv[2]);
console.log(JSON.stringify(await (task.workload ? runWorkload(task) : runScenario(task))));
process.exit();
