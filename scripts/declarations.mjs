// Rolls the declarations in dist/ up into one file for each entry. With --check, fails instead if one would change.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { fail, root } from './commands.mjs';

const HEADER = `// Generated from js/ by "npm run build:js". Do not edit.
/// <reference lib="esnext.disposable" />

`;

function rollUp() {
  const rollup = join(root, 'dist/rollup.d.ts');
  const config = ExtractorConfig.prepare({
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: join(root, 'dist/index.d.ts'),
      compiler: { tsconfigFilePath: join(root, 'tsconfig.json') },
      dtsRollup: { enabled: true, untrimmedFilePath: rollup },
      newlineKind: 'lf',
      messages: { compilerMessageReporting: { default: { logLevel: 'error' } } },
    },
    packageJsonFullPath: join(root, 'package.json'),
  });
  const { succeeded } = Extractor.invoke(config, {
    messageCallback(message) {
      message.handled = message.logLevel === 'info';
    },
  });
  if (!succeeded) fail('the declarations could not be rolled up');
  return readFileSync(rollup, 'utf8');
}

/** A rollup would copy the main entry's classes, and the copy of a class with private fields is another type. */
function joinClient() {
  const texts = ['index', 'options', 'types', 'client', 'define-queue'].map((name) =>
    readFileSync(join(root, `dist/client/${name}.d.ts`), 'utf8')
      .replace(/^(import .*|export .* from '\.\/.*)\n/gm, '')
      .replace(/from '\.\.\/.*'/g, "from './index.js'"),
  );
  return `import type * as Core from './index.js';\nimport type { Duration } from './index.js';\n${texts.join('')}`;
}

/** The rollup exports every class as a value, even one that js/index.ts exports only as a type. */
function restoreTypeOnlyExports(rollup) {
  const entry = readFileSync(join(root, 'dist/index.js'), 'utf8');
  const typeOnly = [];
  const restored = rollup.replace(
    /^export (declare (?:abstract )?class (\w+))/gm,
    (exported, local, name) => {
      if (entry.includes(`exports.${name} =`)) return exported;
      typeOnly.push(name);
      return local;
    },
  );
  return `${restored}export type { ${typeOnly.join(', ')} };\n`;
}

const { values } = parseArgs({ options: { check: { type: 'boolean' } } });
const files = {
  'index.d.ts': restoreTypeOnlyExports(rollUp()),
  'client.d.ts': joinClient(),
  // It takes all its types from the main entry, so it needs no rolling up.
  'opentelemetry.d.ts': readFileSync(join(root, 'dist/opentelemetry.d.ts'), 'utf8'),
};

for (const [name, declarations] of Object.entries(files)) {
  if (!values.check) {
    writeFileSync(join(root, name), HEADER + declarations);
  } else if (readFileSync(join(root, name), 'utf8') !== HEADER + declarations) {
    fail(`${name} does not match js/. Run "npm run build:js" and commit it`);
  }
}
