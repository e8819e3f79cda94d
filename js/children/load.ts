import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';
import { type Handling, handlingOf } from '../by-name.js';

interface Exports {
  default?: Exports;
  __esModule?: boolean;
}

export async function loadHandlers(url: string): Promise<Handling> {
  const { default: exported } = await importOrRequire(url);
  // CommonJS that was compiled from an ES module has its default export one level down.
  return handlingOf(exported?.__esModule ? exported.default : exported, 'default export');
}

/** Some tools, such as ts-node/register, teach only `require` to read TypeScript. */
async function importOrRequire(url: string): Promise<Exports> {
  const require = createRequire(url);
  const extension = /\.[cm]?tsx?$/.exec(new URL(url).pathname)?.[0];
  try {
    return await import(url);
  } catch (error) {
    if (extension === undefined || !(extension in require.extensions)) throw error;
    return { default: require(fileURLToPath(url)) };
  }
}
