// What differs between the systems that the tests run on. Each `…Skip` is `false`, or the reason for a `skip` option.
import { createRequire } from 'node:module';

const emulator = process.env.TEST_EMULATOR;

export const isWindows = process.platform === 'win32';
export const isWine = emulator === 'Wine';

/** How a process ends that sends itself SIGKILL. Windows has only exit codes, and Node uses 1 for a kill. */
export const SELF_KILLED = isWindows ? 1 : 'SIGKILL';

/** The signal that asks a service to stop. Windows has no SIGTERM, so service managers there press Ctrl-C. */
export const STOP_SIGNAL = isWindows ? 'SIGINT' : 'SIGTERM';

/** The system's own words for a port that is taken. Windows translates its words, so its number stands for them. */
export const ADDRESS_IN_USE = isWindows ? 'os error 10048' : 'in use';

export const sigtermSkip = isWindows && 'Windows has no SIGTERM that a process can catch';
export const sigstopSkip = isWindows && 'Windows has no SIGSTOP';
export const fileModesSkip = isWindows && 'Windows has no Unix file modes';
export const readOnlyFileSkip = isWine && 'Wine lets root write to a read-only file, and cannot change user';
export const fileSizeLimitSkip =
  isWindows && 'Windows cannot limit the size of the files that a process writes';
export const processTableSkip = isWindows && 'Windows has neither /proc nor ps';
export const driveLettersSkip = !isWindows && 'only Windows has drive letters';
export const bindMountSkip = process.platform !== 'linux' && 'only Linux has mount namespaces';
export const preloadSkip =
  (process.platform !== 'linux' && "only Linux's loader can replace a function of the C library") ||
  (emulator === 'QEMU' && "QEMU cannot preload a library from the host's compiler");
export const quietPeriodSkip =
  emulator === 'QEMU' && 'QEMU takes longer than the quiet period of 10 s to suspend 1,000 runs';
export const terminalSkip = isWindows && 'Windows has no `script`, and Node cannot make a pseudo-console';

function hasOwnEsbuild() {
  try {
    return Boolean(
      createRequire(import.meta.url).resolve(`@esbuild/${process.platform}-${process.arch}/package.json`),
    );
  } catch {
    return false;
  }
}

export const esbuildSkip =
  emulator !== undefined &&
  !hasOwnEsbuild() &&
  `${emulator} cannot run the host's esbuild, which is all that npm installed`;
