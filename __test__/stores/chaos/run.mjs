// node __test__/stores/chaos/run.mjs [--store sqlite|postgres|redis] [--jobs 200000] [--seed N] [--losing] [--encrypted]
// The seed fixes the jobs and the order of the faults. Where each fault lands is up to the machine.
import { randomInt } from 'node:crypto';
import { readOptions } from '../../support/options.mjs';
import { storeSkip } from '../../support/stores.mjs';
import { tablesSkip } from '../../support/tables.mjs';
import { audit, summarise } from './audit.mjs';
import { runChaos } from './chaos.mjs';

const SHOWN_PER_GUARANTEE = 10;

// Exit hooks end the children and delete the database.
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

const flags = ['--losing', '--encrypted'].filter((flag) => process.argv.includes(flag));
process.argv = process.argv.filter((word) => !flags.includes(word));
const [losing, encrypted] = [flags.includes('--losing'), flags.includes('--encrypted')];
// SQLite has no replica to fail over to.
const stores = [...(losing ? [] : ['sqlite']), 'postgres', 'redis'];
const options = readOptions(stores, { jobs: losing ? 10_000 : 200_000, seed: randomInt(1, 1e9) });
const missing = storeSkip(options.store) || tablesSkip(options.store);
if (missing) throw new Error(missing);
const log = (text) => console.log(`${(performance.now() / 1000).toFixed(1).padStart(6)} s  ${text}`);

log(`--store ${options.store} --jobs ${options.jobs} --seed ${options.seed} ${flags.join(' ')}`);
const evidence = await runChaos({ ...options, losing, encrypted, log });
log(`${evidence.acknowledged.length} jobs acknowledged; auditing`);
console.log(summarise(evidence));

for (const [guarantee, violations] of Object.entries(audit(evidence))) {
  console.log(
    violations.length === 0 ? `ok      ${guarantee}` : `FAILED  ${guarantee} (${violations.length})`,
  );
  for (const violation of violations.slice(0, SHOWN_PER_GUARANTEE)) console.log(`          ${violation}`);
  if (violations.length > 0) process.exitCode = 1;
}
