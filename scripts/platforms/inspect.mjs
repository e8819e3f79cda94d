// Reads a binary's headers to check that its platform will load it. For macOS, that is all that Debian can do.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { capture } from '../commands.mjs';
import { OLDEST_GLIBC } from './list.mjs';
import { fromDebian } from './tools.mjs';

const ENTRY_POINT = 'napi_register_module_v1';

const FORMATS = {
  'linux-x64': 'elf64-x86-64',
  'linux-arm64': 'elf64-littleaarch64',
  'darwin-x64': 'Mach-O 64-bit x86-64',
  'darwin-arm64': 'Mach-O arm64',
  'win32-x64': 'COFF-x86-64',
};

/** The libraries that a bare system of each kind has. */
const SYSTEM_LIBRARIES = {
  gnu: /^(lib(c|m|dl|pthread|rt|util)\.so\.\d|ld-linux-[\w-]+\.so\.\d)$/,
  musl: /^libc\.so$/,
  darwin: /^\/usr\/lib\/lib(System|iconv|charset)\.[\w.]*dylib$|^\/System\/Library\/Frameworks\//,
  msvc: /^(api-ms-win-core-[\w-]+|advapi32|bcrypt|bcryptprimitives|crypt32|kernel32|msvcrt|ncrypt|ntdll|secur32|userenv|ws2_32)\.dll$/i,
};

const FROM_NODE = /^_?(napi_|node_api_|uv_)/;

/** The frameworks' stand-ins in stubs/ list no symbols, so a symbol's prefix says which framework has it. */
const FRAMEWORKS = {
  CoreFoundation: /^_k?CF[A-Z]/,
  Security: /^_k?(Sec|SSL|CMS|Authorization)[A-Z]/,
  SystemConfiguration: /^_k?SC[A-Z]/,
};

/** Debian's musl, 1.2.3. Its functions are the same on both processors. */
const OLDEST_MUSL = '/usr/lib/x86_64-linux-musl/libc.so';

const captures = (text, pattern) => Array.from(text.matchAll(pattern), (match) => match[1]);
const isNewer = (version, than) => version.localeCompare(than, 'en', { numeric: true }) > 0;

function exportsOf(os, file) {
  if (os === 'win32') return captures(capture('llvm-readobj', ['--coff-exports', file]), /Name: (\S+)/g);
  const table = os === 'linux' ? '--dynamic' : '--extern-only';
  return captures(capture('llvm-nm', [table, '--defined-only', file]), / T _?(\S+)/g);
}

function* glibcFaults(file) {
  const symbols = capture('llvm-nm', ['--dynamic', '--undefined-only', file]);
  for (const [, symbol, version] of symbols.matchAll(/ U (\S+)@GLIBC_([\d.]+)/g))
    if (isNewer(version, OLDEST_GLIBC)) yield `its ${symbol} needs glibc ${version}`;
  // The linker lets a library keep symbols that the old glibc lacks. Those have no version.
  for (const symbol of captures(symbols, / U ([^@\s]+)$/gm))
    if (!FROM_NODE.test(symbol)) yield `glibc ${OLDEST_GLIBC} has no ${symbol}`;
}

/** Unlike glibc, musl gives its symbols no versions. */
function* muslFaults(file) {
  fromDebian(['musl']);
  const known = captures(capture('llvm-nm', ['--dynamic', '--defined-only', OLDEST_MUSL]), /(\S+)$/gm);
  for (const symbol of captures(capture('llvm-nm', ['--dynamic', '--undefined-only', file]), / U (\S+)/g))
    if (!FROM_NODE.test(symbol) && !known.includes(symbol)) yield `the oldest musl has no ${symbol}`;
}

function* macosFaults({ name, oldestMacos }, file, libraries) {
  const commands = capture('llvm-objdump', ['--macho', '--private-headers', file]);
  const oldest = /LC_(?:BUILD_VERSION|VERSION_MIN_MACOSX)\n(?:.*\n)*? +(?:minos|version) ([\d.]+)/.exec(
    commands,
  )?.[1];
  if (oldest !== oldestMacos) yield `it needs macOS ${oldest}, not ${oldestMacos}`;
  const symbols = capture('llvm-nm', ['-m', '--undefined-only', file]);
  // macOS searches everything that is loaded for a symbol that names no library.
  const unbound = symbols.split('\n').filter((line) => !line.includes('(from '));
  for (const symbol of captures(unbound.join('\n'), /external (\S+)/g)) {
    const framework = Object.keys(FRAMEWORKS).find((name) => FRAMEWORKS[name].test(symbol));
    const isFound = FROM_NODE.test(symbol) || libraries.some((path) => path.endsWith(`/${framework}`));
    if (!isFound) yield `no library that it loads has ${symbol}`;
  }
  if (name !== 'darwin-arm64') return;
  const offset = /LC_CODE_SIGNATURE\n.*\n +dataoff (\d+)/.exec(commands)?.[1];
  if (!offset || !isSigned(readFileSync(file), Number(offset))) yield 'it lacks a valid signature';
}

/** macOS on arm64 kills a process that loads a page whose SHA-256 is not in the signature's code directory. */
function isSigned(bytes, signature) {
  // The signature starts with a table of its parts. The first part is the code directory.
  const directory = bytes.subarray(signature + bytes.readUInt32BE(signature + 16));
  const [magic, hashes, pages, signedBytes] = [0, 16, 28, 32].map((at) => directory.readUInt32BE(at));
  const pageSize = 2 ** directory[39];
  const hashOf = (page) =>
    createHash('sha256')
      .update(bytes.subarray(page * pageSize, Math.min((page + 1) * pageSize, signedBytes)))
      .digest();
  const expected = Buffer.concat(
    Array.from({ length: Math.ceil(signature / pageSize) }, (_, page) => hashOf(page)),
  );
  return magic === 0xfade0c02 && expected.equals(directory.subarray(hashes, hashes + pages * 32));
}

/** Returns the reasons why `file` would not load on the platform's oldest supported system. */
export function faultsOf(platform, file) {
  fromDebian(['llvm']);
  const [os, cpu, kind = os] = platform.name.split('-');
  const headers = capture('llvm-readobj', ['--needed-libs', file]);
  const format = /Format: (.*)/.exec(headers)[1];
  if (format !== FORMATS[`${os}-${cpu}`]) return [`its format is ${format}`];
  // For Mach-O, the list also has the library's own name.
  const libraries = captures(headers, /^ {2}(\S+)$/gm).filter((name) => !name.includes('libconveyor'));
  return [
    ...libraries.filter((name) => !SYSTEM_LIBRARIES[kind].test(name)).map((name) => `it loads ${name}`),
    ...(exportsOf(os, file).includes(ENTRY_POINT) ? [] : [`it does not export ${ENTRY_POINT}`]),
    ...(kind === 'gnu' ? glibcFaults(file) : []),
    ...(kind === 'musl' ? muslFaults(file) : []),
    ...(os === 'darwin' ? macosFaults(platform, file, libraries) : []),
  ];
}
