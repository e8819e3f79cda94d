import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** A test's `skip` option: `false` if what it needs is there, or else `reason`. CI skips nothing, so there it throws. */
export function skipUnless(found, reason) {
  if (found) return false;
  if (process.env.CI === 'true') throw new Error(`CI must run every test. ${reason}`);
  return reason;
}

/** The `path` of a program that only some tests need, and their `skip` option. */
export function optionalProgram(
  name,
  { aliases = [], aptPackage = name, hint = `apt install ${aptPackage}` } = {},
) {
  const folders = [...(process.env.PATH ?? '').split(delimiter), '/usr/sbin'];
  const path = [name, ...aliases]
    .flatMap((file) => folders.map((folder) => join(folder, file)))
    .find(existsSync);
  return {
    path,
    skip: skipUnless(path, `Tests with ${name} skipped: it is not installed (${hint})`),
  };
}
