import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { constants, createBrotliCompress } from 'node:zlib';

const SKIPPED = new Set(['.git', 'node_modules', 'target']);

/** The regular files under `folder`, as `{ path, size }` with relative paths. */
export async function listFiles(folder, within = '') {
  const entries = await readdir(join(folder, within), { withFileTypes: true });
  const found = entries.map(async (entry) => {
    const path = join(within, entry.name);
    if (entry.isFile()) return [{ path, size: (await stat(join(folder, path))).size }];
    return entry.isDirectory() && !SKIPPED.has(entry.name) ? listFiles(folder, path) : [];
  });
  return (await Promise.all(found)).flat();
}

/** Streams a file through SHA-256 and Brotli, telling `onRead` the bytes read so far, until `signal` aborts. */
export async function digest(path, { quality, signal, onRead }) {
  const hash = createHash('sha256');
  let read = 0;
  let compressed = 0;
  await pipeline(
    createReadStream(path),
    async function* (chunks) {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
        read += chunk.length;
        await onRead(read);
      }
    },
    createBrotliCompress({ params: { [constants.BROTLI_PARAM_QUALITY]: quality } }),
    async (chunks) => {
      for await (const chunk of chunks) compressed += chunk.length;
    },
    { signal },
  );
  return { sha256: hash.digest('hex'), compressed };
}

export const totalSize = (files) => files.reduce((sum, file) => sum + file.size, 0);

export function formatBytes(bytes) {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}
