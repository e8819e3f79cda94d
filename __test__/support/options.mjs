import { parseArgs } from 'node:util';

/**
 * Reads `--store` (one of `stores`) and a positive number for each key of `defaults` from the command line.
 * Anything else prints the usage and exits with status 2.
 */
export function readOptions(stores, defaults) {
  const names = Object.keys(defaults);
  try {
    const options = Object.fromEntries(['store', ...names].map((name) => [name, { type: 'string' }]));
    const { store = stores[0], ...given } = parseArgs({ options }).values;
    if (!stores.includes(store)) throw new Error(`Unknown store "${store}"`);
    const numbers = names.map((name) => [name, Number(given[name] ?? defaults[name])]);
    for (const [name, value] of numbers) {
      if (!(value > 0 && value < Infinity)) throw new Error(`--${name} must be a positive number`);
    }
    return { store, ...Object.fromEntries(numbers) };
  } catch (error) {
    const flags = names.map((name) => `[--${name} ${defaults[name]}]`).join(' ');
    console.error(`${error.message}\nOptions: [--store ${stores.join('|')}] ${flags}`);
    process.exit(2);
  }
}
