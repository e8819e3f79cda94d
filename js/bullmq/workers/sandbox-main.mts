// The module that the native worker loads in each child process. Its URL names the user's processor file.
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { toHandler } from './sandboxed-job.js';

const url = new URL(import.meta.url).searchParams.get('processor') as string;
const require = createRequire(url);
// Only `require` can load a file for which a hook, such as ts-node's, has registered its extension.
const extension = /\.[cm]?tsx?$/.exec(url)?.[0] ?? '';
const loaded = extension in require.extensions ? require(fileURLToPath(url)) : await import(url);
const processor = [loaded, loaded.default, loaded.default?.default].find(
  (each) => typeof each === 'function',
);
if (processor === undefined) throw new Error('No function is exported in processor file');

export default toHandler(processor);
