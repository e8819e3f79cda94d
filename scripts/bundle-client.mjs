// Bundles js/client into one ES module, for browsers, edge runtimes and bundlers. The neutral platform has no built-in
// modules, so the build fails if the client imports anything of Node.
import { build } from 'esbuild';
import { root } from './commands.mjs';

await build({
  absWorkingDir: root,
  entryPoints: ['js/client/index.ts'],
  outfile: 'dist/client.web.mjs',
  platform: 'neutral',
  target: 'es2022',
  bundle: true,
  // A user's minifier cannot know that these properties are private to the client.
  mangleProps:
    /^(post|events|segments|check|query|isRepeatable|wasRefused|retryAfter|definitions|schemaOfMessage|checkMessage)$/,
});
