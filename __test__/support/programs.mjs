import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Finds a program that only some tests need. `skip` is `false`, or the reason for a test's `skip` option. */
export function optionalProgram(name) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  const path = folders.map((folder) => join(folder, name)).find(existsSync);
  const skip = !path && `Tests with ${name} skipped: it is not installed (apt install ${name})`;
  if (skip && process.env.CI === 'true') throw new Error(`CI must run every test. ${skip}`);
  return { path, skip };
}
