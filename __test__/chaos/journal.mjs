import { randomUUID } from 'node:crypto';
import { openSync, writeSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';

/** Returns `record(type, fields)`. It writes at once, so that SIGKILL cannot erase what a process did. */
export function openJournal(folder) {
  const file = openSync(join(folder, `${randomUUID()}.jsonl`), 'a');
  // One monotonic clock serves all processes of a host.
  return (type, fields) =>
    writeSync(file, `${JSON.stringify({ type, at: Number(process.hrtime.bigint()), ...fields })}\n`);
}

export async function readJournals(folder) {
  const texts = await Promise.all(
    (await readdir(folder)).map((name) => readFile(join(folder, name), 'utf8')),
  );
  // What follows the last newline is empty, or was torn by a kill.
  return texts.flatMap((text) => text.split('\n').slice(0, -1)).map((line) => JSON.parse(line));
}
