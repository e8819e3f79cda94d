// Bundles the dashboard into dist/dashboard.json: a map from file name to text, which the Admin API serves.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const locate = (path) => fileURLToPath(new URL(path, import.meta.url));

const licences = Object.entries({ preact: 'LICENSE', 'ansi-regex': 'license' })
  .map(([name, file]) => `/*! ${name}\n${readFileSync(locate(`../node_modules/${name}/${file}`), 'utf8')}*/`)
  .join('\n');

const { outputFiles } = await build({
  absWorkingDir: locate('.'),
  entryPoints: [
    { in: 'src/main.tsx', out: 'app' },
    { in: 'src/pages/events/worker.ts', out: 'tail' },
    { in: 'src/styles/index.css', out: 'app' },
    'index.html',
    'icon.svg',
  ],
  entryNames: '[name]',
  loader: { '.html': 'copy', '.svg': 'copy' },
  target: ['chrome123', 'firefox124', 'safari17.5'],
  format: 'esm',
  bundle: true,
  minify: true,
  footer: { js: licences },
  outdir: 'out',
  write: false,
});

const files = Object.fromEntries(outputFiles.map((file) => [basename(file.path), file.text]));
mkdirSync(locate('../dist'), { recursive: true });
writeFileSync(locate('../dist/dashboard.json'), JSON.stringify(files));
