// Makes a child's standard output and error synchronous. When a pipe is full, Node buffers the output in memory, and an
// exit, a crash or a kill loses that buffer. So a child waits for the pipe instead, which delays only its own job.
import { fstatSync, writeSync } from 'node:fs';

const PAUSE_MS = 2;
const neverNotified = new Int32Array(new SharedArrayBuffer(4));

export function writeOutputAtOnce(): void {
  // On Windows, writes to a pipe are already synchronous.
  if (process.platform === 'win32') return;
  for (const [fd, name] of [
    [1, 'stdout'],
    [2, 'stderr'],
  ] as const) {
    // Node's module loader looks at the array in which a plain `fstatSync` leaves its result, and stops following
    // symlinks if it finds a pipe there. The `bigint` form has an array of its own.
    const target = fstatSync(fd, { bigint: true });
    if (!target.isFIFO() && !target.isSocket()) continue;
    process[name]._writev = undefined;
    process[name]._write = (chunk: string | Uint8Array, encoding, done) =>
      done(writeAll(fd, typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk));
  }
}

/** The pipe cannot be put in blocking mode, since the parent shares that mode. */
function writeAll(fd: number, bytes: Uint8Array): Error | undefined {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(fd, bytes, written);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'EAGAIN') return error as Error;
      Atomics.wait(neverNotified, 0, 0, PAUSE_MS);
    }
  }
  return undefined;
}
