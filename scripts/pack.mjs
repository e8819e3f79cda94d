// Packs the main package, the store packages, both versions of the BullMQ package and this machine's
// platform package into tarballs.
// Usage: node scripts/pack.mjs [--build] [--all | --platform NAME…] [--for-registry] [folder]
// --all and --platform pack those platforms' packages instead. --build compiles the tuned binaries first.
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { currentPlatform } from '../dist/bridge/loader.js';
import { capture, fail, root, run } from './commands.mjs';
import { platformsNamed } from './platforms/list.mjs';

const { values, positionals } = parseArgs({
  options: {
    build: { type: 'boolean' },
    all: { type: 'boolean' },
    platform: { type: 'string', multiple: true },
    'for-registry': { type: 'boolean' },
  },
  allowPositionals: true,
});
const destination = resolve(positionals[0] ?? join(root, 'tarballs'));

const named =
  (values.all || values.platform) && platformsNamed(values.platform ?? []).map(({ name }) => name);

if (values.build)
  run(process.execPath, named ? ['scripts/platforms/build.mjs', ...named] : ['scripts/build-addon.mjs']);

// Packages are assembled in a copy, so that what is published can differ from the checkout's manifests.
const staging = mkdtempSync(join(tmpdir(), 'conveyor-pack-'));
process.on('exit', () => rmSync(staging, { recursive: true }));

function readPackage(folder) {
  return { folder, manifest: JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) };
}

/** Provenance is accepted only from the repository that the manifest names. */
function repository() {
  const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: name } = process.env;
  return name ? { type: 'git', url: `git+${server}/${name}.git` } : undefined;
}

/** Copies a package's files from `folder` to a folder of its own, and returns that. */
function stage({ folder, manifest }) {
  const staged = join(staging, `${manifest.name}@${manifest.version}`);
  for (const file of manifest.files.filter((entry) => !entry.startsWith('!'))) {
    if (!existsSync(join(folder, file))) fail(`${manifest.name} lacks ${file}. Run "npm run build" first`);
    cpSync(join(folder, file), join(staged, file), { recursive: true });
  }
  cpSync(join(root, 'LICENSE'), join(staged, 'LICENSE'));
  const published = { ...manifest, repository: repository() };
  writeFileSync(join(staged, 'package.json'), `${JSON.stringify(published, null, 2)}\n`);
  return staged;
}

/**
 * The checkout builds and carries its own binary, as an install from git needs. The published package
 * has neither scripts nor a binary, and names just the platform packages packed with it: one that is
 * not published cannot be locked, and `npm ci` refuses a lock file that lacks it.
 */
function mainPackage(platforms) {
  const { scripts, devDependencies, ...manifest } = readPackage(root).manifest;
  manifest.files = manifest.files.filter((entry) => !entry.endsWith('.node'));
  const each = (value) =>
    Object.fromEntries(platforms.map((platform) => [platform.manifest.name, value(platform.manifest)]));
  const versions = each(({ version }) => version);
  // Yarn asks the registry for a dependency even when its tarball is installed too. It never asks for a peer.
  const binaries = values['for-registry']
    ? { optionalDependencies: versions }
    : {
        peerDependencies: { ...manifest.peerDependencies, ...versions },
        peerDependenciesMeta: { ...manifest.peerDependenciesMeta, ...each(() => ({ optional: true })) },
      };
  return { folder: root, manifest: { ...manifest, ...binaries } };
}

function packInto(folder, chosen) {
  mkdirSync(folder, { recursive: true });
  const report = capture('npm', ['pack', '--json', '--pack-destination', folder, ...chosen.map(stage)]);
  for (const { filename } of Object.values(JSON.parse(report))) console.log(join(folder, filename));
}

const packages = readdirSync(join(root, 'npm')).map((name) => readPackage(join(root, 'npm', name)));
const stores = packages.filter(({ manifest }) => manifest.name.includes('/store-'));
const platforms = packages
  .filter(({ manifest }) => manifest.os)
  .filter(({ manifest }) => (named ?? [currentPlatform()]).some((name) => manifest.name.endsWith(name)))
  .map(({ manifest }) => ({ folder: root, manifest }));
if (platforms.length === 0) fail(`npm/ has no package for ${currentPlatform()}`);

// They are listed in the order in which to publish them: each after what it depends on.
packInto(destination, [...platforms, mainPackage(platforms), ...stores]);
// One project can install only one version of the BullMQ package, so those stay out of the way of `npm install *.tgz`.
packInto(
  join(destination, 'bullmq'),
  packages.filter(({ manifest }) => manifest.name.endsWith('/bullmq')),
);
